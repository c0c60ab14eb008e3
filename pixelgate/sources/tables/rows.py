"""Reads the text of a CSV, JSON or JSON Lines file as rows of cells."""

from __future__ import annotations

import csv
import io
import json
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from pixelgate.core.errors import DataError
from pixelgate.sources.pictures.image_files import is_named_as_image

_SEPARATORS = ",;\t| "


class Row(NamedTuple):
    line: int
    cells: list[str]  # Without the empty ones at the end.
    width: int = 0  # With them.

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def with_empty_cells(self) -> list[str]:
        return [self.cell(column) for column in range(self.width)]


class Table(NamedTuple):
    rows: list[Row]  # None is empty.
    header: list[str]  # Empty where there is none, or it is yet to be found among the rows.
    fault: str | None = None  # What keeps the rest of the text from being read.

    def heading(self, column: int) -> str:
        return Row(0, self.header).cell(column)

    def column(self, column: int) -> list[str]:
        """The cells of a column that are not empty."""
        return [cell for row in self.rows if (cell := row.cell(column))]

    def wide_rows(self) -> list[Row]:
        """The rows in which a cell seems to have been split at a separator that it holds."""
        columns = len(self.header)
        if not columns:
            return []
        # Where other rows spell out their empty last cells, the split pushes out an empty one.
        whole = [row for row in self.rows if row.width == columns and len(row.cells) > 1]
        filled = min((len(row.cells) for row in whole), default=columns)
        return [row for row in self.rows if row.width > columns and len(row.cells) > filled]


def readings(name: str, text: str) -> Iterator[Table]:
    """Each way of reading the file `name`, for the caller to choose from."""
    may_be_json = _is_json_lines(name) or text.lstrip().startswith(("{", "["))
    if may_be_json and (table := _json_table(name, text)):
        yield table
        return
    # csv.Sniffer gave up on 4 of 119 sample tables, all with a title or another stray line, while
    # trying each separator against the images' names found the right one in all of them.
    for separator in _SEPARATORS:
        if separator in text:
            yield _separated_table(text, separator)


def _is_json_lines(name: str) -> bool:
    return name.lower().endswith((".jsonl", ".ndjson"))


def _row(line: int, cells: list[str]) -> Row:
    cells = [unicodedata.normalize("NFC", cell).strip() for cell in cells]
    width = len(cells)
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells, width)


def _separated_table(text: str, separator: str) -> Table:
    # The added empty line is the last row, unless a quote that is left open swallows it.
    lines = io.StringIO(text + "\n\n", newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line, fault = [], 1, None
    try:
        for cells in reader:
            rows.append(_row(line, cells))
            line = reader.line_num + 1
        if rows[-1].cells:
            fault = f"line {rows[-1].line} opens a quote that is never closed"
    except csv.Error as error:
        fault = f"line {line} has a huge cell, or opens a quote that is never closed ({error})"
    return Table([row for row in rows if row.cells], [], fault)


def _json_table(name: str, text: str) -> Table | None:
    try:
        records = [
            (line, record) for line, value in _json_values(name, text) for record in _records(value)
        ]
        keys = list(dict.fromkeys(key for _, record in records for key in record))
        rows = [_row(line, [_cell(record.get(key)) for key in keys]) for line, record in records]
    except RecursionError:
        raise DataError(
            f"{name} is JSON that is nested too deeply to read; mend the file or remove it."
        ) from None
    return Table([row for row in rows if row.cells], keys) if rows else None


def _json_values(name: str, text: str) -> list[tuple[int, Any]]:
    """The values of JSON Lines by line, or those of one JSON list by position."""
    try:
        whole = json.loads(text)
    except ValueError:
        return _json_lines(name, text)
    return list(enumerate(whole if isinstance(whole, list) else [whole], 1))


def _json_lines(name: str, text: str) -> list[tuple[int, Any]]:
    values = []
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if content.strip():
                values.append((line, json.loads(content)))
        except ValueError as error:
            if not _is_json_lines(name):
                return []
            raise DataError(f"{name} line {line} is not JSON ({error}); mend that line.") from None
    return values


def _records(value: Any) -> list[dict[str, Any]]:
    """An object is one row, unless its keys are the images' names."""
    if not isinstance(value, dict):
        return []
    if not all(map(is_named_as_image, value)):
        return [value]
    return [
        {"file": key, **(item if isinstance(item, dict) else {"value": item})}
        for key, item in value.items()
    ]


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return "" if value is None else str(value)
