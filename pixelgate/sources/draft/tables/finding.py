"""Finds the tables that name a folder's images, and drafts how their rows are matched."""

from __future__ import annotations

import collections
import dataclasses
import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.sources import splits
from pixelgate.sources.draft.columns import ColumnProfile
from pixelgate.sources.draft.tables import image_column
from pixelgate.sources.guesses import Draft, prefer
from pixelgate.sources.read.tables import (
    LabelCells,
    RuledSheet,
    Tables,
    TableSheet,
    columns_for,
    label_cells,
)
from pixelgate.sources.rules import TableRule
from pixelgate.sources.survey import Survey
from pixelgate.sources.tables.corrections import holds_corrections
from pixelgate.sources.tables.header import heading_key
from pixelgate.sources.tables.rows import Table
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.text import tidy

_LIST_OF_SIZES = re.compile(r"(?<![a-z])(file)?(sizes?|bytes|dimensions|du)(?![a-z])")
_LIST_OF_CHECKSUMS = re.compile(r"(?<![a-z])(md5|sha\d|crc|checksum|cksum|hashes)")
_PREDICTED = ("class_name", "class_names", "value")  # As `predict` heads its answers.


@dataclasses.dataclass(eq=False)
class Candidate:
    """A table that names images, and its rule so far."""

    rule: TableRule
    sheet: TableSheet
    profile: ColumnProfile
    named_for: frozenset[str]  # The splits in its name.
    is_stated: bool  # Whether the plan lists it already.
    label_rule: dict[str, Any] = dataclasses.field(default_factory=dict)  # If labels are taken.
    why_no_labels: str = ""  # Follows its name in a sentence.
    is_list: bool = False  # Of a split's images.

    def state(self, reason: str = "", **values: Any) -> None:
        drafted = _filled(self.rule, **values)
        reasons = f"{self.rule.reason} {reason}" if drafted != self.rule else self.rule.reason
        self.rule = dataclasses.replace(drafted, reason=reasons.strip())

    @property
    def listing(self) -> RuledSheet:
        """The table as it would be read if its labels were taken."""
        return _filled(self.rule, **self.label_rule), self.sheet

    @property
    def base_name(self) -> str:
        return posixpath.basename(self.rule.path).casefold()

    @functools.cached_property
    def folders(self) -> set[str]:
        return set(map(posixpath.dirname, self.sheet.images))


class Candidates:
    def __init__(
        self,
        survey: Survey,
        tables: Tables,
        draft: Draft,
        split_of: Callable[[str], str | None],
        classes: Collection[str],
    ) -> None:
        """`split_of` goes by an image's folder. `classes` are those of folders or a schema."""
        self.survey, self.draft, self.split_of = survey, draft, split_of
        self.classes = set(map(class_key, classes))
        self.found: list[Candidate] = []
        self.errors: dict[str, DataError] = {}  # By file.
        self.unmatched: dict[str, str] = {}  # Why each file names no image.
        self._tables = tables

    def classes_in(self, folder: str) -> set[Decimal | str]:
        """The keys of the classes that are among a folder's path."""
        return self.classes.intersection(map(class_key, tidy(folder).split("/")))

    def label_columns(self, each: Candidate) -> tuple[int, ...]:
        return columns_for("label_column", each.listing, self.draft.options)

    def labels_of(self, some: Iterable[Candidate]) -> LabelCells:
        return label_cells([each.listing for each in some], self.draft.options)

    def add(self, names: Iterable[str]) -> None:
        """Reads some files as tables. Raises DataError only for one that the plan lists."""
        stated = collections.defaultdict(list)
        for rule in self.draft.options.tables:
            stated[rule.path].append(rule)
        seen = {*self.errors, *self.unmatched, *(each.rule.path for each in self.found)}
        for name in (each for each in dict.fromkeys(names) if each not in seen):
            try:
                self._add_file(name, stated[name])
            except DataError as error:
                if stated[name]:
                    raise
                self.errors[name] = error
        for key in list(filter(_is_key, self.found)):
            self._add_by_ids(key)

    def _add_file(self, name: str, stated: list[TableRule]) -> None:
        tables = self._tables.parsed(stated[0] if stated else TableRule(path=name))
        if any(map(holds_corrections, tables)):
            self.unmatched[name] = "holds corrections, which only --corrections applies"
            return
        count, reason = len(self.found), "is empty"
        for table in tables:
            own = next((rule for rule in stated if (rule.sheet or "") == table.sheet), None)
            rule = own or TableRule(path=name, sheet=table.sheet or None)
            reason = self._add_table(rule, table, is_stated=bool(own))
        if len(self.found) == count:  # Sheets that name no image are notes, if another does.
            self.unmatched[name] = reason

    def _add_table(self, rule: TableRule, table: Table, is_stated: bool) -> str:
        """Gives the reason, if the table names no image."""
        options, doubt = self.draft.options, None
        rule = _filled(rule, encoding=table.encoding)
        if rule.train_only is None and _holds_predictions(table):
            rule = _as_predictions(rule, table)
        if TableSheet(rule, table).find(options.image_column):
            rule = dataclasses.replace(rule, image_column=options.image_column)
        elif not rule.image_column:
            title, doubt, why_none = image_column.choose(table, self._tables.lookup, options)
            if not title:
                return why_none
            rule = dataclasses.replace(rule, image_column=title)
        sheet = self._tables.joined(rule)
        if rule.within is None and (within := self._folder_meant(rule, sheet)):
            reason = f"{rule.reason} Other folders have images of the same names.".strip()
            rule = dataclasses.replace(rule, within=within, reason=reason)
            sheet = self._tables.joined(rule)
        if not sheet.images:
            return "names only files of other folders"
        sheet.fault = sheet.fault or (doubt and f"{sheet.name} {doubt}")
        profile, named_for = self._profile(rule, sheet), self._named_for(rule)
        self.found.append(Candidate(rule, sheet, profile, named_for, is_stated))
        return ""

    def _profile(self, rule: TableRule, sheet: TableSheet) -> ColumnProfile:
        name, first = posixpath.basename(rule.path).casefold(), self.survey.path(sheet.images[0])
        skipped = range(sheet.width) if _LIST_OF_CHECKSUMS.search(name) else sheet.image_columns
        gives_size = files.is_file(first) and str(files.info(first).size) in sheet.rows[0].cells
        is_list_of_sizes = gives_size or bool(_LIST_OF_SIZES.search(name))
        profile = ColumnProfile(sheet, self.draft.options, skipped, is_list_of_sizes)
        profile.take_named(rule.split_column, rule.present_column, *(rule.box_columns or ()))
        return profile

    @functools.cached_property
    def _wrapper(self) -> str:
        return posixpath.commonpath(self.survey.image_folders())

    def _named_for(self, rule: TableRule) -> frozenset[str]:
        """A folder that holds every image says nothing of a table in it, whatever it is called."""
        home, name = posixpath.split(rule.path)
        path = name if files.contains(home, self._wrapper) else rule.path
        return splits.all_mentioned_in(rule.sheet or "") or splits.all_mentioned_in(path)

    def _folder_meant(self, rule: TableRule, sheet: TableSheet) -> str | None:
        """The folder that bare names mean: the table's own, or the split that it usually labels.

        Competitions number train/ and test/ alike. They label train/, unless its folders do.
        """
        lookup, home = self._tables.lookup, posixpath.dirname(rule.path)
        cells = ["/".join(map(row.cell, sheet.image_columns)) for row in sheet.table.rows]
        paths = (cell for cell in cells if "/" in cell or "\\" in cell)
        if rule.ids_from or any(lookup.likeness(path) > 1 for path in paths):
            return None
        are_at_home = {image.startswith(f"{home}/") for image in sheet.images}
        if True in are_at_home:
            return f"{home}/" if False in are_at_home else None
        choices = {tuple(lookup.folders_with(cell)) for cell in cells} - {()}
        if not any(len(set(map(self.split_of, each))) > 1 for each in choices):
            return None
        is_about_classes = sum(all(map(self.classes_in, x)) for x in choices) > len(choices) / 5
        folders, named_for = sorted(set().union(*choices)), self._named_for(rule)
        folders = prefer(folders, lambda each: self.split_of(each) in named_for)
        folders = prefer(folders, lambda each: bool(self.classes_in(each)) == is_about_classes)
        folders = prefer(folders, lambda each: self.split_of(each) == "train")
        return f"{common}/" if (common := posixpath.commonpath(folders)) else None

    def _add_by_ids(self, key: Candidate) -> None:
        """Adds the tables that go by the ids which the table `key` gives the images.

        Both must have the very same ids, since those of classes are often among those of images.
        """
        home, ids = posixpath.dirname(key.rule.path), set(key.sheet.table.column(0))
        by_chance = (x for x in self.found if x.sheet.image_columns == (0,) and not x.is_stated)
        for name in [*self.unmatched, *(x.rule.path for x in by_chance if not x.rule.ids_from)]:
            reason = f"Its first column has the very ids that {tidy(key.rule.path)} gives."
            rule = TableRule(path=name, ids_from=key.rule.path, image_column="1", reason=reason)
            tables = self._tables.parsed(rule) if posixpath.dirname(name) == home else []
            if len(tables) != 1 or set(tables[0].column(0)) != ids:
                continue
            if (
                len({heading_key(each.heading(0)) for each in (tables[0], key.sheet.table)} - {""})
                < 2
            ):
                self.found = [each for each in self.found if each.rule.path != name]
                self.unmatched.pop(name, None)
                self._add_table(rule, tables[0], is_stated=False)
        if any(each.rule.ids_from == key.rule.path for each in self.found):
            self.found.remove(key)


def _filled(rule: TableRule, **values: Any) -> TableRule:
    """The rule with those of the values that it does not state already."""
    return rule.completed_by(dataclasses.replace(rule, **values))


def _is_key(each: Candidate) -> bool:
    sheet = each.sheet
    is_pairs = sheet.width == 2 and sheet.image_columns == (1,) and not sheet.fault
    return is_pairs and not each.is_stated and len(set(sheet.cells(0))) == len(sheet.rows)


def _holds_predictions(table: Table) -> bool:
    header = table.header
    is_framed = len(header) > 2 and (header[0], header[-1]) == ("path", "error")
    return is_framed and not set(header).isdisjoint(_PREDICTED)


def _as_predictions(rule: TableRule, table: Table) -> TableRule:
    return _filled(
        rule,
        guarded=True,
        image_column="path",
        label_column=next(filter(table.header.__contains__, _PREDICTED)),
        train_only=True,
        reason="`pixelgate predict` wrote it, so its labels can train a model but not score one.",
    )
