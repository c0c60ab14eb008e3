"""The layout of existing TFRecords, which are read once they have passed their schema."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import posixpath
import re
from collections.abc import Sequence

from pixelgate.core import files
from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, require
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.draft import unused
from pixelgate.sources.draft.data_files import APPLICABLE
from pixelgate.sources.draft.layout import Contents, Layout
from pixelgate.sources.draft.records import classes, passing_over
from pixelgate.sources.draft.records.columns import RecordSheet, draft_columns
from pixelgate.sources.draft.records.series import RecordSeries, inferred, of_known_schema
from pixelgate.sources.draft.records.side_files import SideFiles
from pixelgate.sources.guesses import Draft, undecided
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.data_files import read_rows
from pixelgate.sources.read.reading import Reading
from pixelgate.sources.read.records import TargetReader, are_in_pixels
from pixelgate.sources.rules import as_glob
from pixelgate.sources.writing.outline import Outline

_DESCRIPTION = "TFRecords"
_SPARE_PREVIEWS = 2  # One image for each shard, and so many more, do not make an image folder.
_BAD_BOXES = {Code.REVERSED_BOX, Code.EMPTY_BOX, Code.BOX_OUTSIDE_IMAGE, Code.PIXEL_COORDINATES}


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
        keeps_whole, draft = job.keep_records and job.curated is not None, Draft(job.options)
        _require_applicable(job.options, keeps_whole)
        inventory, dataset = Inventory(self.record_files), self.dataset
        series = _described(inventory.paths, job, dataset, draft)
        series, passed_over = (series, []) if dataset else passing_over.sift(series, self._shown)
        draft.warnings += [*inventory.review().warnings, *passed_over]
        if not (keeps_whole or job.dry_run):  # Whole records meet the pipeline's own gate next.
            draft.warnings += _pass_gate(series, job.workers)
        sheet = RecordSheet(series, {x: self._shown(x) for x in inventory.paths})
        draft_columns(sheet, series, draft, keeps_whole)
        side = SideFiles(self.path, ()) if dataset else self.side_files(series)
        side = side.without(job.options.exclude)
        found = classes.settle(series, side, draft, job.known_classes)
        left = unused.files(side.root, side.unused(found.files))
        draft.warnings += left.warnings
        _require_splits(sheet, draft.options)

        outline = Outline(
            source_kind=self.kind,
            layout=_DESCRIPTION,
            task=found.task,
            classes=found.in_order,
            legend=found.legend,
            origins={},
            source_range=series[0].schema.source_range or _source_range(dataset or self.path),
            curated_describes_source=True,
            kept_schema=series[0].schema if keeps_whole else None,
            skipped=sum(each.count for each in passed_over),
        )
        has_target, options = any(each.schema.has_target for each in series), draft.options
        of_columns = dataclasses.replace(
            options,
            label_column=None if has_target else options.label_column,
            keep_column=(*series[0].schema.meta_fields, *options.keep_column),
        )
        reader, outline = read_rows(sheet, outline, of_columns, None, job.known_classes)
        parts = []
        for file in sheet.records:
            own, targets = sheet.series_of[file.path], None
            # Of a whole record only a class is needed, to share each out among the splits.
            if own.schema.has_target and not (keeps_whole and own.schema.target_field):
                in_pixels = are_in_pixels(own.schema.target, own.sample)
                targets = TargetReader(own.schema, found.names, in_pixels)
            leaves_pixels = keeps_whole or job.dry_run
            parts.append(functools.partial(file.examples, reader, targets, leaves_pixels))
        draft.warnings = list(dict.fromkeys(draft.warnings))
        return Reading(parts, outline).drafted_by(draft, left.names)

    def _shown(self, path: str) -> str:
        return files.relative(path, self.path)

    def side_files(self, series: Sequence[RecordSeries]) -> SideFiles:
        if self.is_whole_folder:
            side = SideFiles.in_folder(self.path, self.record_files)
        else:
            side = SideFiles.beside(self.path)
        keys = {key for each in series for key in each.most_values}
        return side.without_lists_of(
            keys.difference(*(x.schema.target.feature_kinds for x in series))
        )


def _require_applicable(options: ConvertOptions, keeps_whole: bool) -> None:
    options.refuse_other_than(APPLICABLE, _DESCRIPTION)
    if keeps_whole:
        require(
            not options.changes_pixels,
            "The schema describes the records as they are, so --storage, --dtype and --max-size "
            "cannot apply; use `pixelgate convert` first.",
        )
        of_splits = ("split_column", "split_pattern", "group_column", "group_pattern")
        options.refuse_other_than(of_splits, "records under a --schema")


def _described(
    paths: Sequence[str], job: Job, dataset: str | None, draft: Draft
) -> list[RecordSeries]:
    known, options = job.curated or (ImageSchema.load(dataset) if dataset else None), job.options
    is_one_hot = "," in (options.label_column or "")
    wish = dataclasses.replace(options, label_column=None) if is_one_hot else options
    series = [of_known_schema(paths, known, wish)] if known else inferred(paths, wish)
    if options.label_pattern or is_one_hot or options.label_column == "":
        return [each.without_target() for each in series]
    labelled = [each.schema for each in series if each.schema.has_target]
    keys = {each.target.main_key for each in labelled}
    if not known and len(keys) == 1 and labelled[0].task != TaskName.DETECT:
        draft.guess("label_column", keys.pop(), "By its name and its values, it is the target.")
    return series


def _require_splits(sheet: RecordSheet, options: ConvertOptions) -> None:
    """Refuses a file named for no split beside training files, as it may be for testing."""
    names = [file.name for file in sheet.files if not file.split]
    has_train = any(file.split == "train" for file in sheet.files)
    if names and has_train and not (options.split_column or options.split_pattern):
        raise undecided(
            f"Unlike the other files, {listed(names)} name no split.",
            {
                "To train on them": ("split_pattern", _with_rest_in_train(sheet)),
                "To leave them out": ("exclude", as_glob(names[0])),
            },
        )


def _with_rest_in_train(sheet: RecordSheet) -> str:
    """A split pattern for the files' names, whatever their numbers."""
    by_split = collections.defaultdict[str, set[str]](set)
    for file in sheet.files:
        by_split[file.split or "train"].add(re.sub(r"\d+", r"\\d+", re.escape(file.name)))
    return "|".join(f"^(?P<{x}>{'|'.join(sorted(names))})$" for x, names in by_split.items())


def _source_range(dataset: str) -> ValueRange | None:
    """What a dataset of ours says of itself, which a curated schema may leave out."""
    with contextlib.suppress(DataError):
        return ImageSchema.load(dataset).source_range
    return None


def _pass_gate(series: Sequence[RecordSeries], workers: Workers) -> list[Finding]:
    """Gives the warnings. A target that was inferred is no contract, so it is not tested here."""
    warnings: list[Finding] = []
    for each in series:
        schema = each.schema if each.labels is None else each.schema.with_target(None)
        result = check_files(each.paths, schema, workers)
        fatal = [finding for finding in result.findings if finding.code not in _fixed(schema)]
        dataclasses.replace(result, findings=fatal).raise_if_breached()
        # Only all files together show whether a shard is missing.
        warnings += [warning for warning in result.warnings if warning.code != Code.MISSING_SHARD]
    return warnings


def _fixed(schema: ImageSchema) -> set[Code]:
    """What conversion fixes or rejects: a format that TensorFlow cannot read, and bad boxes."""
    codes = {Code.UNSUPPORTED_FORMAT, *_BAD_BOXES}
    is_only_of_boxes = schema.task == TaskName.DETECT and not schema.dtype.startswith("float")
    return codes | {Code.NOT_FINITE} if is_only_of_boxes else codes
