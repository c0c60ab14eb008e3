"""Chooses the columns that give labels and splits, alike for every container."""

from __future__ import annotations

import enum
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.draft.columns import MEASURES, Column, ColumnContent, ColumnProfile, rows_of
from pixelgate.sources.guesses import Draft, prefer, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.sheets import Sheet, marked_split
from pixelgate.sources.tables.header import (
    LABEL_HEADINGS,
    SPLIT_HEADINGS,
    TARGET_WORDS,
    heading_key,
)
from pixelgate.sources.tables.lists import truth_of

# Unlike "set" and "usage", these words can mean nothing else.
ABOUT_SPLITS = re.compile(r"(?<![a-z])(splits?|partitions?|k?folds?)(?![a-z])")
_CODES = dict(zip("012", splits.IN_ORDER, strict=True))
_SAMPLE_ROWS = 5000
_UNCLEAR = "does not make clear which column holds the labels"


class Basis(enum.Enum):
    """Why a column was taken for the labels. Each value is the reason that the plan gives."""

    HEADING = "Its heading, or the classes that it names, show which column holds the labels."
    ONE_HOT = "Each of the label columns says yes or no to one class."
    ELIMINATION = "No other column could hold the labels."


class ColumnChoice(NamedTuple):
    columns: Sequence[Column]  # Several if they are one-hot, and none if there is no choice.
    basis: Basis = Basis.HEADING
    why_none: str = ""  # Follows the sheet's name in a sentence.

    @property
    def is_unclear(self) -> bool:
        """Whether several columns could be the labels."""
        return self.why_none == _UNCLEAR

    @property
    def titles(self) -> str:
        return ",".join(column.title for column in self.columns)


def choose_labels(
    profile: ColumnProfile, options: ConvertOptions, known: Sequence[Column] = ()
) -> ColumnChoice:
    """The columns of labels. `known` are those whose cells name classes that are in use."""
    free, task = profile.free, options.task
    marks = [column for column in free if column.is_yes_or_no]
    named = _named_as_labels(profile, options)
    if named and not (set(named) <= set(marks) and _mark_one_each(profile.sheet, marks)):
        named = prefer(named, known.__contains__)
        is_clear = len(named) == 1 or heading_key(named[0].title) in LABEL_HEADINGS
        return ColumnChoice(named[:1]) if is_clear else ColumnChoice((), why_none=_UNCLEAR)
    is_filled = any(heading_key(column.title) in LABEL_HEADINGS for column in profile.columns)
    if not is_filled and any(heading_key(each) in LABEL_HEADINGS for each in profile.sheet.header):
        return ColumnChoice((), why_none="has an empty column of labels")
    if len(known) == 1 and not (known[0] in marks and len(marks) > 1):
        return ColumnChoice(known)
    if _are_one_hot(profile, marks, task):
        return ColumnChoice(marks, Basis.ONE_HOT)
    candidates = _candidates(profile, task)
    has_alternative = not task and any(column.holds is ColumnContent.OTHER_FACTS for column in free)
    if len(candidates) == 1 and not has_alternative:
        return ColumnChoice(candidates, Basis.ELIMINATION)
    if candidates:
        return ColumnChoice((), why_none=_UNCLEAR)
    contents = " and ".join(dict.fromkeys(filter(None, (column.content for column in free))))
    return ColumnChoice((), why_none=f"lists {contents}" if contents else "has no column of labels")


def _named_as_labels(profile: ColumnProfile, options: ConvertOptions) -> list[Column]:
    """The best first. A heading such as "label" outranks one such as "fine_label" or "y"."""
    sheet = profile.sheet
    has_points = "x" in map(heading_key, sheet.header)
    found = [
        column
        for column in profile.columns
        if heading_key(column.title) in LABEL_HEADINGS
        or (
            column in profile.free
            and column.is_notable
            and (sheet.class_names(column.number) or _ends_as_target(column.title, has_points))
        )
    ]
    if options.task == TaskName.REGRESS:
        found = [column for column in found if column.are_numbers]
    if options.labels == "coarse":
        found = [column for column in found if "coarse" in splits.words_of(column.title)]
        if not found:
            raise DataError(f"{sheet.name} has no coarse labels; leave --labels out.")
    found = prefer(found, profile.free.__contains__)
    found = prefer(found, lambda column: heading_key(column.title) in (*LABEL_HEADINGS, "y"))
    return sorted(
        found, key=lambda x: (*LABEL_HEADINGS, heading_key(x.title)).index(heading_key(x.title))
    )


def _ends_as_target(heading: str, has_points: bool) -> bool:
    words = [word for word in splits.words_of(heading) if not word.isdecimal()]
    is_y = words[:1] == ["y"] and not has_points
    return is_y or not TARGET_WORDS.isdisjoint(set(words[-1:]) - {"y"})


def _candidates(profile: ColumnProfile, task: str | None) -> list[Column]:
    facts = profile.notable
    if task == TaskName.REGRESS:
        numbers = [column for column in facts if column.are_numbers and not column.may_group]
        measures = [each for each in profile.free if each.are_numbers and each.content == MEASURES]
        return prefer(numbers, lambda column: not column.is_yes_or_no) or measures
    if labels := [column for column in facts if column.may_label]:
        return labels
    if task == TaskName.MULTILABEL:  # Long lists look like captions or run lengths.
        return [column for column in facts if column.holds is not ColumnContent.GROUPS]
    return [column for column in facts if column.holds is ColumnContent.RECURRING_IDS]


def _are_one_hot(profile: ColumnProfile, marks: list[Column], task: str | None) -> bool:
    """Whether columns of yes and no are labels, and not facts such as sex and smoking."""
    if len(marks) < 2 or task == TaskName.REGRESS:
        return False
    alternatives = sum(
        column.holds is ColumnContent.LABELS
        or (column.holds is ColumnContent.OTHER_FACTS and column.are_numbers)
        for column in profile.free
    )
    if not profile.sheet.header:
        return task == TaskName.MULTILABEL and not alternatives
    are_asked_for = task == TaskName.MULTILABEL and len(marks) > 2 * alternatives
    return not alternatives or are_asked_for or _mark_one_each(profile.sheet, marks)


def _mark_one_each(sheet: Sheet, marks: list[Column]) -> bool:
    """Whether each row has one mark. Two columns do not count: they may be "male" and "female"."""
    sample = itertools.islice(rows_of(sheet, marks), _SAMPLE_ROWS)
    return len(marks) > 2 and all(sum(bool(truth_of(x)) for x in row) == 1 for row in sample)


def unclear_labels(profile: ColumnProfile, task: str | None) -> DataError:
    sheet = profile.sheet
    if not sheet.header:
        first = [next(sheet.cells(column)) for column in range(sheet.width)]
        return DataError(
            f"{sheet.name} {_UNCLEAR}, and has no header; give that column's number with "
            f"--label-column. Its first row is {listed(first, 12)}."
        )
    message = (
        f"{sheet.name} {_UNCLEAR} (it has {listed(filter(None, sheet.header), 20)}); name that "
        f"column with --label-column, or go without: {shell_flag('--label-column', '')}."
    )
    if sum(column.is_yes_or_no for column in profile.free) > 1:
        or_task = "" if task else ", or give --task multilabel"
        message += f" For columns of 0 and 1, list them with commas{or_task}."
    return DataError(message)


def choose_splits(
    profile: ColumnProfile, draft: Draft, named_for: Collection[str], is_divided: Callable[[], bool]
) -> str | None:
    """The column or columns that give the splits. All that are about splits are then taken.

    `named_for` are the splits in the sheet's name. `is_divided` says whether something else holds
    images out. Raises DataError where a fresh draw might train on images meant for testing.
    """
    sheet, options = profile.sheet, draft.options
    others = {*sheet.find(options.label_column), *sheet.find(options.group_column)}
    columns = [column for column in profile.columns if column.number not in others]
    named = [column for column in columns if _names_splits(sheet, column, named_for)]
    marks = _marks(profile, columns)
    coded = [x for x in columns if x not in named and _holds_codes(sheet, x, named_for)]
    profile.take(*named, *marks, *coded)
    if options.split_column is not None:
        state_codes(sheet, options.split_column, draft)
        return None
    kept = {number for each in options.keep_column for number in sheet.find(each)}
    named = prefer(named, lambda column: heading_key(column.title) in SPLIT_HEADINGS)
    named = prefer(named, lambda column: column.number not in kept)
    if named and not _disagree(sheet, named):
        return named[0].title
    if marks and not named and not _mostly_valid(sheet, marks):
        return ",".join(column.title for column in marks)
    codes = [x for x in coded if x.cells.keys() == _CODES.keys() and not _is_fold(sheet, x)]
    codes += [x for x in coded if x.cells.keys() == {"0", "1"} and not _is_fold(sheet, x)]
    if not (doubtful := named or codes or [*marks, *coded]):
        return None
    problem = (
        f"The columns {listed(x.title for x in named)} of {sheet.name} name other splits."
        if named
        else f"The column {doubtful[0].title!r} of {sheet.name} may give splits, but it is not "
        f"clear what {listed(sorted(doubtful[0].cells))} stand for."
    )
    ways = {f"To go by {x.title!r}": ("split_column", profile.flag_for(x)) for x in doubtful}
    is_kept = any(column.number in kept for column in doubtful)
    if (named or codes) and not (is_kept or is_divided()):
        raise undecided(problem, {**ways, "To hold images out afresh": ("split_column", "")})
    column = profile.flag_for(doubtful[0])
    fix = (
        f"to use it, give {shell_flag('--split-column', column)}; to keep each fold on one side, "
        f"give {shell_flag('--group-column', column)}."
    )
    draft.warnings.append(Finding(Code.UNUSED_SPLITS, problem, fix, file=sheet.name))
    return None


def state_codes(sheet: Sheet, split_column: str, draft: Draft) -> None:
    for column in sheet.find(split_column)[:1]:
        if sheet.counts(column).keys() - {""} == _CODES.keys():
            draft.guess("split_values", _CODES, "That is the usual order of 0, 1 and 2.")


def _names_splits(sheet: Sheet, column: Column, named_for: Collection[str]) -> bool:
    """Whether a column's cells name splits. "train" may be a vehicle and "valid" a status."""
    heading = sheet.heading(column.number)
    named = set(map(splits.named_by, itertools.islice(column.cells, 100)))
    if _is_about_splits(heading):
        return any(named)
    if heading_key(heading) in (*SPLIT_HEADINGS, "phase"):  # Alone, it may be the labels.
        return any(named if sheet.width > 2 else named - {"train"})
    return None not in named and (len(named) > 1 or named == set(named_for))


def _is_about_splits(heading: str) -> bool:
    return ABOUT_SPLITS.search(" ".join(splits.words_of(heading))) is not None


def _disagree(sheet: Sheet, columns: Sequence[Column]) -> bool:
    rows = rows_of(sheet, columns)
    return len(columns) > 1 and any(len(set(map(splits.named_by, row))) > 1 for row in rows)


def _holds_codes(sheet: Sheet, column: Column, named_for: Collection[str]) -> bool:
    heading, name = sheet.heading(column.number), sheet.name.rpartition("/")[2].casefold()
    if _is_about_splits(heading):
        return True
    if heading_key(heading) in SPLIT_HEADINGS:
        return all(map(str.isdecimal, column.cells))
    # The second column of "train_split.txt" is a label, but not that of "partition.txt".
    is_called_so = ABOUT_SPLITS.search(name) and not re.search("label|class", name)
    is_of_one_split = len(named_for) == 1 and "partition" not in name
    return bool(is_called_so) and not (sheet.header or is_of_one_split) and sheet.width == 2


def _is_fold(sheet: Sheet, column: Column) -> bool:
    return "fold" in (sheet.heading(column.number) or sheet.name).casefold()


def _marks(profile: ColumnProfile, columns: Sequence[Column]) -> list[Column]:
    """The columns such as "is_test". A bare "train" among others of yes and no is a class."""
    marks = [column for column in columns if marked_split(profile.sheet, column.number)]
    others = [column for column in profile.columns if column not in marks]
    may_be_labels = not others or any(each.is_yes_or_no for each in others)
    is_bare = len(marks) == 1 and splits.named_by(marks[0].title)
    return [] if is_bare and may_be_labels else marks


def _mostly_valid(sheet: Sheet, marks: Sequence[Column]) -> bool:
    """Whether most rows say yes, so that "is_valid" may well mean that the image is sound."""
    if [marked_split(sheet, column.number) for column in marks] != ["eval"]:
        return False
    counts = sheet.counts(marks[0].number)
    return sum(count for cell, count in counts.items() if truth_of(cell)) > counts.total() / 2
