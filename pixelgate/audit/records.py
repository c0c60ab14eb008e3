"""Reads a dataset's records in a fixed order, each with its picture at a modest size."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pixelgate.core import progress
from pixelgate.core.errors import DataError
from pixelgate.core.threads import map_by_size
from pixelgate.schemas.datasets.manifest import dataset_manifest, dataset_schema, split_folder
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.reading.previews import image_preview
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


class _StoredImage(NamedTuple):
    row: int
    split: str
    place: str
    content: bytes


@dataclasses.dataclass(frozen=True)
class AuditedRecords:
    schema: ImageSchema
    folders: Mapping[str, Sequence[str]]  # By split.
    corrections: Sequence[Mapping[str, Any]] = ()  # Those that they were converted with.

    @classmethod
    def of_dataset(cls, dataset: str) -> AuditedRecords:
        schema, manifest = dataset_schema(dataset), dataset_manifest(dataset)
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
        """Applies `function` to every record, or to those in `rows`, and shows progress."""
        wanted = (each for each in self._stored() if rows is None or each.row in rows)
        for result in map_by_size(
            lambda each: function(self._decoded(each)), wanted, lambda each: len(each.content)
        ):
            progress.advance()
            yield result

    def _stored(self) -> Iterator[_StoredImage]:
        row = 0
        for split, folders in self.folders.items():
            for path in tfrecord.find_record_files(folders):
                for number, content in enumerate(tfrecord.read_records(path)):
                    yield _StoredImage(row, split, f"{posixpath.basename(path)}#{number}", content)
                    row += 1

    def _decoded(self, stored: _StoredImage) -> Record:
        features = parse_example(stored.content)
        filename = scalar(features, FILENAME_KEY, "bytes_list")
        name = as_name(filename) if filename else stored.place
        try:
            size, pixels = image_preview(self.schema, features, _LONGEST_SIDE)
        except ValueError as error:
            raise DataError(
                f"The image {name!r} cannot be decoded ({error}); audit the output of "
                "`pixelgate convert` for these records."
            ) from None
        return Record(stored.row, name, stored.split, features, size, pixels)
