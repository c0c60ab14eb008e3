"""Drafts the tables' splits, puts their rules in the plan, and accounts for those with none."""

from __future__ import annotations

import collections
import dataclasses
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.draft import groups, roles, unused
from pixelgate.sources.draft.columns import flagged_columns, has_corners
from pixelgate.sources.draft.tables import labelling
from pixelgate.sources.draft.tables.finding import Candidate, Candidates
from pixelgate.sources.options import COLUMN_OPTIONS, ConvertOptions
from pixelgate.sources.read.sheets import require_columns
from pixelgate.sources.read.tables import LabelCells, columns_for, stated_splits
from pixelgate.sources.tables.files import is_named_as_table
from pixelgate.sources.targets.labels import SHAPES
from pixelgate.sources.text import tidy

_Claims = Mapping[Candidate, str | None]  # The split that each list is named for.


class TableDraft(Candidates):
    """The labels are chosen first, and are stated only if nothing outranks them."""

    refusal: DataError | None = None  # Due only if labels are needed from tables.

    @property
    def predictions(self) -> LabelCells:
        return self.labels_of(each for each in self.found if each.rule.train_only)

    @property
    def may_label(self) -> bool:
        return any(column.may_label for each in self.found for column in each.profile.free)

    @property
    def heading(self) -> str:
        """That of the first table's label column."""
        titles = (",".join(map(x.sheet.title, self.label_columns(x))) for x in self.found)
        return next(filter(None, titles), "")

    def choose(self, may_guess_labels: bool, are_all_found: bool) -> LabelCells:
        """Drafts the splits, and gives the labels that the tables would give."""
        options = self.draft.options
        if any(getattr(options, option) for option in COLUMN_OPTIONS):
            for name, error in self.errors.items():  # It may be the table that a flag is meant for.
                if is_named_as_table(name) or not self.found:
                    raise error
            if are_all_found:
                require_columns([each.sheet for each in self.found], options)
        _draft_split_rules(self)
        if not are_all_found and options.label_column:  # It names the classes of boxes.
            return LabelCells()
        try:
            cells = labelling.draft_label_rules(self, may_guess_labels)
            if may_guess_labels and options.label_column != "":
                self._require_labels(cells)
        except DataError as error:
            if options.label_column or any(each.rule.label_column for each in self.found):
                raise
            self.refusal = error
            for each in self.found:
                each.label_rule = {}
            return LabelCells()
        return cells

    def _require_labels(self, cells: LabelCells) -> None:
        """Refuses tables that were surely meant to give labels, where images lack them."""
        if self.errors:
            lacking = {x.folder for x in self.survey.images() if x.name not in cells.by_image}
            if not (cells.by_image and all(map(self.classes_in, lacking))):
                raise next(iter(self.errors.values()))
        if not (cells.by_image or any(map(self._is_used, self.found))):
            for name in filter(is_named_as_table, self.unmatched):
                raise DataError(
                    f"{tidy(name)!r} gives none of the images a label, since it "
                    f"{self.unmatched[name]}. It needs a column of their file names and a column "
                    "of labels; to go without it, give --exclude."
                )

    def _is_used(self, each: Candidate) -> bool:
        rule = each.rule
        has_role = each.is_stated or rule.label_column or rule.split_column or rule.split
        return bool(has_role or any(map(each.sheet.find, flagged_columns(self.draft.options))))

    def state(self, takes_labels: bool) -> None:
        """Puts the rules in the plan, with their label columns if `takes_labels`."""
        for each in self.found:
            profile, numbers = each.profile, self.label_columns(each)
            profile.labels = [column for column in profile.columns if column.number in numbers]
            if takes_labels:
                each.state(**each.label_rule)
            profile.take(*profile.labels, *profile.named(each.rule.present_column))
            profile.take(*(profile.columns if each.rule.train_only else ()))
        groups.from_columns([x.profile for x in self.found if not x.sheet.fault], self.draft)
        self.draft.describe_table(*(each.rule for each in self.found if self._is_used(each)))

    def report_unused(self, has_targets: bool) -> set[str]:
        """Warns of the tables and columns that were not used. Gives the files that it covers."""
        sound = (each for each in self.found if not each.sheet.fault)
        read = {x for x in sound if self._is_used(x) or x.label_rule or x.is_list or self.refusal}
        faults = {name: error.message for name, error in self.errors.items()}
        faults |= {x.rule.path: x.sheet.fault for x in self.found if x.sheet.fault}
        reasons = {
            name: f"cannot be read: {fault.rstrip('.')}"
            for name, fault in faults.items()
            if not self.refusal or fault != self.refusal.message
        }
        passed_over = [x for x in self.found if x.why_no_labels and x.rule.path not in faults]
        reasons |= self._reasons((each for each in passed_over if each not in read), has_targets)
        bare = [x for x in self.found if x.named_for == {"train"} and not x.profile.columns]
        if len(bare) > 1 and not has_targets:  # As cat_train.txt and dog_train.txt are.
            reasons |= {x.rule.path: "only names images, though perhaps of one class" for x in bare}
        profiles = (x.profile for x in self.found if x in read and not _lists_shapes(x))
        self.draft.warnings += [*unused.tables(reasons), *unused.columns(profiles)]
        return {*reasons, *faults, *(each.rule.path for each in (*read, *passed_over))}

    def _reasons(
        self, passed_over: Iterable[Candidate], has_targets: bool
    ) -> Iterator[tuple[str, str]]:
        """The files from which someone might have expected labels, and why each gave none."""
        for each in passed_over:
            titles = [column.title for column in each.profile.notable]
            if titles or is_named_as_table(each.rule.path) or not has_targets:
                columns = f" (its columns: {listed(titles, 12)})" if titles else ""
                yield each.rule.path, each.why_no_labels + columns
        for name, reason in self.unmatched.items():
            is_missed = "label" in posixpath.basename(name).casefold() and not has_targets
            if is_named_as_table(name) or is_missed or "names none" not in reason:
                yield name, reason

    @property
    def with_shapes(self) -> list[str]:
        """The tables that have boxes, points or run lengths in columns that were not used."""
        return [
            tidy(each.rule.path)
            for each in self.found
            if has_corners(each.sheet) or any(x.content == SHAPES for x in each.profile.free)
        ]


def _lists_shapes(each: Candidate) -> bool:
    """Whether a table's columns are about boxes or masks."""
    return each.rule.has_shapes or (has_corners(each.sheet) and not each.rule.label_column)


def _draft_split_rules(tables: Candidates) -> None:
    """Drafts the splits. Raises DataError where it is not clear how a column gives them."""
    draft = tables.draft
    sound = [
        x for x in tables.found if not (x.sheet.fault or x.rule.train_only or x.rule.has_shapes)
    ]

    def is_divided() -> bool:
        named = (x.named_for for x in tables.found if not roles.ABOUT_SPLITS.search(x.base_name))
        in_folders = {tables.split_of(folder) for each in tables.found for folder in each.folders}
        return not {"eval", "test"}.isdisjoint(in_folders.union(*named))

    for each in sound:
        taken = len(each.profile.taken)
        if each.rule.split_column is not None:
            roles.state_codes(each.sheet, each.rule.split_column, draft)
        elif title := roles.choose_splits(each.profile, draft, each.named_for, is_divided):
            each.state("A column names the splits.", split_column=title)
        elif len(each.profile.taken) > taken and roles.ABOUT_SPLITS.search(each.base_name):
            each.named_for = frozenset()  # "eval_partition" is not all eval.
    with_column = {x for x in sound if columns_for("split_column", x.listing, draft.options)}
    lists = [x for x in sound if x.named_for and x not in with_column and x.rule.split is None]
    _choose_lists(tables, lists, bool(with_column))


def _choose_lists(tables: Candidates, lists: Sequence[Candidate], has_column: bool) -> None:
    families = collections.defaultdict(list)  # Such as train1.txt and val1.txt.
    for each in lists:
        families[splits.decoration_of(posixpath.splitext(each.rule.path)[0])].append(each)
        each.is_list = True
    claims, options = _claims(families, has_column), tables.draft.options
    if _are_alternative_folds(families.values(), claims, options):
        tables.draft.warnings.append(_alternative_folds(families.values()))
        tests = (each for each in lists if claims[each] == "test")  # All folds may share one.
        lists = [x for x in tests if not any(_overlap([x, y], claims, options) for y in claims)]
    for each in lists:
        in_folders = set(map(tables.split_of, each.folders))
        is_narrowed = len(each.named_for) > 1 and in_folders <= each.named_for
        if claims[each] and not is_narrowed:
            each.state("It is named for a split.", split=claims[each])


def _claims(families: Mapping[tuple[str, ...], Sequence[Candidate]], has_column: bool) -> _Claims:
    """A competition's train.csv gives way to a column or to lists that go on to divide it."""
    claims = {each: _split_of_list(each) for family in families.values() for each in family}
    are_divided = any({claims[each] for each in own} > {"train"} for own in families.values())
    for words, family in families.items():
        is_alone = {claims[each] for each in family} == {"train"}
        if not any(map(str.isdecimal, words)) and (has_column or (are_divided and is_alone)):
            claims |= {each: splits.TRAIN_OR_EVAL for each in family if claims[each] == "train"}
    return claims


def _split_of_list(each: Candidate) -> str | None:
    if splits.named_by(posixpath.splitext(each.base_name)[0]) == "test":  # As "test-dev" is.
        return "test"
    if each.named_for == {"train", "eval"}:
        return splits.TRAIN_OR_EVAL
    return next(iter(each.named_for)) if len(each.named_for) == 1 else None


def _are_alternative_folds(
    families: Collection[Sequence[Candidate]], claims: _Claims, options: ConvertOptions
) -> bool:
    """Whether several families list one split, and only the families together disagree."""
    named = [claim for family in families for claim in {claims[each] for each in family}]
    return (
        len(named) > len(set(named))
        and _overlap(claims, claims, options)
        and not any(_overlap(family, claims, options) for family in families)
    )


def _overlap(lists: Iterable[Candidate], claims: _Claims, options: ConvertOptions) -> bool:
    listings = ((dataclasses.replace(x.rule, split=claims[x]), x.sheet) for x in lists)
    _, _, overlaps = stated_splits(listings, options).settled()
    return bool(overlaps)


def _alternative_folds(families: Iterable[Sequence[Candidate]]) -> Finding:
    choices = [" + ".join(each.sheet.name for each in family) for family in families]
    return Finding(
        Code.UNUSED_SPLITS,
        f"The lists divide the images in several ways, so no fold was used: {listed(choices, 4)}.",
        "to use one, leave the other lists out with --exclude.",
        len(choices),
    )
