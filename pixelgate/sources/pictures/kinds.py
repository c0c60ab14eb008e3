"""The forms in which a source can give a picture. Each knows how it becomes a payload."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Iterable
from typing import ClassVar, NamedTuple

import numpy as np

from pixelgate.core import files
from pixelgate.schemas.formats import encoded, png
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.formats.samples import Samples, deep_colour, deep_samples, has_deep_colour
from pixelgate.schemas.pixels.ranges import ValueRange, nominal_range
from pixelgate.schemas.pixels.turns import NO_TURN, Size, Turn
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import (
    appearance,
    arrays,
    image_files,
    pages,
    payloads,
    value_ranges,
)
from pixelgate.sources.pictures.value_ranges import Depth

PictureContent = bytes | np.ndarray


class Prepared(NamedTuple):
    payload: bytes
    type: PayloadType | None  # None for a whole record that is copied as it is.
    pixels: np.ndarray | None = None  # Where they are at hand. A JPEG's may be a preview.


class Picture(abc.ABC):
    """`load` comes first. The methods after it are for the picture that it gives."""

    noun: ClassVar[str] = "image"  # What a rejection calls it.
    # Whether its payload follows from its identity and the options alone, and so can be reused.
    is_reusable: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The size in bytes, by which the work is shared out."""

    @property
    def is_remote(self) -> bool:
        """Whether loading it may wait for a network."""
        return False

    def load(self, options: ConvertOptions) -> Picture:
        """The picture in memory. Decodes nothing, and raises DamagedImageError."""
        return self

    @property
    def identity(self) -> PictureContent:
        """What is equal for identical images. Its hash decides which ones are held out."""
        raise NotImplementedError

    def prepare(self, options: ConvertOptions) -> Prepared:
        """The verified payload to store. Raises DamagedImageError."""
        raise NotImplementedError

    def depth(self, options: ConvertOptions) -> Depth | None:
        """The values of a sound image of more than 8 bits, which the dataset's range must suit."""
        return None

    def loses_frames(self, options: ConvertOptions) -> bool:
        """Whether it is an animation, and nobody has said which frame is meant."""
        return False

    def as_stored(self, options: ConvertOptions) -> tuple[Size, Turn]:
        """Its size in the source, and the turn that sets it upright."""
        raise NotImplementedError

    def file_of(self, payload: bytes) -> str | None:
        """A file of the source that holds just the payload."""
        return None


@dataclasses.dataclass
class Unusable(Picture):
    """A picture that its layout has already rejected."""

    noun = "file"
    size = 0
    is_remote = True  # Its neighbours may be.

    reason: str  # Completes the sentence "The file ...".

    def load(self, options: ConvertOptions) -> Picture:
        raise DamagedImageError(self.reason)


@dataclasses.dataclass
class ImageFile(Picture):
    noun = "file"

    path: str
    file_size: int

    @property
    def size(self) -> int:
        return self.file_size

    @property
    def is_remote(self) -> bool:
        return files.is_url(self.path)

    def load(self, options: ConvertOptions) -> Picture:
        content = image_files.read_file(self.path, self.size, options)
        return FileContent(content, self.path)


@dataclasses.dataclass
class FileContent(Picture):
    """The bytes of an image file."""

    is_reusable = True

    content: bytes
    path: str | None = None
    _page: pages.ChosenPage | None = dataclasses.field(default=None, init=False, compare=False)

    @property
    def size(self) -> int:
        return len(self.content)

    @property
    def identity(self) -> bytes:
        return self.content

    def prepare(self, options: ConvertOptions) -> Prepared:
        image_files.require_image_content(self.content, options)
        decoded: list[np.ndarray] = []
        payload = payloads.from_page(self._chosen_page(options), options, on_kept=decoded.append)
        return Prepared(*payload, *decoded)

    def depth(self, options: ConvertOptions) -> Depth | None:
        is_candidate = _may_be_deep(self.content)
        return _depth_of_page(self._chosen_page(options), options) if is_candidate else None

    def loses_frames(self, options: ConvertOptions) -> bool:
        return not options.page and pages.is_animated(self.content)

    def as_stored(self, options: ConvertOptions) -> tuple[Size, Turn]:
        return appearance.as_stored(self._chosen_page(options).content)

    def _chosen_page(self, options: ConvertOptions) -> pages.ChosenPage:
        """The page that is meant. It is found once, since that may decode all of a TIFF's."""
        self._page = self._page or pages.chosen(self.content, options)
        return self._page

    def file_of(self, payload: bytes) -> str | None:
        return self.path if payload is self.content else None


@dataclasses.dataclass
class BareArray(Picture):
    """An array of which nothing is known. It is treated as an image file of the same values."""

    is_reusable = True

    array: np.ndarray

    @property
    def size(self) -> int:
        return self.array.nbytes

    @property
    def identity(self) -> bytes:
        return f"{self.array.dtype.str}{self.array.shape}".encode() + self.array.tobytes()

    def prepare(self, options: ConvertOptions) -> Prepared:
        return Prepared(*payloads.from_array(self.array, options))

    def depth(self, options: ConvertOptions) -> Depth | None:
        return _depth_of_array(self.array, options)

    def as_stored(self, options: ConvertOptions) -> tuple[Size, Turn]:
        return (self.array.shape[0], self.array.shape[1]), NO_TURN


@dataclasses.dataclass
class RawPixels(Picture):
    """An HWC array that a schema describes. It stays raw, unless the options say otherwise."""

    pixels: np.ndarray
    value_range: ValueRange | None
    stored_as: PictureContent

    @property
    def identity(self) -> PictureContent:
        return self.stored_as

    @property
    def size(self) -> int:
        return self.pixels.nbytes

    def prepare(self, options: ConvertOptions) -> Prepared:
        return Prepared(*payloads.from_pixels(self.pixels, self.value_range, options, "raw"))

    def as_stored(self, options: ConvertOptions) -> tuple[Size, Turn]:
        return (self.pixels.shape[0], self.pixels.shape[1]), NO_TURN


@dataclasses.dataclass
class WholeRecord(Picture):
    """A record that is copied as it is, with its image inside."""

    record: bytes
    stored_as: PictureContent
    decode: Callable[[], Iterable[np.ndarray]]  # Gives its image, if that can be read.

    @property
    def identity(self) -> PictureContent:
        return self.stored_as

    @property
    def size(self) -> int:
        return len(self.record)

    def prepare(self, options: ConvertOptions) -> Prepared:
        return Prepared(self.record, None, *self.decode())


def _depth_of_array(array: np.ndarray, options: ConvertOptions) -> Depth | None:
    pixels = arrays.as_hwc(array)
    if pixels.dtype == np.uint8:
        return None
    pixels = arrays.with_bands_settled(pixels, options)
    own_range = nominal_range("uint16") if pixels.dtype == np.uint16 else None
    return value_ranges.measure(Samples(pixels, own_range))


def _may_be_deep(content: bytes) -> bool:
    kind = encoded.sniff_format(content)
    return kind in ("tiff", "ppm") or (kind == "png" and png.pixel_format(content)[0] == 16)


def _depth_of_page(page: pages.ChosenPage, options: ConvertOptions) -> Depth | None:
    content, has_data_band = page
    with encoded.opened(content) as image:
        if not has_deep_colour(image, content):
            samples = deep_samples(image)
            return samples and value_ranges.measure(samples)
        if samples := deep_colour(image, content):
            if not (has_data_band and options.wants_raw):
                samples = samples._replace(pixels=arrays.colours_of(samples.pixels))
            return value_ranges.measure(samples)
        high_bytes = np.asarray(image.convert("RGB")) * np.uint16(257)
    depth = value_ranges.measure(Samples(high_bytes, nominal_range("uint16")))
    return depth._replace(levels=depth.levels << 8)  # As many as the unread low bytes can hold.
