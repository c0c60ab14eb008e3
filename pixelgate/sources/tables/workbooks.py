"""Reads the sheets of Excel and OpenDocument workbooks as tables."""

from __future__ import annotations

import functools
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.rows import Row, Table, make_row, require_small_table

calamine = lazy_module("python_calamine")

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,7})(\d{1,10})"[^<>/]{0,200}>')
_BYTES_PER_CELL = 32
# All that zipfile and struct raise for a damaged file.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    struct.error,
)


def read_workbook(path: str, name: str, options: ConvertOptions, is_zipped: bool) -> list[Table]:
    with files.open_file(path) as file:
        try:
            if is_zipped:
                _require_small_unpacked(file, name, options)
            else:
                _require_unbroken_chains(file.read())
            file.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(file)
            sheets = {
                sheet: rows
                for sheet in book.sheet_names
                if (rows := list(_rows(book.get_sheet_by_name(sheet))))
            }
        except BaseException as error:
            # Rust panics at a cut .xls file, with a class that cannot be imported.
            is_panic = type(error).__name__ == "PanicException"
            if not (is_panic or isinstance(error, (calamine.CalamineError, *_DAMAGE))):
                raise
            raise DataError(
                f"{name} cannot be read as a workbook ({error}); save it again, with no password."
            ) from None
    return [
        Table(rows, sheet=sheet if len(sheets) > 1 else "", has_types=True)
        for sheet, rows in sheets.items()
    ]


def _require_small_unpacked(file: IO[bytes], name: str, options: ConvertOptions) -> None:
    """Refuses a huge sheet, for which calamine would make room or abort the process."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        require_small_table(f"{name}, unpacked,", sum(each.file_size for each in members), options)
        for member in members:
            if "worksheets/" in member.filename and member.filename.endswith(".xml"):
                with archive.open(member) as sheet:
                    rows, columns = _extent(sheet)
                title = f"{name}, with cells as far as row {rows:,} and column {columns:,},"
                require_small_table(title, rows * columns * _BYTES_PER_CELL, options)


def _require_unbroken_chains(content: bytes) -> None:
    """Refuses an .xls file whose sectors form a loop, which calamine follows until memory ends.

    Damage such as a zeroed stretch shows as links that lead to the same sector.
    """
    size = 4096 if content[30:31] == b"\x0c" else 512
    count = len(content) // size - 1
    places = [each for each in struct.unpack_from("<109i", content, 76) if each >= 0]
    table = b"".join(content[(each + 1) * size : (each + 2) * size] for each in places)
    links = [link for (link,) in struct.iter_unpack("<i", table[: 4 * count]) if link >= 0]
    if len(set(links)) < len(links):
        raise ValueError("its sectors are linked in a loop")


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    letters: set[bytes] = set()
    rows, tail = 0, b""
    while chunk := sheet.read(1 << 20):
        cells = _FILLED_CELL.findall(tail + chunk)
        rows = max([rows, *(int(row) for _, row in cells)])
        letters.update(column for column, _ in cells)
        tail = chunk[-256:]
    return rows, max(map(_column_number, letters), default=0)


def _column_number(letters: bytes) -> int:
    return functools.reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _rows(sheet: Any) -> Iterator[Row]:
    """A workbook stores every number as a float, and shows 1.0 as 1."""
    for line, values in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        shown = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
        if (row := make_row(line, shown)).cells:
            yield row
