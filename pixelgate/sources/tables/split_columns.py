"""Finds the column of a table that gives each image's split."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.columns import Holds, has_corners
from pixelgate.sources.tables.header import SPLIT_HEADINGS, find_column, plain
from pixelgate.sources.tables.listings import Listing, flagged_columns
from pixelgate.sources.tables.lists import truth_of
from pixelgate.sources.tables.matching import prefer
from pixelgate.sources.tables.rows import Row

# Unlike "set" and "usage", these words can mean nothing else.
_ABOUT_SPLITS = re.compile(r"(?<![a-z])(splits?|partitions?|k?folds?)(?![a-z])")
_CODES = dict(zip("012", splits.IN_ORDER, strict=True))
_MOST_NAMES = 100
_NAMES_WANTED = "train, val or test"


class SplitColumn(NamedTuple):
    listing: Listing
    title: str
    split_of: Callable[[Row], str | None]


def find_split_columns(
    listings: Sequence[Listing], options: ConvertOptions, warnings: list[Finding]
) -> list[SplitColumn]:
    """Takes every column that is about splits, whether it can be read or not."""
    if options.split_column:
        flagged = flagged_columns(listings, "split_column", options.split_column)
        found = [_flagged(listing, column, warnings) for listing, column in flagged.items()]
        for listing in listings:
            listing.taken.update(_naming_splits(listing, _unflagged(listing, options)))
        return found
    are_divided = any(map(_holds_out, listings))
    guesses = (_guessed(x, options, warnings, are_divided) for x in listings if not x.fault)
    return list(filter(None, guesses))


def _holds_out(listing: Listing) -> bool:
    """Whether its name or its images' folders give eval or test. "eval_partition" gives neither."""
    named = () if _ABOUT_SPLITS.search(listing.base_name) else listing.splits
    return not {"eval", "test"}.isdisjoint({*named, *(image.split for image, _ in listing.rows())})


def _flagged(listing: Listing, column: int, warnings: list[Finding]) -> SplitColumn:
    table, title = listing.table, listing.table.title(column)
    cells = set(table.column(column))
    listing.take(column)
    if cells and all(map(splits.named_by, cells)):
        return _by_name(listing, column)
    if split := _marked_split(listing, column):
        return _by_marks(listing, {split: column})
    if cells == _CODES.keys():
        warnings.append(
            Finding(
                Code.GUESSED_COLUMN,
                f"In the column {title!r}, 0 was taken as train, 1 as eval and 2 as test.",
                f"if they mean something else, write {_NAMES_WANTED} in their place.",
                file=listing.title,
            )
        )
        return SplitColumn(listing, title, lambda row: _CODES.get(row.cell(column)))
    others = sorted(cell for cell in cells if not splits.named_by(cell))
    raise DataError(
        f"The column {title!r} of {listing.title} holds {listed(others) or 'nothing'}, but "
        f"--split-column needs cells that say {_NAMES_WANTED}, or 0 and 1 under a heading such as "
        "'is_test'. To keep each fold on one side, give --group-column."
    )


def _guessed(
    listing: Listing, options: ConvertOptions, warnings: list[Finding], are_divided: bool
) -> SplitColumn | None:
    table, free = listing.table, _unflagged(listing, options)
    named = list(_naming_splits(listing, free))
    marks = _marks(listing, free)
    coded = [each for each in free if _holds_codes(listing, each) and each not in named]
    listing.taken.update(named, marks.values(), coded)
    if coded and _ABOUT_SPLITS.search(listing.base_name):  # "eval_partition" is not all eval.
        listing.splits = frozenset()
    named = prefer(named, lambda column: plain(table.heading(column)) in SPLIT_HEADINGS)
    if len({tuple(map(splits.named_by, table.column(column))) for column in named}) > 1:
        problem = f"The columns {listed(map(table.title, named))} each name splits, and disagree."
        warnings.append(_unless_needed(listing, named, problem, options, are_divided))
    elif named:
        listing.take(named[0])
        if others := sorted(c for c in set(table.column(named[0])) if not splits.named_by(c)):
            problem = f"In the column {table.title(named[0])!r}, {listed(others)} names no split."
            warnings.append(_unused(listing, problem, f"write {_NAMES_WANTED} in its place."))
        return _by_name(listing, named[0])
    elif marks and not _mostly_marks_valid(listing, marks):
        listing.is_used = True
        return _by_marks(listing, marks)
    elif codes := [each for each in coded if _may_code_splits(listing, each)]:
        problem = (
            f"In the column {table.title(codes[0])!r}, 0, 1 and 2 may mean train, eval and test."
        )
        warnings.append(_unless_needed(listing, codes, problem, options, are_divided))
    elif unclear := [*marks.values(), *coded]:
        problem = (
            f"The column {table.title(unclear[0])!r} may give splits, but was not used: it is not "
            f"clear what {listed(sorted(set(table.column(unclear[0]))))} stand for."
        )
        fix = (
            f"write {_NAMES_WANTED} in it, head a column of 0 and 1 'is_train' or 'is_test', or "
            f"give --split-column or {shell_flag('--group-column', listing.flag_for(unclear[0]))}."
        )
        warnings.append(_unused(listing, problem, fix))
    return None


def _unflagged(listing: Listing, options: ConvertOptions) -> list[int]:
    table = listing.table
    flags = filter(None, (options.label_column, options.group_column))
    flagged = {find_column(table.header, each, table.width) for each in flags}
    return [each.number for each in listing.columns if each.number not in flagged]


def _naming_splits(listing: Listing, columns: Sequence[int]) -> Iterator[int]:
    """Without a heading that says so, "train" may be a vehicle and "valid" a status."""
    for column in columns:
        heading = listing.table.heading(column)
        cells = set(listing.table.column(column))
        named = set(map(splits.named_by, cells)) if len(cells) <= _MOST_NAMES else {None}
        if _is_about_splits(heading):
            names_splits = any(named)
        elif plain(heading) in SPLIT_HEADINGS:
            names_splits = named - {"train"} != {None}
        else:
            names_splits = None not in named and (len(named) > 1 or named == listing.splits)
        if names_splits:
            yield column


def _is_about_splits(heading: str) -> bool:
    return _ABOUT_SPLITS.search(" ".join(splits.words_of(heading))) is not None


def _holds_codes(listing: Listing, column: int) -> bool:
    table = listing.table
    heading = table.heading(column)
    if _is_about_splits(heading):
        return True
    if plain(heading) in SPLIT_HEADINGS:
        return all(map(str.isdecimal, table.column(column)))
    # The second column of "train_split.txt" is a label, but not that of "partition.txt".
    is_called_so = _ABOUT_SPLITS.search(listing.base_name) and not re.search(
        "label|class", listing.base_name
    )
    is_of_one_split = len(listing.splits) == 1 and "partition" not in listing.base_name
    return bool(is_called_so) and not (table.header or is_of_one_split) and table.width == 2


def _marked_split(listing: Listing, column: int) -> str | None:
    """The split of a column of yes and no with a heading such as "is_valid"."""
    words = splits.words_of(listing.table.heading(column))
    split = splits.named_by(" ".join(word for word in words if word not in ("is", "in", "for")))
    return split if split and None not in map(truth_of, listing.table.column(column)) else None


def _marks(listing: Listing, columns: Sequence[int]) -> dict[str, int]:
    marks = {split: column for column in columns if (split := _marked_split(listing, column))}
    others = [each for each in listing.columns if each.number not in marks.values()]
    may_be_labels = not others or any(each.holds is Holds.YES_OR_NO for each in others)
    headings = [listing.table.heading(column) for column in marks.values()]
    is_bare = len(headings) == 1 and splits.named_by(headings[0])  # As a class "train" is.
    return {} if is_bare and may_be_labels else marks


def _mostly_marks_valid(listing: Listing, marks: dict[str, int]) -> bool:
    """Then "is_valid" may well mean that the image is sound."""
    if marks.keys() != {"eval"}:
        return False
    cells = listing.table.column(marks["eval"])
    return sum(1 for cell in cells if truth_of(cell)) > len(listing.table.rows) / 2


def _by_name(listing: Listing, column: int) -> SplitColumn:
    names = {cell: splits.named_by(cell) for cell in set(listing.table.column(column))}
    return SplitColumn(
        listing, listing.table.title(column), lambda row: names.get(row.cell(column))
    )


def _by_marks(listing: Listing, marks: dict[str, int]) -> SplitColumn:
    """Unmarked rows are for training, or else for the last split that has no column."""
    unmarked = next((each for each in ("train", "test", "eval") if each not in marks), None)
    ordered = [(each, marks[each]) for each in reversed(splits.IN_ORDER) if each in marks]

    def split_of(row: Row) -> str | None:
        return next((split for split, column in ordered if truth_of(row.cell(column))), unmarked)

    return SplitColumn(listing, ", ".join(map(listing.table.title, marks.values())), split_of)


def _may_code_splits(listing: Listing, column: int) -> bool:
    is_fold = "fold" in (listing.table.heading(column) or listing.base_name).casefold()
    return set(listing.table.column(column)) == _CODES.keys() and not is_fold


def _unless_needed(
    listing: Listing,
    columns: Sequence[int],
    problem: str,
    options: ConvertOptions,
    are_divided: bool,
) -> Finding:
    """Refuses where a fresh draw would train on images that a column may mean for testing."""
    names = list(map(listing.flag_for, columns))
    flags = " or ".join(shell_flag("--split-column", each) for each in names)
    # The reader of a table of boxes settles its splits.
    if are_divided or has_corners(listing.table) or set(names) & set(options.keep_column):
        return _unused(listing, f"{problem} No such column was used.", f"to use one, give {flags}.")
    raise DataError(
        f"{listing.title} leaves its splits unclear. {problem} To go by a column, give {flags}; "
        f"to hold images out afresh, give {shell_flag('--keep-column', names[0])}."
    )


def conflict(file: str, column: str) -> DataError:
    """For a data file whose rows state another split than its name."""
    return DataError(
        f"The name of {file} says one split, but its column {column!r} says another. To go by the "
        f"column, give {shell_flag('--split-column', column)}; to go by the names, give "
        f"{shell_flag('--keep-column', column)}."
    )


def _unused(listing: Listing, problem: str, fix: str) -> Finding:
    listing.take()  # It has been spoken of.
    return Finding(Code.UNUSED_SPLITS, problem, fix, file=listing.title)
