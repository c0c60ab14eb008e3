"""Tells what each column of a table holds, from its heading and its cells."""

from __future__ import annotations

import collections
import enum
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.file_column import URL
from pixelgate.sources.tables.header import Role, plain, role_of
from pixelgate.sources.tables.lists import as_lists, truth_of
from pixelgate.sources.tables.rows import Table
from pixelgate.sources.tables.spelling import as_plain_numbers
from pixelgate.sources.targets import labels

MEASURES, IDS = "sizes or dates", "ids"  # Two values of `Column.content`.
_CHECKSUM = re.compile(r"\\?(\w+:)?[0-9a-f]{32,128}", re.IGNORECASE)
_MEASURE = re.compile(r"\d[\d.,:/x× TZ+-]*([KMG]i?B?|B|bytes|px)?", re.IGNORECASE)
# These three are matched against `plain` headings.
_CORNER = re.compile(r"(roi|b?box)?([xy](min|max|[0-4]|center)|(min|max)[xy])|b?box[xywh]")
_GROUP = re.compile(
    "(patient|subject|participant|lesion|case|study|series|exam|slide|video|clip|sequence|session"
    "|recording|user)(id|uid|no|number)?|(group|product)id"
)
_CAPTION = re.compile(r"(caption|text|prompt|description|sentence|comment|note|question)s?\d*")


class Holds(enum.Enum):
    LABELS = enum.auto()  # Classes, lists of them, or numbers.
    YES_OR_NO = enum.auto()  # Two classes, or one of several one-hot columns.
    GROUPS = enum.auto()  # Those of a patient or a product, which recur.
    RECURRING_IDS = enum.auto()  # Of groups or of classes.
    OTHER_FACTS = enum.auto()  # Worth keeping, but no labels.
    BOOKKEEPING = enum.auto()  # Sizes, ids and addresses, which nobody misses.


class Column(NamedTuple):
    number: int
    title: str
    holds: Holds
    content: str  # In words, such as "captions", where it holds no labels.
    are_numbers: bool
    distinct: int

    @property
    def may_label(self) -> bool:
        return self.holds in (Holds.LABELS, Holds.YES_OR_NO)


def describe(table: Table, file_column: int, is_list_of_sizes: bool) -> list[Column]:
    """The columns beside `file_column` that are not empty."""
    by_column = collections.defaultdict(list)
    for row in table.rows:
        for number, cell in enumerate(row.cells):
            if cell and number != file_column:
                by_column[number].append(cell)
    columns = []
    for number in sorted(by_column):
        cells = collections.Counter(by_column[number])
        heading = table.heading(number) if table.header else None
        varies = len(cells) > 1 or sum(cells.values()) < len(table.rows)
        if heading and varies and is_yes_or_no(cells):  # A one-hot class may be called "date".
            holds, content = Holds.YES_OR_NO, ""
        else:
            holds, content = _bookkeeping(heading, cells, is_list_of_sizes) or _facts(
                heading, cells
            )
        title = table.title(number)
        columns.append(Column(number, title, holds, content, _are_numbers(cells), len(cells)))
    return columns


def has_corners(table: Table) -> bool:
    """Whether each row has a box, in four columns or in one."""
    headings = list(map(plain, table.header))
    corners = sum(1 for each in headings if _CORNER.fullmatch(each))
    return corners >= 4 or "bbox" in headings or {"x", "y", "width", "height"} <= set(headings)


def _bookkeeping(
    heading: str | None, cells: Mapping[str, int], is_list_of_sizes: bool
) -> tuple[Holds, str] | None:
    role = Role.UNKNOWN if heading is None else role_of(heading)
    if role is Role.LABEL:
        return None
    if role is Role.CHECKSUM or all(map(_CHECKSUM.fullmatch, cells)):
        content = "checksums"
    elif (is_list_of_sizes or role is Role.MEASURE) and all(map(_MEASURE.fullmatch, cells)):
        content = MEASURES  # A "size" of S, M or L is a class.
    elif all(URL.match(cell) or is_named_as_image(cell) for cell in cells):
        content = "addresses"
    elif heading and _CORNER.fullmatch(plain(heading)):
        content = "coordinates"
    elif heading == "" or _identifies_rows(heading, role, cells):
        content = IDS
    else:
        return None
    return Holds.BOOKKEEPING, content


def _identifies_rows(heading: str | None, role: Role, cells: Mapping[str, int]) -> bool:
    if max(cells.values()) > 1:
        return False
    are_whole = all(map(str.isdecimal, cells))
    if heading is None:
        return are_whole and labels.are_unique(cells) and max(map(float, cells)) <= len(cells)
    return _is_id(heading) or (are_whole and role in (Role.FILE, Role.ID, Role.ROW_NUMBER))


def _facts(heading: str | None, cells: Mapping[str, int]) -> tuple[Holds, str]:
    heading = heading or ""
    if is_yes_or_no(cells):
        return Holds.YES_OR_NO, ""
    if _GROUP.fullmatch(plain(heading)):
        return Holds.GROUPS, "groups"
    if role_of(heading) is not Role.LABEL and _is_id(heading):
        return Holds.RECURRING_IDS, IDS
    if as_lists(cells) or _are_fractions(cells):
        return Holds.LABELS, ""
    if _CAPTION.fullmatch(plain(heading)):
        return Holds.OTHER_FACTS, "captions"
    if kind := labels.lookalike(cells):
        return Holds.OTHER_FACTS, kind
    if labels.are_unique(cells):
        return Holds.OTHER_FACTS, "a value of its own for nearly every image"
    return Holds.LABELS, ""


def _is_id(heading: str) -> bool:
    is_of_group = _GROUP.fullmatch(plain(heading)) and plain(heading).endswith("id")
    return bool(is_of_group) or splits.words_of(heading)[-1:] in (["id"], ["uid"], ["uuid"])


def is_yes_or_no(cells: Collection[str]) -> bool:
    """With both 0 and -1, one of them means something else, such as "uncertain"."""
    truths = [truth_of(cell) for cell in cells]
    if None in truths:
        return False
    return len({cell[0] == "-" for cell in cells if not truth_of(cell)}) < 2


def _are_fractions(cells: Mapping[str, int]) -> bool:
    return labels.task_of(_plainly(cells)) == TaskName.REGRESS


def _are_numbers(cells: Mapping[str, int]) -> bool:
    """Mostly, since the few others are rejected by name."""
    numbers = (labels.is_number(x) or labels.THOUSANDS.fullmatch(x) for x in _plainly(cells))
    return sum(map(bool, numbers)) >= len(cells) / 2


def _plainly(cells: Mapping[str, int]) -> Iterator[str]:
    numbers = as_plain_numbers(cells)
    return (numbers.get(cell, cell) for cell in cells)
