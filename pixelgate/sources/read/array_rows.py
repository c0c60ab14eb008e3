"""Makes examples of an array of images, and of the arrays that describe its rows."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.sources.example import Example
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import BareArray, Picture, RawPixels
from pixelgate.sources.read.arrays import StoredArray
from pixelgate.sources.read.data_files import (
    UNREAD_MASK,
    UNREAD_PICTURE,
    CellKind,
    DataFile,
    RowReader,
)

GREY_OR_RGB = (1, 3)
_BYTE_RANGE = nominal_range("uint8")


class Arrangement(NamedTuple):
    """How one row of an array holds its image."""

    shape: tuple[int, ...]  # Two or three sides.
    axes: str  # What they are, such as "chw". A "c" is passed over if there are only two.

    def image(self, row: np.ndarray) -> np.ndarray:
        """A row as height × width × channels."""
        sides = self.axes.replace("c", "")
        axes = self.axes if len(self.shape) == len(self.axes) == 3 else f"{sides}c"
        return row.reshape(*self.shape, *[1] * (3 - len(self.shape))).transpose(
            *map(axes.index, "hwc")
        )


@dataclasses.dataclass(frozen=True)
class ArrayRows(DataFile):
    images: StoredArray
    arrangement: Arrangement
    arrays: Mapping[str, StoredArray]  # By column.

    def values(self, column: str) -> Iterator[Any]:
        is_value = self.columns[column].kind is CellKind.VALUE
        for block in self.arrays[column].blocks():
            yield from block.reshape(-1).tolist() if is_value else block.tolist()

    def examples(
        self, reader: RowReader, holds_bytes: bool, is_dry_run: bool
    ) -> Iterator[Example[Picture]]:
        count = self.images.shape[0]
        pictures: Iterable[Picture] = itertools.repeat(UNREAD_PICTURE, count)
        if not is_dry_run:
            images = map(self.arrangement.image, self.images.rows())
            pictures = (_as_picture(image, holds_bytes) for image in images)
        wanted = [name for name in reader.wanted if name in self.arrays]
        columns = [self._cells(name, is_dry_run) for name in wanted]
        for number, (picture, *cells) in enumerate(zip(pictures, *columns, strict=True)):
            row = dict(zip(wanted, cells, strict=True))
            yield reader.example(self, f"{self.name}#{number}", picture, row)

    def _cells(self, column: str, is_dry_run: bool) -> Iterable[Any]:
        if self.columns[column].kind is not CellKind.MASK:
            return self.values(column)
        if is_dry_run:
            return itertools.repeat(UNREAD_MASK, self.images.shape[0])
        return (_as_mask(row, self.arrangement) for row in self.arrays[column].rows())


def hold_bytes(arrays: Sequence[StoredArray], options: ConvertOptions) -> bool:
    """Whether integers of any width run from 0 to 255. Those up to 1 are black and white."""
    if all(array.dtype == np.uint8 for array in arrays):
        return True
    if options.value_range or any(array.dtype.kind not in "iu" for array in arrays):
        return False
    highest = 0
    for block in itertools.chain.from_iterable(array.blocks() for array in arrays):
        highest = max(highest, block.max())
        if block.min() < 0 or highest > _BYTE_RANGE[1]:
            return False
    return highest > 1


def _as_picture(image: np.ndarray, holds_bytes: bool) -> Picture:
    """Bytes stay raw, as CIFAR's do. All else is treated as an image file of the same values."""
    pixels = np.ascontiguousarray(image, np.uint8 if holds_bytes else None)
    if holds_bytes and pixels.shape[2] in GREY_OR_RGB:
        return RawPixels(pixels, _BYTE_RANGE, pixels)
    return BareArray(pixels)


def _as_mask(row: np.ndarray, images: Arrangement) -> np.ndarray:
    """Turns it as its image is turned, and makes ids of channels that are one for each class."""
    if row.ndim == 3 and row.shape[0] < row.shape[2] and (images.axes[0] == "c" or len(row) == 1):
        row = row.transpose(1, 2, 0)
    mask = row.swapaxes(0, 1) if "wh" in images.axes else row
    if mask.ndim != 3 or mask.shape[2] == 1:
        return mask
    is_one_hot = ((mask == 0) | (mask == 1)).all() and (mask.sum(axis=2) == 1).all()
    return mask.argmax(axis=2) if is_one_hot else mask
