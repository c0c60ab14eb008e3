"""Chooses the column of a table that names the images."""

from __future__ import annotations

import collections
import dataclasses
from typing import NamedTuple

from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.draft.columns import URL
from pixelgate.sources.guesses import prefer
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.read.matching import ImageLookup, name_key
from pixelgate.sources.read.tables import TableSheet
from pixelgate.sources.rules import TableRule
from pixelgate.sources.tables.header import HeadingRole, heading_key, role_of
from pixelgate.sources.tables.rows import Table

_DISTINCT_SHARE = 0.9  # A column with more distinct cells than this gives each row its own value.


@dataclasses.dataclass(frozen=True)
class _FileColumn:
    """A column some of whose cells name images, if only by chance."""

    number: int
    role: HeadingRole
    cells: int  # How many cells name an image.
    distinct: int  # How many of those differ.
    has_extensions: bool  # Whether they are written as "7.png", which no count or size is.


class ImageColumn(NamedTuple):
    title: str = ""  # Several are joined by commas, where other columns give an image's folders.
    doubt: str | None = None  # The error that is due if the table is needed. It follows its name.
    why_none: str = ""  # This too.


def choose(table: Table, images: ImageLookup, options: ConvertOptions) -> ImageColumn:
    matching = _columns_naming_images(table, images)
    candidates = _best_columns(table, matching, images, options.label_column)
    # A bare list in which numbers repeat holds labels, though images may be called so.
    is_bare = table.width == 1 and not any(each.has_extensions for each in candidates)
    if not candidates or (is_bare and candidates[0].distinct <= candidates[0].cells / 2):
        is_garbled = table.fault or table.warnings or any("\0" in x for x in table.column(0)[:1])
        doubt = ", and may need another --encoding" * bool(is_garbled)
        return ImageColumn(why_none=f"names none of the images{doubt}")
    best = candidates[0]
    if _names_other_files(table, best):
        return ImageColumn(why_none="names files that are not there, and only its numbers match")
    candidates += _row_numbers_that_lost(table, matching, best)
    sheet = TableSheet(TableRule(path=""), table)
    title = ",".join(map(sheet.title, [*_folder_columns(table, best.number, images), best.number]))
    if len(candidates) == 1:
        return ImageColumn(title)
    flags = " or ".join(
        shell_flag("--image-column", sheet.title(each.number)) for each in candidates
    )
    doubt = "does not make clear which column names the images, as several do and they disagree"
    return ImageColumn(title, f"{doubt}; give {flags}.")


def has_extensions(sheet: TableSheet) -> bool:
    return any(map(is_named_as_image, sheet.cells(sheet.image_columns[-1])))


def _folder_columns(table: Table, column: int, images: ImageLookup) -> list[int]:
    """Where names repeat from folder to folder, other columns may give each row's folder."""
    names = [row.cell(column) for row in table.rows]
    if len(set(names)) == len(names) or any("/" in name for name in names):
        return []
    folders = [
        other
        for other in range(len(table.rows[0].cells))
        if other != column
        and all(row.cell(other).casefold() in images.folder_names for row in table.rows)
    ]
    folders.sort(key=lambda other: not splits.named_by(table.rows[0].cell(other)))
    paths = {tuple(map(row.cell, [*folders, column])) for row in table.rows}
    are_shared = any(len(images.folders_with(name)) > 1 for name in names)
    return folders if are_shared and len(paths) == len(names) else []


def _best_columns(
    table: Table, matching: list[_FileColumn], images: ImageLookup, label_column: str | None
) -> list[_FileColumn]:
    """The columns with the best claim to name the images. Several make the table ambiguous."""
    columns = [
        column
        for column in matching
        if column.has_extensions or not _is_about_the_image(table, column, label_column)
    ]
    columns = _without_chance_urls(table, columns, images)
    columns = prefer(columns, lambda column: column.has_extensions)
    columns = prefer(columns, lambda column: column.role is HeadingRole.FILE)
    columns = prefer(columns, lambda column: column.distinct > _DISTINCT_SHARE * column.cells)
    # Row numbers may well name a few more images than the real column, whose files can be missing.
    most = max((column.distinct for column in columns), default=0)
    columns = prefer(columns, lambda column: column.distinct > most / 2)
    columns = prefer(columns, lambda column: column.role is not HeadingRole.ROW_NUMBER)
    if len(columns) < 2:
        return columns
    if len({tuple(name_key(row.cell(each.number)) for row in table.rows) for each in columns}) == 1:
        # They agree, as a name and a path do.
        return [max(columns, key=lambda column: _detail(table.column(column.number), images))]
    return columns


def _detail(cells: list[str], images: ImageLookup) -> tuple[int, int]:
    """A path in the source says more than that of a mask, and a long one more than a short."""
    return sum(map(images.likeness, cells)), sum(map(len, cells))


def _row_numbers_that_lost(
    table: Table, matching: list[_FileColumn], best: _FileColumn
) -> list[_FileColumn]:
    """The columns of row numbers that lost to other bare numbers, which prove no more."""
    if best.role is not HeadingRole.UNKNOWN or best.has_extensions:
        return []
    return [
        other
        for other in matching
        if other.role is HeadingRole.ROW_NUMBER
        and other.distinct >= best.distinct
        and table.column(other.number) != table.column(best.number)
    ]


def _names_other_files(table: Table, column: _FileColumn) -> bool:
    """Whether `column` holds mere numbers, beside the real names of files that are not there."""
    if column.role is HeadingRole.FILE or not all(map(str.isdecimal, table.column(column.number))):
        return False
    return any(
        role_of(table.heading(other)) is HeadingRole.FILE
        or all(is_named_as_image(cell) and "://" not in cell for cell in table.column(other))
        for other in _filled_columns(table)
        if not _holds_urls(table, other)
    )


def _columns_naming_images(table: Table, images: ImageLookup) -> list[_FileColumn]:
    is_list = table.width == 1
    names: dict[int, list[str]] = collections.defaultdict(list)
    for row in table.rows:
        if len(row.cells) > 1 or table.header or is_list:
            for number, cell in enumerate(row.cells):
                if images.likeness(cell):
                    names[number].append(cell)
    return [
        _FileColumn(
            number,
            role_of(table.heading(number)) if table.header else HeadingRole.UNKNOWN,
            cells=len(cells),
            distinct=len(set(cells)),
            has_extensions=any(map(is_named_as_image, cells)),
        )
        for number, cells in sorted(names.items())
    ]


def _without_chance_urls(
    table: Table, columns: list[_FileColumn], images: ImageLookup
) -> list[_FileColumn]:
    """The columns less URLs that match by chance, as some of a download's end in "1.jpg"."""
    urls = [column for column in columns if _holds_urls(table, column.number)]
    if not urls:
        return columns
    names = {
        column: len(set(map(name_key, filter(images.likeness, table.column(column.number)))))
        for column in columns
    }
    most = max(names.values())
    return [column for column in columns if column not in urls or names[column] > most / 2]


def _holds_urls(table: Table, column: int) -> bool:
    return all(map(URL.match, table.column(column)))


def _is_about_the_image(table: Table, column: _FileColumn, label_column: str | None) -> bool:
    # A column's number may be meant for another table.
    if label_column and heading_key(label_column) == heading_key(table.heading(column.number)):
        return True
    return column.role in (HeadingRole.LABEL, HeadingRole.MEASURE)


def _filled_columns(table: Table) -> list[int]:
    return sorted({number for row in table.rows for number, cell in enumerate(row.cells) if cell})
