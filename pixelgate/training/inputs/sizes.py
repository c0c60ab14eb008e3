"""The sizes that the input functions are given."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.core.errors import require
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.training.recipe import TINY_SIDE

Sides = int | Sequence[int]  # The side of a square, or a height and a width.

_LEAST_SHOWN_SHARE = 0.1  # Of a square of the image's short side. A crop of 32 from 96 passes.
_FOLLOW_THE_CROP = (TaskName.SEGMENT, TaskName.DETECT)


def as_size(sides: Any, name: str = "crop_size") -> Size:
    pair = list(sides) if np.iterable(sides) else [sides, sides]
    require(
        len(pair) == 2 and all(isinstance(side, int | np.integer) and side > 0 for side in pair),
        f"{name} must be a whole number of 1 or more, or two of them as (height, width), "
        f"not {sides!r}.",
    )
    return int(pair[0]), int(pair[1])


def stretched_size(
    image_size: Sides | None, short_side: int | None, crop_size: Sides | None
) -> Size | None:
    """Checks the two ways to rescale an image, and gives `image_size` as a pair."""
    require((short_side or 0) >= 0, "short_side must be 0 or more.")
    if image_size is None:
        return None
    require(not short_side, "Give only one of short_side and image_size.")
    height, width = as_size(image_size, "image_size")
    crop_height, crop_width = (height, width) if crop_size is None else as_size(crop_size)
    require(
        crop_height <= height and crop_width <= width,
        f"crop_size is {crop_height}×{crop_width}, which does not fit into the image_size of "
        f"{height}×{width}.",
    )
    return height, width


def warn_of_small_crop(crop_size: Size, own_short_side: int | None, task: TaskName) -> None:
    """Warns the caller of an input function that was told of no scale, if its crop is small.

    Masks and boxes stay true of any part of an image, and a class or a number does not.
    """
    height, width = crop_size
    if own_short_side is None or own_short_side <= TINY_SIDE or task in _FOLLOW_THE_CROP:
        return
    if height * width < _LEAST_SHOWN_SHARE * own_short_side**2:
        warnings.warn(
            f"A crop of {height}×{width} shows only a small patch of these images, whose short "
            f"side is about {own_short_side:,}. Give short_side={max(crop_size)} or a little more "
            "to shrink them first, or call pixelgate.training.default_inputs. If patches are what "
            "you want, give short_side=0.",
            stacklevel=3,
        )
