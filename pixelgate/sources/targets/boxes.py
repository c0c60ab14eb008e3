"""An image's boxes as a source states them, and as they lie on the picture in its record."""

from __future__ import annotations

import array
import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from pixelgate.schemas.pixels.turns import Size
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.frame import Frame
from pixelgate.sources.targets.annotation import Annotation, Verified


class Box(NamedTuple):
    name: str  # Of its class.
    top: float
    left: float
    bottom: float
    right: float
    is_crowd: bool = False
    difficult: bool = False

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.top, self.left, self.bottom, self.right


class Fitted(NamedTuple):
    boxes: list[Box]  # As fractions of the sides of the picture in the record.
    left_out: list[str]  # A sentence for each.
    clipped: int  # How many stuck out of the picture by more than a pixel.


@dataclasses.dataclass(frozen=True)
class Boxes(Annotation, Verified):
    """A source need not test its boxes: bad ones are left out and reported for it."""

    boxes: Sequence[Box]
    origin: str  # The file that states them.
    in_pixels: bool  # Otherwise they are fractions of the picture's sides.
    size: Size | None = None  # Of the picture, as the source states it.
    unreadable: Sequence[str] = ()  # A sentence for each box that could not even be read.

    def verified(self, options: ConvertOptions) -> Boxes:
        return self

    def fits(self, size: Size) -> bool:
        """A picture that was resized since is fine, if it kept its shape to within a pixel."""
        if self.size is None:
            return True
        (height, width), (own_height, own_width) = size, self.size
        return abs(height * own_width - width * own_height) <= max(*size, *self.size)

    def misfit(self) -> str:
        height, width = self.size or (0, 0)
        return f"{self.origin} gives boxes for one that is {width:,} wide and {height:,} high"

    def fitted(self, frame: Frame) -> Fitted:
        height, width = (self.size or frame.stored) if self.in_pixels else (1, 1)
        one_pixel = 1 / min(frame.stored)
        boxes, left_out, clipped = [], list(self.unreadable), 0
        for box in self.boxes:
            stated = box.top / height, box.left / width, box.bottom / height, box.right / width
            inside = [0.0 if each < 0 else 1.0 if each > 1 else each for each in stated]
            # Rounded as the record will be, in which a sliver may have no area left.
            top, left, bottom, right = array.array("f", frame.turn.of_box(*inside))
            if fault := _fault(box, has_area_inside=top < bottom and left < right):
                left_out.append(self._sentence(box, fault))
                continue
            clipped += min(stated) < -one_pixel or max(stated) > 1 + one_pixel
            boxes.append(Box(box.name, top, left, bottom, right, box.is_crowd, box.difficult))
        return Fitted(boxes, left_out, clipped)

    def _sentence(self, box: Box, fault: str) -> str:
        return (
            f"The {box.name!r} box of {self.origin} with x from {box.left:g} to {box.right:g} and "
            f"y from {box.top:g} to {box.bottom:g} {fault}."
        )


def _fault(box: Box, has_area_inside: bool) -> str | None:
    if not all(map(math.isfinite, box.corners)):
        return "has a corner that is no number"
    if box.top > box.bottom or box.left > box.right:
        return "is reversed"
    if box.top == box.bottom or box.left == box.right:
        return "is empty"
    return None if has_area_inside else "has no area inside the image"
