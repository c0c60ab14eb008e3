"""Tells what each column of a sheet holds, from its heading and its cells."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from pixelgate.core.errors import DataError
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.draft import words
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.read.sheets import Sheet
from pixelgate.sources.tables.header import HeadingRole, heading_key, role_of
from pixelgate.sources.tables.lists import ListForm, is_yes_or_no
from pixelgate.sources.tables.spelling import as_plain_numbers
from pixelgate.sources.targets import labels

MEASURES, IDS = "sizes or dates", "ids"  # Two values of `Column.content`.
_CHECKSUM = re.compile(r"\\?(\w+:)?[0-9a-f]{32,128}", re.IGNORECASE)
_MEASURE = re.compile(r"\d[\d.,:/x× TZ+-]*([KMG]i?B?|B|bytes|px)?", re.IGNORECASE)
# These two are matched against `plain` headings.
_CORNER = re.compile(r"(roi|b?box)?([xy](min|max|[0-4]|center)|(min|max)[xy])|b?box[xywh]")
_CAPTION = re.compile(
    r"(caption|text|prompt|description|sentence|comment|note|question|answer|title)s?\d*"
)
URL = re.compile(r"https?://", re.IGNORECASE)


class ColumnContent(enum.Enum):
    LABELS = enum.auto()  # Classes, lists of them, or numbers.
    YES_OR_NO = enum.auto()  # Two classes, or one of several one-hot columns.
    GROUPS = enum.auto()  # Those of a patient or a product, which recur.
    RECURRING_IDS = enum.auto()  # Of groups or of classes.
    OTHER_FACTS = enum.auto()  # Worth keeping, but no labels.
    BOOKKEEPING = enum.auto()  # Sizes, ids and addresses, which nobody misses.


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    number: int
    title: str
    holds: ColumnContent
    content: str  # In words, such as "captions", where it holds no labels.
    cells: Mapping[str, int]  # How often each occurs. None is empty.

    @property
    def may_label(self) -> bool:
        return self.holds in (ColumnContent.LABELS, ColumnContent.YES_OR_NO)

    @property
    def may_group(self) -> bool:
        return self.holds in (ColumnContent.GROUPS, ColumnContent.RECURRING_IDS)

    @property
    def is_yes_or_no(self) -> bool:
        return self.holds is ColumnContent.YES_OR_NO

    @property
    def is_notable(self) -> bool:
        """Whether it could be labels or groups, or is worth keeping."""
        return self.holds is not ColumnContent.BOOKKEEPING

    @functools.cached_property
    def are_numbers(self) -> bool:
        """Whether most cells are numbers. The few others are rejected by name."""
        cells = _plainly(self.cells)
        numbers = sum(1 for x in cells if labels.is_number(x) or labels.THOUSANDS.fullmatch(x))
        return numbers >= len(self.cells) / 2


class ColumnProfile:
    """What each column of a sheet holds, and which of them have been given a role."""

    def __init__(
        self,
        sheet: Sheet,
        options: ConvertOptions,
        skipped: Collection[int],
        is_list_of_sizes: bool = False,
    ) -> None:
        self.sheet = sheet
        numbers = (number for number in range(sheet.width) if number not in skipped)
        described = (_describe(sheet, number, is_list_of_sizes) for number in numbers)
        self.columns = [column for column in described if column.cells]
        self.labels: Sequence[Column] = ()
        self.taken: set[Column] = set()
        self.take_named(*flagged_columns(options))

    def named(self, wanted: str | None) -> list[Column]:
        numbers = self.sheet.find(wanted)
        return [column for column in self.columns if column.number in numbers]

    def take(self, *columns: Column) -> None:
        self.taken.update(columns)

    def take_named(self, *names: str | None) -> None:
        self.taken.update(*map(self.named, names))

    @property
    def free(self) -> list[Column]:
        return [column for column in self.columns if column not in self.taken]

    @property
    def notable(self) -> list[Column]:
        return [column for column in self.free if column.is_notable]

    def flag_for(self, column: Column) -> str:
        """What names the column to a flag, among other tables that have no header either."""
        stem = posixpath.splitext(posixpath.basename(self.sheet.name))[0]
        return column.title if self.sheet.header else f"{stem}:{column.title}"

    def restates_labels(self, column: Column) -> bool:
        """Whether a column is the labels in other words, as a class's id is beside its name."""
        if len(self.labels) != 1 or max(column.cells.values()) == 1:
            return False
        if len(self.labels[0].cells) != len(column.cells):
            return False
        rows = rows_of(self.sheet, [self.labels[0], column])
        return len(set(filter(all, rows))) == len(column.cells)


def flagged_columns(options: ConvertOptions) -> tuple[str | None, ...]:
    return options.label_column, options.split_column, options.group_column, *options.keep_column


def rows_of(sheet: Sheet, columns: Sequence[Column]) -> Iterator[tuple[str, ...]]:
    return zip(*(sheet.cells(column.number) for column in columns), strict=True)


def _describe(sheet: Sheet, number: int, is_list_of_sizes: bool) -> Column:
    counts = sheet.counts(number)
    cells = {cell: count for cell, count in counts.items() if cell}
    heading = sheet.heading(number) if sheet.header else None
    if sheet.class_names(number) or not cells:
        holds, content = ColumnContent.LABELS, ""
    elif heading and len(counts) > 1 and is_yes_or_no(cells):  # A class may be called "date".
        holds, content = ColumnContent.YES_OR_NO, ""
    else:
        holds, content = _bookkeeping(heading, cells, is_list_of_sizes) or _facts(heading, cells)
    return Column(number, sheet.title(number), holds, content, cells)


def has_corners(sheet: Sheet) -> bool:
    """Whether each row has a box, in four columns or in one."""
    headings = list(map(heading_key, sheet.header))
    corners = sum(1 for each in headings if _CORNER.fullmatch(each))
    return corners >= 4 or "bbox" in headings or {"x", "y", "width", "height"} <= set(headings)


def _bookkeeping(
    heading: str | None, cells: Mapping[str, int], is_list_of_sizes: bool
) -> tuple[ColumnContent, str] | None:
    role = HeadingRole.UNKNOWN if heading is None else role_of(heading)
    if role is HeadingRole.LABEL:
        return None
    if role is HeadingRole.CHECKSUM or all(map(_CHECKSUM.fullmatch, cells)):
        content = "checksums"
    elif (is_list_of_sizes or role is HeadingRole.MEASURE) and all(map(_MEASURE.fullmatch, cells)):
        content = MEASURES  # A "size" of S, M or L is a class.
    elif all(URL.match(cell) or is_named_as_image(cell) for cell in cells):
        content = "addresses"
    elif heading and _CORNER.fullmatch(heading_key(heading)):
        content = "coordinates"
    elif heading == "" or _identifies_rows(heading, role, cells):
        content = IDS
    else:
        return None
    return ColumnContent.BOOKKEEPING, content


def _identifies_rows(heading: str | None, role: HeadingRole, cells: Mapping[str, int]) -> bool:
    if max(cells.values()) > 1:
        return False
    are_whole = all(map(str.isdecimal, cells))
    if heading is None:
        return are_whole and labels.are_unique(cells) and max(map(float, cells)) <= len(cells)
    return words.is_id_heading(heading) or (
        are_whole and role in (HeadingRole.FILE, HeadingRole.ID, HeadingRole.ROW_NUMBER)
    )


def _facts(heading: str | None, cells: Mapping[str, int]) -> tuple[ColumnContent, str]:
    heading = heading or ""
    if is_yes_or_no(cells):
        return ColumnContent.YES_OR_NO, ""
    if words.may_be_group(heading):
        return ColumnContent.GROUPS, "groups"
    if role_of(heading) is not HeadingRole.LABEL and words.is_id_heading(heading):
        return ColumnContent.RECURRING_IDS, IDS
    if _are_lists(cells) or _are_fractions(cells):
        return ColumnContent.LABELS, ""
    if _CAPTION.fullmatch(heading_key(heading)):
        return ColumnContent.OTHER_FACTS, "captions"
    if kind := labels.lookalike(cells):
        return ColumnContent.OTHER_FACTS, kind
    if labels.are_unique(cells):
        return ColumnContent.OTHER_FACTS, "a value of its own for nearly every image"
    return ColumnContent.LABELS, ""


def _are_lists(cells: Collection[str]) -> bool:
    with contextlib.suppress(DataError):
        return ListForm.of(cells, task=None).has_brackets
    return False


def _are_fractions(cells: Mapping[str, int]) -> bool:
    return labels.task_of(_plainly(cells)) == TaskName.REGRESS


def _plainly(cells: Mapping[str, int]) -> Iterator[str]:
    numbers = as_plain_numbers(cells)
    return (numbers.get(cell, cell) for cell in cells)
