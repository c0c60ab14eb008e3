"""Masks that a source gives as polygons and run lengths, which pycocotools draws."""

from __future__ import annotations

import dataclasses
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.fields.mask import IGNORE, MAX_MASK_CLASSES
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.pixels.turns import Size
from pixelgate.sources.class_names import is_background
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.targets.masks import Mask, MaskPixels, MaskValue, require_size

coco_mask = lazy_module("pycocotools.mask")

_MAX_OUTLINE = 2_000_000  # In pixels. pycocotools takes some 100 bytes for each.
_MAX_REACH = 10  # In sides of the image. A tile's polygons may go on over its neighbours.
_MAX_COUNT_BITS = 35


class Polygons(NamedTuple):
    outlines: Sequence[array[float]]  # Each is x, y, x, y and so on, of three points or more.


class Runs(NamedTuple):
    """COCO's run lengths, as the source states them."""

    size: Any
    counts: str | array[float]


class RunPairs(NamedTuple):
    """Kaggle's run lengths: pairs of a start, counted from 1, and a length."""

    pairs: array[float]
    along_rows: bool  # Otherwise they run down the columns.


Geometry = Polygons | Runs | RunPairs


class Region(NamedTuple):
    name: str | None  # Of its class. None is "ignore".
    shape: Geometry
    layer: float = 0  # A higher one hides a lower.


def ignored_box(top: float, left: float, bottom: float, right: float) -> Region:
    """The region of an object that has a box but no outline."""
    outline = array("d", (left, top, right, top, right, bottom, left, bottom))
    return Region(None, Polygons([outline]))


def legend_of(classes: Sequence[str]) -> Legend:
    """The legend in which the background is 0, and the classes follow."""
    background = next(filter(is_background, classes), "background")
    names = [background, *(name for name in classes if name != background)]
    if len(names) > MAX_MASK_CLASSES:
        raise DataError(
            f"The masks would have {len(names):,} classes with the background, but a mask holds at "
            f"most {MAX_MASK_CLASSES}; merge some with `class_names` in the plan, or read "
            "the boxes with --task detect."
        )
    return Legend(names=dict(enumerate(names)), is_exact=True)


@dataclasses.dataclass(frozen=True)
class DrawnMask(Mask):
    regions: Sequence[Region]
    origin: str
    in_pixels: bool  # Otherwise polygons are in fractions of the picture's sides.
    size: Size | None = None  # Of the picture, as the source states it.
    numbers: Mapping[str, int] = dataclasses.field(default_factory=dict)  # Of the named classes.

    @property
    def states_size(self) -> bool:
        return self.size is not None

    def upright(self, stored: Size) -> DrawnMask:
        return dataclasses.replace(self, size=stored[::-1]) if self.size == stored else self

    def pixels(self, options: ConvertOptions, sizes: Sequence[Size] = ()) -> MaskPixels:
        size = self.size or sizes[0]
        require_size(size, sizes)
        drawn = [(layer, name, self._encoded(shape, size)) for name, shape, layer in self.regions]
        # In a layer, what is to be ignored lies lowest, and a cup lies on its table.
        drawn.sort(key=lambda each: (each[0], each[1] is not None, -int(coco_mask.area(each[2]))))
        indices = np.zeros(size, np.uint8, order="F")  # The order that pycocotools decodes to.
        for _, name, runs in drawn:
            number = IGNORE if name is None else self.numbers.get(name)
            if number is None:
                raise self._damaged(f"the class {name}, which has no name")
            np.copyto(indices, number, where=coco_mask.decode(runs).view(bool))
        found = np.flatnonzero(np.bincount(indices.ravel("K"))).tolist()
        return MaskPixels(np.ascontiguousarray(indices), {each: MaskValue(each) for each in found})

    def _encoded(self, shape: Geometry, size: Size) -> Any:
        """A shape's run lengths. It is checked first, since pycocotools trusts its input."""
        if isinstance(shape, Runs):
            return coco_mask.frPyObjects({"size": size, "counts": self._counts(shape, size)}, *size)
        if isinstance(shape, RunPairs):
            return coco_mask.encode(self._filled(shape, size))
        return coco_mask.merge(coco_mask.frPyObjects(self._points(shape, size), *size))

    def _points(self, polygons: Polygons, size: Size) -> list[list[float]]:
        scale = 1 if self.in_pixels else size[::-1]
        outlines = [np.array(each).reshape(-1, 2) * scale for each in polygons.outlines]
        points = np.concatenate(outlines)
        if not np.abs(points).max() <= _MAX_REACH * max(size):
            raise self._damaged("a point that is no number, or lies far outside the image")
        if (points.min(axis=0) > size[::-1]).any() or (points.max(axis=0) < 0).any():
            raise self._damaged("a shape that lies outside the image")
        steps = (np.abs(each - np.roll(each, 1, axis=0)).max(axis=1) for each in outlines)
        if sum(each.sum() for each in steps) > _MAX_OUTLINE:
            raise self._damaged(f"an outline that is more than {_MAX_OUTLINE:,} pixels long")
        return [each.ravel().tolist() for each in outlines]

    def _counts(self, runs: Runs, size: Size) -> list[int]:
        if runs.size != list(size):
            raise self._damaged(f"run lengths for the size {runs.size}, and not {list(size)}")
        counts = _unpacked(runs.counts) if isinstance(runs.counts, str) else runs.counts
        are_whole = all(count >= 0 and count % 1 == 0 for count in counts)
        if not (are_whole and sum(counts) == size[0] * size[1]):
            raise self._damaged("run lengths that do not add up to its pixels")
        return [int(count) for count in counts]

    def _filled(self, runs: RunPairs, size: Size) -> np.ndarray:
        pairs, count = np.array(runs.pairs), size[0] * size[1]
        if len(pairs) % 2 or not ((pairs >= 0) & (pairs <= count) & (pairs.round() == pairs)).all():
            raise self._damaged("run lengths that are not pairs of whole numbers within the image")
        starts = pairs[::2].astype(np.int64) - 1
        ends = starts + pairs[1::2].astype(np.int64)
        lengths = np.diff(np.column_stack([starts, ends]).ravel(), prepend=0, append=count)
        if lengths.min() < 0:
            raise self._damaged("runs that overlap, are out of order, or leave the image")
        line = np.repeat(np.arange(len(lengths)).astype(np.uint8) % 2, lengths)
        return np.asfortranarray(line.reshape(size, order="C" if runs.along_rows else "F"))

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
