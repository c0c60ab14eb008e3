"""Reads tables that have a row for each box, with a header that names the corners."""

from __future__ import annotations

import collections
import functools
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
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.frame import Size
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.rows import Row, Table
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy

# For each role, patterns for its heading in letters and digits alone. An earlier one wins.
_HEADINGS = {
    "file": ("(image|img)?(file)?(name|path)", "file|image|img|frame", "(image|img)id"),
    "left": ("(b?box)?(xmin|minx|x1|left)", "b?boxx"),
    "top": ("(b?box)?(ymin|miny|y1|top)", "b?boxy"),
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
_CORNERS = ("top", "left", "bottom", "right")
_ONLY_CLASS = "object"


class _Record(NamedTuple):
    row: Row
    columns: Mapping[str, int]

    def cell(self, role: str) -> str:
        return self.row.cell(self.columns[role]) if role in self.columns else ""

    def is_set(self, role: str) -> bool:
        return self.cell(role).lower() in ("1", "1.0", "true")

    def corners(self) -> list[float]:
        top, left, bottom, right = (as_number(self.cell(role)) for role in _CORNERS)
        if "right" not in self.columns:
            bottom, right = (
                top + as_number(self.cell("down")),
                left + as_number(self.cell("across")),
            )
        return [top, left, bottom, right]


def find_box_tables(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    def has_boxes(entry: Entry) -> bool:
        header = re.split("[,;\t]", box_files.head(survey, entry).lstrip().partition("\n")[0])
        roles = _columns(header).keys()
        has_extent = {"right", "bottom"} <= roles or {"across", "down"} <= roles
        is_sample = "submission" in entry.name.lower()
        return {"file", "left", "top"} <= roles and has_extent and not is_sample

    if options.label_column or options.task not in (None, TaskName.DETECT, TaskName.SEGMENT):
        return  # The table is wanted for its labels.
    entries = [
        entry
        for some in box_files.by_folder(survey.others(".csv", ".tsv")).values()
        if box_files.has_any(some, has_boxes)
        for entry in filter(has_boxes, some)
    ]
    if entries:
        yield Offer(
            task=TaskName.DETECT,
            layout="a table of boxes",
            origin=box_files.origin_of(entry.name for entry in entries),
            read=functools.partial(_read, survey, entries, options),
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
    return columns


def _read(survey: Survey, entries: Sequence[Entry], options: ConvertOptions) -> Annotations:
    gathering = Gathering(survey)
    for entry in entries:
        gathering.used.add(entry.name)
        path = survey.path(entry.name)
        for table in read_tables(path, entry.name, options, gathering.lookup.has_name):
            _add_table(gathering, table, entry.name)
    return gathering.annotations()


def _add_table(gathering: Gathering, table: Table, name: str) -> None:
    origin, columns = tidy(name), _columns(table.header)
    if table.fault:
        raise DataError(table.fault)
    for row in table.wide_rows():
        raise DataError(f"{origin} line {row.line} has more cells than the header; quote its text.")
    gathering.warnings += [*table.warnings, *_doubts(table, columns, origin)]
    records = [_Record(row, columns) for row in table.rows]
    in_pixels = not box_files.are_fractions(value for each in records for value in each.corners())
    if not in_pixels:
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
        gathering.add(found, _boxes(some, origin, in_pixels), f"{reference!r} in {origin}")
        for cell in {each.cell("split") for each in some}:
            members[cell] += found.images
    for cell, images in members.items():
        gathering.add_split(splits.named_by(cell) or box_files.split_of(name, images), images, name)


def _boxes(records: Sequence[_Record], origin: str, in_pixels: bool) -> Boxes:
    boxes, unreadable = [], []
    for each in records:
        name = tidy(each.cell("class")) if "class" in each.columns else _ONLY_CLASS
        if not any(map(each.cell, _CORNERS)):
            continue  # The row of an image with no box.
        if name:
            top, left, bottom, right = each.corners()
            flags = each.is_set("crowd"), each.is_set("difficult")
            boxes.append(Box(name, top, left, bottom, right, *flags))
        else:
            unreadable.append(f"Line {each.row.line} of {origin} has no class.")
    return Boxes(boxes, origin, in_pixels, _image_size(records[0]), unreadable)


def _image_size(record: _Record) -> Size | None:
    """The width and height of a row may be those of its box."""
    top, left, bottom, right = record.corners()
    width, height = as_number(record.cell("width")), as_number(record.cell("height"))
    is_of_box = abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1
    return None if is_of_box else box_files.as_size(height, width)


def _doubts(table: Table, columns: Mapping[str, int], origin: str) -> Iterator[Finding]:
    others = [heading for at, heading in enumerate(table.header) if at not in columns.values()]
    if "class" not in columns:
        beside = f" Its other columns are {listed(others)}." if others else ""
        message = f"It has no column of classes, so every box is called {_ONLY_CLASS!r}.{beside}"
        yield Finding(Code.NO_CLASS_NAMES, message, "head such a column `class`.", file=origin)
    stated = set(table.column(columns["split"])) if "split" in columns else set()
    if unknown := sorted(cell for cell in stated if not splits.named_by(cell)):
        message = f"Its column {table.heading(columns['split'])!r} holds {listed(unknown)}, "
        fix = "write train, val or test."
        yield Finding(Code.UNUSED_TABLE, f"{message}which name no split.", fix, file=origin)
