"""Rows that describe images, whatever holds them, and the cells that the plan takes from a row."""

from __future__ import annotations

import abc
import collections
import dataclasses
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from pixelgate.core.errors import DataError, listed
from pixelgate.sources import splits
from pixelgate.sources.guesses import undecided
from pixelgate.sources.options import ConvertOptions, flag
from pixelgate.sources.tables.header import find_column
from pixelgate.sources.tables.lists import truth_of
from pixelgate.sources.tables.spelling import meaning
from pixelgate.sources.targets.labels import Label, as_label, means_missing
from pixelgate.sources.text import as_name

_MOST_COUNTED = 10_000  # Distinct cells of one column. So many show what it holds.

Cells = Callable[[int], str]  # One row's text, by column.


def cell_text(value: Any) -> str:
    """A typed value as a table would have it, so that all containers are read alike."""
    if type(value) is int:  # The commonest, and it is asked of every row.
        return str(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return json.dumps(value, default=as_name)
    is_plain = value is None or isinstance(value, str | bytes | int | float | np.generic)
    return str(as_label(value) or "") if is_plain else str(value)


class Sheet(abc.ABC):
    """A table, or the columns that lie beside the images in Parquet, arrays or records."""

    def __init__(self, name: str, header: Sequence[str], width: int = 0) -> None:
        self.name, self.header, self.width = name, header, width or len(header)
        self._counts: dict[int, collections.Counter[str]] = {}

    @abc.abstractmethod
    def cells(self, column: int) -> Iterator[str]:
        """One for each row, which may be empty."""

    def class_names(self, column: int) -> Sequence[str]:
        """Those that the column itself lists. Its cells are then names, and not ids."""
        return ()

    def heading(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ""

    def title(self, column: int) -> str:
        """What a plan calls the column: its heading if that finds it, or else its number."""
        heading = self.heading(column)
        return heading if heading and self.header.index(heading) == column else str(column + 1)

    def counts(self, column: int) -> collections.Counter[str]:
        """How often each cell occurs. A column of very many is counted only in part."""
        if column not in self._counts:
            counts = self._counts[column] = collections.Counter()
            for cell in self.cells(column):
                counts[cell] += 1
                if len(counts) == _MOST_COUNTED:
                    break
        return self._counts[column]

    def distinct(self, column: int) -> Iterable[str]:
        """Every cell at least once."""
        counts = self.counts(column)
        return counts if len(counts) < _MOST_COUNTED else self.cells(column)

    def find(self, wanted: str | None) -> tuple[int, ...]:
        """The columns that an option names, with commas between them, if all are here.

        "partition:2" is the second column of a sheet with "partition" in its name.
        """
        if not wanted:
            return ()
        part, _, own = wanted.rpartition(":")
        spellings = [
            [wanted],
            [own] if part and part.casefold() in self.name.casefold() else [],
            [each.strip() for each in wanted.split(",")],
        ]
        for names in filter(all, filter(None, spellings)):
            found = [find_column(self.header, name, self.width) for name in names]
            if None not in found:
                return tuple(column for column in found if column is not None)
        return ()


def require_columns(sheets: Sequence[Sheet], options: ConvertOptions) -> None:
    """Raises DataError unless each column that an option names is in some sheet."""
    named = [(x, getattr(options, x)) for x in ("label_column", "split_column", "group_column")]
    named += [("keep_column", each) for each in options.keep_column]
    for option, wanted in named:
        if wanted and not any(sheet.find(wanted) for sheet in sheets):
            raise no_column(flag(option), wanted, sheets)


def no_column(option: str, wanted: str, sheets: Sequence[Sheet]) -> DataError:
    there = (
        f"{sheet.name} has {listed(filter(None, sheet.header), 20)}"
        if sheet.header
        else f"{sheet.name} has no header, and its columns go up to {sheet.width}"
        for sheet in sheets[:5]
    )
    return DataError(
        f"{option} {wanted!r} is no column of the source: "
        f"{'; '.join(there) or 'no table names any of the images'}. Give a heading, or a "
        "column's number from 1."
    )


@dataclasses.dataclass(frozen=True)
class OneHotColumns:
    """Gives a row's classes, where each has a column that says yes or no."""

    columns: Mapping[str, int]  # By class, in the order of their ids.
    positive: Collection[str]  # The cells that say yes.
    missing: Collection[str]  # Those that leave the whole row unlabelled.
    spells_no: bool  # If so, a row of empty cells has no label. If not, it has no class.

    @classmethod
    def of(cls, sheet: Sheet, columns: Mapping[str, int], options: ConvertOptions) -> OneHotColumns:
        """Reads the columns as one-hot. Raises DataError for cells that may mean either."""
        cells = {cell for column in columns.values() for cell in sheet.counts(column) if cell}
        missing = _among(cells, options.missing or ())
        if options.positive is not None:
            positive = _among(cells, options.positive)
            return cls(columns, positive, missing, bool(cells - positive))
        noes = {cell for cell in cells - missing if not truth_of(cell) and not means_missing(cell)}
        if others := sorted(cell for cell in noes if truth_of(cell) is None):
            raise DataError(
                f"The columns {listed(columns)} of {sheet.name} hold {listed(others)}, but one-hot "
                "columns have only 0 and 1 in them. Name one column with --label-column, or list "
                "the cells that mean yes under `positive` in the plan."
            )
        if len({cell[0] == "-" for cell in noes}) > 1:
            raise undecided(
                f"The columns {listed(columns)} of {sheet.name} hold both 0 and -1, so -1 may "
                "mean that a class is uncertain.",
                {
                    "To count it as no": "positive: [1]",
                    "To count it as yes": "positive: [1, -1]",
                    "To skip those images": "missing: [-1]",
                },
            )
        return cls(columns, set(filter(truth_of, cells)), missing, bool(noes))

    def __call__(self, cell: Cells) -> Label | None:
        cells = {name: cell(column) for name, column in self.columns.items()}
        if self.spells_no and not any(cells.values()):
            return None
        if unknown := [each for each in cells.values() if each in self.missing]:
            return unknown[0]
        return tuple(sorted(name for name, each in cells.items() if each in self.positive))


def _among(cells: Iterable[str], wanted: Iterable[str]) -> set[str]:
    meanings: set[Decimal | str] = set(map(meaning, wanted))
    return {cell for cell in cells if meaning(cell) in meanings}


def marked_split(sheet: Sheet, column: int) -> str | None:
    """The split of a column of yes and no under a heading such as "is_valid"."""
    words = splits.words_of(sheet.heading(column))
    split = splits.named_by(" ".join(word for word in words if word not in ("is", "in", "for")))
    is_marks = split and all(truth_of(cell) is not None for cell in sheet.counts(column) if cell)
    return split if is_marks else None


@dataclasses.dataclass(frozen=True)
class SplitColumns:
    """Gives a row's split, from a column that names it, or from columns such as "is_test"."""

    title: str
    origin: str
    columns: Sequence[int]
    marked: Sequence[str]  # The split of each column, if they hold yes and no.
    values: Mapping[Decimal | str, str]  # As the plan states them.

    @classmethod
    def of(cls, sheet: Sheet, columns: Sequence[int], options: ConvertOptions) -> SplitColumns:
        title = ",".join(map(sheet.title, columns))
        origin = f"the column {title!r} of {sheet.name}"
        values = {meaning(cell): split for cell, split in options.split_values.items()}
        marked = [split for column in columns if (split := marked_split(sheet, column))]
        is_stated = any(meaning(cell) in values for cell in sheet.counts(columns[0]))
        if len(marked) < len(columns) > 1:
            raise DataError(f"Of {origin}, not each holds 0 and 1 under a heading like 'is_test'.")
        return cls(title, origin, columns, () if is_stated and not columns[1:] else marked, values)

    def __call__(self, cell: Cells) -> str | None:
        """A row's split, or None for an empty cell. Raises DataError if it names no split."""
        if self.marked:
            pairs = zip(self.marked, self.columns, strict=True)
            yeses = [split for split, column in pairs if truth_of(cell(column))]
            rest = (each for each in ("train", "test", "eval") if each not in self.marked)
            return max(yeses, key=splits.IN_ORDER.index) if yeses else next(rest, None)
        text = cell(self.columns[0])
        split = self.values.get(meaning(text)) or splits.named_by(text)
        if text and not split:
            raise undecided(
                f"In {self.origin}, {text!r} names no split; those are train, val or test.",
                {
                    "To say what it means (train, eval, test or skip)": (
                        f"split_values: {{{json.dumps(text, ensure_ascii=False)}: train}}"
                    ),
                    "To go without the column": ("split_column", ""),
                },
            )
        return split


def as_group(cell: str) -> str | None:
    """A column of whole numbers that has gaps is saved as floats."""
    return cell.removesuffix(".0") if cell and not means_missing(cell) else None
