"""Finds a table's header, and tells what its headings say of their columns."""

from __future__ import annotations

import enum
import itertools
import re
from collections.abc import Callable, Sequence

from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.rows import Row, Table

# How surely a cell names an image, from 0 for not at all.
NamesImage = Callable[[str], int]

# Best first. These and the patterns below are matched against `plain` headings.
LABEL_HEADINGS = (
    "label", "labels", "class", "classname", "labelname", "category", "breed", "species", "target",
    "diagnosis", "classid", "labelid", "categoryid", "classes", "categories", "groundtruth",
)  # fmt: skip
TARGET_WORDS = frozenset({
    *LABEL_HEADINGS, "y", "ys", "lbl", "lbls", "cls", "targets", "tags", "gt", "mask", "masks",
    "seg", "segmentation", "segmentations", "annotation", "annotations", "objects",
})  # fmt: skip
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "usage", "dataset", "datasplit")
_IMAGE = "(file|path|image|img|photo|picture)"
_MOST_TITLE_ROWS = 20


class HeadingRole(enum.Enum):
    """What a heading says that its column holds."""

    FILE = f"{_IMAGE}+s?(name|stem|id|index|number|num|no|nr)?s?|fname"
    ID = "id|name"
    ROW_NUMBER = r"|index|idx|row(id|number|num|no)?|line|no|nr|unnamed\d+|level\d"
    LABEL = "|".join(LABEL_HEADINGS)
    CHECKSUM = f"{_IMAGE}?(md5|sha\\d*|crc\\d*|[adp]?hash|checksum|digest|etag)(sum|hash)?"
    MEASURE = (
        f"{_IMAGE}?((size)?(in)?(bytes|kb|mb)|size|length|width|height|channels|dimensions"
        "|resolution|date|time|timestamp|mtime|modified|created|epoch|step|iter(ation)?)"
    )
    UNKNOWN = ".*"


_IMAGE_ROLES = (HeadingRole.FILE, HeadingRole.ID)  # Such a column may name the images.


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def role_of(heading: str) -> HeadingRole:
    return next(role for role in HeadingRole if re.fullmatch(role.value, heading_key(heading)))


def find_column(header: Sequence[str], wanted: str, width: int = 0) -> int | None:
    """The column that a flag means: by its heading in any case or spacing, or by number from 1.

    `width` is the number of columns of a table that has no header.
    """
    if wanted in header:
        return header.index(wanted)
    if heading_key(wanted) and (found := headed(header, [heading_key(wanted)])) is not None:
        return found
    is_number = wanted.isdecimal() and 1 <= int(wanted) <= (len(header) or width)
    return int(wanted) - 1 if is_number else None


def headed(header: Sequence[str], usual: Sequence[str]) -> int | None:
    """The column with the first of the `usual` headings that is there, such as LABEL_HEADINGS."""
    headings = list(map(heading_key, header))
    return next((headings.index(each) for each in usual if each in headings), None)


def with_header(table: Table, names_image: NamesImage) -> Table:
    """Takes the header out of the rows, along with any title above it and its repeats below."""
    at = None if table.header else _find_header(table.rows, names_image)
    if at is None:
        return table
    header = table.rows[at].cells
    rows = [row for row in table.rows[at + 1 :] if row.cells != header]
    # R, for one, writes no heading over the names of the rows.
    is_shifted = len(header) > 2 and all(
        len(row.cells) == len(header) + 1 and is_named_as_image(row.cells[0]) for row in rows
    )
    if is_shifted and role_of(header[0]) not in (*_IMAGE_ROLES, HeadingRole.ROW_NUMBER):
        header = ("file", *header)
    return table._replace(rows=rows, header=header)


def _find_header(rows: list[Row], names_image: NamesImage) -> int | None:
    top = itertools.takewhile(
        lambda row: not any(map(is_named_as_image, row.cells)), rows[:_MOST_TITLE_ROWS]
    )
    for at, row in enumerate(top):
        roles = {role_of(cell) for cell in row.cells if cell}
        if HeadingRole.LABEL in roles and roles.intersection(_IMAGE_ROLES):
            return at
    if rows and all(len(row.cells) == 1 for row in rows):
        (first,) = rows[0].cells
        return 0 if role_of(first) in _IMAGE_ROLES and not names_image(first) else None
    # In other words or languages, it is the row above the data that best looks the part.
    above_data = itertools.takewhile(
        lambda row: len(row.cells) < 2 or not any(map(names_image, row.cells)), rows
    )
    likeness = {
        at: (
            any(role_of(cell) is not HeadingRole.UNKNOWN for cell in row.cells if cell),
            len(row.cells),
        )
        for at, row in enumerate(itertools.islice(above_data, _MOST_TITLE_ROWS))
        if len(row.cells) > 1
        and not any(map(is_named_as_image, row.cells))
        and not row.cells[0].isdecimal()
    }
    return max(likeness, key=likeness.__getitem__, default=None)
