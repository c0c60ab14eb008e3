"""Settles, from all of a column's cells, how each becomes a label."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.layouts.columnar.sheets import Kind, Sheet, all_columns
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets.labels import Label, as_label
from pixelgate.sources.text import tidy

_NO_LABEL = "-1"


@dataclasses.dataclass(frozen=True)
class LabelReader:
    names: Mapping[str, str]  # By id, for the ids that have one.
    no_label: str | None
    is_list: bool
    marks_classes: bool  # A cell has a place for each class, which is 1 where the image has it.

    def __call__(self, cell: Any) -> Label | None:
        if cell is None:
            return None
        if self.marks_classes:
            cell = np.flatnonzero(np.asarray(cell) == 1)
        names = [self.names.get(each, each) for each in _texts(cell) if each != self.no_label]
        return tuple(sorted(names)) if self.is_list else next(iter(names), None)


class Labels(NamedTuple):
    read: LabelReader
    labelled_splits: Collection[str]
    task: TaskName | None
    class_list: ClassNames | None  # The one that was used.
    classes: Sequence[str]
    warnings: Sequence[Finding]


@dataclasses.dataclass
class _Census:
    by_split: dict[str, set[str]] = dataclasses.field(default_factory=dict)  # The distinct values.
    lengths: set[int] = dataclasses.field(default_factory=set)  # Of the lists.
    most_ones: int = 0  # In one list.
    splits_with_no_one: set[str] = dataclasses.field(default_factory=set)  # In some list.

    @property
    def values(self) -> set[str]:
        return set().union(*self.by_split.values())

    @property
    def width(self) -> int:
        """Of lists that are all as long, and otherwise 0."""
        return min(self.lengths) if len(self.lengths) == 1 else 0


def settle(
    sheets: Sequence[Sheet], name: str, class_lists: Sequence[ClassNames], options: ConvertOptions
) -> Labels:
    column = all_columns(sheets)[name]
    census = _count(sheets, name, column.kind)
    if others := {split: own for split, own in census.by_split.items() if own != {_NO_LABEL}}:
        census.by_split = others  # A split of only -1 is unlabelled, whatever -1 means elsewhere.
    values = census.values
    is_list = column.kind is Kind.LIST and census.width != 1
    is_table = census.width > 1 and not column.class_names and all(map(_is_whole, values))
    marks_classes = is_table and (values <= {"0", "1"} or values == {"-1", "1"})
    if is_table and not marks_classes and options.task != TaskName.MULTILABEL:
        raise _several_numbers(name, census.width)
    no_label = _NO_LABEL if column.class_names or _lacks_label(values, options) else None
    if marks_classes:
        ids = set(map(str, range(census.width)))
        labelled = {split for split, own in census.by_split.items() if "1" in own}
        is_list = census.most_ones > 1 or bool(census.splits_with_no_one & labelled)
    else:
        ids = values - {no_label}
        labelled = {split for split, own in census.by_split.items() if own - {no_label}}

    names: dict[str, str] = {}
    class_list, warnings = None, []
    if options.task != TaskName.REGRESS:
        if column.class_names:
            names = _own_names(name, column.class_names, ids)
        elif fitting := _fitting_list(class_lists, ids):
            class_list, names = fitting
            warnings = [*class_list.warnings, *_spare_names(class_list.file, names, ids)]
        elif marks_classes:
            names = {each: each for each in sorted(ids, key=int)}
    task = TaskName.MULTILABEL if is_list else TaskName.CLASSIFY if names else None
    reader = LabelReader(names, no_label, is_list, marks_classes)
    return Labels(reader, labelled, task, class_list, list(names.values()), warnings)


def _count(sheets: Sequence[Sheet], name: str, kind: Kind) -> _Census:
    census = _Census()
    for sheet in sheets:
        distinct = set()
        for cell in sheet.values(name) if name in sheet.columns else ():
            if kind is Kind.VALUE or cell is None:
                distinct.add(as_label(cell))
                continue
            items = np.asarray(cell)
            if len(items) > 1 and items.dtype.kind == "f" and (items % 1 != 0).any():
                raise _several_numbers(name, len(items))
            are_numbers = items.dtype.kind in "biuf"
            ones = int(np.count_nonzero(items == 1)) if are_numbers else 0
            census.most_ones = max(census.most_ones, ones)
            census.splits_with_no_one.update([] if ones else [sheet.split])
            census.lengths.add(len(items))
            distinct.update(_texts(np.unique(items * 1) if are_numbers else items))
        census.by_split.setdefault(sheet.split, set()).update(map(str, filter(None, distinct)))
    return census


def _texts(cell: Any) -> Sequence[str]:
    label = as_label(cell)
    return (label,) if isinstance(label, str) else label or ()


def _is_whole(text: str) -> bool:
    return text.removeprefix("-").isdecimal()


def _lacks_label(values: Collection[str], options: ConvertOptions) -> bool:
    """Whether -1 stands for no label. Among measurements, and as the opposite of 1, it is one."""
    are_ids = all(value.isdecimal() or value == _NO_LABEL for value in values)
    return are_ids and values != {"-1", "1"} and options.task != TaskName.REGRESS


def _several_numbers(name: str, width: int) -> DataError:
    return DataError(
        f"{name!r} holds {width:,} numbers for each image, which are not all 0 or 1. If they are "
        "the ids of classes, give --task multilabel. Otherwise save one label or number an image, "
        "or name other labels with --label-column."
    )


def distinct_names(names: Sequence[str]) -> dict[int, str]:
    """By id. Two classes of one name stay two, told apart by their ids."""
    texts = list(map(tidy, names))
    uses = collections.Counter(texts)
    return {
        id_: name if name and uses[name] == 1 else f"{name} ({id_})".strip()
        for id_, name in enumerate(texts)
    }


def _own_names(column: str, class_names: Sequence[str], ids: set[str]) -> dict[str, str]:
    names = {str(id_): name for id_, name in enumerate(class_names)}
    if unknown := sorted(ids - names.keys() - set(names.values())):
        raise DataError(
            f"{column!r} holds {listed(unknown)}, but its {len(names):,} class names have the ids "
            f"0 to {len(names) - 1:,}; add the missing names."
        )
    return names


def _fitting_list(
    class_lists: Iterable[ClassNames], ids: set[str]
) -> tuple[ClassNames, dict[str, str]] | None:
    """The shortest that names every label. One without ids counts as those beside tables do."""
    numbers = {int(each) for each in ids if each.isdecimal()}
    for each in sorted(class_lists, key=lambda each: len(each.by_id)):
        by_id = {str(id_): name for id_, name in each.naming(numbers).items()}
        for names in [by_id, {name: name for name in each.by_id.values()}]:
            if ids and ids <= names.keys():
                return each, names
    return None


def _spare_names(file: str, names: Mapping[str, str], ids: set[str]) -> Iterable[Finding]:
    """Where some names have no image, the list may be another's."""
    first = next(iter(names))
    if len(ids) < len(names) and names[first] != first:
        yield Finding(
            Code.DOUBTFUL_CLASSES,
            f"The labels use {len(ids):,} of the {len(names):,} names in {file}, which was read "
            f"so that {first} is {names[first]!r}.",
            "if that is wrong, put each id before its name, or move the file away.",
        )
