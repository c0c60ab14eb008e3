"""Joins the rows of a file's tables to the images that they name."""

from __future__ import annotations

import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterator, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions, flag
from pixelgate.sources.tables import file_column
from pixelgate.sources.tables.columns import Column, describe
from pixelgate.sources.tables.corrections import holds_corrections
from pixelgate.sources.tables.file_column import FileColumn
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.header import find_column
from pixelgate.sources.tables.image_index import Image, ImageIndex
from pixelgate.sources.tables.matching import match
from pixelgate.sources.tables.rows import Row, Table
from pixelgate.sources.text import tidy

_LIST_OF_SIZES = re.compile(r"(?<![a-z])(file)?(sizes?|bytes|dimensions|du)(?![a-z])")
_LIST_OF_CHECKSUMS = re.compile(r"(?<![a-z])(md5|sha\d|crc|checksum|cksum|hashes)")


@dataclasses.dataclass(eq=False)
class Listing:
    """A table that names images, and what has been taken from it so far."""

    name: str  # Its file's.
    table: Table
    file_column: FileColumn
    images: list[Image | None]  # One for each row.
    missing: list[str]  # The cells that name no image.
    splits: frozenset[str]  # Those that it is named for.
    fault: str | None  # The error that is due if the table is needed.
    warnings: list[Finding]  # Due if it is used.
    is_list_of_sizes: bool
    joined: Sequence[str] = ()  # The other files that its columns came from.
    taken: set[int] = dataclasses.field(default_factory=set)  # Columns.
    is_used: bool = False
    label_column: int | None = None

    @property
    def title(self) -> str:
        return _title(self.name, self.table)

    @property
    def base_name(self) -> str:
        return posixpath.basename(self.name).casefold()

    @functools.cached_property
    def columns(self) -> list[Column]:
        if _LIST_OF_CHECKSUMS.search(self.base_name):
            return []
        return describe(self.table, self.file_column.number, self.is_list_of_sizes)

    def free_columns(self) -> list[Column]:
        return [column for column in self.columns if column.number not in self.taken]

    def rows(self) -> Iterator[tuple[Image, Row]]:
        """The rows whose images are there."""
        pairs = zip(self.images, self.table.rows, strict=True)
        return ((image, row) for image, row in pairs if image)

    def flag_for(self, column: int) -> str:
        """What names the column to a flag, among other tables that have no header either."""
        stem = posixpath.splitext(tidy(self.base_name))[0]
        return self.table.heading(column) or f"{stem}:{column + 1}"

    def take(self, *columns: int) -> None:
        self.taken.update(columns)
        self.is_used = True


@dataclasses.dataclass(frozen=True)
class Unmatched:
    """A file that names no image, or cannot be read."""

    name: str
    reason: str  # Follows the file's name in a sentence.
    names_images: bool = False  # Whether it seemed to, at first sight.
    error: DataError | None = None


def read_listings(
    root: str, name: str, index: ImageIndex, options: ConvertOptions
) -> Sequence[Listing | Unmatched]:
    """Sheets that name no image are notes, if another sheet does."""
    try:
        tables = read_tables(files.join(root, name), name, options, index.likeness)
    except DataError as error:
        return [Unmatched(name, "cannot be read", error=error)]
    if any(map(holds_corrections, tables)):
        return [Unmatched(name, "holds corrections, which only --corrections applies")]
    found = [as_listing(root, name, table, index, options) for table in tables or [Table([])]]
    return [each for each in found if isinstance(each, Listing)] or found[:1]


def flagged_columns(listings: Sequence[Listing], option: str, wanted: str) -> dict[Listing, int]:
    """The column that a flag means, in each table that has it. A heading outranks a number.

    "partition:2" means the second column of the tables with "partition" in their names.
    """
    part, _, own = wanted.rpartition(":")
    named = [each for each in listings if part and part.casefold() in each.title.casefold()]
    if named and all(find_column(each.table.header, wanted) is None for each in listings):
        listings, wanted = named, own
    found = {
        listing: column
        for listing in listings
        if (column := find_column(listing.table.header, wanted, listing.table.width)) is not None
    }
    headed = {each: n for each, n in found.items() if each.table.heading(n) == wanted}
    if headed and wanted.isdecimal():
        found = headed
    if not found:
        there = "; ".join(map(_columns_of, listings[:5])) or "no table names any of the images"
        raise DataError(
            f"{flag(option)} {wanted!r} is no column of a table: {there}. Give a heading, or a "
            "column's number from 1."
        )
    if faults := [listing.fault for listing in found if listing.fault]:
        raise DataError(faults[0])
    return found


def _columns_of(listing: Listing) -> str:
    table = listing.table
    if table.header:
        return f"{listing.title} has {listed(filter(None, table.header), 20)}"
    return f"{listing.title} has no header, and its columns go up to {table.width}"


def as_listing(
    root: str, name: str, table: Table, index: ImageIndex, options: ConvertOptions
) -> Listing | Unmatched:
    rivals = file_column.file_columns(table, index, options.label_column)
    if not rivals or _is_list_of_numbers(table, rivals[0]):
        reason = "names none of the images"
        if options.encoding or table.warnings:
            reason += ", and may need another --encoding"
        return Unmatched(name, reason)
    column = rivals[0]
    if file_column.names_other_files(table, column):
        reason = "names files that are not there, and only its numbers match the images"
        return Unmatched(name, reason, names_images=True)

    named_for = splits.all_mentioned_in(table.sheet) or index.splits_named_by(name)
    references = _references(table, column.number, index)
    matches = match(index, name, named_for, references)
    title = _title(name, table)
    fault = table.fault or _split_cell(title, table, index) or _rivalry(title, table, rivals)
    for reference, candidates in matches.ambiguous.items():
        fault = fault or (
            f"{title} line {table.rows[references.index(reference)].line} names {reference!r}, "
            f"which could be {listed(image.name for image in candidates)}; give the whole path."
        )
    if not (matches.images or matches.ambiguous):
        return Unmatched(name, "names only files of other folders", names_images=True)
    warnings = list(table.warnings)
    if file_column.is_uncertain(table, index, column):
        warnings.append(_guessed_column(name, table.heading(column.number)))
    images = [matches.images.get(reference) for reference in references]
    is_list_of_sizes = _is_list_of_sizes(root, name, table.rows[0], column.number)
    absent = (
        row.cell(column.number) for row, image in zip(table.rows, images, strict=True) if not image
    )
    missing = list(dict.fromkeys(filter(None, absent)))
    if table.header and len(images) > 2:  # The first row may give units, and the last a total.
        data = slice(0 if images[0] else 1, None if images[-1] else -1)
        table, images = table._replace(rows=table.rows[data]), images[data]
    return Listing(
        name, table, column, images, missing, named_for, fault, warnings, is_list_of_sizes
    )


def _title(name: str, table: Table) -> str:
    return tidy(f"{name} ({table.sheet})" if table.sheet else name)


def _is_list_of_numbers(table: Table, column: FileColumn) -> bool:
    """A bare list in which numbers repeat holds labels, though images may be called so."""
    are_bare = table.width == 1 and not column.has_extensions
    return are_bare and column.distinct <= column.cells / 2


def _references(table: Table, column: int, index: ImageIndex) -> list[str]:
    """Where names repeat from folder to folder, other columns may give each row's folder."""
    names = [row.cell(column) for row in table.rows]
    if len(set(names)) == len(names) or any("/" in name for name in names):
        return names
    folders = [
        other
        for other in range(len(table.rows[0].cells))
        if other != column
        and all(row.cell(other).casefold() in index.folder_names for row in table.rows)
    ]
    folders.sort(key=lambda other: not splits.named_by(table.rows[0].cell(other)))
    paths = ["/".join(map(row.cell, [*folders, column])) for row in table.rows]
    are_shared = any(index.count(name) > 1 for name in names)
    return paths if are_shared and len(set(paths)) == len(paths) else names


def _split_cell(title: str, table: Table, index: ImageIndex) -> str | None:
    for row in table.wide_rows():
        if any(map(index.count, row.cells)):
            cells = row.cells if len(row.cells) > len(table.header) else row.with_empty_cells()
            return (
                f"{title} line {row.line} has {len(cells)} cells ({listed(cells)}), "
                f"but the header has {len(table.header)}; put quotes round a cell that holds the "
                "separator, or give every column a heading."
            )
    return None


def _rivalry(title: str, table: Table, rivals: Sequence[FileColumn]) -> str | None:
    if len(rivals) < 2:
        return None
    return (
        f"{title} does not make clear which column names the images: the columns "
        f"{listed(table.title(each.number) for each in rivals)} all do, and they disagree; head "
        "only the right one 'file'."
    )


def _guessed_column(name: str, heading: str) -> Finding:
    return Finding(
        Code.GUESSED_COLUMN,
        f"The column {heading!r} was taken to name the images, but the row numbers name as many.",
        "head the right column 'file'.",
        file=tidy(name),
    )


def _is_list_of_sizes(root: str, name: str, row: Row, column: int) -> bool:
    if _LIST_OF_SIZES.search(posixpath.basename(name).casefold()):
        return True
    image = posixpath.normpath(tidy(row.cell(column)))
    if image.startswith(("/", "..")) or ":" in image:  # It would lead out of the source.
        return False
    path = files.join(root, posixpath.join(posixpath.dirname(name), image))
    return (
        files.is_file(path)
        and files.info(path).size > 0
        and str(files.info(path).size) in row.cells
    )
