"""Settles how one file is to be read as a table of labels, or why it is none."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables import columns, rows
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.matching import ImageIndex
from pixelgate.sources.text import tidy

_LIST_OF_SIZES = re.compile(r"(?<![a-z])(file)?(sizes?|bytes|dimensions|du)(?![a-z])")
_LIST_OF_CHECKSUMS = re.compile(r"(?<![a-z])(md5|sha\d|crc|checksum|cksum|hashes)")


class Certainty(NamedTuple):
    """Of two tables that disagree, the greater is used. The weightiest sign comes first."""

    has_label_heading: bool
    names_have_extensions: bool
    speaks_of_labels: bool  # In a heading, or in its file's name.


@dataclasses.dataclass(frozen=True)
class LabelTable:
    """A file that names images and may label them."""

    name: str
    table: rows.Table
    file_column: int
    label_column: int | None
    certainty: Certainty
    fault: str | None  # The error that is due if the table is needed.
    warnings: list[Finding]


@dataclasses.dataclass(frozen=True)
class Unused:
    """A file that gives no labels."""

    name: str
    reason: str  # Follows the file's name in a sentence.
    names_images: bool = True
    is_side_file: bool = False  # Whether it is plainly about something else.


def read_table(
    folder: str, name: str, images: ImageIndex, label_column: str | None, encoding: str | None
) -> LabelTable | Unused:
    options = ConvertOptions(encoding=encoding)
    tables = read_tables(files.join(folder, name), name, options, images.has_name)
    table = tables[0] if tables else rows.Table([])
    file_columns, fault = columns.file_columns(table, images, label_column), table.fault
    if not file_columns:
        reason = "names no image that needs a label"
        if encoding or fault or table.warnings:
            reason += ", and may need another --encoding"
        return Unused(name, reason, names_images=False)
    file_column = file_columns[0]
    if columns.names_other_files(table, file_column):
        return Unused(name, "names files that are not there, and only its numbers match the images")

    chosen = columns.headed_label_column(table, file_column.number, label_column)
    is_headed = chosen is not None
    speaks_of_labels = is_headed or is_named_for_labels(name)
    certainty = Certainty(is_headed, file_column.has_extensions, speaks_of_labels)
    fault = fault or _fault(name, table, file_columns, images)
    if chosen is None:
        others = columns.other_columns(table, file_column.number)
        if why_not := _why_no_labels(folder, name, table, file_column.number, others):
            return Unused(name, why_not, is_side_file=bool(others))
        if len(others) == 1 and not label_column:
            chosen = others[0]
    elif not (fault or table.column(chosen)):
        return Unused(name, "has an empty column of labels", is_side_file=True)
    warnings = list(table.warnings)
    if columns.is_uncertain(table, images, file_column):
        warnings.append(_guessed_column(name, table.heading(file_column.number)))
    return LabelTable(name, table, file_column.number, chosen, certainty, fault, warnings)


def _guessed_column(name: str, heading: str) -> Finding:
    return Finding(
        Code.GUESSED_COLUMN,
        f"The column {heading!r} was taken to name the images, but the row numbers name as many.",
        "head the right column 'file'.",
        file=tidy(name),
    )


def is_named_for_labels(name: str) -> bool:
    return "label" in _base_name(name)


def _fault(
    name: str, table: rows.Table, file_columns: Sequence[columns.FileColumn], images: ImageIndex
) -> str | None:
    for row in table.wide_rows():
        if any(map(images.has_name, row.cells)):
            cells = row.cells if len(row.cells) > len(table.header) else row.with_empty_cells()
            return (
                f"{tidy(name)} line {row.line} has {len(cells)} cells ({listed(cells)}), "
                f"but the header has {len(table.header)}; put quotes round a cell that holds the "
                "separator, or give every column a heading."
            )
    if len(file_columns) > 1:
        rivals = listed(table.heading(each.number) or each.number + 1 for each in file_columns)
        return (
            f"{tidy(name)} does not make clear which column names the images: the columns {rivals} "
            "all do, and they disagree; head only the right one 'file'."
        )
    return None


def _why_no_labels(
    folder: str, name: str, table: rows.Table, file_column: int, others: Sequence[int]
) -> str | None:
    """Why none of the columns `others` can hold classes, though none is headed so either."""
    if not others:
        return "has no column beside the images' names"
    facts = [column for column in others if not columns.holds_checksums(table, column)]
    if not facts or _LIST_OF_CHECKSUMS.search(_base_name(name)):
        return "lists checksums"
    is_list_of_sizes = bool(_LIST_OF_SIZES.search(_base_name(name))) or _gives_file_size(
        files.join(folder, posixpath.dirname(name)), table.rows[0], file_column
    )
    if all(columns.holds_measures(table, column, is_list_of_sizes) for column in facts):
        return "lists sizes or dates"
    if all(columns.differs_in_every_row(table, column) for column in facts):
        return "gives nearly every image a value of its own"
    return None


def _gives_file_size(home: str, row: rows.Row, file_column: int) -> bool:
    name = posixpath.normpath(tidy(row.cell(file_column)))
    if name.startswith(("/", "..")) or ":" in name:  # It would lead out of the source.
        return False
    path = files.join(home, name)
    return files.is_file(path) and str(files.info(path).size) in row.cells


def _base_name(name: str) -> str:
    return posixpath.basename(name).casefold()
