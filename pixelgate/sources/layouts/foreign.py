"""Reads existing TFRecords, once they have passed the schema that describes them."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import posixpath
from collections.abc import Iterator, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, require
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.inference.infer import inspect_records, with_classes
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, NotAnExampleError, parse_example, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources import splits
from pixelgate.sources.example import Example
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.base import Contents, Layout, Reading
from pixelgate.sources.pictures.kinds import FileContent, Picture, RawPixels, WholeRecord
from pixelgate.sources.text import as_name
from pixelgate.sources.writing.outline import Outline

_SPARE_PREVIEWS = 2  # One image for each shard, and so many more, do not make an image folder.


@dataclasses.dataclass(frozen=True)
class Records(Layout):
    kind = "records"

    record_files: Sequence[str]

    @classmethod
    def recognise(cls, contents: Contents) -> Records | None:
        found = list(filter(tfrecord.is_record_file, contents.others))
        if found and contents.images <= len(found) + _SPARE_PREVIEWS:
            return cls(contents.folder, found)
        return None

    @classmethod
    def matching(cls, pattern: str) -> Records:
        found = tfrecord.find_shards(pattern)
        paths = [*found.paths, *found.empty]
        return cls(posixpath.dirname(posixpath.commonprefix(paths)), paths)

    @property
    def inputs(self) -> Sequence[str]:
        return self.record_files

    def read(self, job: Job) -> Reading:
        keep = job.keep_records and job.curated is not None
        require(
            not (keep and job.options.changes_pixels),
            "The schema describes the records as they are, so --storage, --dtype and --max-size "
            "cannot apply; use `pixelgate convert` first.",
        )
        schema = job.curated or self._own_or_inferred_schema()
        inventory = Inventory(self.record_files)
        # Kept records meet the pipeline's own gate next.
        warnings = inventory.review().warnings if keep else self._pass_gate(schema, job)
        schema = with_classes(schema, inventory.paths)
        names = {path: path.removeprefix(files.join(self.path, "")) for path in inventory.paths}
        split_of = _splits_by_name(list(names.values()))
        outline = Outline(
            source_kind=self.kind,
            layout="TFRecords",
            task=schema.task,
            classes=schema.classes if schema.has_labels else (),
            origins=_origins(split_of),
            warnings=warnings,
            source_range=schema.source_range or self._own_source_range(),
            curated_describes_source=True,
            kept_schema=schema if keep else None,
        )
        parts = [
            functools.partial(_examples, path, name, split_of[name], schema, keep)
            for path, name in names.items()
        ]
        return Reading(parts, outline)

    def _own_or_inferred_schema(self) -> ImageSchema:
        if Manifest.find(self.path):
            return ImageSchema.load(self.path)
        return inspect_records(self.record_files).dependable_schema()

    def _own_source_range(self) -> ValueRange | None:
        """What a dataset of ours says of itself, which a curated schema may leave out."""
        with contextlib.suppress(DataError):
            return ImageSchema.load(self.path).source_range
        return None

    def _pass_gate(self, schema: ImageSchema, job: Job) -> Sequence[Finding]:
        """Gives the warnings. A format that TensorFlow cannot read is what conversion mends."""
        result = check_files(self.record_files, schema, job.workers)
        fatal = [finding for finding in result.findings if finding.code != Code.UNSUPPORTED_FORMAT]
        dataclasses.replace(result, findings=fatal).raise_if_breached()
        return result.warnings


def _splits_by_name(names: Sequence[str]) -> dict[str, str]:
    """Without training files, all are split afresh."""
    mentioned = {name: splits.mentioned_in(name) or "train" for name in names}
    return mentioned if "train" in mentioned.values() else dict.fromkeys(names, "train")


def _origins(split_of: dict[str, str]) -> dict[str, str]:
    members = collections.defaultdict(list)
    for name, split in split_of.items():
        members[split].append(posixpath.basename(name))
    return {split: listed(names, 2) for split, names in members.items()}


def _examples(
    path: str, shown: str, split: str, schema: ImageSchema, keep: bool
) -> Iterator[Example[Picture]]:
    for index, record in enumerate(tfrecord.read_records(path)):
        try:
            features = parse_example(record)
        except NotAnExampleError:
            features = {}  # Only among kept records, where the gate will say so.
        filename = scalar(features, FILENAME_KEY, "bytes_list")
        name = as_name(filename) if filename else f"{shown}#{index}"
        picture = _picture(record, features, schema, keep)
        yield Example(name, picture, split, schema.label.class_name(features))


def _picture(record: bytes, features: Features, schema: ImageSchema, keep: bool) -> Picture:
    content = schema.image.content(features)
    if keep:
        return WholeRecord(record, record if content is None else content)
    if schema.image.stored.is_compressed:
        return FileContent(content)
    return RawPixels(schema.image.read_as_stored(features), schema.value_range, content)
