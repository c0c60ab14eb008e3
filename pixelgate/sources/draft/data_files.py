"""Drafts the roles of the columns in Parquet, arrays and records."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, ClassVar

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames, is_class_list
from pixelgate.sources.draft import box_formats, file_names, groups, roles, unused, words
from pixelgate.sources.draft.class_lists import class_lists_among
from pixelgate.sources.draft.columns import ColumnProfile
from pixelgate.sources.draft.labels import draft_labels
from pixelgate.sources.draft.layout import Contents, Layout
from pixelgate.sources.guesses import Draft, undecided
from pixelgate.sources.job import Job
from pixelgate.sources.options import COLUMN_OPTIONS, PATTERN_OPTIONS
from pixelgate.sources.read.box_formats import StatedBox
from pixelgate.sources.read.data_files import (
    CellKind,
    DataFile,
    DataSheet,
    RowReader,
    read_rows,
    splits_in,
)
from pixelgate.sources.read.objects import objects_in
from pixelgate.sources.read.sheets import SplitColumns, require_columns
from pixelgate.sources.writing.outline import Outline

APPLICABLE = (*COLUMN_OPTIONS, *PATTERN_OPTIONS)
_KIND_OF_TASK = {TaskName.SEGMENT: CellKind.MASK, TaskName.DETECT: CellKind.BOXES}
_SAMPLED_BOX_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class DataLayout(Layout):
    """Parquet or arrays."""

    description: ClassVar[str]
    own_options: ClassVar[Sequence[str]] = ()  # Those that apply to no other format.

    contents: Contents
    data_files: Sequence[str]

    @property
    def inputs(self) -> Sequence[str]:
        return [*self.data_files, *self._class_files] if self.contents.is_picked else [self.path]

    @functools.cached_property
    def _class_files(self) -> list[str]:
        contents = self.contents
        nearby = files.in_folder(self.path) if contents.is_picked else contents.all_files
        return sorted(filter(is_class_list, nearby))

    def interpret(
        self,
        data_files: Sequence[DataFile],
        draft: Draft,
        job: Job,
        own_lists: Sequence[ClassNames] = (),
        used_files: Collection[str] = (),
    ) -> tuple[RowReader, Outline, list[str]]:
        """The reader, outline and unused files. `own_lists` are class names in the data files."""
        job.options.refuse_other_than((*APPLICABLE, *self.own_options), self.description)
        sheet = DataSheet(data_files)
        profile = profile_of(sheet, draft)
        names = map(self.contents.name_of, self._class_files)
        lists = class_lists_among(self.path, names, draft.options, own_lists)
        agreeing = _draft_target(profile, sheet, draft, lists, job)
        groups.from_columns([profile], draft)
        options = draft.options
        outline = Outline(source_kind=self.kind, layout=self.description, origins={})
        class_list = ClassNames.stated(self.path, options, own_lists)
        reader, outline = read_rows(sheet, outline, options, class_list, job.known_classes)

        others = [
            name
            for name, column in zip(sheet.header, sheet.columns, strict=True)
            if column.kind not in (CellKind.IMAGE, CellKind.VALUE, CellKind.LIST)
            and name not in reader.wanted
        ]
        paths = {*self.contents.all_files, *self._class_files} - set(self.data_files)
        spare = [*(each.file for each in own_lists), *map(self.contents.name_of, sorted(paths))]
        found = unused.files(self.path, (x for x in spare if x not in {*used_files, *agreeing}))
        draft.warnings += [*unused.columns([profile], others), *found.warnings, *self._previews()]
        if not (options.label_column or options.label_pattern):
            draft.warnings += file_names.offer_for_data_files(sheet)
            boxes = [x for x in others if words.mentions_target(x) or "bbox" in splits.words_of(x)]
            unused.require_none_with_targets(draft, [*boxes, *found.may_hold_targets])
        return reader, outline, found.names

    def _previews(self) -> Iterator[Finding]:
        if count := self.contents.images:
            yield Finding(
                Code.UNLABELLED_IMAGES,
                f"The source was read as {self.description}, so its "
                f"{counted(count, 'image file was', 'image files were')} taken for previews and "
                "skipped.",
                "to convert those instead, put `format: images` in the plan.",
                count,
            )


def profile_of(
    sheet: DataSheet, draft: Draft, accounted_for: Collection[str] = ()
) -> ColumnProfile:
    """Profiles the columns of values, and drafts those that give the splits."""
    require_columns([sheet], draft.options)
    skipped = [
        number
        for number, column in enumerate(sheet.columns)
        if column.kind not in (CellKind.VALUE, CellKind.LIST)
        or sheet.header[number] in accounted_for
    ]
    profile = ColumnProfile(sheet, draft.options, skipped)
    named = {file.split for file in sheet.files if file.split}
    title = roles.choose_splits(profile, draft, named, lambda: bool(named - {"train"}))
    if title and _column_decides(sheet, title, draft):
        draft.guess("split_column", title, "It names the splits.")
    return profile


def _column_decides(sheet: DataSheet, title: str, draft: Draft) -> bool:
    """Whether a column gives the splits. Named files outrank it, unless it holds more out."""
    are_named = len({file.split or "train" for file in sheet.files}) > 1
    is_kept = any(sheet.find(each) == sheet.find(title) for each in draft.options.keep_column)
    if not are_named:
        return True
    by_column = SplitColumns.of(sheet, sheet.find(title), draft.options)
    for file in (each for each in sheet.files if each.split in (None, "train") and not is_kept):
        if splits_in(sheet, file, by_column) & {"eval", "test"}:
            raise undecided(
                f"The name of {file.name} says one split, but its column {title!r} says another.",
                {
                    "To go by the column": ("split_column", title),
                    "To go by the names": ("split_column", ""),
                },
            )
    return False


def _draft_target(
    profile: ColumnProfile, sheet: DataSheet, draft: Draft, lists: Sequence[ClassNames], job: Job
) -> list[str]:
    """Gives the class lists that agree with the plan."""
    if draft.options.label_column is None and not draft.options.label_pattern:
        _choose_target(profile, sheet, draft)
    if not (columns := sheet.find(title := draft.options.label_column)):
        return []
    profile.labels = profile.named(title)
    kind = sheet.columns[columns[0]].kind
    if kind is CellKind.BOXES:
        cells = (cell for file in sheet.files for cell in file.values(sheet.header[columns[0]]))
        _draft_box_convention(draft, list(itertools.islice(cells, _SAMPLED_BOX_ROWS)), sheet.name)
    elif kind is CellKind.MASK and len(lists) == 1:
        draft.guess("class_list", lists[0].file, "It is the only list of classes.")
        return [lists[0].file]
    elif kind in (CellKind.VALUE, CellKind.LIST):
        read = functools.partial(sheet.labels, known=job.known_classes)
        has_own_names = bool(sheet.class_names(columns[0])) and not draft.options.class_list
        curated = job.curated_classes
        return draft_labels(draft, read, title or "", () if has_own_names else lists, curated)
    return []


def _choose_target(profile: ColumnProfile, sheet: DataSheet, draft: Draft) -> None:
    task = draft.options.task
    wanted = _KIND_OF_TASK.get(TaskName(task)) if task else None
    drawn = [
        name
        for name, column in zip(sheet.header, sheet.columns, strict=True)
        if column.kind in (_KIND_OF_TASK.values() if not task else [wanted])
        and (wanted or column.class_names or words.mentions_target(name))
    ]
    choice = roles.ColumnChoice(()) if wanted else roles.choose_labels(profile, draft.options)
    is_named = choice.columns and choice.basis is roles.Basis.HEADING
    if len(candidates := [*drawn, *([choice.titles] if is_named else [])]) > 1:
        raise DataError(
            f"{sheet.name} has several targets ({listed(candidates, 20)}); choose one with "
            "--label-column."
        )
    if drawn:
        draft.guess("label_column", drawn[0], "It holds the masks or the boxes.")
    elif choice.is_unclear:
        raise roles.unclear_labels(profile, task)
    elif choice.columns:
        draft.guess("label_column", choice.titles, choice.basis.value)
        profile.take(*choice.columns)


def _draft_box_convention(draft: Draft, cells: Iterable[Any], origin: str) -> None:
    """Guesses `box_units` and `box_format`. Raises DataError unless the boxes prove a format."""
    objects = (each for cell in cells if cell for each in objects_in(cell))
    samples = [StatedBox(each.numbers, None, each.area) for each in objects]
    draft.guess("box_units", box_formats.units_of(samples), "The size of the numbers shows it.")
    if not draft.options.box_format:
        units = str(draft.options.box_units)
        draft.guess("box_format", *box_formats.unstated_format(samples, units, origin))
