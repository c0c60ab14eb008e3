"""Reads the numbers in an image whose grey levels are not plain bytes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from pixelgate.schemas.pixels.ranges import ValueRange

_WHITE_IS_ZERO = 0
_UNSIGNED, _SIGNED = 1, 2


class Samples(NamedTuple):
    """An image's numbers, and what its file says of them."""

    pixels: np.ndarray  # HWC.
    value_range: ValueRange | None  # Floats, signed and 32-bit integers have none of their own.
    white_is_zero: bool = False

    def black_first(self, value_range: ValueRange) -> np.ndarray:
        """The pixels, such that the low end of `value_range` is black."""
        if not self.white_is_zero:
            return self.pixels
        return sum(value_range) - self.pixels.astype(np.float64)


def deep_samples(image: Image.Image) -> Samples | None:
    """None for an image that Pillow gives as unsigned bytes, as it does all colour."""
    tags = image.tag_v2 if isinstance(image, TiffImageFile) else {}
    sample_format = tags.get(Tag.SampleFormat, [_UNSIGNED])[0]
    if image.mode[0] not in "IF" and sample_format != _SIGNED:
        return None
    pixels = np.atleast_3d(np.asarray(image))
    if top := image.info.get("maxval"):
        return Samples(np.rint(pixels * (top / 65535)).astype(np.uint16), (0.0, float(top)))
    bits = tags.get(Tag.BitsPerSample, [16])[0]
    white_is_zero = tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO
    if sample_format == _UNSIGNED and bits <= 16:
        return Samples(pixels.astype(np.uint16), (0.0, 2.0**bits - 1), white_is_zero)
    # Pillow holds signed bytes as unsigned, and unsigned 32-bit integers as signed.
    kind = {_UNSIGNED: "u", _SIGNED: "i"}.get(sample_format, "f")
    return Samples(pixels.view(f"{kind}{pixels.itemsize}"), None, white_is_zero)


def has_deep_colour(image: Image.Image, content: bytes) -> bool:
    """Whether the file has 16-bit samples of which Pillow gives only the high byte."""
    if image.mode[0] in "IF":
        return False
    if isinstance(image, TiffImageFile):
        return 16 in image.tag_v2.get(Tag.BitsPerSample, ())
    return content[24] == 16 if image.format == "PNG" else image.info.get("maxval", 255) > 255
