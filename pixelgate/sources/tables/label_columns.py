"""Chooses the column, or the one-hot columns, that hold a table's labels."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.columns import MEASURES, Column, Holds, has_corners, is_yes_or_no
from pixelgate.sources.tables.header import LABEL_HEADINGS, find_column, plain
from pixelgate.sources.tables.image_index import ImageIndex
from pixelgate.sources.tables.listings import Listing, flagged_columns
from pixelgate.sources.tables.lists import truth_of
from pixelgate.sources.tables.matching import prefer
from pixelgate.sources.tables.spelling import class_key

_AGREEING_SHARE = 0.9  # A table may correct a few of the class folders.


class Basis(enum.Enum):
    STATED = enum.auto()  # By a flag, a heading, or the classes that the cells name.
    ONE_HOT = enum.auto()
    GUESSED = enum.auto()


class Choice(NamedTuple):
    listing: Listing
    columns: tuple[int, ...]  # Several if they are one-hot.
    basis: Basis

    @property
    def titles(self) -> list[str]:
        return [self.listing.table.title(column) for column in self.columns]

    @property
    def certainty(self) -> tuple[bool, ...]:
        """Of two tables that disagree, the greater is used. The weightiest sign comes first."""
        speaks_of_labels = self.basis is not Basis.GUESSED or "label" in self.listing.base_name
        return self.basis is Basis.STATED, self.listing.file_column.has_extensions, speaks_of_labels


class NoChoice(NamedTuple):
    listing: Listing
    reason: str  # Follows the file's name in a sentence.
    is_unclear: bool = False  # Whether several columns could be labels.


def choose_columns(
    listings: Sequence[Listing], index: ImageIndex, options: ConvertOptions
) -> list[Choice | NoChoice]:
    if options.label_column:
        return list(_flagged(listings, index, options.label_column))
    known = {listing: _naming_classes(listing, index) for listing in listings}
    # A heading that names the class folders in one table means the same in the next.
    proven = {
        plain(column.title)
        for listing, columns in known.items()
        for column in columns
        if _is_in_classes(listing, index)
    }
    found = []
    for listing, columns in known.items():
        columns = prefer(columns, lambda column: plain(column.title) in proven)
        found.append(_choose(listing, columns, options.task))
    return _without_side_columns(found)


def label_candidates(listing: Listing) -> list[Column]:
    return [
        column
        for column in listing.free_columns()
        if column.may_label or column.holds is Holds.RECURRING_IDS or _is_headed(column)
    ]


def _flagged(
    listings: Sequence[Listing], index: ImageIndex, wanted: str
) -> Iterator[Choice | NoChoice]:
    is_heading = any(find_column(each.table.header, wanted) is not None for each in listings)
    if "," in wanted and not is_heading:
        chosen = _flagged_one_hot(listings, [each.strip() for each in wanted.split(",")])
    else:
        chosen = _flagged_column(listings, index, wanted)
    for listing in listings:
        yield chosen.get(listing) or NoChoice(listing, f"has no column {wanted!r} of labels")


def _flagged_column(
    listings: Sequence[Listing], index: ImageIndex, wanted: str
) -> dict[Listing, Choice]:
    columns = flagged_columns(listings, "label_column", wanted)
    meant = [each for each, column in columns.items() if column != each.file_column.number]
    if not meant:
        raise DataError(f"--label-column {wanted!r} is the column that names the images.")
    known = {each for each in meant if _names_classes(each, columns[each], index)}
    if wanted.isdecimal() and known:  # Side files in the class folders have that number too.
        meant = [each for each in meant if each in known or not _is_in_classes(each, index)]
    return {listing: Choice(listing, (columns[listing],), Basis.STATED) for listing in meant}


def _flagged_one_hot(listings: Sequence[Listing], wanted: list[str]) -> dict[Listing, Choice]:
    found = [flagged_columns(listings, "label_column", each) for each in wanted]
    chosen = {}
    for listing in listings:
        if all(listing in each for each in found):
            columns = tuple(each[listing] for each in found)
            if all(is_yes_or_no(set(listing.table.column(column))) for column in columns):
                chosen[listing] = Choice(listing, columns, Basis.ONE_HOT)
    if not chosen:
        raise DataError(
            f"--label-column names several columns ({listed(wanted)}), but no table has them all "
            "with only 0 and 1 in them; name one column, or one-hot columns."
        )
    return chosen


def _is_in_classes(listing: Listing, index: ImageIndex) -> bool:
    return any(index.classes_of(image) for image, _ in listing.rows())


def _choose(listing: Listing, known: list[Column], task: str | None) -> Choice | NoChoice:
    """`known` are the columns that name classes which are in use."""
    images = [image.key for image, _ in listing.rows()]
    if has_corners(listing.table) and len(set(images)) < len(images):
        return NoChoice(listing, "has a row for each box, not for each image")
    free = listing.free_columns()
    marks = [column for column in free if column.holds is Holds.YES_OR_NO]
    headed = sorted(
        filter(_is_headed, listing.columns), key=lambda c: LABEL_HEADINGS.index(plain(c.title))
    )
    headed = prefer(headed, lambda column: column in free)
    if task == TaskName.REGRESS:
        headed = [column for column in headed if column.are_numbers]
    is_one_class_of_many = set(headed) <= set(marks) and _mark_one_each(listing, marks)
    if headed and not is_one_class_of_many:
        return Choice(listing, (prefer(headed, known.__contains__)[0].number,), Basis.STATED)
    has_heading = any(plain(each) in LABEL_HEADINGS for each in listing.table.header)
    if has_heading and not any(map(_is_headed, listing.columns)):
        return NoChoice(listing, "has an empty column of labels")
    if len(known) == 1 and not (known[0] in marks and len(marks) > 1):
        return Choice(listing, (known[0].number,), Basis.STATED)
    candidates = _candidates(free, task)
    rivals = [
        column
        for column in free
        if column.holds is Holds.LABELS
        or (column.holds is Holds.OTHER_FACTS and column.are_numbers)
    ]
    if _are_one_hot(listing, marks, len(rivals), task):
        return Choice(listing, tuple(column.number for column in marks), Basis.ONE_HOT)
    has_rival = not task and any(column.holds is Holds.OTHER_FACTS for column in free)
    if len(candidates) == 1 and not has_rival:
        return Choice(listing, (candidates[0].number,), Basis.GUESSED)
    if candidates:
        return NoChoice(listing, "does not make clear which column holds the labels", True)
    contents = " and ".join(dict.fromkeys(filter(None, (column.content for column in free))))
    return NoChoice(listing, f"lists {contents}" if contents else "has no column of labels")


def _is_headed(column: Column) -> bool:
    return plain(column.title) in LABEL_HEADINGS


def _candidates(free: list[Column], task: str | None) -> list[Column]:
    facts = [column for column in free if column.holds is not Holds.BOOKKEEPING]
    if task == TaskName.REGRESS:
        ids = (Holds.GROUPS, Holds.RECURRING_IDS)
        numbers = [column for column in facts if column.are_numbers and column.holds not in ids]
        measures = [each for each in free if each.are_numbers and each.content == MEASURES]
        return prefer(numbers, lambda column: column.holds is not Holds.YES_OR_NO) or measures
    if labels := [column for column in facts if column.may_label]:
        return labels
    if task == TaskName.MULTILABEL:  # Long lists look like captions or run lengths.
        return [column for column in facts if column.holds is not Holds.GROUPS]
    return [column for column in facts if column.holds is Holds.RECURRING_IDS]


def _are_one_hot(listing: Listing, marks: list[Column], rivals: int, task: str | None) -> bool:
    """A few columns of yes and no beside another column are facts such as sex and smoking."""
    if len(marks) < 2 or task == TaskName.REGRESS:
        return False
    if not listing.table.header:
        return task == TaskName.MULTILABEL and not rivals
    are_asked_for = task == TaskName.MULTILABEL and len(marks) > 2 * rivals
    return not rivals or are_asked_for or _mark_one_each(listing, marks)


def _mark_one_each(listing: Listing, marks: list[Column]) -> bool:
    """Two columns may do so by being "male" and "female"."""
    return len(marks) > 2 and all(
        sum(1 for column in marks if truth_of(row.cell(column.number))) == 1
        for row in listing.table.rows
    )


def _naming_classes(listing: Listing, index: ImageIndex) -> list[Column]:
    free = listing.free_columns() if index.classes else []
    found = [
        column
        for column in free
        if column.holds is not Holds.BOOKKEEPING
        and column.distinct <= 2 * len(index.classes)
        and _names_classes(listing, column.number, index)
    ]
    return prefer(found, lambda column: column.distinct > 1)


def _names_classes(listing: Listing, column: int, index: ImageIndex) -> bool:
    """Whether the cells name their images' class folders, or else some class that is in use."""
    agreements = [
        class_key(cell) in (index.classes_of(image) or index.classes)
        for image, row in listing.rows()
        if (cell := row.cell(column))
    ]
    return sum(agreements) > _AGREEING_SHARE * len(agreements)


def _without_side_columns(found: list[Choice | NoChoice]) -> list[Choice | NoChoice]:
    """A test table often has every column of the training table but its labels."""
    passed_over = {
        plain(heading)
        for each in found
        if isinstance(each, Choice)
        for column, heading in enumerate(each.listing.table.header)
        if column not in each.columns
    }
    return [
        NoChoice(each.listing, "lacks the column that holds the labels in another table")
        if isinstance(each, Choice)
        and each.basis is not Basis.STATED
        and passed_over.issuperset(map(plain, each.titles))
        else each
        for each in found
    ]
