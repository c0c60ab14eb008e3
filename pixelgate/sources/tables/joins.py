"""Joins the tables that say something of the images only together."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.header import plain
from pixelgate.sources.tables.image_index import ImageIndex
from pixelgate.sources.tables.listings import Listing, Unmatched, as_listing
from pixelgate.sources.tables.rows import Row, Table

_Found = Sequence[Listing | Unmatched]
_MARKS = {"1", "0", "-1"}


def by_id(root: str, found: _Found, index: ImageIndex, options: ConvertOptions) -> _Found:
    """One table may give each image an id, and those beside it go by that id alone."""
    keys = collections.defaultdict(list)
    for each in found:
        if isinstance(each, Listing) and _is_key(each):
            keys[posixpath.dirname(each.name)].append(each)

    def joined(each: Listing | Unmatched) -> Listing | Unmatched:
        beside = keys.get(posixpath.dirname(each.name))
        if not beside or not (table := _table_of_ids(root, each, options)):
            return each
        for key in beside:
            if named := _with_names(table, key.table):
                listing = as_listing(root, each.name, named, index, options)
                if isinstance(listing, Listing):
                    key.take(0)
                    if isinstance(each, Listing) and each.images != listing.images:
                        listing.warnings.append(_ids_are_names_too(listing, key))
                    return listing
        return each

    return list(map(joined, found))


def _is_key(listing: Listing) -> bool:
    table = listing.table
    is_pairs = table.width == 2 and listing.file_column.number == 1 and not listing.fault
    return is_pairs and len(set(table.column(0))) == len(table.rows)


def _table_of_ids(root: str, found: Listing | Unmatched, options: ConvertOptions) -> Table | None:
    """Its ids may have named some images by chance."""
    if isinstance(found, Listing):
        return None if found.file_column.number or found.file_column.has_extensions else found.table
    if found.error or found.names_images:
        return None
    # Without the images' names to go by, a cell that is a bare id shows the separator.
    tables = read_tables(files.join(root, found.name), found.name, options, _is_id)
    return tables[0] if len(tables) == 1 else None


def _is_id(cell: str) -> bool:
    return re.fullmatch(r"[\w-]*\d[\w-]*", cell) is not None


def _with_names(table: Table, key: Table) -> Table | None:
    """Both must have the very same ids, since those of classes are often among those of images."""
    names = {row.cell(0): row.cell(1) for row in key.rows}
    if table.header and key.header and plain(table.heading(0)) != plain(key.heading(0)):
        return None
    if set(table.column(0)) != names.keys() or any(map(is_named_as_image, table.rows[0].cells)):
        return None
    rows = [row._replace(cells=(names.get(row.cell(0), ""), *row.cells[1:])) for row in table.rows]
    return table._replace(rows=rows, header=table.header and ("file", *table.header[1:]))


def _ids_are_names_too(listing: Listing, key: Listing) -> Finding:
    return Finding(
        Code.GUESSED_COLUMN,
        f"The first column was taken as the ids that {key.title} gives, though it names other "
        "images too.",
        f"if it holds the images' own names, move {key.title} out of the source.",
        file=listing.title,
    )


def by_class(listings: Sequence[Listing]) -> Iterator[Listing]:
    """Lists such as cat_val.txt and dog_val.txt, which mark the same images, become one table."""
    alike = collections.defaultdict(list)
    for listing in listings:
        table = listing.table
        is_pairs = not table.header and table.width == 2 and listing.file_column.number == 0
        if is_pairs and not listing.fault and set(table.column(1)) <= _MARKS:
            alike[posixpath.dirname(listing.name), tuple(table.column(0))].append(listing)
        else:
            yield listing
    for lists in alike.values():
        classes = _own_words([posixpath.basename(each.name) for each in lists])
        differ = len({tuple(each.table.column(1)) for each in lists}) > 1
        # Only -1 tells these from rival lists of the labels 0 and 1.
        has_noes = any("-1" in each.table.column(1) for each in lists)
        if differ and has_noes and all(classes) and not any(map(str.isdecimal, classes)):
            yield _one_hot(lists, classes)
        else:
            yield from lists


def _own_words(names: Sequence[str]) -> list[str]:
    """Each name without the words that all of them start or end with."""
    words = [re.split(r"([-_. ])", name) for name in names]
    start, end = _shared_start(words), _shared_start([each[::-1] for each in words])
    return ["".join(each[start : len(each) - end]) for each in words]


def _shared_start(words: Sequence[Sequence[str]]) -> int:
    shared = itertools.takewhile(lambda own: len(set(own)) == 1, zip(*words, strict=False))
    return len(list(shared))


def _one_hot(lists: Sequence[Listing], classes: Sequence[str]) -> Listing:
    """In Pascal VOC, 0 marks a class that is there but hard to see."""
    rows = [
        Row(own[0].line, (own[0].cell(0), *(row.cell(1).replace("0", "1") for row in own)))
        for own in zip(*(each.table.rows for each in lists), strict=False)
    ]
    warnings = list(lists[0].warnings)
    if hard := [each.title for each in lists if "0" in each.table.column(1)]:
        message = "Beside 1 and -1, a 0 was taken to mean that the image shows the class."
        fix = "if it does not, write -1 in its place."
        warnings.append(Finding(Code.GUESSED_COLUMN, message, fix, file=hard[0]))
    return dataclasses.replace(
        lists[0],
        table=Table(rows, ("file", *classes)),
        splits=frozenset.intersection(*(each.splits for each in lists)),
        warnings=warnings,
        joined=[each.name for each in lists[1:]],
    )
