"""Makes image files of a dataset's raw pixels, which give the same pixels when they are read."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterable

import numpy as np
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from pixelgate.core.errors import DataError
from pixelgate.schemas.formats.encoded import pillow_image
from pixelgate.schemas.pixels.ranges import ValueRange, nominal_range, rescale

_FILE_DTYPES = ("uint8", "uint16", "float32")
_MOST_CHANNELS = 4
_ROUNDING = 2**-22  # Of a range. float32 loses as much in dividing a byte by 255 and scaling it.
_GREY, _RGB, _UNSIGNED, _FLOAT, _UNSPECIFIED = 1, 2, 1, 3, 0  # Values of TIFF's tags.


def file_dtype(images: Iterable[np.ndarray], value_range: ValueRange | None) -> str:
    """The smallest type of sample that holds all the HWC arrays. Raises DataError."""
    fitting = list(_FILE_DTYPES)
    for pixels in images:
        fitting = [each for each in fitting if value_range and _holds(each, pixels, value_range)]
        if not fitting:
            kind = "" if value_range else " of no known range"
            raise DataError(
                f"No image file that common readers open holds these {pixels.dtype} pixels{kind}, "
                f"in {pixels.shape[2]} channels. Read them with pixelgate.schemas.open_dataset, "
                "or export a dataset of grey or RGB images that was converted with --dtype uint8."
            )
    return fitting[0]


def _holds(dtype: str, pixels: np.ndarray, value_range: ValueRange) -> bool:
    channels = pixels.shape[2]
    if dtype == "float32":
        return channels == 1
    if channels > _MOST_CHANNELS or (dtype, channels) == ("uint16", 2):
        return False
    low, high = value_range
    back = low + rescale(pixels, value_range, dtype) / nominal_range(dtype)[1] * (high - low)
    is_close = np.abs(back - pixels) <= _ROUNDING * (high - low)
    return bool((is_close | (pixels.dtype == np.float16) & (back.astype("f2") == pixels)).all())


def as_file(pixels: np.ndarray, value_range: ValueRange | None, dtype: str) -> tuple[str, bytes]:
    """The suffix and the content. Floats run from 0 to 1, and integers over their whole type."""
    samples = rescale(pixels, value_range, dtype)
    channels = samples.shape[2]
    if (dtype, channels) not in (("uint8", 1), ("uint8", 3), ("uint16", 1)):
        return ".tif", _as_tiff(samples)
    pillow_image(samples).save(buffer := io.BytesIO(), "png", compress_level=3)
    return ".png", buffer.getvalue()


def _as_tiff(samples: np.ndarray) -> bytes:
    """A TIFF of the samples. Pillow writes no 16-bit colour, and calls a further band alpha."""
    height, width, channels = samples.shape
    tags = ImageFileDirectory_v2(prefix=b"II")
    tags.update(
        {
            Tag.ImageWidth: width,
            Tag.ImageLength: height,
            Tag.BitsPerSample: (8 * samples.itemsize,) * channels,
            Tag.Compression: 1,
            Tag.PhotometricInterpretation: _GREY if channels < 3 else _RGB,
            Tag.StripOffsets: 0,  # Pillow counts it from the end of the directory.
            Tag.SamplesPerPixel: channels,
            Tag.RowsPerStrip: height,
            Tag.StripByteCounts: samples.nbytes,
            Tag.SampleFormat: (_FLOAT if samples.dtype.kind == "f" else _UNSIGNED,) * channels,
            **({} if channels % 2 else {Tag.ExtraSamples: _UNSPECIFIED}),
        }
    )
    header = struct.pack("<2sHI", b"II", 42, 8)
    return header + tags.tobytes(len(header)) + samples.astype(f"<{samples.dtype.char}").tobytes()
