"""An image's shape: always height, width and channels, whatever the order of its stored axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from pixelgate.core.errors import require

Shape = tuple[int | None, int | None, int | None]  # None for a size that varies, or is not known.
_Size = TypeVar("_Size")

LAYOUTS = ("HWC", "CHW")
MAX_CHANNELS = 4  # Of a reading that is guessed; a stated shape may have more.


def shape_text(shape: Sequence[int | None], separator: str = "×") -> str:
    return separator.join("?" if size is None else str(size) for size in shape)


def parse_shape(text: str) -> Shape:
    """Reads "32,32,3" and its usual spellings. "?" varies, and two sizes mean one channel."""
    for separator in "x×,":
        text = text.lower().replace(separator, " ")
    words = text.strip("()[] ").split()
    require(
        len(words) in (2, 3) and all(word.isdecimal() or word in ("?", "none") for word in words),
        "a shape is height, width and channels, such as 32,32,3, with ? where one varies.",
    )
    height, width, channels = (
        int(word) if word.isdecimal() else None for word in [*words, "1"][:3]
    )
    return height, width, channels


def common_shape(shapes: Iterable[Sequence[int]]) -> Shape:
    """Each size that all `shapes` agree on, and None for the others."""
    distinct = set(map(tuple, shapes))
    sizes = [{shape[axis] for shape in distinct} for axis in range(3)]
    height, width, channels = (axis.pop() if len(axis) == 1 else None for axis in sizes)
    return height, width, channels


def agrees(expected: Sequence[int | None], actual: Sequence[int | None]) -> bool:
    """Whether `actual` has each size that `expected` states."""
    return expected == actual or all(
        want in (None, have) for want, have in zip(expected, actual, strict=True)
    )


def fill_shape(first: Shape, second: Shape) -> Shape:
    """`first`, with its gaps filled from `second`."""
    return first[0] or second[0], first[1] or second[1], first[2] or second[2]


def as_hwc_shape(sizes: Sequence[int], layout: str) -> tuple[int, int, int] | None:
    """Puts a stored array's shape in the order height, width, channels."""
    if len(sizes) == 4 and sizes[0] == 1:
        sizes = sizes[1:]
    if len(sizes) == 2:
        return sizes[0], sizes[1], 1
    if len(sizes) != 3:
        return None
    return (sizes[0], sizes[1], sizes[2]) if layout == "HWC" else (sizes[1], sizes[2], sizes[0])


def as_hwc(flat: np.ndarray, shape: Sequence[Any], layout: str) -> np.ndarray:
    height, width, channels = shape
    if layout == "HWC":
        return flat.reshape(height, width, channels)
    return flat.reshape(channels, height, width).transpose(1, 2, 0)


def stored_order(sizes: Sequence[_Size], layout: str) -> list[_Size]:
    return [sizes["HWC".index(axis)] for axis in layout]


def as_stored(pixels: np.ndarray, layout: str) -> np.ndarray:
    return pixels.transpose(stored_order(range(3), layout))
