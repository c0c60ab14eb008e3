"""Reads a dataset's records in a fixed order, each with its picture at a modest size."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from pixelgate.core import progress
from pixelgate.core.errors import DataError
from pixelgate.core.threads import map_by_size
from pixelgate.schemas.datasets.manifest import Manifest, dataset_schema, split_folder
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, parse_example, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.text import as_name

Result = TypeVar("Result")

_LONGEST_SIDE = 320  # Enough for a backbone's input, and to tell whether a model would see blur.


class Record(NamedTuple):
    row: int  # Its place among the records of all splits.
    name: str
    split: str
    features: Features
    size: tuple[int, int]  # The height and width that it is stored at.
    pixels: np.ndarray  # Float32 HWC in [0, 1], no longer than _LONGEST_SIDE.


class _Stored(NamedTuple):
    row: int
    split: str
    place: str
    content: bytes


@dataclasses.dataclass(frozen=True)
class Records:
    schema: ImageSchema
    folders: Mapping[str, Sequence[str]]  # By split.
    corrections: Sequence[Mapping[str, Any]] = ()  # Those that they were converted with.

    @classmethod
    def of_dataset(cls, dataset: str) -> Records:
        schema, manifest = dataset_schema(dataset), Manifest.find(dataset)
        if manifest is None:
            raise DataError(f"{dataset} has no manifest; make a dataset with `pixelgate convert`.")
        folders = {split: [split_folder(dataset, split)] for split in manifest.splits}
        return cls(schema, folders, manifest.corrections)

    def checked_count(self) -> int:
        """Puts the records through the gate."""
        result = check_files([each for own in self.folders.values() for each in own], self.schema)
        result.raise_if_breached()
        return result.records

    def map(
        self, function: Callable[[Record], Result], rows: Container[int] | None = None
    ) -> Iterator[Result]:
        """Of every record, or of those in `rows`. It moves the progress bar."""
        wanted = (each for each in self._stored() if rows is None or each.row in rows)
        for result in map_by_size(
            lambda each: function(self._decoded(each)), wanted, lambda each: len(each.content)
        ):
            progress.advance()
            yield result

    def _stored(self) -> Iterator[_Stored]:
        row = 0
        for split, folders in self.folders.items():
            for path in tfrecord.find_record_files(folders):
                for number, content in enumerate(tfrecord.read_records(path)):
                    yield _Stored(row, split, f"{posixpath.basename(path)}#{number}", content)
                    row += 1

    def _decoded(self, stored: _Stored) -> Record:
        features = parse_example(stored.content)
        filename = scalar(features, FILENAME_KEY, "bytes_list")
        name = as_name(filename) if filename else stored.place
        try:
            size, pixels = _picture(self.schema, features)
        except ValueError as error:
            raise DataError(
                f"The image {name!r} cannot be decoded ({error}); audit the output of "
                "`pixelgate convert` for these records."
            ) from None
        return Record(stored.row, name, stored.split, features, size, pixels)


def resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Plane by plane, since Pillow knows only a few kinds of image with several channels."""
    if pixels.shape[:2] == (height, width):
        return pixels.astype(np.float32)
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in pixels.transpose(2, 0, 1))
    scaled = (each.resize((width, height), Image.Resampling.BICUBIC) for each in planes)
    return np.dstack(list(map(np.asarray, scaled)))


def _picture(schema: ImageSchema, features: Features) -> tuple[tuple[int, int], np.ndarray]:
    content = schema.image.content(features)
    if schema.image.stored.is_compressed and isinstance(content, bytes) and _can_scale(content):
        with encoded.opened(content) as image:
            size = image.height, image.width
            image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))
            pixels = np.atleast_3d(
                np.asarray(image.convert("L" if schema.channels == 1 else "RGB"))
            )
        low, high = nominal_range("uint8")
    else:
        pixels = schema.image.read(features)
        size, (low, high) = (pixels.shape[0], pixels.shape[1]), schema.value_range or (0, 1)
    scale = min(1, _LONGEST_SIDE / max(size))
    height, width = (max(1, round(side * scale)) for side in size)
    return size, (resized(pixels, height, width) - low) / (high - low)


def _can_scale(content: bytes) -> bool:
    """libjpeg decodes the usual kind of JPEG at a fraction of its size, many times as fast."""
    is_jpeg = encoded.sniff_format(content) == "jpeg"
    return is_jpeg and not encoded.read_header(content).tensorflow_cannot_read
