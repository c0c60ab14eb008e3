"""Drafts the plan of a folder of image files, by weighing all that it says of them."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import posixpath
import re
from collections.abc import Collection, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.class_names import is_class_list
from pixelgate.sources.draft import groups, unused, words
from pixelgate.sources.draft.annotations import Offers
from pixelgate.sources.draft.class_lists import class_lists_among
from pixelgate.sources.draft.folders import patterns
from pixelgate.sources.draft.folders.class_folders import ClassFolders
from pixelgate.sources.draft.folders.labelling import Labelling
from pixelgate.sources.draft.folders.tree import Tree, find_tree, literal
from pixelgate.sources.draft.layout import Contents, Layout
from pixelgate.sources.draft.tables import TableDraft
from pixelgate.sources.guesses import Draft, undecided
from pixelgate.sources.job import Job
from pixelgate.sources.options import ARRAY_OPTIONS, LOCATING_OPTIONS, PATTERN_OPTIONS
from pixelgate.sources.read.folder import FolderReader
from pixelgate.sources.read.parquet import embedded_class_lists
from pixelgate.sources.read.paths import PathRules, found_in, require_match
from pixelgate.sources.read.reading import Reading
from pixelgate.sources.read.tables import LabelCells, Tables
from pixelgate.sources.survey import Survey, SurveyImages, shown
from pixelgate.sources.tables.files import is_named_as_table, may_be_table
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.targets.labels import names_in
from pixelgate.sources.text import tidy

_START = re.compile(r"(?P<flags>(\(\?[a-z]+\))*)(?P<anchor>\^?)")


class ImageFolder(Layout):
    kind = "images"

    @classmethod
    def recognise(cls, contents: Contents) -> ImageFolder | None:
        return cls(contents.folder) if contents.images else None

    def read(self, job: Job) -> Reading:
        of_files = set(LOCATING_OPTIONS).difference(ARRAY_OPTIONS)
        job.options.refuse_other_than(of_files, "image files")
        with contextlib.ExitStack() as on_error:
            survey = Survey(self.path, job.options.exclude)
            on_error.callback(survey.close)
            folder = _FolderDraft(survey, job)
            draft, layout = folder.draft, folder.choose_targets()
            if "exclude" in draft.guesses:
                survey.exclude(draft.guesses["exclude"].value)
            reader = FolderReader(survey, draft.options, job.known_classes)
            unused_files = folder.report_unused(reader.used, reader.has_targets)
            reading = reader.reading(layout).drafted_by(draft, unused_files)
            if not job.dry_run:
                reader.save_unlabelled(job.out)
            on_error.pop_all()
        return reading


class _FolderDraft:
    def __init__(self, survey: Survey, job: Job) -> None:
        options = job.options
        self._survey, self._job, self.draft = survey, job, Draft(options)
        self._offers = offers = Offers(survey, options)
        in_folders = (x.name for folder in offers.mask_folders for x in survey.images(folder))
        self._images = SurveyImages(survey, {*offers.used, *in_folders})
        for option in PATTERN_OPTIONS:
            if pattern := getattr(options, option):
                require_match(option, pattern, self._images.names())
        self._companions = unused.find_companions(survey)
        self._accounted_for = {*offers.used, *_corrections_in(survey.root, job)}
        lists = (x.name for x in survey.others() if is_class_list(x.name))
        self._list_files = [name for name in lists if name not in offers.used]
        names = self._possible_tables()
        has_table = any(splits.mentioned_in(posixpath.basename(x)) == "train" for x in names)
        is_told = bool(options.label_column or options.label_pattern)
        self._has_other_labels = is_told or has_table or offers.has_choice
        self._look_at(self._images.folders())
        self._tables = TableDraft(
            survey,
            Tables(self._images, options),
            self.draft,
            self._tree.split_of,
            self._folders.names.union(job.curated_classes),
        )
        self._tables.add([*(rule.path for rule in options.tables), *names])
        if pools := _find_pools(self._images, self._tree, self._tables.predictions, job):
            self._look_at([each for each in self._images.folders() if each not in pools])

    def _look_at(self, folders: list[str]) -> None:
        self._tree = find_tree(folders, PathRules.of(self.draft.options), self._has_other_labels)
        self._folders = ClassFolders(self._tree)

    def _possible_tables(self) -> list[str]:
        """The files that may be tables, such as a list of classes with a name for every image."""
        count, offers, options = self._survey.count_images(), self._offers, self.draft.options
        unstated = dataclasses.replace(options, class_list=None)
        lists = class_lists_among(self._survey.root, self._list_files, unstated)
        of_classes = {each.file for each in lists if len(each.by_id) < count}
        taken = {*self._companions, *of_classes, *self._accounted_for, options.class_list}
        taken -= offers.tables_of_labels
        others = (each.name for each in self._survey.others())
        # Where the plan names the annotations, nothing has shown which lists are another format's.
        names = filter(is_named_as_table, others) if options.annotation_files else others
        return [name for name in names if may_be_table(name) and name not in taken]

    def choose_targets(self) -> str:
        """Gives the layout's name. Unasked, annotations yield to class folders and to labels."""
        offers, tables, draft = self._offers, self._tables, self.draft
        yields = self._folders.outrank_annotations and not offers.outrank_folders
        may_be_annotated = offers.has_choice and not yields
        if not may_be_annotated:
            tables.add(filter(_may_hold_for_labels, sorted(offers.used)))
        patterns.draft_splits(draft, self._images, self._tree)
        is_taken = may_be_annotated and offers.is_asked
        may_guess = not (is_taken or draft.options.label_pattern)
        are_all_found = not (may_be_annotated and offers.flagged_tables)
        cells = tables.choose(may_guess, are_all_found)
        if is_taken or (may_be_annotated and not any(cells.by_image.values())):
            layout = self._take_annotations()
        else:
            offers.decline(draft)
            labelling = Labelling(self._images, self._tree, draft, self._job)
            root, embedded = self._survey.root, embedded_class_lists(self._survey)
            naming_images = {each.rule.path for each in tables.found}
            names = (name for name in self._list_files if name not in naming_images)
            lists = class_lists_among(root, names, draft.options, embedded)
            layout = labelling.choose(tables, cells, lists)
            self._accounted_for.update(labelling.agreeing_lists)
        groups.from_paths(draft, self._images, self._job.precedent.guesses.get("group_pattern"))
        return layout

    def _take_annotations(self) -> str:
        _, layout = self._offers.take(self.draft)
        self._tables.add(sorted(self._offers.flagged_tables))
        self._tables.state(takes_labels=False)
        if (folders := self._folders).names and not folders.are_containers:
            message = (
                f"The folders {listed(sorted(folders.names))} are not taken as classes, since the "
                "images have annotations."
            )
            fix = "if they are classes, give --task classify."
            self.draft.warnings.append(
                Finding(Code.FOLDERS_NOT_CLASSES, message, fix, len(folders.names))
            )
        return layout

    def report_unused(self, used: Collection[str], has_targets: bool) -> list[str]:
        """Gives the first of the files that nothing was taken from. Raises DataError."""
        accounted_for = {*used, *self._accounted_for, *self._tables.report_unused(has_targets)}
        names = (x.name for x in self._survey.others() if x.name not in accounted_for)
        found = unused.files(self._survey.root, names, self._companions)
        self.draft.warnings += found.warnings
        if not has_targets:
            unread = [*self._tables.with_shapes, *found.may_hold_targets]
            unused.require_none_with_targets(self.draft, unread)
        return found.names


def _may_hold_for_labels(name: str) -> bool:
    """The tables, and the lists of splits, that go with annotations."""
    is_list = name.endswith(".txt") and splits.mentioned_in(posixpath.basename(name))
    return bool(is_list) or name.lower().endswith((".csv", ".tsv"))


def _corrections_in(root: str, job: Job) -> list[str]:
    """The name of the corrections file, if it lies in the source."""
    path = files.absolute(job.options.corrections) if job.options.corrections else ""
    return [files.relative(path, root)] if files.contains(root, path) else []


def _find_pools(images: SurveyImages, tree: Tree, predicted: LabelCells, job: Job) -> set[str]:
    """The folders whose images a model has labelled, and that are named for none of its classes.

    Raises DataError where a folder may be either. A plan's pattern outlives the folders that it was
    drafted for, so it does not settle that for one that is new.
    """
    answers = {name for label in set(predicted.by_image.values()) for name in names_in(label)}
    classes = list(dict.fromkeys([*job.known_classes, *sorted(answers)]))
    keys = set(map(class_key, classes))
    covered = images.folders_mostly_in(predicted.by_image) if answers else set()
    pools = {x for x in covered if keys.isdisjoint(map(class_key, tidy(x).split("/")))}
    if (pattern := job.options.label_pattern) and classes:
        labels = {x: found_in(re.compile(pattern), f"{x}/a") for x in images.folders()}
        doubtful = {
            folder: label
            for folder, label in labels.items()
            if label and class_key(label) not in keys
            if folder in pools or words.is_by_product(label) or splits.is_plain_split(label)
        }
        if doubtful:
            raise _classes_or_pools([*classes, *doubtful.values()], doubtful, pattern)
    elif pattern is None and covered - pools:
        unlike = [x for x in pools if x and not any(map(words.may_be_pool, x.split("/")))]
        if unlike and any(branch.class_names & answers for branch in tree.branches):
            new = (tidy(folder).rpartition("/")[2] for folder in sorted(unlike))
            raise _classes_or_pools([*classes, *new], pools, words.INNERMOST_PATTERN)
    return pools


def _classes_or_pools(classes: Sequence[str], folders: Collection[str], pattern: str) -> Exception:
    barred = "|".join(f"{literal(each)}/" for each in sorted(folders))
    without = _START.sub(
        lambda start: f"{start['flags']}^(?!{barred}){'' if start['anchor'] else '.*?'}", pattern, 1
    )
    line = f"classes: {json.dumps(list(dict.fromkeys(classes)), ensure_ascii=False)}"
    return undecided(
        f"{shown(sorted(folders))} may be new classes, or hold images of any class.",
        {"If they are classes": line, "If not": ("label_pattern", without)},
    )
