"""The steps that every source of rows takes, from its sheets to its outline."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.sources.class_names import ClassNames, is_class_list, read_class_names
from pixelgate.sources.layouts import named_labels
from pixelgate.sources.layouts.base import Contents, Layout, may_bear_on_labels, unused_beside
from pixelgate.sources.layouts.columnar import labels, roles
from pixelgate.sources.layouts.columnar.rows import RowReader, as_mask
from pixelgate.sources.layouts.columnar.sheets import Kind, Sheet, all_columns
from pixelgate.sources.options import COLUMN_OPTIONS, ConvertOptions
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.writing.outline import Outline

PART_ROWS = 10_000
_SAMPLED_NAMES = 100_000  # Rows are often sorted by class.


@dataclasses.dataclass(frozen=True)
class Columnar(Layout):
    description: ClassVar[str]

    contents: Contents
    data_files: Sequence[str]

    @property
    def inputs(self) -> Sequence[str]:
        return [*self.data_files, *self._class_files] if self.contents.is_picked else [self.path]

    @functools.cached_property
    def _class_files(self) -> list[str]:
        contents = self.contents
        nearby = files.in_folder(self.path) if contents.is_picked else contents.all_files
        return list(filter(is_class_list, nearby))

    def interpret(
        self,
        sheets: Sequence[Sheet],
        options: ConvertOptions,
        own_lists: Sequence[ClassNames] = (),
        used_files: Collection[str] = (),
    ) -> tuple[RowReader, Outline]:
        """`own_lists` are class names that lie inside the data files."""
        options.refuse_other_than((*COLUMN_OPTIONS, "label_pattern"), self.description)
        chosen, warnings = roles.choose(sheets, options, self.contents.shown)
        columns = all_columns(sheets)
        labelled = frozenset(sheet.split for sheet in sheets if chosen.target in sheet.columns)
        reader = RowReader(chosen, columns, _as_it_is, labelled)
        outline = Outline(
            source_kind=self.kind, layout=self.description, origins={}, warnings=warnings
        )
        lists, used_list = [*own_lists, *self._class_lists(options)], None
        target = columns[chosen.target] if chosen.target else None
        if target and target.kind is Kind.MASK:
            used_list = lists[0] if len(lists) == 1 else None
            reader = dataclasses.replace(reader, read_target=as_mask)
            legend = Legend(used_list.by_id, origin=used_list.file) if used_list else Legend()
            outline = dataclasses.replace(outline, legend=legend)
        elif target and target.kind is Kind.BOXES:
            outline = dataclasses.replace(outline, classes=target.class_names)
        elif chosen.target:
            found = labels.settle(sheets, chosen.target, lists, options)
            used_list = found.class_list
            reader = dataclasses.replace(
                reader, read_target=found.read, labelled_splits=frozenset(found.labelled_splits)
            )
            outline = dataclasses.replace(
                outline.warned(*found.warnings), task=found.task, classes=found.classes
            )
        elif pattern := options.label_pattern:
            reads_names = named_labels.reads_stored_names(pattern, *_names(sheets))
            reader = dataclasses.replace(
                reader, label_pattern=re.compile(pattern), reads_stored_names=reads_names
            )
        else:
            outline = outline.warned(*named_labels.offer(*_names(sheets)))
        reader, origins = _settle_splits(sheets, reader)
        unused = self._unused_files({*used_files, *([used_list.file] if used_list else [])})
        spare_lists = [each.file for each in own_lists if each is not used_list]
        outline = dataclasses.replace(outline, origins=origins, unused_files=unused)
        return reader, outline.warned(*self._left_out([*spare_lists, *unused]))

    def _class_lists(self, options: ConvertOptions) -> Iterator[ClassNames]:
        names = map(self.contents.name_of, self._class_files)
        return filter(None, (read_class_names(self.path, name, options.encoding) for name in names))

    def _unused_files(self, used: Collection[str]) -> list[str]:
        paths = {*self.contents.all_files, *self._class_files} - set(self.data_files)
        names = filter(may_bear_on_labels, map(self.contents.name_of, sorted(paths)))
        return [name for name in names if name not in used]

    def _left_out(self, names: Sequence[str]) -> Iterator[Finding]:
        yield from unused_beside(self.description, names)
        if count := self.contents.images:
            yield Finding(
                Code.UNLABELLED_IMAGES,
                f"The source was read as {self.description}, so its {count:,} image files were "
                "taken for previews and skipped.",
                "to convert those instead, give them a folder of their own.",
                count,
            )


def _names(sheets: Sequence[Sheet]) -> tuple[list[str], list[str]]:
    """Some stored names from each sheet, and the sheets' own."""
    each = max(1, _SAMPLED_NAMES // len(sheets))
    stored = [name for sheet in sheets for name in itertools.islice(sheet.stored_names(), each)]
    return stored, [sheet.name for sheet in sheets]


def _as_it_is(cell: Any) -> Any:
    return cell


def _settle_splits(sheets: Sequence[Sheet], reader: RowReader) -> tuple[RowReader, dict[str, str]]:
    """Without training rows, all that have labels are split afresh."""
    members: dict[str, list[Sheet]] = collections.defaultdict(list)
    column = reader.roles.split or ""
    for sheet in sheets:
        cells = dict.fromkeys(sheet.values(column) if column in sheet.columns else [None])
        for split in sorted({reader.split(sheet, cell) for cell in cells}):
            members[split].append(sheet)
    if "train" not in members:
        labelled = [
            split
            for split, own in members.items()
            if any(sheet.split in reader.labelled_splits for sheet in own)
        ]
        afresh = dict.fromkeys(labelled or members, "train")
        members["train"] = [sheet for split in afresh for sheet in members.pop(split)]
        reader = dataclasses.replace(reader, new_splits=afresh)
    rows = f"by {column!r} in " if column else ""
    origins = {
        split: rows + listed(dict.fromkeys(sheet.name for sheet in own), 2)
        for split, own in members.items()
    }
    return reader, origins
