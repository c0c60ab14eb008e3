"""Gathers what a folder says of its images' targets and splits, and asks each source in order."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Collection

from pixelgate.core import files
from pixelgate.core.errors import Finding
from pixelgate.sources import splits
from pixelgate.sources.annotations.base import Annotations
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.folders import file_names, labelling
from pixelgate.sources.layouts.folders.annotated import Offers
from pixelgate.sources.layouts.folders.class_folders import ClassFolders
from pixelgate.sources.layouts.folders.class_lists import ClassLists
from pixelgate.sources.layouts.folders.images import Images
from pixelgate.sources.layouts.folders.splitting import PathSplits, Splitting
from pixelgate.sources.layouts.folders.targets import Targets
from pixelgate.sources.layouts.folders.tree import find_tree
from pixelgate.sources.layouts.folders.unused_files import find_companions, find_unused
from pixelgate.sources.options import COLUMN_OPTIONS
from pixelgate.sources.survey import Survey
from pixelgate.sources.tables.facts import Facts, Image, may_be_table, read_facts


@dataclasses.dataclass(frozen=True, kw_only=True)
class Verdict:
    images: Images
    targets: Targets
    splitting: Splitting
    facts: Facts
    annotations: Annotations | None
    unused_files: list[str]
    warnings: list[Finding]
    goes_by_folder: bool  # Whether all the images of a folder have one split and one target.


def weigh(survey: Survey, job: Job) -> Verdict:
    return _Evidence(survey, job).verdict()


class _Evidence:
    def __init__(self, survey: Survey, job: Job) -> None:
        self._survey, self._job, self._options = survey, job, job.options
        self._offers = Offers(survey, job.options)
        self._images = Images(survey, self._offers.mask_folders, self._offers.used)
        self._class_lists = ClassLists(survey, self._offers.used, job)
        self._companions = find_companions(survey)
        self._corrections = _corrections_within(survey.root, job.options.corrections)
        self._tables = self._possible_tables()
        self._tree = find_tree(self._images.folders(), self._has_other_labels())
        self._folders = ClassFolders(self._tree)
        self._paths = PathSplits(self._images, self._tree)

    def _possible_tables(self) -> list[str]:
        # A list with a name for every image may be their labels.
        count = self._survey.count_images()
        of_classes = {each.file for each in self._class_lists.lists if len(each.by_id) < count}
        taken = {*self._companions, *of_classes, *self._corrections}
        others = (name for _, name, _ in self._survey.others())
        return [name for name in others if may_be_table(name) and name not in taken]

    def _has_other_labels(self) -> bool:
        is_told = bool(self._options.label_column or self._options.label_pattern)
        has_table = any(
            splits.mentioned_in(posixpath.basename(each)) == "train" for each in self._tables
        )
        return is_told or has_table or self._offers.has_choice

    def verdict(self) -> Verdict:
        annotations, targets, facts = self._annotated() or self._labelled()
        splitting = Splitting(
            self._images, self._tree, self._paths, annotations, facts, self._options
        )
        unused = find_unused(
            self._survey,
            {*self._offers.used, *facts.used, *targets.used, *self._corrections},
            self._companions,
            {*self._class_lists.unreadable, *(each.file for each in self._class_lists.lists)},
        )
        warnings = [*targets.warnings, *facts.warnings, *unused.warnings]
        by_image = (
            facts.labels, facts.splits, self._offers.used, self._offers.mask_folders, annotations,
            self._paths.is_by_name, self._options.label_pattern,
        )  # fmt: skip
        return Verdict(
            images=self._images,
            targets=targets,
            splitting=splitting,
            facts=facts,
            annotations=annotations,
            unused_files=unused.names,
            warnings=warnings,
            goes_by_folder=not any(by_image),
        )

    def _annotated(self) -> tuple[Annotations, Targets, Facts] | None:
        """Without a flag that asks for them, annotations yield to class folders and to labels."""
        offers = self._offers
        yields = self._folders.outrank_annotations and not offers.outrank_folders
        if not offers.has_choice or yields:
            return None
        also_read = offers.tables_of_labels or offers.flagged_tables
        wants_labels = bool(offers.tables_of_labels) or not (offers.is_asked or also_read)
        facts = self._facts(offers.used - also_read, wants_labels)
        if facts.labels:
            return None
        annotations, targets = offers.take(self._folders)
        warnings = [*targets.warnings, *labelling.unused_labels(facts.refusal)]
        return annotations, dataclasses.replace(targets, warnings=warnings), facts

    def _labelled(self) -> tuple[None, Targets, Facts]:
        # The lists of splits and the tables that go with annotations may hold for labels too.
        annotation_files = {
            name
            for name in self._offers.used
            if not name.lower().endswith((".csv", ".tsv"))
            and not (name.endswith(".txt") and splits.mentioned_in(posixpath.basename(name)))
        }
        pattern = self._options.label_pattern
        facts = self._facts(annotation_files, wants_labels=not pattern)
        if pattern:
            targets = file_names.by_pattern(self._images, pattern)
        else:
            targets = labelling.Labelling(
                self._images, self._tree, self._folders, facts, self._class_lists, self._options
            ).targets()
        warnings = [*targets.warnings, *self._offers.declined()]
        return None, dataclasses.replace(targets, warnings=warnings), facts

    def _facts(self, used: Collection[str], wants_labels: bool) -> Facts:
        tables = [name for name in self._tables if name not in used]
        if not (tables or any(getattr(self._options, name) for name in COLUMN_OPTIONS)):
            return Facts()
        images = (
            Image(each.key, each.name, self._tree.split_of(each.folder)) for each in self._images
        )
        classes = self._folders.names.union(self._job.curated.classes if self._job.curated else ())
        return read_facts(self._survey.root, tables, images, self._options, classes, wants_labels)


def _corrections_within(root: str, path: str | None) -> list[str]:
    """The name of the file that --corrections gives, if it lies in the source."""
    if path and files.contains(root, files.absolute(path)):
        return [files.absolute(path).removeprefix(files.join(root, ""))]
    return []
