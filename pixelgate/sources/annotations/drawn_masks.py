"""Masks that a source gives as polygons and run lengths, which pycocotools draws."""

from __future__ import annotations

import dataclasses
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.fields.mask import IGNORE, MAX_MASK_CLASSES
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.pixels.turns import Size
from pixelgate.sources.annotations.box_files import is_background
from pixelgate.sources.options import UPRIGHT, ConvertOptions
from pixelgate.sources.pictures.appearance import turn_of
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.targets.masks import Mask, MaskPixels, MaskValue

coco = lazy_module("pycocotools.mask")

_MAX_OUTLINE = 2_000_000  # In pixels. pycocotools takes some 100 bytes for each.
_MAX_COUNT_BITS = 35


class Polygons(NamedTuple):
    outlines: Sequence[array[float]]  # Each is x, y, x, y and so on, of three points or more.


class Runs(NamedTuple):
    """COCO's run lengths, as the source states them."""

    size: Any
    counts: str | array[float]


class Region(NamedTuple):
    name: str | None  # Of its class. None is "ignore".
    shape: Polygons | Runs


def rectangle(top: float, left: float, bottom: float, right: float) -> Polygons:
    return Polygons([array("d", (left, top, right, top, right, bottom, left, bottom))])


def legend_of(classes: Sequence[str]) -> Legend:
    """The background is 0, and the classes follow."""
    background = next(filter(is_background, classes), "background")
    names = [background, *(name for name in classes if name != background)]
    if len(names) > MAX_MASK_CLASSES:
        raise DataError(
            f"The masks would have {len(names):,} classes with the background, but a mask holds at "
            f"most {MAX_MASK_CLASSES}; merge or drop some, or read the boxes with --task detect."
        )
    return Legend(names=dict(enumerate(names)))


@dataclasses.dataclass(frozen=True)
class DrawnMask(Mask):
    regions: Sequence[Region]
    numbers: Mapping[str, int]  # By class. All masks share one.
    origin: str
    in_pixels: bool  # Otherwise polygons are in fractions of the picture's sides.
    canvas: Size | str  # The picture's size, or its path where the source states none.
    usual_view: str

    def pixels(self, options: ConvertOptions) -> MaskPixels:
        height, width = size = self._size(options)
        if height * width > options.max_pixels:
            raise self._damaged(f"{width:,} by {height:,} pixels, more than --max-pixels allows")
        drawn = [(name, self._encoded(shape, size)) for name, shape in self.regions]
        # What is to be ignored lies lowest, and a cup lies on its table, whichever came first.
        drawn.sort(key=lambda each: (each[0] is not None, -int(coco.area(each[1]))))
        indices = np.zeros(size, np.uint8, order="F")  # The order that pycocotools decodes to.
        for name, runs in drawn:
            number = IGNORE if name is None else self.numbers[name]
            np.copyto(indices, number, where=coco.decode(runs).view(bool))
        found = np.flatnonzero(np.bincount(indices.ravel("K"))).tolist()
        return MaskPixels(np.ascontiguousarray(indices), {each: MaskValue(each) for each in found})

    def _size(self, options: ConvertOptions) -> Size:
        if not isinstance(self.canvas, str):
            return self.canvas
        with encoded.opened(files.read(self.canvas)) as image:
            stored, turn = (image.height, image.width), turn_of(image)
        is_upright = (options.annotated_on or self.usual_view) == UPRIGHT
        return turn.of_size(stored) if is_upright else stored

    def _encoded(self, shape: Polygons | Runs, size: Size) -> Any:
        """pycocotools trusts its input, and overruns its buffers where that is wrong."""
        if isinstance(shape, Runs):
            return coco.frPyObjects({"size": size, "counts": self._counts(shape, size)}, *size)
        return coco.merge(coco.frPyObjects([*self._points(shape, size)], *size))

    def _points(self, polygons: Polygons, size: Size) -> Iterator[list[float]]:
        for outline in polygons.outlines:
            points = np.array(outline).reshape(-1, 2) * (1 if self.in_pixels else size[::-1])
            if not np.abs(points).max() < _MAX_OUTLINE:
                raise self._damaged("a point that is no number, or lies far outside the image")
            if np.abs(points - np.roll(points, 1, axis=0)).max(axis=1).sum() > _MAX_OUTLINE:
                raise self._damaged(f"a polygon that is more than {_MAX_OUTLINE:,} pixels long")
            yield points.ravel().tolist()

    def _counts(self, runs: Runs, size: Size) -> list[int]:
        if runs.size != list(size):
            raise self._damaged(f"run lengths for the size {runs.size}, and not {list(size)}")
        counts = _unpacked(runs.counts) if isinstance(runs.counts, str) else runs.counts
        are_whole = all(count >= 0 and count % 1 == 0 for count in counts)
        if not (are_whole and sum(counts) == size[0] * size[1]):
            raise self._damaged("run lengths that do not add up to its pixels")
        return [int(count) for count in counts]

    def _damaged(self, fault: str) -> DamagedImageError:
        return DamagedImageError(f"has a mask in {self.origin} with {fault}")


def _unpacked(text: str) -> list[int]:
    """The counts of compressed run lengths, or none if the text is not such.

    A character holds five bits of a signed number, and a sixth that says whether more follow. From
    the fourth on, a number is the difference from the count two before it.
    """
    counts: list[int] = []
    number = bits = 0
    for character in text:
        code = ord(character) - ord("0")
        if not 0 <= code < 64 or bits >= _MAX_COUNT_BITS:
            return []
        number |= (code & 31) << bits
        bits += 5
        if code < 32:
            number -= (code >> 4) << bits
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = bits = 0
    return [] if bits else counts
