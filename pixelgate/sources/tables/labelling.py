"""Collects the labels that a source's tables give, and refuses those that disagree."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, merge_findings
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables import label_values
from pixelgate.sources.tables.columns import IDS, Holds
from pixelgate.sources.tables.header import plain
from pixelgate.sources.tables.image_index import Image, ImageIndex
from pixelgate.sources.tables.label_columns import Basis, Choice, NoChoice, choose_columns
from pixelgate.sources.tables.listings import Listing
from pixelgate.sources.tables.lists import as_lists, truth_of
from pixelgate.sources.tables.rows import Row
from pixelgate.sources.tables.spelling import class_key, meaning
from pixelgate.sources.targets.labels import Label, names_in

_VERDICT = re.compile("confidence|(is)?present|presence")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Labelling:
    """The labels of the tables that have been read."""

    def __init__(self, index: ImageIndex, options: ConvertOptions) -> None:
        self.labels: dict[int, Label] = {}
        self.used: list[Choice] = []
        self.unused: dict[Listing, str] = {}  # With the reason.
        self.classes: tuple[str, ...] = ()
        self.warnings: list[Finding] = []
        self._index, self._options = index, options
        self._given_by: dict[int, Choice] = {}

    def read(
        self, listings: Sequence[Listing], classes: Collection[str], splits: Mapping[int, str]
    ) -> None:
        """Reads the most certain tables first, so that a side file cannot contradict them."""
        found = choose_columns(listings, self._index, self._options)
        undecided = [each for each in found if isinstance(each, NoChoice)]
        self.unused = {each.listing: each.reason for each in undecided}
        choices = [each for each in found if isinstance(each, Choice)]
        for choice in sorted(choices, key=lambda choice: choice.certainty, reverse=True):
            self._use(choice)
        needed = [
            each
            for each in undecided
            if (each.is_unclear or each.listing.fault) and self._is_needed(each.listing)
        ]
        if needed:
            largest = max(needed, key=lambda each: len(each.listing.images))
            raise DataError(largest.listing.fault or _unclear(largest, self._options.task))
        tests = [
            image.key
            for image in self._index.images
            if splits.get(image.key, image.split) == "test"
        ]
        label_values.drop_placeholders(self.labels, tests)
        one_hot = (each.titles for each in self.used if each.basis is Basis.ONE_HOT)
        headings = [title for titles in one_hot for title in titles]
        known = self._without_mere_folders(classes)
        names, warnings = label_values.standardise(self.labels, headings, known, self._options)
        self.classes = names
        self.warnings += merge_findings(warnings) + merge_findings(self._doubts())
        self.warnings += label_values.doubt_of_test_labels(self.labels, tests)

    @property
    def task(self) -> TaskName | None:
        if not self.classes:
            return None
        are_single = all(isinstance(label, str) for label in self.labels.values())
        return TaskName.CLASSIFY if are_single else TaskName.MULTILABEL

    def _without_mere_folders(self, classes: Collection[str]) -> Collection[str]:
        """The label 1 is not respelled after a folder 001 that the labels cut across."""
        numbers = {name for name in classes if name.isdecimal()}
        agreements = [
            class_key(label) in folders
            for image in (self._index.images if numbers else ())
            if isinstance(label := self.labels.get(image.key), str)
            and (folders := self._index.classes_of(image))
        ]
        return set(classes) - numbers if sum(agreements) < len(agreements) / 2 else classes

    def _is_needed(self, listing: Listing) -> bool:
        """Whether only this table could label its images. A test set may do without."""
        images = [image for image, _ in listing.rows()]
        if listing.splits == {"test"} or any(image.key in self.labels for image in images):
            return False
        return not (self.labels and all(map(self._index.classes_of, images)))

    def _use(self, choice: Choice) -> None:
        listing, label_of = choice.listing, self._reader(choice)
        if reason := self._why_not_use(choice, label_of):
            self.unused[listing] = reason
            return
        if listing.fault:
            raise DataError(listing.fault)
        for image, row, label in self._merged(choice, label_of):
            self._label(image, label, choice, row.line)
        self.used.append(choice)

    def _reader(self, choice: Choice) -> Callable[[Row], Label | None]:
        table = choice.listing.table
        if choice.basis is Basis.ONE_HOT:
            classes = sorted(zip(choice.titles, choice.columns, strict=True))
            spells_no = not all(truth_of(c) for n in choice.columns for c in table.column(n))

            def marked(row: Row) -> Label | None:
                if spells_no and not any(map(row.cell, choice.columns)):
                    return None
                names = tuple(name for name, column in classes if truth_of(row.cell(column)))
                return names[0] if len(names) == 1 else names

            return marked
        (column,) = choice.columns
        wants_lists = self._options.task == TaskName.MULTILABEL
        meanings: dict[str, Label | None] = dict(as_lists(set(table.column(column)), wants_lists))
        meanings[""] = () if wants_lists else None
        verdict = _verdict_column(choice) if wants_lists else None

        def stated(row: Row) -> Label | None:
            is_denied = verdict is not None and truth_of(row.cell(verdict)) is False
            return () if is_denied else meanings.get(row.cell(column), row.cell(column))

        return stated

    def _why_not_use(self, choice: Choice, label_of: Callable[[Row], Label | None]) -> str | None:
        listing = choice.listing
        if not listing.fault and not any(label_of(row) for _, row in listing.rows()):
            return "has an empty column of labels"
        agreements, rival = [], ""
        for image, row in listing.rows():
            earlier = self._given_by.get(image.key)
            if earlier and earlier.certainty > choice.certainty:
                agreements.append(_are_alike(label_of(row), self.labels[image.key]))
                rival = earlier.listing.title
        if sum(agreements) < len(agreements) / 2:
            return f"says something else of the images that {rival} labels"
        return None

    def _merged(
        self, choice: Choice, label_of: Callable[[Row], Label | None]
    ) -> Iterator[tuple[Image, Row, Label]]:
        """Under --task multilabel, an image's rows are one list, whose names are then whole."""
        rows = choice.listing.rows
        names: dict[int, set[Label]] = collections.defaultdict(set)
        if self._options.task == TaskName.MULTILABEL:
            counts = collections.Counter(image.key for image, _ in rows())
            for image, row in rows():
                if counts[image.key] > 1 and (label := label_of(row)):
                    names[image.key].add(label)
        has_row_for_each = any(len(each) > 1 for each in names.values())
        for image, row in rows():
            own = names.get(image.key) or [label_of(row)]
            if has_row_for_each:
                parts = (name for each in own if each for name in names_in(each))
                yield image, row, tuple(sorted(set(parts)))
            elif (label := next(iter(own))) is not None:
                yield image, row, label

    def _label(self, image: Image, label: Label, choice: Choice, line: int) -> None:
        title = choice.listing.title
        if _SURROGATE.search("".join(label)):
            raise DataError(
                f"{title} line {line} has the label {label!r}, which holds half of a "
                "Unicode character (a lone surrogate); mend that label."
            )
        earlier = self.labels.setdefault(image.key, label)
        giver = self._given_by.setdefault(image.key, choice)
        if earlier != label and not _are_alike(earlier, label):
            other_way = (
                "give --task multilabel if it can have several"
                if giver is choice
                else "choose a table by a part of its name, as in --label-column NAME:COLUMN"
            )
            raise DataError(
                f"{title} line {line} labels {image.name!r} {label!r}, but it is already "
                f"{earlier!r} in {giver.listing.title}; give each image one label, or {other_way}."
            )

    def _doubts(self) -> Iterator[Finding]:
        for choice in self.used:
            others = [
                column
                for column in choice.listing.free_columns()
                if column.holds is Holds.RECURRING_IDS
                or (column.number not in choice.columns and column.content != IDS)
            ]
            if choice.basis is Basis.GUESSED and others:
                yield Finding(
                    Code.GUESSED_COLUMN,
                    f"The column {choice.titles[0]!r} was taken as the labels, "
                    "since no other could be.",
                    "confirm it with --label-column, or else name it with --keep-column or "
                    "--group-column.",
                    file=choice.listing.title,
                )
        if self.used and not (self._options.task or self.classes):
            yield from label_values.doubts_from_heading(self.used[0].titles[0], self.labels)


def _verdict_column(choice: Choice) -> int | None:
    """Open Images, for one, also has rows for the classes that an image was found not to show."""
    for column in choice.listing.free_columns():
        is_verdict = column.holds is Holds.YES_OR_NO and _VERDICT.fullmatch(plain(column.title))
        if is_verdict and column.number not in choice.columns:
            choice.listing.taken.add(column.number)
            return column.number
    return None


def _are_alike(one: Label | None, other: Label) -> bool:
    if one is None:
        return False
    first, second = ({*map(meaning, names_in(each))} for each in (one, other))
    return first == second


def _unclear(undecided: NoChoice, task: str | None) -> str:
    listing = undecided.listing
    header = listing.table.header
    if not header:
        return (
            f"{listing.title} {undecided.reason}, and has no header; give that column's number "
            f"with --label-column. Its first row is {listed(listing.table.rows[0].cells, 12)}."
        )
    message = (
        f"{listing.title} {undecided.reason} (it has {listed(filter(None, header), 20)}); "
        "head that column 'label', or name it with --label-column."
    )
    if sum(column.holds is Holds.YES_OR_NO for column in listing.free_columns()) > 1:
        or_task = "" if task else ", or give --task multilabel"
        message += f" For columns of 0 and 1, list them with commas{or_task}."
    return message
