"""Turns one image into a payload that TensorFlow decodes to what a viewer shows."""

from __future__ import annotations

import contextlib
import io
import math
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from pixelgate.schemas import encoded
from pixelgate.schemas.encoded import DamagedImageError
from pixelgate.schemas.guess_dtype import narrowest_range
from pixelgate.schemas.payload import nominal_range, rescale
from pixelgate.schemas.schema import ValueRange
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.options import ConvertOptions

Payload = tuple[bytes, PayloadType]

_BYTE_RANGE = nominal_range("uint8")
_SHRUNK_JPEG_QUALITY = 95
_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def from_file(content: bytes, options: ConvertOptions) -> Payload:
    """Gives back `content` itself where that will do. Raises DamagedImageError."""
    header = encoded.read_header(content)
    if not header.is_decodable:
        raise DamagedImageError(
            f"is {header.tensorflow_cannot_read}, which neither TensorFlow nor Pillow decodes; "
            "save it as PNG or TIFF"
        )
    height, width, _ = header.shape
    encoded.require_within(height, width, options.max_pixels)
    scale = min(1, (options.max_size or math.inf) / max(height, width, 1))
    if height * width * scale**2 > encoded.TENSORFLOW_MAX_PIXELS:
        raise DamagedImageError(
            f"has {height:,}×{width:,} pixels, more than TensorFlow decodes; shrink it "
            "with --max-size"
        )
    is_sound = encoded.is_proven_sound(content, header)
    is_large = scale < 1
    with encoded.opened(content) as image:
        # Asked for a fraction of a lossless JPEG, libjpeg writes past the end of its buffer.
        if is_large and options.max_size and not header.is_lossless_jpeg:
            image.draft(None, (2 * options.max_size,) * 2)  # Lets a JPEG decode at a fraction.
        if not is_sound:
            image.load()
        if not (options.wants_raw or is_large) and _tensorflow_shows_it(image, header):
            return content, PayloadType(header.format, "uint8", header.shape, _BYTE_RANGE)
        pixels, value_range = _as_shown(image, content)
    # A shrunk photo has lost detail already, and as PNG would be five times the size.
    lossy = is_large and header.format in ("jpeg", "heic", "avif") and not header.is_lossless_jpeg
    return from_pixels(pixels, value_range, options, "jpeg" if lossy else "png")


def from_pixels(
    pixels: np.ndarray, value_range: ValueRange | None, options: ConvertOptions, natural_format: str
) -> Payload:
    """Stores an HWC array in `natural_format`, unless the options ask for another storage."""
    if options.max_size and max(pixels.shape[:2]) > options.max_size:
        pixels = _shrunk(pixels, options.max_size)
    height, width, channels = pixels.shape
    if options.wants_raw or (natural_format == "raw" and options.storage == "auto"):
        dtype = options.dtype or "uint8"
        if natural_format == "raw" and not options.dtype and not _are_bytes(pixels, value_range):
            dtype = pixels.dtype.name
        else:
            pixels = _converted(pixels, value_range, dtype)
            value_range = value_range and nominal_range(dtype)
        return pixels.tobytes(), PayloadType("raw", dtype, (height, width, channels), value_range)
    if channels > 4:
        raise DamagedImageError(f"has {channels} channels, which need --storage raw")
    pixels = _converted(pixels, value_range, "uint8")
    image_format = "jpeg" if natural_format == "jpeg" else "png"
    buffer = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
    image.save(buffer, image_format, quality=_SHRUNK_JPEG_QUALITY, subsampling=0, compress_level=3)
    return buffer.getvalue(), PayloadType(
        image_format, "uint8", (height, width, channels), _BYTE_RANGE
    )


def _are_bytes(pixels: np.ndarray, value_range: ValueRange | None) -> bool:
    return pixels.dtype.kind in "iu" and value_range == _BYTE_RANGE


def _converted(pixels: np.ndarray, value_range: ValueRange | None, dtype: str) -> np.ndarray:
    if value_range is None and dtype == "uint8":
        raise DamagedImageError("has values of no known range, which uint8 cannot hold")
    return rescale(pixels, value_range, dtype)


def _tensorflow_shows_it(image: Image.Image, header: encoded.Header) -> bool:
    return (
        header.format in ("jpeg", "png")
        and not header.tensorflow_cannot_read
        and image.mode != "CMYK"
        and not image.has_transparency_data
        and _transposition(image) is None
    )


def _transposition(image: Image.Image) -> Image.Transpose | None:
    # Viewers show a picture whose EXIF block is broken, as it is stored.
    with contextlib.suppress(Exception):
        return _BY_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _as_shown(image: Image.Image, content: bytes) -> tuple[np.ndarray, ValueRange]:
    """The first frame, upright, on white, as grey or RGB."""
    image.load()  # First, since Pillow turns a TIFF itself while loading.
    transposition = _transposition(image)
    if image.format == "PNG" and image.mode != "P" and "transparency" in image.info:
        image = _colour_key_on_white(image, content)
    elif image.has_transparency_data:
        mode = "L" if image.mode in ("L", "LA") else "RGB"
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA")).convert(mode)
    if transposition is not None:
        image = image.transpose(transposition)
    if image.mode[0] not in "IF":
        pixels = np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB"))
        return np.atleast_3d(pixels), _BYTE_RANGE
    pixels = np.atleast_3d(np.asarray(image))
    value_range = narrowest_range(pixels.min(), pixels.max())
    if value_range is None:
        raise DamagedImageError("has values outside every usual range; scale it to 8 or 16 bits")
    return pixels, value_range if image.mode == "F" else nominal_range("uint16")


def _colour_key_on_white(image: Image.Image, content: bytes) -> Image.Image:
    """Pillow compares a PNG's transparent colour with pixels of another bit depth."""
    bits = content[24]
    pixels = np.array(image.convert("L") if image.mode == "1" else image)
    key = np.array(image.info["transparency"])
    samples: Any = pixels
    if bits < 8:
        key = key.clip(0, 2**bits - 1) * (255 // (2**bits - 1))
    elif bits == 16 and image.mode == "RGB":
        with encoded.opened(content) as low_bytes:
            low_bytes.tile = [tile._replace(args="RGB;16L") for tile in low_bytes.tile]  # type: ignore[attr-defined]
            samples = pixels.astype(np.uint16) << 8 | np.asarray(low_bytes)
    pixels[(np.atleast_3d(samples) == key).all(axis=-1)] = np.iinfo(pixels.dtype).max
    return Image.fromarray(pixels)


def _shrunk(pixels: np.ndarray, longest: int) -> np.ndarray:
    height, width, _ = pixels.shape
    size = tuple(max(1, round(side * longest / max(height, width))) for side in (width, height))
    working = np.uint8 if pixels.dtype == np.uint8 else np.float32
    planes = [
        np.asarray(Image.fromarray(plane.astype(working)).resize(size, Image.Resampling.LANCZOS))  # type: ignore[arg-type]
        for plane in pixels.transpose(2, 0, 1)
    ]
    # Lanczos overshoots at edges.
    return np.stack(planes, axis=-1).clip(pixels.min(), pixels.max()).astype(pixels.dtype)
