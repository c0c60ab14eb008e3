"""Tells how an array holds its images, and makes a picture of each."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.pixels.guess_shape import guess_geometry
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.pixels.roughness import is_smoother
from pixelgate.schemas.pixels.shapes import shape_text
from pixelgate.sources.layouts.arrays.stored import StoredArray
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import BareArray, Picture, RawPixels

_MOST_CHANNELS = 4  # Of an ordinary image. No side is as short.
_GREY_OR_RGB = (1, 3)
_SHORTEST_FLAT_SIDE = 8
_SAMPLED_ROWS = 32
_BYTE_RANGE = nominal_range("uint8")
_RESHAPE = "save the array as (images, height, width, channels)"


@dataclasses.dataclass(frozen=True)
class Arrangement:
    shape: tuple[int, ...]  # Of one image, with three axes.
    has_channels_first: bool = False

    def image(self, row: np.ndarray) -> np.ndarray:
        image = row.reshape(self.shape)
        return image.transpose(1, 2, 0) if self.has_channels_first else image


def may_be_images(array: StoredArray) -> bool:
    if array.dtype.kind not in "biuf" or not math.prod(array.shape):
        return False
    if len(array.shape) == 2:
        return _as_square(array.shape[1]) is not None
    # An array of three axes that ends in a few channels is one image, not several.
    return len(array.shape) == 4 or (len(array.shape) == 3 and array.shape[2] > _MOST_CHANNELS)


def may_be_one_image(array: StoredArray) -> bool:
    shape = array.shape
    has_channels = len(shape) == 3 and min(shape[0], shape[2]) <= _MOST_CHANNELS
    has_two_sides = sum(side > _MOST_CHANNELS for side in shape) == 2
    return (
        array.dtype.kind in "biuf"
        and all(shape)
        and has_two_sides
        and (len(shape) == 2 or has_channels)
    )


def arrange(array: StoredArray, options: ConvertOptions) -> tuple[Arrangement, list[Finding]]:
    _, *row = array.shape
    if len(row) == 1:
        return _arrange_flat(array)
    if len(row) == 2:
        return Arrangement((*row, 1)), list(_counted_last(array))
    first, _, last = row
    has_channels_first = last > _MOST_CHANNELS and first < last
    channels = first if has_channels_first else last
    arrangement = Arrangement(tuple(row), has_channels_first)
    if channels > _MOST_CHANNELS and (first == last or not options.wants_raw):
        raise DataError(
            f"{array.name} has the shape {array.shape}, so it holds volumes, clips or many bands. "
            f"Give --storage raw to keep bands, or {_RESHAPE}."
        )
    return arrangement, []


def _counted_last(array: StoredArray) -> Iterator[Finding]:
    """MATLAB's stacks, and cubes of many bands, have their two equal sides first."""
    count, height, width = array.shape
    if count == height != width:
        rows = np.stack(list(itertools.islice(array.rows(), _SAMPLED_ROWS)))[..., None]
        if is_smoother(rows.transpose(2, 0, 1, 3), rows):
            raise DataError(
                f"{array.name} has the shape {array.shape}, and its pixels show that the last axis "
                "counts the images; save it again after transpose(2, 0, 1)."
            )
        yield Finding(
            Code.ASSUMED_SHAPE,
            f"{array.name} was read as {count:,} images of {height}×{width} pixels, but may hold "
            f"{width:,} of {count}×{height}.",
            "if it does, save it again after transpose(2, 0, 1).",
        )


def _as_square(size: int) -> tuple[int, int] | None:
    """The side and the channels. No size is that of both a grey and a colour square."""
    for channels in _GREY_OR_RGB:
        side = math.isqrt(size // channels)
        if side >= _SHORTEST_FLAT_SIDE and side * side * channels == size:
            return side, channels
    return None


def _arrange_flat(array: StoredArray) -> tuple[Arrangement, list[Finding]]:
    side, channels = _as_square(array.shape[1]) or (0, 0)
    rows = list(itertools.islice(array.rows(), _SAMPLED_ROWS))
    (best, *_), is_certain = guess_geometry(rows)
    if is_certain and best.shape[1] != side:
        raise DataError(
            f"The rows of {array.name} state no shape, and their pixels show images of "
            f"{shape_text(best.shape)}, which are not square; {_RESHAPE}."
        )
    arrangement, how = Arrangement((side, side, channels)), "grey"
    if channels > 1:
        planes = Arrangement((channels, side, side), has_channels_first=True)
        if _holds_planes(array, planes, arrangement):
            arrangement, how = planes, "colour, stored plane by plane"
        else:
            how = "colour, stored pixel by pixel"
    warning = Finding(
        Code.ASSUMED_SHAPE,
        f"The rows of {array.name} state no shape, and were read as {side}×{side} pixels in {how}.",
        f"if that is wrong, {_RESHAPE}.",
    )
    return arrangement, [warning]


def _holds_planes(array: StoredArray, planes: Arrangement, interleaved: Arrangement) -> bool:
    rows = list(itertools.islice(array.rows(), _SAMPLED_ROWS))
    as_planes, as_pixels = ([*map(each.image, rows)] for each in (planes, interleaved))
    if is_smoother(as_pixels, as_planes):
        return False
    if is_smoother(as_planes, as_pixels) or array.key == "data":  # CIFAR's key, and its order.
        return True
    raise DataError(
        f"The rows of {array.name} may hold their colours plane by plane or pixel by pixel, and "
        f"neither looks more like a picture; {_RESHAPE}."
    )


def hold_bytes(arrays: Sequence[StoredArray], options: ConvertOptions) -> bool:
    """Whether integers of any width run from 0 to 255. Those up to 1 are black and white."""
    if all(array.dtype == np.uint8 for array in arrays):
        return True
    if options.value_range or any(array.dtype.kind not in "iu" for array in arrays):
        return False
    highest = 0
    for block in _blocks(arrays):
        highest = max(highest, block.max())
        if block.min() < 0 or highest > _BYTE_RANGE[1]:
            return False
    return highest > 1


def _blocks(arrays: Iterable[StoredArray]) -> Iterable[np.ndarray]:
    return (block for array in arrays for block in array.blocks())


def as_picture(image: np.ndarray, holds_bytes: bool) -> Picture:
    """Bytes stay raw, as CIFAR's do. All else is treated as an image file of the same values."""
    pixels = np.ascontiguousarray(image, np.uint8 if holds_bytes else None)
    if holds_bytes and pixels.shape[2] in _GREY_OR_RGB:
        return RawPixels(pixels, _BYTE_RANGE, pixels)
    return BareArray(pixels)


def as_mask(row: np.ndarray, images: Arrangement) -> np.ndarray:
    """Puts any channels last, and makes ids of those that are one for each class."""
    if row.ndim != 3:
        return row
    is_first = row.shape[0] < row.shape[2] and (images.has_channels_first or len(row) == 1)
    mask = row.transpose(1, 2, 0) if is_first else row
    is_one_hot = ((mask == 0) | (mask == 1)).all() and (mask.sum(axis=2) == 1).all()
    return mask.argmax(axis=2) if is_one_hot and mask.shape[2] > 1 else mask
