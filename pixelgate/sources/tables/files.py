"""Reads any file of tables: text, a workbook or Parquet, as its content shows it to be."""

from __future__ import annotations

import posixpath
import re
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.header import NamesImage, with_header
from pixelgate.sources.tables.json_tables import read_json
from pixelgate.sources.tables.rows import Table, make_row, require_small_table
from pixelgate.sources.tables.separated import read_separated
from pixelgate.sources.tables.workbooks import read_workbook
from pixelgate.sources.text import Text, decode_unless_unicode, tidy

arrow = lazy_module("pyarrow")
parquet = lazy_module("pyarrow.parquet")

_ZIP, _OLD_WORKBOOK, _PARQUET = b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1"
_BATCH_ROWS = 4096
_TABLE_SUFFIXES = (
    ".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods",
    ".parquet",
)  # fmt: skip
_NEVER_TABLES = re.compile(r"submission|licen[cs]e(?!.?plate)|readme|^~\$", re.IGNORECASE)


def is_named_as_table(name: str) -> bool:
    return name.lower().endswith(_TABLE_SUFFIXES)


def may_be_table(name: str) -> bool:
    base = posixpath.basename(name)
    is_named_so = base.lower().endswith((*_TABLE_SUFFIXES, ".json", ".txt", ".lst", ".list"))
    return is_named_so and not files.is_junk(name) and not _NEVER_TABLES.search(base)


def read_tables(
    path: str,
    name: str,
    options: ConvertOptions,
    names_image: NamesImage = is_named_as_image,
    encoding: str | None = None,
) -> list[Table]:
    """One table for each sheet, with its header found. `name` stands for the file in messages.

    The cells that `names_image` accepts show which separator is meant and where the data starts.
    Raises DataError if nothing can be read; a table that is read in part has a `fault`.
    """
    name, size = tidy(name), files.info(path).size
    require_small_table(name, size, options)
    start = files.read(path, 4)
    if start == _PARQUET:
        tables = [_read_parquet(path, name, options)]
    elif start in (_ZIP, _OLD_WORKBOOK):
        tables = read_workbook(path, name, options, is_zipped=start == _ZIP)
    else:
        tables = _read_text(path, name, options.encoding or encoding, names_image)
    return [with_header(table, names_image) for table in tables]


def _read_text(path: str, name: str, encoding: str | None, names_image: NamesImage) -> list[Table]:
    try:
        text, fault = decode_unless_unicode(files.read(path), name, encoding), None
    except DataError as error:
        # Stray notes in another encoding must not stop the run, so see first if it is needed.
        text, fault = Text(files.read(path).decode("ascii", "replace"), []), error.message
    tables = read_json(name, text.content, names_image)
    return [
        table._replace(fault=fault or table.fault, warnings=text.warnings, encoding=text.encoding)
        for table in tables or [read_separated(name, text.content, names_image)]
    ]


def _read_parquet(path: str, name: str, options: ConvertOptions) -> Table:
    try:
        with files.open_file(path) as file:
            reader = parquet.ParquetFile(file)
            about = reader.metadata
            stated = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            # Runs of one value are stated as next to nothing, so each cell counts as a byte.
            require_small_table(name, max(stated, about.num_rows * about.num_columns), options)
            records = (
                values
                for batch in reader.iter_batches(_BATCH_ROWS, use_threads=False)
                for values in zip(*map(_values, batch.columns), strict=True)
            )
            rows = (make_row(line, values) for line, values in enumerate(records, 1))
            header = reader.schema_arrow.names
            return Table([row for row in rows if row.cells], header, has_types=True)
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{name} cannot be read as Parquet ({error}); fetch it again.") from None


def _values(column: Any) -> Any:
    """A column's values. A float32 stays one, or its 0.1 would read 0.10000000149."""
    if arrow.types.is_struct(column.type) and column.type.get_field_index("path") >= 0:
        return [cell and cell["path"] for cell in column.to_pylist()]  # An image, by its path.
    is_float = arrow.types.is_floating(column.type)
    return column.to_numpy(zero_copy_only=False) if is_float else column.to_pylist()
