"""The layout of existing TFRecords, which are read once they have passed their schema."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import posixpath
from collections.abc import Sequence

from pixelgate.core import files
from pixelgate.core.errors import DataError, require
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources import splits
from pixelgate.sources.job import Job
from pixelgate.sources.layouts import named_labels
from pixelgate.sources.layouts.base import (
    Contents,
    Layout,
    Reading,
    may_bear_on_labels,
    unused_beside,
)
from pixelgate.sources.layouts.foreign import (
    classes,
    columns,
    gating,
    leftovers,
    passing_over,
    splitting,
)
from pixelgate.sources.layouts.foreign.columns import Columns
from pixelgate.sources.layouts.foreign.reading import RecordReader, keeps_whole_records
from pixelgate.sources.layouts.foreign.series import Series, inferred, of_known_schema
from pixelgate.sources.layouts.foreign.side_files import SideFiles
from pixelgate.sources.options import COLUMN_OPTIONS, ConvertOptions
from pixelgate.sources.tables import groups
from pixelgate.sources.writing.outline import Outline

_DESCRIPTION = "TFRecords"
_SPARE_PREVIEWS = 2  # One image for each shard, and so many more, do not make an image folder.


@dataclasses.dataclass(frozen=True)
class Records(Layout):
    kind = "records"

    record_files: Sequence[str]
    is_whole_folder: bool = False  # Otherwise the files were picked by name or glob.

    @classmethod
    def recognise(cls, contents: Contents) -> Records | None:
        found = list(filter(tfrecord.is_record_file, contents.others))
        if found and contents.images <= len(found) + _SPARE_PREVIEWS:
            return cls(contents.folder, found, not contents.is_one_file)
        return None

    @classmethod
    def matching(cls, pattern: str) -> Records:
        found = tfrecord.find_shards(pattern)
        paths = [*found.paths, *found.empty]
        return cls(posixpath.dirname(posixpath.commonprefix(paths)), paths)

    @property
    def inputs(self) -> Sequence[str]:
        lists = () if self.is_whole_folder else SideFiles.beside(self.path).paths
        return [*self.record_files, *lists]

    @property
    def dataset(self) -> str | None:
        """The dataset of ours that all the files belong to."""
        return self.path if Manifest.find(self.path) else Inventory(self.record_files).only_dataset

    def read(self, job: Job) -> Reading:
        options, keeps_whole = job.options, keeps_whole_records(job)
        _require_applicable(options, keeps_whole)
        inventory, dataset = Inventory(self.record_files), self.dataset
        series = _described(inventory.paths, job, dataset)
        series, passed_over = (series, []) if dataset else passing_over.sift(series, self._shown)
        # Whole records meet the pipeline's own gate next.
        doubts = [] if keeps_whole or job.dry_run else gating.pass_gate(series, job.workers)

        names = {path: self._shown(path) for each in series for path in each.paths}
        reads_names = options.label_pattern is not None and named_labels.reads_stored_names(
            options.label_pattern, columns.stored_names(series), names.values()
        )
        files_name_splits = any(map(splits.mentioned_in, names.values()))
        tables = [
            (each, Columns.of(each, options, files_name_splits, reads_names)) for each in series
        ]
        split_keys = {path: own.split for each, own in tables for path in each.paths}
        split = splitting.settle(names, split_keys, is_asked=bool(options.split_column))
        side = SideFiles(self.path, ()) if dataset else self.side_files(series)
        found = classes.settle(series, side, options.encoding)
        unused_files = side.unused(found.naming.files)

        parts = {}
        for each, own in tables:
            reader = RecordReader.of(each, own, found.naming, split.by_value, job)
            for path in each.paths:
                parts[path] = functools.partial(
                    reader.examples, path, names[path], split.by_file[path]
                )
        warnings = [
            *inventory.review().warnings,
            *doubts,
            *passed_over,
            *split.warnings,
            *(() if dataset else groups.announce(tables[0][1].group, options)),
            *found.naming.warnings,
            *(() if keeps_whole else leftovers.warnings(tables, names.values(), options)),
            *unused_beside(_DESCRIPTION, list(filter(may_bear_on_labels, unused_files))),
        ]
        outline = Outline(
            source_kind=self.kind,
            layout=_DESCRIPTION,
            task=found.task,
            classes=found.naming.classes,
            legend=found.legend,
            origins=split.origins,
            warnings=list(dict.fromkeys(warnings)),
            source_range=series[0].schema.source_range or _source_range(dataset or self.path),
            curated_describes_source=True,
            kept_schema=series[0].schema if keeps_whole else None,
            skipped=sum(each.count for each in passed_over),
            unused_files=unused_files,
        )
        return Reading([parts[path] for path in inventory.paths if path in parts], outline)

    def _shown(self, path: str) -> str:
        return path.removeprefix(files.join(self.path, ""))

    def side_files(self, series: Sequence[Series]) -> SideFiles:
        if self.is_whole_folder:
            side = SideFiles.in_folder(self.path, self.record_files)
        else:
            side = SideFiles.beside(self.path)
        keys = {key for each in series for key in each.most_values}
        return side.without_lists_of(
            keys.difference(*(x.schema.target.feature_kinds for x in series))
        )


def _require_applicable(options: ConvertOptions, keeps_whole: bool) -> None:
    options.refuse_other_than((*COLUMN_OPTIONS, "label_pattern"), _DESCRIPTION)
    if keeps_whole:
        require(
            not options.changes_pixels,
            "The schema describes the records as they are, so --storage, --dtype and --max-size "
            "cannot apply; use `pixelgate convert` first.",
        )
        options.refuse_other_than(("split_column", "group_column"), "records under a --schema")


def _described(paths: Sequence[str], job: Job, dataset: str | None) -> list[Series]:
    known = job.curated or (ImageSchema.load(dataset) if dataset else None)
    series = [of_known_schema(paths, known, job.options)] if known else inferred(paths, job.options)
    columns.require_named_features(series, job.options)
    return [each.without_target() if job.options.label_pattern else each for each in series]


def _source_range(dataset: str) -> ValueRange | None:
    """What a dataset of ours says of itself, which a curated schema may leave out."""
    with contextlib.suppress(DataError):
        return ImageSchema.load(dataset).source_range
    return None
