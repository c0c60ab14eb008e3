"""An image's mask as a source gives it, and as it lies on the picture in its record."""

from __future__ import annotations

import abc
import dataclasses
import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.turns import NO_TURN, Size
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.frame import Frame
from pixelgate.sources.targets.annotation import Annotation, Verified


class MaskValue(NamedTuple):
    """What marks some pixels of a mask. A palette's entry has both a number and a colour."""

    number: int | None = None
    colour: tuple[int, int, int] | None = None
    is_thin: bool = False  # In this mask it fills no patch, and so may be a blend of two classes.
    is_lossy: bool = False  # It is from a JPEG or the like, and was rounded.


class MaskPixels(NamedTuple):
    indices: np.ndarray  # uint8, [height, width].
    values: Mapping[int, MaskValue]  # For each index that occurs.
    is_upright: bool = False  # Whether it had an EXIF rotation of its own, which was applied.
    png: bytes | None = None  # Of the indices, where the source's file has spared encoding them.


class Mask(Annotation):
    """Which class each value stands for is settled once all masks are seen, by a `Legend`."""

    @abc.abstractmethod
    def pixels(self, options: ConvertOptions) -> MaskPixels:
        """Raises DamagedImageError, whose message completes "The image ..."."""

    def verified(self, options: ConvertOptions) -> VerifiedMask:
        indices, values, is_upright, png = self.pixels(options)
        height, width = indices.shape
        return VerifiedMask(png or _as_png(indices), (height, width), values, is_upright)


@dataclasses.dataclass(frozen=True)
class VerifiedMask(Verified):
    png: bytes  # Of the indices.
    size: Size
    values: Mapping[int, MaskValue]
    was_turned: bool

    @property
    def nbytes(self) -> int:
        return len(self.png)

    @property
    def is_upright(self) -> bool:
        return self.was_turned

    def fits(self, size: Size) -> bool:
        return size == self.size

    def misfit(self) -> str:
        return f"its mask is {self.size[1]:,} wide and {self.size[0]:,} high"

    def fitted(self, frame: Frame, ids: Mapping[MaskValue, int]) -> bytes:
        """A grey PNG of class ids. Each pixel is one of the source's, and never a blend."""
        renumbered = {index: ids[value] for index, value in self.values.items()}
        keeps_numbers = all(index == number for index, number in renumbered.items())
        if keeps_numbers and frame.turn == NO_TURN and frame.final == self.size:
            return self.png
        table = [renumbered.get(index, 0) for index in range(256)]
        with encoded.opened(self.png) as image:
            upright = Image.fromarray(frame.turn.of_pixels(np.asarray(image.point(table))))
        return _as_png(np.asarray(upright.resize(frame.final[::-1], Image.Resampling.NEAREST)))


def _as_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return buffer.getvalue()
