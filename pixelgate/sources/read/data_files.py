"""Reads the rows of Parquet, arrays and records, each of which holds an image beside columns."""

from __future__ import annotations

import abc
import collections
import dataclasses
import enum
import io
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pixelgate.core.errors import DataError, listed
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.example import Example, Target
from pixelgate.sources.options import PATTERN_OPTIONS, ConvertOptions, flag
from pixelgate.sources.pictures.kinds import FileContent, Picture
from pixelgate.sources.read import objects
from pixelgate.sources.read.labels import Labels, read_labels
from pixelgate.sources.read.paths import PathRules, matches, require_match
from pixelgate.sources.read.sheets import (
    OneHotColumns,
    Sheet,
    SplitColumns,
    as_group,
    cell_text,
    require_columns,
)
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.targets.mask_files import MaskArray, MaskContent
from pixelgate.sources.text import as_name, in_brief
from pixelgate.sources.writing.outline import Outline

PART_ROWS = 10_000
# Stand-ins for a dry run, which reads no pixels.
UNREAD_PICTURE, UNREAD_MASK = FileContent(b""), b"unread"
_SAMPLED_NAMES = 100_000  # Rows are often sorted by class.

TypedRow = Mapping[str, Any]  # Typed values, by column.


class CellKind(enum.Enum):
    """What each cell of a column holds."""

    IMAGE = enum.auto()
    VALUE = enum.auto()  # A number or a text.
    LIST = enum.auto()  # Of values.
    MASK = enum.auto()  # Any picture besides the image: an array, or the bytes of a file.
    BOXES = enum.auto()
    OTHER = enum.auto()


class ColumnType(NamedTuple):
    kind: CellKind
    class_names: Sequence[str] = ()  # By id, where the column itself states them.

    def named(self, value: Any) -> Any:
        """The value with names in place of ids. The id -1 is no class."""
        if not self.class_names or not isinstance(value, int | list):
            return value
        if isinstance(value, list):
            return [self.named(each) for each in value]
        if not -1 <= value < len(self.class_names):
            raise DataError(
                f"A column holds '{value}', but its {len(self.class_names):,} class names have the "
                f"ids 0 to {len(self.class_names) - 1:,}; add the missing names."
            )
        return self.class_names[value] if value >= 0 else None


@dataclasses.dataclass(frozen=True)
class DataFile(abc.ABC):
    name: str
    split: str | None  # As its name has it.
    columns: Mapping[str, ColumnType]

    @abc.abstractmethod
    def values(self, column: str) -> Iterator[Any]:
        """Those of a column that it has, and that holds no pictures."""

    def stored_names(self) -> Iterator[str]:
        """The names of the files that the images came from, where the rows keep them."""
        return iter(())


class DataSheet(Sheet):
    """The rows of all a source's files. The first file that has a column describes it."""

    def __init__(self, files: Sequence[DataFile]) -> None:
        described: dict[str, ColumnType] = {}
        for file in files:
            described |= {x: each for x, each in file.columns.items() if x not in described}
        super().__init__(in_brief(file.name for file in files), list(described))
        self.files, self.columns = files, list(described.values())

    def cells(self, column: int) -> Iterator[str]:
        return (cell for file in self.files for cell in self.cells_in(file, column))

    def cells_in(self, file: DataFile, column: int) -> Iterator[str]:
        name, described = self.header[column], self.columns[column]
        values = file.values(name) if name in file.columns else ()
        return map(cell_text, map(described.named, values) if described.class_names else values)

    def find(self, wanted: str | None) -> tuple[int, ...]:
        """The columns that a name means. `y_train` also means `y`, which all splits make up."""
        found = super().find(wanted)
        if found or not wanted or "," in wanted or not splits.mentioned_in(wanted):
            return found
        return super().find("_".join(splits.decoration_of(wanted)))

    def class_names(self, column: int) -> Sequence[str]:
        return self.columns[column].class_names

    def stored_names(self) -> list[str]:
        """Some of the names that each file keeps for its rows."""
        each = max(1, _SAMPLED_NAMES // len(self.files))
        return [x for file in self.files for x in itertools.islice(file.stored_names(), each)]

    def labels(self, options: ConvertOptions, known: Collection[str]) -> Labels:
        """What the cells of the label column or columns show."""
        columns = self.find(options.label_column)
        if len(columns) > 1:
            return read_labels(list, options, list(map(self.title, columns)), known)
        classes = self.class_names(columns[0])
        return read_labels(lambda: self.distinct(columns[0]), options, classes, known)


@dataclasses.dataclass(frozen=True)
class RowReader:
    """Makes an example of a row. It travels to the workers."""

    columns: Mapping[int, tuple[str, ColumnType]]  # Those that the plan uses, by number.
    target: Callable[[_Cells], Target | None] | None
    target_column: str | None
    split_columns: SplitColumns | None
    group: int | None
    kept: Mapping[str, int]
    rules: PathRules
    by_stored_name: Collection[str]  # The patterns that read it, and not the data file's name.

    @property
    def wanted(self) -> list[str]:
        return [name for name, _ in self.columns.values()]

    def example(
        self, file: DataFile, name: str, picture: Picture, row: TypedRow
    ) -> Example[Picture]:
        cell = _Cells(self.columns, row)
        example = Example(name, picture, self.split(file, name, cell))
        if self.rules.labels:
            example.target = self.rules.label(self._path("label_pattern", file, name))
        if self.target and example.target is None and self.target_column in row:
            example.target = self.target(cell)
        if self.group is not None:
            example.group = as_group(cell(self.group))
        if self.rules.groups and not example.group:
            example.group = self.rules.group(self._path("group_pattern", file, name))
        if self.kept:
            example.kept = {title: _kept(cell.value(x)) for title, x in self.kept.items()}
        return example

    def split(self, file: DataFile, name: str, cell: Callable[[int], str]) -> str:
        """A row's split, for which a column outranks the path."""
        by_column = self.split_columns
        has_column = by_column and self.columns[by_column.columns[0]][0] in file.columns
        if by_column and has_column and (split := by_column(cell)):
            return split
        if self.rules.splits:
            return self.rules.split(self._path("split_pattern", file, name))[0] or "train"
        return file.split or "train"

    def _path(self, option: str, file: DataFile, name: str) -> str:
        return name if option in self.by_stored_name else file.name


@dataclasses.dataclass(slots=True)
class _Cells:
    columns: Mapping[int, tuple[str, ColumnType]]
    row: TypedRow

    def value(self, number: int) -> Any:
        name, column = self.columns[number]
        return column.named(self.row.get(name))

    def __call__(self, number: int) -> str:
        return cell_text(self.value(number))


def _kept(value: Any) -> KeptValue:
    if isinstance(value, bytes):
        return as_name(value)
    return value if value is None or type(value) in (int, float) else str(value)


@dataclasses.dataclass(frozen=True)
class _LabelOfRow:
    source: int | OneHotColumns
    read: Callable[[Any], Target | None]

    def __call__(self, cell: _Cells) -> Target | None:
        return self.read(cell(self.source) if isinstance(self.source, int) else self.source(cell))


@dataclasses.dataclass(frozen=True)
class _AnnotationOfRow:
    name: str
    column: ColumnType
    origin: str
    options: ConvertOptions

    def __call__(self, cell: _Cells) -> Target | None:
        if (value := cell.row[self.name]) is None:
            return None
        if self.column.kind is CellKind.MASK:
            return as_mask(value)
        return objects.as_boxes(value, self.column.class_names, self.origin, self.options)


def read_rows(
    sheet: DataSheet,
    outline: Outline,
    options: ConvertOptions,
    class_list: ClassNames | None,
    known: Collection[str],
) -> tuple[RowReader, Outline]:
    """The reader that the plan asks for, and the outline with its splits and classes."""
    require_columns([sheet], options)
    labels, split = sheet.find(options.label_column), sheet.find(options.split_column)
    group = _value_column(sheet, "group_column", options.group_column)
    kept = {x: _value_column(sheet, "keep_column", x) or 0 for x in options.keep_column}
    numbers = {*labels, *split, *kept.values(), *([] if group is None else [group])}
    columns = {x: (sheet.header[x], sheet.columns[x]) for x in sorted(numbers)}
    target: Callable[[_Cells], Target | None] | None = None
    if labels and (column := sheet.columns[labels[0]]).kind in (CellKind.MASK, CellKind.BOXES):
        target = _AnnotationOfRow(sheet.header[labels[0]], column, sheet.files[0].name, options)
        classes = (options.class_names.get(each, each) for each in column.class_names)
        legend = Legend(class_list.by_id, origin=class_list.file) if class_list else Legend()
        outline = dataclasses.replace(outline, classes=list(dict.fromkeys(classes)), legend=legend)
    elif labels:
        if column.kind not in (CellKind.VALUE, CellKind.LIST):
            raise DataError(f"--label-column {options.label_column!r} holds no labels or masks.")
        found = sheet.labels(options, known).named_by(class_list)
        one_hot = {sheet.title(each): each for each in labels}
        source = OneHotColumns.of(sheet, one_hot, options) if labels[1:] else labels[0]
        target = _LabelOfRow(source, found.read)
        warnings = [*found.warnings, *(class_list.warnings if class_list else ())]
        outline = dataclasses.replace(outline.warned(*warnings), classes=found.classes)
    reader = RowReader(
        columns,
        target,
        sheet.header[labels[0]] if labels else None,
        SplitColumns.of(sheet, split, options) if split else None,
        group,
        {sheet.header[each]: each for each in kept.values()},
        PathRules.of(options),
        _by_stored_name(sheet, options),
    )
    return reader, dataclasses.replace(outline, origins=_origins(sheet, reader))


def _value_column(sheet: DataSheet, option: str, wanted: str | None) -> int | None:
    for column in sheet.find(wanted)[:1]:
        if sheet.columns[column].kind is not CellKind.VALUE:
            raise DataError(f"{flag(option)} {wanted!r} needs one number or text for each image.")
        return column
    return None


def _by_stored_name(sheet: DataSheet, options: ConvertOptions) -> list[str]:
    patterns = {x: pattern for x in PATTERN_OPTIONS if (pattern := getattr(options, x))}
    stored = sheet.stored_names() if patterns else []
    for option, pattern in patterns.items():
        require_match(option, pattern, [*stored, *(file.name for file in sheet.files)])
    return [x for x, pattern in patterns.items() if any(matches(x, pattern, y) for y in stored)]


def splits_in(sheet: DataSheet, file: DataFile, by_column: SplitColumns) -> set[str | None]:
    """Those that a file's rows state. None is for an empty cell."""
    rows = dict.fromkeys(zip(*(sheet.cells_in(file, x) for x in by_column.columns), strict=True))
    cells = (dict(zip(by_column.columns, row, strict=True)) for row in rows)
    return {by_column(each.__getitem__) for each in cells} or {None}


def _origins(sheet: DataSheet, reader: RowReader) -> dict[str, str]:
    members = collections.defaultdict[str, dict[str, None]](dict)
    by_name = dataclasses.replace(reader, split_columns=None)
    for file in sheet.files:
        found: set[str | None] = {None}
        if reader.split_columns:
            found = splits_in(sheet, file, reader.split_columns)
        if "split_pattern" in reader.by_stored_name:
            found.update(splits.IN_ORDER)
        for split in found:
            members[split or by_name.split(file, file.name, str)][file.name] = None
    rows = f"by {reader.split_columns.title!r} in " if reader.split_columns else ""
    return {split: rows + listed(names, 2) for split, names in sorted(members.items())}


def as_mask(cell: np.ndarray | bytes) -> Target:
    """A cell as a mask. An array is [height, width], with at most an axis of one or of RGB."""
    if isinstance(cell, bytes):
        return MaskContent(cell)
    if cell.shape[2:] in ((), (1,)):
        return MaskArray(cell.reshape(cell.shape[:2]))
    if cell.shape[2:] == (3,) and np.array_equal(cell, colours := cell.clip(0, 255).astype("u1")):
        Image.fromarray(colours).save(png := io.BytesIO(), "PNG", compress_level=1)
        return MaskContent(png.getvalue())
    raise DataError(
        f"A mask has the shape {cell.shape}, and its channels are no colours from 0 to 255. Give "
        "each pixel one class id, as argmax(axis=-1) does where each class has a channel."
    )
