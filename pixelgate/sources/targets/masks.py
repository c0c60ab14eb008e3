"""An image's mask as a source gives it, and as it lies on the picture in its record."""

from __future__ import annotations

import abc
import dataclasses
import io
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.turns import NO_TURN, Size
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.frame import Frame
from pixelgate.sources.targets.annotation import Annotation, MisfitError, VerifiedAnnotation

Colour = tuple[int, int, int]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
OBJECTS, CLASSES = "objects", "classes"  # What `mask_values` may be.
_LEAST_SCALE, _MOST_SCALE = 1.1, 8


class MaskValue(NamedTuple):
    """What marks some pixels of a mask. A palette's entry has both a number and a colour."""

    number: int | None = None
    colour: Colour | None = None
    is_thin: bool = False  # In this mask it fills no patch, and so may be a blend of two classes.
    is_lossy: bool = False  # It is from a JPEG or the like, and was rounded.
    is_in_series: bool = False  # This mask holds 1, 2, 3 and so on with no gap, as objects have.
    is_rescaled: bool = False  # This mask is larger or smaller than its picture.


def colour_of(value: MaskValue) -> Colour:
    """A value's colour. A number without a palette is a grey."""
    level = value.number or 0
    return value.colour or (level, level, level)


class MaskPixels(NamedTuple):
    indices: np.ndarray  # uint8, [height, width].
    values: Mapping[int, MaskValue]  # For each index that occurs.
    is_upright: bool = False  # Whether it had an EXIF rotation of its own, which was applied.
    png: bytes | None = None  # Of the indices, where the source's file has spared encoding them.


class Mask(Annotation):
    """Which class each value stands for is settled once all masks are seen, by a `Legend`."""

    @abc.abstractmethod
    def pixels(self, options: ConvertOptions, sizes: Sequence[Size] = ()) -> MaskPixels:
        """The mask's pixels. A DamagedImageError's message completes "The image ...".

        Given its picture's `sizes`, it takes no memory for any other that the source states.
        """

    @property
    def states_size(self) -> bool:
        return True

    def verified(self, options: ConvertOptions, sizes: Sequence[Size]) -> VerifiedMask:
        indices, values, is_upright, png = self.pixels(options, sizes)
        height, width = indices.shape
        numbers = {value.number for value in values.values()} - {0, IGNORE}
        is_in_series = numbers == set(range(1, len(numbers) + 1))
        is_rescaled = bool(sizes) and sorted(indices.shape) != sorted(sizes[-1])
        values = {
            index: value._replace(is_in_series=is_in_series, is_rescaled=is_rescaled)
            for index, value in values.items()
        }
        content = png or _as_png(indices)
        return VerifiedMask(content, (height, width), values, is_upright, self.states_size)


def require_size(stated: Size, sizes: Sequence[Size]) -> None:
    """Refuses a size that fits neither way round, as no rotation is settled yet."""
    if sizes and sorted(stated) != sorted(sizes[-1]):
        raise MisfitError.of(sizes[-1], _in_words(stated))


def require_shape(own: Size, sizes: Sequence[Size]) -> None:
    """Like `require_size`, but allows another scale."""
    if sizes and not any(_is_scaled(each, sizes[-1]) for each in (own, own[::-1])):
        raise MisfitError.of(sizes[-1], _in_words(own))


def _is_scaled(own: Size, size: Size) -> bool:
    """Whether the shape is kept, to within a pixel. A few pixels less are a crop, and no scale."""
    scale = max(max(own), max(size)) / min(max(own), max(size))
    is_alike = abs(size[0] * own[1] - size[1] * own[0]) <= max(*size, *own)
    return own == size or (is_alike and _LEAST_SCALE <= scale <= _MOST_SCALE)


def _in_words(size: Size) -> str:
    return f"its mask is {size[1]:,} wide and {size[0]:,} high"


@dataclasses.dataclass(frozen=True)
class VerifiedMask(VerifiedAnnotation):
    png: bytes  # Of the indices.
    size: Size
    values: Mapping[int, MaskValue]
    is_upright: bool = False
    states_size: bool = True

    @property
    def nbytes(self) -> int:
        return len(self.png)

    @property
    def is_blank(self) -> bool:
        return len(self.values) == 1

    def fits(self, size: Size) -> bool:
        return _is_scaled(self.size, size)

    def misfit(self) -> str:
        return _in_words(self.size)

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
    Image.fromarray(pixels).save(buffer, "png", compress_type=zlib.Z_RLE)  # Quicker, and smaller.
    return buffer.getvalue()
