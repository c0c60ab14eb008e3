"""Chooses the label columns of a folder's tables, so that a side file cannot contradict them."""

from __future__ import annotations

import collections
import itertools
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from pixelgate.core.errors import DataError
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.draft import roles
from pixelgate.sources.draft.columns import Column, has_corners
from pixelgate.sources.draft.roles import Basis, ColumnChoice
from pixelgate.sources.draft.tables.finding import Candidate, Candidates
from pixelgate.sources.draft.tables.image_column import has_extensions
from pixelgate.sources.guesses import prefer
from pixelgate.sources.read.tables import LabelCells, are_alike, rows_with_labels
from pixelgate.sources.rules import NONE
from pixelgate.sources.tables.header import heading_key
from pixelgate.sources.tables.spelling import class_key

_PRESENCE = re.compile("confidence|(is)?present|presence")
_AGREEING_SHARE = 0.9  # A table may correct a few of the class folders.


def draft_label_rules(tables: Candidates, may_guess: bool) -> LabelCells:
    """Gives each candidate its `label_rule`, and the labels that follow. Raises DataError."""
    wanted = tables.draft.options.label_column
    if wanted:
        _confine(tables, wanted)
    elif may_guess and wanted is None:
        _choose_lists_of_one_class(tables)
        _choose_columns(tables)
    if tables.draft.options.task == TaskName.MULTILABEL:
        _choose_present_columns(tables)
    return tables.labels_of(tables.found)


def _confine(tables: Candidates, wanted: str) -> None:
    """Keeps a stated column number from applying to side files in the class folders."""
    having = [each for each in tables.found if each.sheet.find(wanted)]
    if not any(map(tables.label_columns, having)):
        raise DataError(f"--label-column {wanted!r} is the column that names the images.")
    known = {x for x in having if _naming_classes(tables, x, x.profile.named(wanted))}
    for each in having if wanted.isdecimal() and known else ():
        if each not in known and any(map(tables.classes_in, each.folders)):
            each.state("It holds something else under that number.", label_column=NONE)


def _choose_lists_of_one_class(tables: Candidates) -> None:
    """Lists such as cat_val.txt and dog_val.txt mark the same images with 1 and -1."""
    alike = collections.defaultdict(list)
    for each in tables.found:
        sheet = each.sheet
        is_pairs = not sheet.header and sheet.width == 2 and sheet.image_columns == (0,)
        if is_pairs and sheet.counts(1).keys() <= {"1", "0", "-1"}:
            alike[posixpath.dirname(each.rule.path), tuple(sheet.images)].append(each)
    for lists in alike.values():
        classes = _own_words([posixpath.basename(each.rule.path) for each in lists])
        differ = len({tuple(each.sheet.cells(1)) for each in lists}) > 1
        # Only -1 tells these from alternative lists of the labels 0 and 1.
        has_noes = any("-1" in each.sheet.counts(1) for each in lists)
        if differ and has_noes and all(classes) and not any(map(str.isdecimal, classes)):
            reason = "In Pascal VOC's lists, 0 marks a class that is there but hard to see."
            tables.draft.guess("positive", ("1", "0"), reason)
            for each, name in zip(lists, classes, strict=True):
                each.label_rule = {"label_column": "2", "marks": name}


def _own_words(names: Sequence[str]) -> list[str]:
    """Each name without the words that all of them start or end with."""
    words: list[Any] = [re.split(r"([-_. ])", name) for name in names]
    start = len(posixpath.commonprefix(words))
    end = len(posixpath.commonprefix([each[::-1] for each in words]))
    return ["".join(each[start : len(each) - end]) for each in words]


def _choose_columns(tables: Candidates) -> None:
    """The most certain tables come first. One that mostly contradicts them is not used."""
    options = tables.draft.options
    used = [x for x in tables.found if x.listing[0].label_column and not x.rule.train_only]
    choices = _choices(tables, [x for x in tables.found if x.listing[0].label_column is None])

    def certainty(each: Candidate) -> tuple[bool, ...]:
        basis = choices[each].basis
        speaks_of_labels = basis is not Basis.ELIMINATION or "label" in each.base_name
        return basis is Basis.HEADING, has_extensions(each.sheet), speaks_of_labels

    with_choice = sorted((x for x in choices if choices[x].columns), key=certainty, reverse=True)
    for _, equals in itertools.groupby(with_choice, certainty):
        surer = tables.labels_of(used)
        for each in equals:
            choice = choices[each]
            numbers = [column.number for column in choice.columns]
            rows = rows_with_labels(each.listing, numbers, options) if surer.files else ()
            alike = [are_alike(surer.by_image[x], own) for x, _, own in rows if x in surer.by_image]
            if sum(alike) < len(alike) / 2:
                each.why_no_labels = f"says something else of the images in {surer.files[0]}"
            else:
                each.label_rule = {"label_column": choice.titles, "reason": choice.basis.value}
                used.append(each)
    labelled = {image for each in used for image in each.sheet.images}
    for each in sorted(choices, key=lambda each: -len(each.sheet.images)):
        each.why_no_labels = each.why_no_labels or choices[each].why_none
        if (choices[each].is_unclear or each.sheet.fault) and _is_needed(tables, each, labelled):
            fault = each.sheet.fault
            raise DataError(fault) if fault else roles.unclear_labels(each.profile, options.task)


def _choices(tables: Candidates, candidates: Sequence[Candidate]) -> dict[Candidate, ColumnChoice]:
    known = {each: _naming_classes(tables, each, each.profile.free) for each in candidates}
    # A heading that names the class folders in one table means the same in the next.
    in_classes = (each for each in known if any(map(tables.classes_in, each.folders)))
    proven = {heading_key(column.title) for each in in_classes for column in known[each]}
    choices = {}
    for each, columns in known.items():
        columns = prefer(columns, lambda column: heading_key(column.title) in proven)
        choices[each] = roles.choose_labels(each.profile, tables.draft.options, columns)
        if has_corners(each.sheet) and len(set(each.sheet.images)) < len(each.sheet.images):
            choices[each] = ColumnChoice((), why_none="has a row for each box, not for each image")
    # A test table often has every column of the training table but its labels.
    passed_over = {
        heading_key(heading)
        for each, choice in choices.items()
        for heading in (each.sheet.header if choice.columns else ())
        if heading not in [column.title for column in choice.columns]
    }
    for each, choice in choices.items():
        titles = {heading_key(column.title) for column in choice.columns}
        if choice.basis is not Basis.HEADING and titles <= passed_over:
            choices[each] = ColumnChoice((), why_none="lacks the label column of another table")
    return choices


def _naming_classes(tables: Candidates, each: Candidate, columns: list[Column]) -> list[Column]:
    """The columns whose cells name their images' class folders, or else a class in use."""

    def names_classes(column: Column) -> bool:
        pairs = zip(each.sheet.images, each.sheet.cells(column.number), strict=True)
        counts = collections.Counter((posixpath.dirname(x), cell) for x, cell in pairs if cell)
        agreeing = sum(
            count
            for (folder, cell), count in counts.items()
            if class_key(cell) in (tables.classes_in(folder) or tables.classes)
        )
        return agreeing > _AGREEING_SHARE * counts.total()

    few = (column for column in columns if len(column.cells) <= 2 * len(tables.classes))
    found = [x for x in few if x.is_notable and names_classes(x)]
    return prefer(found, lambda column: len(column.cells) > 1)


def _is_needed(tables: Candidates, each: Candidate, labelled: set[str]) -> bool:
    """Whether only this table could label its images. A test set may do without."""
    if each.named_for == {"test"} or not labelled.isdisjoint(each.sheet.images):
        return False
    return not (labelled and all(map(tables.classes_in, each.folders)))


def _choose_present_columns(tables: Candidates) -> None:
    """Finds the column that marks rows for classes which an image was found not to show."""
    for each in tables.found:
        labels = tables.label_columns(each)
        for column in each.profile.free if len(labels) == 1 else ():
            is_presence = column.is_yes_or_no and _PRESENCE.fullmatch(heading_key(column.title))
            if is_presence and column.number not in labels:
                each.label_rule["present_column"] = column.title
