"""The forms in which a source can give a picture. Each knows how it becomes a payload."""

from __future__ import annotations

import abc
import dataclasses
from typing import ClassVar, NamedTuple

import numpy as np

from pixelgate.core import files
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import image_files, payloads

Content = bytes | np.ndarray


class Prepared(NamedTuple):
    payload: bytes
    type: PayloadType | None  # None for a whole record that is copied as it is.
    identity: Content  # Equal for identical images. Its hash decides which ones are held out.
    own_file: str | None = None  # A file of the source that holds just the payload.


class Picture(abc.ABC):
    noun: ClassVar[str] = "image"  # What a rejection calls it.

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """In bytes, to share out the work."""

    @abc.abstractmethod
    def prepare(self, options: ConvertOptions) -> Prepared | None:
        """None for what was never meant as an image. Raises DamagedImageError."""


@dataclasses.dataclass
class FileInFolder(Picture):
    """Any file, which need not be an image."""

    noun = "file"

    folder: str
    file: files.FileInfo

    @property
    def size(self) -> int:
        return self.file.size

    def prepare(self, options: ConvertOptions) -> Prepared | None:
        path = files.join(self.folder, self.file.name)
        if files.is_junk(self.file.name) or not image_files.is_image(path, self.size):
            return None
        content, (payload, payload_type) = image_files.read_image(path, self.size, options)
        return Prepared(payload, payload_type, content, path if payload is content else None)


@dataclasses.dataclass
class FileContent(Picture):
    """The bytes of an image file."""

    content: bytes

    @property
    def size(self) -> int:
        return len(self.content)

    @property
    def identity(self) -> bytes:
        return self.content

    def prepare(self, options: ConvertOptions) -> Prepared:
        return Prepared(*image_files.from_content(self.content, options), self.identity)


@dataclasses.dataclass
class BareArray(Picture):
    """An array of which nothing is known. It is treated as an image file of the same values."""

    array: np.ndarray

    @property
    def size(self) -> int:
        return self.array.nbytes

    @property
    def identity(self) -> bytes:
        return f"{self.array.dtype.str}{self.array.shape}".encode() + self.array.tobytes()

    def prepare(self, options: ConvertOptions) -> Prepared:
        return Prepared(*payloads.from_array(self.array, options), self.identity)


@dataclasses.dataclass
class RawPixels(Picture):
    """An HWC array that a schema describes. It stays raw, unless the options say otherwise."""

    pixels: np.ndarray
    value_range: ValueRange | None
    identity: Content

    @property
    def size(self) -> int:
        return self.pixels.nbytes

    def prepare(self, options: ConvertOptions) -> Prepared:
        payload = payloads.from_pixels(self.pixels, self.value_range, options, "raw")
        return Prepared(*payload, self.identity)


@dataclasses.dataclass
class WholeRecord(Picture):
    """A record that is copied as it is, with its image inside."""

    record: bytes
    identity: Content

    @property
    def size(self) -> int:
        return len(self.record)

    def prepare(self, options: ConvertOptions) -> Prepared:
        return Prepared(self.record, None, self.identity)
