"""Reads tables that have a row for each box, with a header that names its coordinates."""

from __future__ import annotations

import collections
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.annotations import box_files
from pixelgate.sources.annotations.base import Annotations, Offer
from pixelgate.sources.annotations.box_files import as_number
from pixelgate.sources.annotations.gathering import Gathering
from pixelgate.sources.annotations.image_lookup import ImageLookup
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.frame import Size
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.header import find_column, require_column
from pixelgate.sources.tables.rows import Row, Table
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy

_CENTRE = "(c|cent(er|re)|mid)"
# For each role, patterns for its heading in letters and digits alone. An earlier one wins.
_HEADINGS = {
    "file": ("(image|img)?(file)?(name|path)", "file|image|img|frame", "(image|img)id"),
    "left": ("(b?box)?(xmin|minx|x1|left)", "b?boxx"),
    "top": ("(b?box)?(ymin|miny|y1|top)", "b?boxy"),
    "middle x": (f"(b?box)?(x{_CENTRE}|{_CENTRE}x)",),
    "middle y": (f"(b?box)?(y{_CENTRE}|{_CENTRE}y)",),
    "right": ("(b?box)?(xmax|maxx|x2|right)",),
    "bottom": ("(b?box)?(ymax|maxy|y2|bottom)",),
    "across": ("b?boxw(idth)?", "w", "width"),
    "down": ("b?boxh(eight)?", "h", "height"),
    "class": ("(class|label|category)name", "class|label|category", "(class|label|category)id"),
    "width": ("(image|img)width", "width"),
    "height": ("(image|img)height", "height"),
    "crowd": ("iscrowd|isgroupof",),
    "difficult": ("difficult",),
    "split": ("split|subset|set",),
}
_SIZE = ("down", "across")
# The roles that give a box, in the order in which they are tried.
_CORNERS = ("top", "left", "bottom", "right")
_FROM_CORNER = ("top", "left", *_SIZE)
_FROM_CENTRE = ("middle y", "middle x", *_SIZE)
_BARE = ("y", "x", *_SIZE)  # These may be either.
_MOST_STICKING_OUT = 0.1  # The share of boxes that may, where their coordinates are read rightly.
_ONLY_CLASS = "object"
_Form = tuple[str, ...]


class _Record(NamedTuple):
    row: Row
    columns: Mapping[str, int]

    def cell(self, role: str) -> str:
        return self.row.cell(self.columns[role]) if role in self.columns else ""

    def is_set(self, role: str) -> bool:
        return self.cell(role).lower() in ("1", "1.0", "true")

    def numbers(self, form: _Form) -> list[float]:
        return [as_number(self.cell(role)) for role in form]

    def corners(self, form: _Form) -> list[float]:
        if form == _CORNERS:
            return self.numbers(form)
        y, x, height, width = self.numbers(form)
        top, left = (y - height / 2, x - width / 2) if form == _FROM_CENTRE else (y, x)
        return [top, left, top + height, left + width]


def find_box_tables(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    lookup = functools.cache(lambda: ImageLookup(entry.name for entry in survey.images()))

    def has_boxes(entry: Entry) -> bool:
        lines = box_files.head(survey, entry).strip().splitlines() or [""]
        header, *rows = ([cell.strip('" ') for cell in re.split("[,;\t]", each)] for each in lines)
        columns = _columns(header)
        if not _form_of(columns) or "submission" in entry.name.lower():
            return False
        return "file" in columns or any(lookup().has_name(row[0]) for row in rows)

    is_asked = options.task == TaskName.DETECT
    if not is_asked and (options.label_column or options.task not in (None, TaskName.SEGMENT)):
        return  # The table is wanted for its labels.
    names = [
        entry.name
        for some in box_files.by_folder(survey.others(".csv", ".tsv")).values()
        if box_files.has_any(some, has_boxes)
        for entry in filter(has_boxes, some)
    ]
    if names:
        yield Offer(
            task=TaskName.DETECT,
            layout="boxes in a table",
            origin=box_files.origin_of(names),
            read=functools.partial(_read, survey, names, options),
            tables=names,
        )


def _columns(header: Sequence[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in header]
    columns: dict[str, int] = {}
    for role, patterns in _HEADINGS.items():
        for pattern in patterns:
            for column, heading in enumerate(plain):
                if re.fullmatch(pattern, heading) and not (role == "file" and heading == "name"):
                    columns.setdefault(role, column)
    if "name" in plain:
        columns.setdefault("class" if "file" in columns else "file", plain.index("name"))
    # Unless a size follows them, x and y are a point's, and the size is the image's.
    for at in range(len(plain) - 3):
        following = set(plain[at + 2 : at + 4])
        if plain[at : at + 2] == ["x", "y"] and following in ({"w", "h"}, {"width", "height"}):
            columns |= {"x": at, "y": at + 1}
    return columns


def _form_of(columns: Mapping[str, int]) -> _Form:
    """Is empty for a table with no boxes."""
    forms = (_CORNERS, _FROM_CORNER, _FROM_CENTRE, _BARE)
    return next((form for form in forms if columns.keys() >= set(form)), ())


def _read(survey: Survey, names: Sequence[str], options: ConvertOptions) -> Annotations:
    gathering = Gathering(survey)
    for name in names:
        gathering.used.add(name)
        for table in read_tables(survey.path(name), name, options, gathering.lookup.has_name):
            _add_table(gathering, table, name, options)
    return gathering.annotations()


def _add_table(gathering: Gathering, table: Table, name: str, options: ConvertOptions) -> None:
    origin = tidy(name)
    if table.fault:
        raise DataError(table.fault)
    for row in table.wide_rows():
        raise DataError(f"{origin} line {row.line} has more cells than the header; quote its text.")
    columns = _as_flagged(table, origin, options)
    form = _form_of(columns)
    if not form:
        raise DataError(f"The header of {origin} cannot be read; save it as a plain CSV table.")
    gathering.warnings += [*table.warnings, *_doubts(table, columns, origin, options)]
    records = [_Record(row, columns) for row in table.rows]
    in_pixels = not box_files.are_fractions(
        value for each in records for value in each.numbers(form)
    )
    if form == _BARE:
        form = _meaning_of_bare(records, in_pixels, origin, gathering.warnings)
        columns |= zip(form, [columns[role] for role in _BARE], strict=True)
    if not in_pixels and form != _FROM_CENTRE:  # Centres are fractions as a rule.
        gathering.warnings.append(box_files.relative_boxes(origin))
    # Rows may spell one image in several ways.
    find = functools.cache(lambda reference: gathering.lookup.named(reference, name))
    by_image = collections.defaultdict(list)
    for record in records:
        by_image[tuple(find(record.cell("file")).images) or record.cell("file")].append(record)
    members: dict[str, list[str]] = collections.defaultdict(list)
    for some in by_image.values():
        reference = some[0].cell("file")
        found = find(reference)
        gathering.add(found, _boxes(some, form, origin, in_pixels), f"{reference!r} in {origin}")
        for cell in {each.cell("split") for each in some}:
            members[cell] += found.images
    for cell, images in members.items():
        gathering.add_split(splits.named_by(cell) or box_files.split_of(name, images), images, name)


def _as_flagged(table: Table, origin: str, options: ConvertOptions) -> dict[str, int]:
    """The layout itself reads the columns of splits and groups that flags name."""
    columns = {"file": 0} | _columns(table.header)
    if wanted := options.label_column:
        columns["class"] = require_column(table.header, wanted, "--label-column", origin)
    if options.split_column:
        columns.pop("split", None)
    elif "split" not in columns:
        for column in sorted(set(range(table.width)) - set(columns.values())):
            named = set(map(splits.named_by, set(table.column(column))))
            if len(named) > 1 and None not in named:
                return columns | {"split": column}
    return columns


def _meaning_of_bare(
    records: Sequence[_Record], in_pixels: bool, origin: str, warnings: list[Finding]
) -> _Form:
    """Pixels are mostly a corner's, as in COCO, and fractions the centre's, as in YOLO."""
    boxes = [box for each in records if not any(map(math.isnan, box := each.numbers(_BARE)))]
    slack = 1 if in_pixels else 0.01
    # As centres, these would put a box's corner outside its image.
    outside = sum(min(y - height / 2, x - width / 2) < -slack for y, x, height, width in boxes)
    is_corner = in_pixels or outside > _MOST_STICKING_OUT * len(boxes)
    meant = "top left corner" if is_corner else "centre"
    message = f"Its columns x and y were read as each box's {meant}."
    fix = "head them xmin and ymin for a corner, or x_center and y_center for the centre."
    warnings.append(Finding(Code.GUESSED_COLUMN, message, fix, file=origin))
    return _FROM_CORNER if is_corner else _FROM_CENTRE


def _boxes(records: Sequence[_Record], form: _Form, origin: str, in_pixels: bool) -> Boxes:
    boxes, unreadable = [], []
    for each in records:
        name = tidy(each.cell("class")) if "class" in each.columns else _ONLY_CLASS
        if not any(map(each.cell, form[:2])):
            continue  # The row of an image with no box.
        if name:
            top, left, bottom, right = each.corners(form)
            flags = each.is_set("crowd"), each.is_set("difficult")
            boxes.append(Box(name, top, left, bottom, right, *flags))
        else:
            unreadable.append(f"Line {each.row.line} of {origin} has no class.")
    return Boxes(boxes, origin, in_pixels, _image_size(records[0], form), unreadable)


def _image_size(record: _Record, form: _Form) -> Size | None:
    """The width and height of a row may be those of its box."""
    top, left, bottom, right = record.corners(form)
    width, height = as_number(record.cell("width")), as_number(record.cell("height"))
    is_of_box = abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1
    return None if is_of_box else box_files.as_size(height, width)


def _doubts(
    table: Table, columns: Mapping[str, int], origin: str, options: ConvertOptions
) -> Iterator[Finding]:
    flagged = filter(None, (options.split_column, options.group_column, *options.keep_column))
    taken = {*columns.values(), *(find_column(table.header, each) for each in flagged)}
    others = [
        heading
        for at, heading in enumerate(table.header)
        if heading and at not in taken and _is_news(table, at, columns.get("class"))
    ]
    if "class" not in columns:
        message = f"It has no column of classes, so every box is called {_ONLY_CLASS!r}."
        yield Finding(Code.NO_CLASS_NAMES, message, "head such a column `class`.", file=origin)
    if others:
        fix = (
            "take the boxes' classes from one with --task detect --label-column, or name one that "
            "has a value for each image with --split-column, --group-column or --keep-column."
        )
        message = f"These columns were not used: {listed(others, 20)}."
        yield Finding(Code.UNUSED_COLUMNS, message, fix, len(others), origin)
    stated = set(table.column(columns["split"])) if "split" in columns else set()
    if unknown := sorted(cell for cell in stated if not splits.named_by(cell)):
        message = f"Its column {table.heading(columns['split'])!r} holds {listed(unknown)}, "
        fix = "write train, val or test."
        yield Finding(Code.UNUSED_TABLE, f"{message}which name no split.", fix, file=origin)


def _is_news(table: Table, column: int, classes: int | None) -> bool:
    """Beside a column of classes, neither a constant nor the classes' ids are."""
    values = {row.cell(column) for row in table.rows}
    if classes is None or len(values) < 2:
        return classes is None
    pairs = {(row.cell(classes), row.cell(column)) for row in table.rows}
    return not len(pairs) == len(values) == len({name for name, _ in pairs})
