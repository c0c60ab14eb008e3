"""Reads tables that have a row for each box."""

from __future__ import annotations

import collections
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.annotations import box_columns, box_files
from pixelgate.sources.annotations.base import Annotations, Offer
from pixelgate.sources.annotations.box_columns import (
    BARE,
    CORNERS,
    FROM_CENTRE,
    FROM_CORNER,
    ONLY_CLASS,
    PACKED,
    POINTS,
    Form,
)
from pixelgate.sources.annotations.box_files import as_number
from pixelgate.sources.annotations.gathering import Gathering
from pixelgate.sources.annotations.image_lookup import ImageLookup
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.rows import Row, Table
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy

_MOST_AMISS = 0.1  # The share of boxes that may be reversed or stick out, if read rightly.
_PACKED = re.compile(r"[\[(]? *" + r"(?:, *| +)".join([r"(-?[\d.]+)"] * 4) + r" *[\])]?")
_NOTHING = re.compile(r"(|nan|n/?a|null|none|-|\[ *\]|\( *\))", re.IGNORECASE)
_SEVERAL = re.compile(r"\[ *[\[({]")  # A list of boxes.
_IN_WORDS: dict[Form, str] = {
    CORNERS: "two corners",
    FROM_CORNER: "its top left corner and its size",
    FROM_CENTRE: "its centre and its size",
}


class _Record(NamedTuple):
    row: Row
    columns: Mapping[str, int]

    def cell(self, role: str) -> str:
        return self.row.cell(self.columns[role]) if role in self.columns else ""

    @property
    def name(self) -> str:
        return tidy(self.cell("class")) if "class" in self.columns else ONLY_CLASS

    def is_blank(self, form: Form) -> bool:
        """A width and a height may be the image's, so they do not count."""
        roles = (role for role in form if role not in ("down", "across"))
        return all(_NOTHING.fullmatch(self.cell(role)) for role in roles)

    def is_set(self, role: str) -> bool:
        return self.cell(role).lower() in ("1", "1.0", "true")

    def numbers(self, form: Form) -> list[float]:
        if form != PACKED:
            return [as_number(self.cell(role)) for role in form]
        packed = _PACKED.fullmatch(self.cell("box"))
        return [as_number(packed[at]) for at in (2, 1, 4, 3)] if packed else [math.nan] * 4


class _Reading(NamedTuple):
    """How the numbers of one table become boxes."""

    form: Form
    meaning: Form  # Another form, where the headings do not say what the numbers are.
    in_pixels: bool

    def corners(self, record: _Record) -> Sequence[float]:
        numbers = record.numbers(self.form)
        if self.meaning == POINTS:
            return [math.nan] * 4 if any(map(math.isnan, numbers)) else box_files.extent(numbers)
        if self.meaning == CORNERS:
            return numbers
        y, x, height, width = numbers
        top, left = (y - height / 2, x - width / 2) if self.meaning == FROM_CENTRE else (y, x)
        return [top, left, top + height, left + width]


def find_box_tables(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    lookup = functools.cache(lambda: ImageLookup(entry.name for entry in survey.images()))

    def has_boxes(entry: Entry) -> bool:
        header, _, rows = box_files.head(survey, entry).lstrip().partition("\n")
        columns = box_columns.by_headings(re.split("[,;\t]", header))
        form = box_columns.form_of(columns)
        if not form or "submission" in entry.name.lower():
            return False
        if form == PACKED and (_SEVERAL.search(rows) or not _PACKED.search(rows)):
            return False
        cells = (cell.strip('" ') for cell in re.split("[,;\t\r\n]", rows))
        return "file" in columns or any(map(lookup().has_name, cells))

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
    columns = box_columns.settle(table, origin, options, gathering.lookup.has_name)
    records = [_Record(row, columns) for row in table.rows]
    reading = _reading(records, box_columns.form_of(columns))
    gathering.warnings += table.warnings
    gathering.warnings += box_columns.doubts(table, columns, origin, options)
    gathering.warnings += _guesses(reading, origin)
    # Rows may spell one image in several ways.
    find = functools.cache(lambda reference: gathering.lookup.named(reference, name))
    by_image = collections.defaultdict(list)
    for record in records:
        by_image[tuple(find(record.cell("file")).images) or record.cell("file")].append(record)
    with_boxes = [each for each in records if not each.is_blank(reading.form)]
    for each in with_boxes:
        if not each.cell("file"):  # Any image might then keep an unlabelled object.
            raise DataError(
                f"{origin} line {each.row.line} has a box but no image; name its image."
            )
    classes = {each.name for each in with_boxes} if "class" in columns else set()
    members: dict[str, list[str]] = collections.defaultdict(list)
    for some in by_image.values():
        reference = some[0].cell("file")
        found = find(reference)
        gathering.add(found, _boxes(some, reading, classes, origin), f"{reference!r} in {origin}")
        for cell in {each.cell("split") for each in some}:
            members[cell] += found.images
    for cell, images in members.items():
        gathering.splits.add(
            splits.named_by(cell) or box_files.split_of(name, images), images, name
        )


def _reading(records: Sequence[_Record], form: Form) -> _Reading:
    """Bare pixels are mostly a corner's, as in COCO, and fractions the centre's, as in YOLO."""
    in_pixels = not box_files.are_fractions(
        value for each in records for value in each.numbers(form)
    )
    if form not in (BARE, PACKED):
        return _Reading(form, form, in_pixels)
    boxes = [box for each in records if not any(map(math.isnan, box := each.numbers(form)))]
    few = _MOST_AMISS * len(boxes)
    if form == PACKED and sum(c <= a or d <= b for a, b, c, d in boxes) <= few:
        return _Reading(form, CORNERS, in_pixels)
    # As centres, these would put a box's corner outside its image.
    outside = sum(min(y - height / 2, x - width / 2) < -0.01 for y, x, height, width in boxes)
    return _Reading(form, FROM_CORNER if in_pixels or outside > few else FROM_CENTRE, in_pixels)


def _guesses(reading: _Reading, origin: str) -> Iterator[Finding]:
    if reading.form == POINTS:
        message = "Its rows have four points each, which gave the upright boxes round them."
        fix = "none is needed if you want upright boxes."
        yield Finding(Code.REDUCED_TO_BOXES, message, fix, file=origin)
    elif reading.form != reading.meaning:
        message = f"The four numbers of each box were read as {_IN_WORDS[reading.meaning]}."
        fix = (
            "give them columns that say what they are: xmin, ymin, xmax, ymax, x_center, y_center, "
            "width or height. To read the labels without the boxes, give --task classify."
        )
        yield Finding(Code.GUESSED_COLUMN, message, fix, file=origin)
    if not reading.in_pixels and reading.meaning != FROM_CENTRE:  # Centres mostly are fractions.
        yield box_files.relative_boxes(origin)


def _boxes(records: Sequence[_Record], reading: _Reading, classes: set[str], origin: str) -> Boxes:
    """A blank row is that of an image with no box, unless it has one of the boxes' `classes`."""
    boxes, unreadable = [], []
    for each in records:
        top, left, bottom, right = reading.corners(each)
        flags = each.is_set("crowd"), each.is_set("difficult")
        box = Box(each.name, top, left, bottom, right, *flags)
        if each.is_blank(reading.form):
            if box.name and box.name in classes:
                unreadable.append(f"Line {each.row.line} of {origin} has a class but no box.")
        elif box.name:
            boxes.append(box)
        elif not box.is_point:
            unreadable.append(f"Line {each.row.line} of {origin} has no class.")
    size, is_guessed = _image_size(records[0], reading), reading.form != reading.meaning
    return Boxes(boxes, origin, reading.in_pixels, size, unreadable, is_guessed)


def _image_size(record: _Record, reading: _Reading) -> Size | None:
    """The width and height of a row may be those of its box."""
    top, left, bottom, right = reading.corners(record)
    width, height = as_number(record.cell("width")), as_number(record.cell("height"))
    is_of_box = abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1
    return None if is_of_box else box_files.as_size(height, width)
