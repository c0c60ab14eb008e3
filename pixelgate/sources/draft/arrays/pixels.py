"""Drafts how an array holds its images."""

from __future__ import annotations

import dataclasses
import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from pixelgate.core.errors import DataError
from pixelgate.schemas.pixels.guess_shape import guess_geometry
from pixelgate.schemas.pixels.roughness import is_smoother
from pixelgate.schemas.pixels.shapes import shape_text
from pixelgate.sources.guesses import Draft, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.array_rows import GREY_OR_RGB, Arrangement
from pixelgate.sources.read.arrays import StoredArray

_MOST_CHANNELS = 4  # Of an ordinary image. No side is as short.
_SHORTEST_FLAT_SIDE = 8
_SAMPLED_ROWS = 32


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


def in_stated_shape(array: StoredArray, options: ConvertOptions) -> StoredArray:
    """The array with the plan's `image_shape`, if its rows are flat and have that size."""
    shape = tuple(map(int, options.image_shape.split(","))) if options.image_shape else ()
    if not shape or array.shape[1:] != (math.prod(shape),):
        return array
    return dataclasses.replace(
        array,
        shape=(array.shape[0], *shape),
        blocks=lambda: (block.reshape(-1, *shape) for block in array.blocks()),
    )


def arrange(arrays: Sequence[StoredArray], draft: Draft) -> list[Arrangement]:
    """One for each array. What holds for all of them goes into the plan. Raises DataError."""
    found = [_arrangement(array, draft.stated) for array in arrays]
    flat = {each.shape for each, array in zip(found, arrays, strict=True) if len(array.shape) == 2}
    if len(flat) == 1:
        reason = "The rows are flat, and have the size of square images."
        draft.guess("image_shape", ",".join(map(str, flat.pop())), reason)
    if len(axes := {each.axes for each in found}) == 1:
        draft.guess("axes", axes.pop(), "The sides' lengths, or the pixels, show their order.")
    return found


def _arrangement(array: StoredArray, options: ConvertOptions) -> Arrangement:
    _, *row = array.shape
    if not options.axes and re.search(r"emnist.*idx", array.file, re.IGNORECASE):
        raise undecided(
            f"EMNIST publishes its images with rows and columns swapped, as {array.name} may be.",
            {"To make them upright": ("axes", "wh"), "To keep them as they are": ("axes", "hw")},
        )
    if len(row) == 1:
        return _arrange_flat(array, options)
    if len(row) == 2:
        if not options.axes:
            _require_counted_first(array)
        return Arrangement(tuple(row), options.axes or "hw")
    first, _, last = row
    axes = options.axes or ("chw" if last > _MOST_CHANNELS and first < last else "hwc")
    channels, is_in_doubt = first if axes[0] == "c" else last, first == last and not options.axes
    if channels > _MOST_CHANNELS and (is_in_doubt or not options.wants_raw):
        raise DataError(
            f"{array.name} has the shape {array.shape}, so it holds volumes, clips or many bands. "
            "To keep bands, give --storage raw, and their place with --axes hwc or --axes chw."
        )
    return Arrangement(tuple(row), axes)


def _first_rows(array: StoredArray) -> list[np.ndarray]:
    return list(itertools.islice(array.rows(), _SAMPLED_ROWS))


def _require_counted_first(array: StoredArray) -> None:
    """Refuses an array whose two equal sides come first, as in MATLAB's stacks and cubes."""
    count, height, width = array.shape
    if count != height or height == width:
        return
    rows = np.stack(_first_rows(array))[..., None]
    if not is_smoother(rows, rows.transpose(2, 0, 1, 3)):
        raise DataError(
            f"{array.name} has the shape {array.shape}, and its last axis may count the images. If "
            "so, save it again after transpose(2, 0, 1); if the first does, give --axes hw."
        )


def _as_square(size: int) -> tuple[int, int] | None:
    """The side and the channels. No size is that of both a grey and a colour square."""
    for channels in GREY_OR_RGB:
        side = math.isqrt(size // channels)
        if side >= _SHORTEST_FLAT_SIDE and side * side * channels == size:
            return side, channels
    return None


def _arrange_flat(array: StoredArray, options: ConvertOptions) -> Arrangement:
    side, channels = _as_square(array.shape[1]) or (0, 0)
    if options.image_shape:
        raise DataError(
            f"The rows of {array.name} hold {array.shape[1]:,} values each, which do not fill "
            f"--image-shape {options.image_shape}; correct it."
        )
    rows = _first_rows(array)
    (best, *_), is_certain = guess_geometry(rows)
    if is_certain and best.shape[1] != side:
        raise DataError(
            f"The rows of {array.name} are flat, and their pixels show images of "
            f"{shape_text(best.shape)}, which are not square; state the shape with --image-shape "
            "and --axes, such as 3,32,48 and chw."
        )
    if channels == 1:
        return Arrangement((side, side), options.axes or "hw")
    planes = Arrangement((channels, side, side), "chw")
    interleaved = Arrangement((side, side, channels), "hwc")
    if options.axes and "c" not in options.axes:
        raise DataError(f"The rows of {array.name} hold colours; give their place, c, in --axes.")
    if options.axes:
        return (planes if options.axes[0] == "c" else interleaved)._replace(axes=options.axes)
    as_planes, as_pixels = ([*map(each.image, rows)] for each in (planes, interleaved))
    if is_smoother(as_pixels, as_planes):
        return interleaved
    if is_smoother(as_planes, as_pixels) or array.key == "data":  # CIFAR's key, and its order.
        return planes
    raise undecided(
        f"The rows of {array.name} hold colours, and no order of them looks more like a picture.",
        {"If they lie plane by plane": ("axes", "chw"), "If pixel by pixel": ("axes", "hwc")},
    )
