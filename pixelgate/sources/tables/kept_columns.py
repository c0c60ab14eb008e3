"""Reads the columns that --group-column and --keep-column name."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources.tables.image_index import Image
from pixelgate.sources.tables.listings import Listing, flagged_columns
from pixelgate.sources.tables.spelling import meaning
from pixelgate.sources.targets.kept import Cell, KeptValue
from pixelgate.sources.targets.labels import is_number, means_missing


def read_groups(listings: Sequence[Listing], wanted: str) -> dict[int, str]:
    cells = _cells(flagged_columns(listings, "group_column", wanted))
    # A column of whole numbers that has gaps is saved as floats.
    groups = {
        key: cell.removesuffix(".0") for key, cell in cells.items() if not means_missing(cell)
    }
    if not groups:
        raise DataError(f"--group-column {wanted!r} is empty for every image; name another.")
    return groups


def ungrouped(images: Iterable[Image], groups: Mapping[int, str]) -> list[Finding]:
    """A test folder is not divided, and often has no table."""
    names = [each.name for each in images if each.key not in groups and each.split != "test"]
    finding = Finding(
        Code.UNGROUPED_IMAGES,
        f"{len(names):,} images have no group, and each stands alone: {listed(names, 3)}.",
        "fill in their cells in the column of groups.",
        len(names),
    )
    return [finding] if names else []


class KeptRows(Mapping[int, Mapping[str, KeptValue]]):
    """Each image's kept cells. They are held by column, which takes a third of the memory."""

    def __init__(self, columns: Mapping[str, Mapping[int, str]]) -> None:
        self._columns = columns

    def __getitem__(self, key: int) -> Mapping[str, KeptValue]:
        if row := {title: cells[key] for title, cells in self._columns.items() if key in cells}:
            return row
        raise KeyError(key)

    def __iter__(self) -> Iterator[int]:
        return iter(set().union(*self._columns.values()))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def read_kept(listings: Sequence[Listing], wanted: Iterable[str]) -> KeptRows:
    """A column goes by the name that the flag gives it, or by its heading if that is a number."""
    kept = {}
    for name in wanted:
        columns = flagged_columns(listings, "keep_column", name)
        listing, column = next(iter(columns.items()))
        title = listing.table.title(column) if name.rpartition(":")[2].isdecimal() else name
        kept[title] = _cells(columns)
        if not kept[title]:
            raise DataError(f"--keep-column {name!r} is empty for every image; leave it out.")
    return KeptRows(kept)


def _cells(columns: Mapping[Listing, int]) -> dict[int, str]:
    """Each image's one cell that is not empty."""
    cells: dict[int, str] = {}
    as_cell = functools.lru_cache(maxsize=4096)(Cell)
    for listing, column in columns.items():
        for image, row in listing.rows():
            if not (cell := row.cell(column)):
                continue
            may_be_number = not listing.table.has_types and is_number(cell)
            earlier = cells.setdefault(image.key, as_cell(cell) if may_be_number else cell)
            if earlier != cell and meaning(earlier) != meaning(cell):
                raise DataError(
                    f"{listing.title} line {row.line} gives {image.name!r} {cell!r} in the column "
                    f"{listing.table.title(column)!r}, but it already has {earlier!r}; a group or "
                    "a kept column has one value for each image."
                )
    for listing, column in columns.items():
        listing.take(column)
    return cells
