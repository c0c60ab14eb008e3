"""The two small parts of an image that are measured, whatever its size."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.ranges import ValueRange, nominal_range
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema

_OVERVIEW_SIDE, _DETAIL_SIDE = 48, 224
# An image is halved while its short side stays above this: no model sees finer detail.
_FINEST_SIDE = 512
_JPEG_BLOCK = 8
_MEAN_STEP_AT_QUALITY_50 = 57.625  # In the luminance table of the JPEG standard.


class MeasuredParts(NamedTuple):
    shape: tuple[int, ...]  # Of the whole image.
    overview: np.ndarray  # An even sample of its pixels, as one plane or three, in [0, 1].
    detail: np.ndarray  # Its centre, in grey.
    jpeg_quality: float | None = None


def of_record(schema: ImageSchema, features: Features) -> MeasuredParts | None:
    """The measured parts of a record's image, or None if only TensorFlow can read it."""
    content = schema.image.content(features)
    try:
        if (
            schema.image.stored.is_compressed
            and isinstance(content, bytes)
            and encoded.is_scalable(content)
        ):
            return _of_jpeg(content)
        pixels = schema.image.read_as_stored(features)
    except ValueError:
        return None
    return of_pixels(pixels, schema.value_range)


def of_file(
    content: bytes, longest: int, ranges: Mapping[str, ValueRange] | None = None
) -> MeasuredParts:
    """The measured parts of a JPEG or PNG. A longer one is shrunk, and has no JPEG quality.

    `ranges` has the range of any dtype whose values do not fill it.
    """
    height, width, channels = encoded.read_header(content).shape
    if encoded.is_scalable(content) and max(height, width) <= longest:
        return _of_jpeg(content)
    with encoded.opened(content) as image:
        is_deep = image.mode.startswith("I")
        image.draft(None, (2 * longest, 2 * longest))
        plain = image.convert("F" if is_deep else "L" if channels == 1 else "RGB")
        plain.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    dtype = "uint16" if is_deep else "uint8"
    value_range = (ranges or {}).get(dtype) or nominal_range(dtype)
    return of_pixels(np.atleast_3d(np.asarray(plain)), value_range)


def of_pixels(pixels: np.ndarray, value_range: ValueRange | None) -> MeasuredParts:
    low, high = value_range or (0, 1)
    height, width, channels = pixels.shape
    colours = pixels[..., : 3 if channels >= 3 else 1]

    def planes(part: np.ndarray) -> np.ndarray:
        return (part.transpose(2, 0, 1).astype(np.float32, order="C") - low) / (high - low)

    steps = (math.ceil(side / _OVERVIEW_SIDE) for side in (height, width))
    overview = planes(colours[tuple(slice(None, None, step) for step in steps)])
    factor = _shrink_factor(height, width)
    detail = planes(colours[_centre(height, factor), _centre(width, factor)]).mean(axis=0)
    if factor > 1:
        detail = detail.reshape(_DETAIL_SIDE, factor, _DETAIL_SIDE, factor).mean(axis=(1, 3))
    return MeasuredParts(pixels.shape, overview, detail)


def _of_jpeg(content: bytes) -> MeasuredParts:
    with encoded.opened(content) as image:
        shape = image.height, image.width, 1 if image.mode == "L" else 3
        luminance_steps = next(iter(image.quantization.values()))  # type: ignore[attr-defined]
        image.draft(None, (_FINEST_SIDE, _FINEST_SIDE))
        pixels = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
    view = of_pixels(np.atleast_3d(pixels), nominal_range("uint8"))
    return view._replace(shape=shape, jpeg_quality=_quality(statistics.fmean(luminance_steps)))


def _quality(mean_step: float) -> float:
    """The setting at which libjpeg would quantise as coarsely."""
    percent = 100 * mean_step / _MEAN_STEP_AT_QUALITY_50
    return round(100 - percent / 2 if percent <= 100 else 5000 / percent)


def _shrink_factor(height: int, width: int) -> int:
    return 1 << max(0, (min(height, width) // _FINEST_SIDE).bit_length() - 1)


def _centre(side: int, factor: int) -> slice:
    """The middle of a side, starting where a JPEG block would."""
    length = _DETAIL_SIDE * factor
    start = max(0, side - length) // 2 // _JPEG_BLOCK * _JPEG_BLOCK
    return slice(start, start + length)
