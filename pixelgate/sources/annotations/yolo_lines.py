"""The lines of YOLO's label files: a class id, and then a box, a polygon or a pose."""

from __future__ import annotations

import enum
import math
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pixelgate.sources.annotations import box_files

_MAX_CLASS_ID = 30_000  # Classes without names are all the numbers up to the highest.
_MARGIN = 0.5  # How far a coordinate may stick out of the image, and still look like a fraction.


class Form(enum.Enum):
    """Each value says what is done with lines of the form."""

    BOX = "were read as boxes"
    SCORED = "have a sixth column, perhaps a detector's confidence, which was not used"
    POSE = "have keypoints after the box, which were not used"
    POLYGON = "were read as polygons or oriented boxes, and gave the upright boxes round them"


class Line(NamedTuple):
    number: int
    class_id: int | None  # None where the line is not an id and four numbers or more.
    values: array[float]

    def form(self, are_poses: bool) -> Form | None:
        count = len(self.values)
        if self.class_id is None:
            return None
        if count < 6:
            return Form.BOX if count == 4 else Form.SCORED
        if are_poses:
            return Form.POSE
        return None if count % 2 else Form.POLYGON

    @property
    def is_relative(self) -> bool:
        return all(-_MARGIN <= value <= 1 + _MARGIN for value in self.values[:4])

    def corners(self, form: Form) -> tuple[float, float, float, float]:
        if form == Form.POLYGON:
            return box_files.extent(self.values)
        x, y, width, height = self.values[:4]
        return y - height / 2, x - width / 2, y + height / 2, x + width / 2


def parse(text: str) -> Iterator[Line]:
    for number, line in enumerate(text.splitlines(), 1):
        content = line.partition("#")[0].strip()
        words = [word.rstrip(",") for word in content.split()]
        if not words:
            continue
        first, *values = map(box_files.as_number, words if len(words) > 1 else content.split(","))
        is_id = 0 <= first < _MAX_CLASS_ID and first.is_integer()
        is_sound = is_id and len(values) >= 4 and all(map(math.isfinite, values))
        yield Line(number, int(first) if is_sound else None, array("d", values))


def looks_like_labels(text: str) -> bool:
    """Captions, lists of files and boxes in pixels do not."""
    return any(line.class_id is not None and line.is_relative for line in parse(text))


def are_poses(lines: Iterable[Line]) -> bool:
    """Whether all the long lines end in as many points, each with a visibility of 0, 1 or 2."""
    long = [line.values for line in lines if line.class_id is not None and len(line.values) > 5]
    lengths = set(map(len, long))
    if len(lengths) != 1 or (lengths.pop() - 4) % 3:
        return False
    return all(flag in (0, 1, 2) for values in long for flag in values[6::3])
