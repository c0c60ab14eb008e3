"""Tables with a row for each box, for each mask as run lengths, or for each image's objects."""

from __future__ import annotations

import collections
import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError
from pixelgate.schemas.pixels.turns import Size
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files, objects
from pixelgate.sources.read.box_files import as_number
from pixelgate.sources.read.box_formats import CORNERS, FRACTIONS, POINTS, corners_of
from pixelgate.sources.read.drawn_masks import DrawnMask, Region, RunPairs
from pixelgate.sources.read.gathering import AnnotationFormat, Gathering, TargetOrProblem
from pixelgate.sources.read.sheets import Sheet, no_column
from pixelgate.sources.read.tables import IMAGE_AND_CLASS, Tables, TableSheet, split_reader
from pixelgate.sources.rules import TableRule
from pixelgate.sources.survey import SurveyImages
from pixelgate.sources.tables.header import headed
from pixelgate.sources.tables.rows import Row
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy

BY_COLUMNS, BY_ROWS = "columns", "rows"
# The columns that are read by their headings alone.
_WIDTH, _HEIGHT = ("imagewidth", "imgwidth", "width"), ("imageheight", "imgheight", "height")
_CROWD, _DIFFICULT = ("iscrowd", "isgroupof", "ignore"), ("difficult",)
_NOTHING = re.compile(r"(|nan|n/?a|null|none|-|\[ *\]|\( *\))", re.IGNORECASE)
_OBJECTS = re.compile(r"\[?\s*\{")


def as_flagged(rule: TableRule, options: ConvertOptions) -> TableRule:
    """The rule with the plan's options laid over it, so that a flag is always obeyed."""
    names = ("image_column", "label_column", "box_format", "box_units")
    return dataclasses.replace(rule, **{x: value for x in names if (value := getattr(options, x))})


def column_of(sheet: Sheet, wanted: str) -> int:
    """The number of the column that is `wanted`. Raises DataError."""
    if not (found := sheet.find(wanted)):
        raise no_column("The column", wanted, [sheet])
    return found[0]


class BoxTable:
    """A table as its rule has it read."""

    def __init__(self, sheet: TableSheet, rule: TableRule) -> None:
        self.sheet, self.rule, self.origin, table = sheet, rule, tidy(rule.path), sheet.table
        if table.fault:
            raise DataError(table.fault)
        for row in table.wide_rows():
            raise DataError(
                f"{self.origin} line {row.line} has more cells than the header; quote its text."
            )
        self._image = column_of(sheet, rule.image_column or "1")
        self._class, self._runs = (
            column_of(sheet, x) if x else None for x in (rule.label_column, rule.runs_column)
        )
        self._box = [column_of(sheet, each) for each in rule.box_columns or ()]
        others = ["" if at in self._box else each for at, each in enumerate(table.header)]
        self._width, self._height, self._crowd, self._difficult = (
            headed(others, usual) for usual in (_WIDTH, _HEIGHT, _CROWD, _DIFFICULT)
        )
        first_cells = (row.cell(self._box[0]) for row in table.rows if len(self._box) == 1)
        self.has_objects = any(map(_OBJECTS.match, first_cells))

    def image_and_class(self, row: Row) -> tuple[str, str]:
        reference = row.cell(self._image)
        if self._class is not None:
            return reference, tidy(row.cell(self._class))
        joined = IMAGE_AND_CLASS.fullmatch(reference)
        return (joined[1], joined[2]) if joined else (reference, objects.ONLY_CLASS)

    def numbers(self, row: Row) -> list[float] | None:
        """Those of the row's box. None if it has none, whatever stands for a width and a height."""
        cells = [row.cell(column) for column in self._box]
        stated = cells if self.rule.box_format in (CORNERS, POINTS) else cells[:2]
        if all(map(_NOTHING.fullmatch, stated)):
            return None
        if len(cells) == 1:
            cells = re.split(r", *| +", cells[0].strip("[]() "))
        return list(map(as_number, cells))

    def objects(self, row: Row) -> Iterator[objects.Object]:
        cell = row.cell(self._box[0])
        try:
            return objects.objects_in([] if _NOTHING.fullmatch(cell) else json.loads(cell))
        except (ValueError, RecursionError):
            return objects.objects_in(None)

    def runs(self, row: Row) -> list[str]:
        cell = _cell(row, self._runs)
        return [] if _NOTHING.fullmatch(cell) or cell == "-1" else cell.split()

    def size(self, row: Row) -> Size | None:
        """The image's size, unless the row's width and height are those of its box."""
        width, height = (as_number(_cell(row, each)) for each in (self._width, self._height))
        top, left, bottom, right = corners_of(
            (len(self._box) > 1 and self.numbers(row)) or (), self.rule.box_format or CORNERS
        )
        is_of_box = abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1
        return None if is_of_box else box_files.as_size(height, width)

    def add_to(self, gathering: Gathering) -> None:
        path, within = self.rule.path, self.rule.within or ""
        # Rows may spell one image in several ways.
        find = functools.cache(lambda reference: gathering.lookup.named(reference, path, within))
        by_image = collections.defaultdict(list)
        classes = set()  # Of the rows that have a box.
        for row in self.sheet.rows:
            reference, name = self.image_and_class(row)
            by_image[tuple(find(reference).images) or reference].append(row)
            if self.runs(row) if gathering.with_masks else self.numbers(row):
                classes.add(name)
                if not reference:  # Any image might then keep an unlabelled object.
                    raise DataError(f"{self.origin} line {row.line} has a box but no image.")
        split_of = split_reader((self.rule, self.sheet), gathering.options)
        of_whole_table = splits.named_by(self.rule.split or "")
        members: dict[str | None, list[str]] = collections.defaultdict(list)
        for rows in by_image.values():
            reference = self.image_and_class(rows[0])[0]
            target = self._mask(rows) if gathering.with_masks else self._boxes(rows, classes)
            gathering.add(find(reference), target, f"{reference!r} in {self.origin}")
            for split in {split_of(row.cell) if split_of else None for row in rows}:
                members[split or of_whole_table] += find(reference).images
        gathering.add_file(path, members)
        gathering.warnings += self.sheet.table.warnings
        if self.rule.box_format == POINTS and not gathering.with_masks:
            message = "Its rows have points, which gave the upright boxes round them."
            fix = "none is needed if you want upright boxes."
            gathering.warn(Code.REDUCED_TO_BOXES, message, fix, file=self.origin)

    def _boxes(self, rows: Sequence[Row], classes: set[str]) -> Boxes:
        """An image's boxes. A blank row means none, unless it has one of the boxes' classes."""
        box_format, in_pixels = self.rule.box_format or CORNERS, self.rule.box_units != FRACTIONS
        if self.has_objects:
            found = (each for row in rows for each in self.objects(row))
            target = objects.boxes_of(found, box_format, self.origin, in_pixels)
            return dataclasses.replace(target, size=self.size(rows[0]))
        boxes, unreadable = [], []
        for row in rows:
            name, numbers = self.image_and_class(row)[1], self.numbers(row)
            flags = (box_files.is_set(_cell(row, each)) for each in (self._crowd, self._difficult))
            box = Box(name, *corners_of(numbers or (), box_format), *flags)
            if not numbers:
                if name and name in classes and self._class is not None:
                    unreadable.append(f"Line {row.line} of {self.origin} has a class but no box.")
            elif name:
                boxes.append(box)
            elif not box.is_point:
                unreadable.append(f"Line {row.line} of {self.origin} has no class.")
        return Boxes(boxes, self.origin, in_pixels, self.size(rows[0]), unreadable)

    def _mask(self, rows: Sequence[Row]) -> TargetOrProblem:
        """An empty cell says that the image lacks the row's class."""
        regions = []
        for row in filter(self.runs, rows):
            if not (name := self.image_and_class(row)[1]):
                return f"has a mask with no class in line {row.line} of {self.origin}"
            pairs = box_files.as_numbers(self.runs(row))
            regions.append(Region(name, RunPairs(pairs, self.rule.runs_order == BY_ROWS)))
        return DrawnMask(regions, self.origin, in_pixels=True, size=self.size(rows[0]))


def _cell(row: Row, column: int | None) -> str:
    return "" if column is None else row.cell(column)


def _gather(gathering: Gathering) -> None:
    tables = Tables(SurveyImages(gathering.survey), options := gathering.options)
    for rule in options.tables:
        if rule.runs_column if gathering.with_masks else rule.box_columns:
            BoxTable(tables.whole(rule), as_flagged(rule, options)).add_to(gathering)


# Its files are those of the plan's `tables`, which draft/box_tables.py finds.
TABLE = AnnotationFormat(
    name="table", title="table", gather=_gather, is_named=lambda _: False, tasks_of=lambda *_: ()
)
