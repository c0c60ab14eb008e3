"""A table as rows of text, whatever the file that it came from."""

from __future__ import annotations

import functools
import json
import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pixelgate.core.errors import DataError, Finding
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets.kept import Cell
from pixelgate.sources.text import as_name


class Row(NamedTuple):
    line: int
    cells: Sequence[str]  # Without the empty ones at the end.
    width: int = 0  # With them.

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def with_empty_cells(self) -> list[str]:
        return [self.cell(column) for column in range(self.width)]


class Table(NamedTuple):
    rows: list[Row]  # None is empty.
    header: Sequence[str] = ()  # Empty where there is none.
    fault: str | None = None  # The error that is due if the table is needed.
    warnings: Sequence[Finding] = ()  # Due only if the table is put to use.
    encoding: str | None = None  # Of a file of text.
    sheet: str = ""  # Its name, where the file holds several tables.
    has_types: bool = False  # If so, its numbers are `Cell`s, and all else is text.

    @property
    def width(self) -> int:
        return len(self.header) or max((len(row.cells) for row in self.rows), default=0)

    def heading(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ""

    def title(self, column: int) -> str:
        """What a flag calls the column."""
        return self.heading(column) or str(column + 1)

    def column(self, column: int) -> list[str]:
        """The cells of a column that are not empty."""
        return [cell for row in self.rows if (cell := row.cell(column))]

    def wide_rows(self) -> list[Row]:
        """The rows in which a cell seems to have been split at a separator that it holds."""
        columns = len(self.header)
        if not columns or self.has_types:
            return []
        # Where other rows spell out their empty last cells, the split pushes out an empty one.
        whole = [row for row in self.rows if row.width == columns and len(row.cells) > 1]
        filled = min((len(row.cells) for row in whole), default=columns)
        return [row for row in self.rows if row.width > columns and len(row.cells) > filled]


def make_row(line: int, values: Iterable[object]) -> Row:
    cells = [_text(value) if isinstance(value, str) else _typed(value) for value in values]
    width = len(cells)
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, tuple(cells), width)


# Through these caches, the cells that repeat share one string.
@functools.lru_cache(maxsize=4096)
def _text(value: str) -> str:
    return unicodedata.normalize("NFC", value).strip()


number_cell = functools.lru_cache(maxsize=4096)(Cell)


def _typed(value: object) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, int | float | np.number):
        return number_cell(str(value))
    if isinstance(value, list | dict):
        return _text(json.dumps(value, ensure_ascii=False, default=str))
    return _text(as_name(value))


def require_small_table(name: str, size: int, options: ConvertOptions) -> None:
    if size > options.max_table_mb << 20:
        raise DataError(
            f"{name} takes {size / 2**20:,.1f} MB, and a table may take {options.max_table_mb:,}; "
            "raise --max-table-mb if there is memory for it."
        )
