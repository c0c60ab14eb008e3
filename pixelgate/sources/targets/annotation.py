"""What masks and boxes share: they are drawn on a picture, and must stay on what they mark."""

from __future__ import annotations

import abc
import dataclasses
from typing import Generic, TypeVar

from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.pixels.turns import NO_TURN, Size
from pixelgate.sources.options import UPRIGHT, VIEWS, ConvertOptions
from pixelgate.sources.pictures.frame import Frame


class Annotation(abc.ABC):
    @abc.abstractmethod
    def verified(self, options: ConvertOptions) -> Verified:
        """Raises DamagedImageError, whose message completes "The image ..."."""


class Verified(abc.ABC):
    """An annotation that is read whole, and needs its source no more."""

    @abc.abstractmethod
    def fits(self, size: Size) -> bool:
        """Whether it may have been drawn on a picture of this size."""

    @abc.abstractmethod
    def misfit(self) -> str:
        """Its own size, completing "The image is 4 pixels wide and 3 high, but ..."."""

    @property
    def nbytes(self) -> int:
        """Roughly what it adds to a record."""
        return 0

    @property
    def is_upright(self) -> bool:
        """Whether it is known to belong on the upright picture, whatever the sizes say."""
        return False


_Kind = TypeVar("_Kind", bound=Verified, covariant=True)


@dataclasses.dataclass(frozen=True)
class Placed(Generic[_Kind]):
    """An annotation with the frame of its picture."""

    annotation: _Kind
    frame: Frame
    view: str | None  # What it was drawn on, where the picture is turned and the sizes tell.

    @property
    def is_undecided(self) -> bool:
        return self.view is None and self.frame.turn != NO_TURN

    def seen(self, assumed_view: str) -> Frame:
        return self.frame.seen(self.view or assumed_view)


def place(annotation: Annotation, frame: Frame, options: ConvertOptions) -> Placed[Verified]:
    """Raises DamagedImageError if the annotation is damaged, or is of another picture's size."""
    verified = annotation.verified(options)
    asked = UPRIGHT if verified.is_upright else options.annotated_on
    possible = [asked] if asked else VIEWS
    views = [view for view in possible if verified.fits(frame.seen(view).stored)]
    if not views:
        height, width = frame.seen(possible[-1]).stored
        raise DamagedImageError(
            f"is {width:,} pixels wide and {height:,} high, but {verified.misfit()}"
        )
    is_told = len(views) == 1 and frame.turn != NO_TURN
    return Placed(verified, frame, views[0] if is_told else None)
