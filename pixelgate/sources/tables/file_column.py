"""Chooses the column of a table that names the images."""

from __future__ import annotations

import collections
import dataclasses
import re

from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.header import Role, plain, role_of
from pixelgate.sources.tables.image_index import ImageIndex, name_key
from pixelgate.sources.tables.matching import prefer
from pixelgate.sources.tables.rows import Table

_DISTINCT_SHARE = 0.9  # A column with more distinct cells than this gives each row its own value.
URL = re.compile(r"https?://", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class FileColumn:
    """A column some of whose cells name images, if only by chance."""

    number: int
    role: Role
    cells: int  # How many cells name an image.
    distinct: int  # How many of those differ.
    has_extensions: bool  # Whether they are written as "7.png", which no count or size is.


def file_columns(table: Table, images: ImageIndex, label_column: str | None) -> list[FileColumn]:
    """The columns with the best claim to name the images. Several make the table ambiguous."""
    columns = [
        column
        for column in _columns_naming_images(table, images)
        if column.has_extensions or not _is_about_the_image(table, column, label_column)
    ]
    columns = _without_chance_urls(table, columns, images)
    columns = prefer(columns, lambda column: column.has_extensions)
    columns = prefer(columns, lambda column: column.role is Role.FILE)
    columns = prefer(columns, lambda column: column.distinct > _DISTINCT_SHARE * column.cells)
    # Row numbers may well name a few more images than the real column, whose files can be missing.
    most = max((column.distinct for column in columns), default=0)
    columns = prefer(columns, lambda column: column.distinct > most / 2)
    columns = prefer(columns, lambda column: column.role is not Role.ROW_NUMBER)
    if len(columns) < 2:
        return columns
    if len({tuple(name_key(row.cell(each.number)) for row in table.rows) for each in columns}) == 1:
        # They agree, as a name and a path do.
        return [max(columns, key=lambda column: _detail(table.column(column.number), images))]
    return columns


def _detail(cells: list[str], images: ImageIndex) -> tuple[int, int]:
    """A path in the source says more than that of a mask, and a long one more than a short."""
    return sum(map(images.likeness, cells)), sum(map(len, cells))


def is_uncertain(table: Table, images: ImageIndex, chosen: FileColumn) -> bool:
    """Whether bare numbers under an unknown heading, as an age is, won over the row numbers."""
    if chosen.role is not Role.UNKNOWN or chosen.has_extensions:
        return False
    return any(
        other.role is Role.ROW_NUMBER
        and other.distinct >= chosen.distinct
        and table.column(other.number) != table.column(chosen.number)
        for other in _columns_naming_images(table, images)
    )


def names_other_files(table: Table, column: FileColumn) -> bool:
    """Whether `column` holds mere numbers, beside the real names of files that are not there."""
    if column.role is Role.FILE or not all(map(str.isdecimal, table.column(column.number))):
        return False
    return any(
        role_of(table.heading(other)) is Role.FILE
        or all(is_named_as_image(cell) and "://" not in cell for cell in table.column(other))
        for other in _filled_columns(table)
        if not _holds_urls(table, other)
    )


def _columns_naming_images(table: Table, images: ImageIndex) -> list[FileColumn]:
    is_list = table.width == 1
    names: dict[int, list[str]] = collections.defaultdict(list)
    for row in table.rows:
        if len(row.cells) > 1 or table.header or is_list:
            for number, cell in enumerate(row.cells):
                if images.count(cell):
                    names[number].append(cell)
    return [
        FileColumn(
            number,
            role_of(table.heading(number)) if table.header else Role.UNKNOWN,
            cells=len(cells),
            distinct=len(set(cells)),
            has_extensions=any(map(is_named_as_image, cells)),
        )
        for number, cells in sorted(names.items())
    ]


def _without_chance_urls(
    table: Table, columns: list[FileColumn], images: ImageIndex
) -> list[FileColumn]:
    """Downloads are often saved under their row's id, and some of their URLs end in "1.jpg"."""
    urls = [column for column in columns if _holds_urls(table, column.number)]
    if not urls:
        return columns
    names = {
        column: len(set(map(name_key, filter(images.count, table.column(column.number)))))
        for column in columns
    }
    most = max(names.values())
    return [column for column in columns if column not in urls or names[column] > most / 2]


def _holds_urls(table: Table, column: int) -> bool:
    return all(map(URL.match, table.column(column)))


def _is_about_the_image(table: Table, column: FileColumn, label_column: str | None) -> bool:
    # A column's number may be meant for another table.
    if label_column and plain(label_column) == plain(table.heading(column.number)):
        return True
    return column.role in (Role.LABEL, Role.MEASURE)


def _filled_columns(table: Table) -> list[int]:
    return sorted({number for row in table.rows for number, cell in enumerate(row.cells) if cell})
