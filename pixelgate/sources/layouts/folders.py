"""Reads an image folder."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence

from pixelgate.core import progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.core.threads import in_groups
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.annotations.base import Offer
from pixelgate.sources.annotations.offers import find_offers
from pixelgate.sources.example import Example, Part
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.base import Contents, Layout, Reading
from pixelgate.sources.layouts.folder_tables import label_from_tables
from pixelgate.sources.layouts.folder_tree import Tree, find_tree
from pixelgate.sources.pictures.kinds import ImageFile, Picture, Unusable
from pixelgate.sources.survey import Survey
from pixelgate.sources.tables.label_files import LabelFinder
from pixelgate.sources.text import tidy
from pixelgate.sources.writing.outline import Outline

_TASK_FILES, _TASK_BYTES = 2000, 1 << 26


class ImageFolder(Layout):
    kind = "images"

    @classmethod
    def recognise(cls, contents: Contents) -> ImageFolder | None:
        return cls(contents.folder) if contents.images else None

    def read(self, job: Job) -> Reading:
        survey = Survey(self.path)
        if offers := find_offers(survey, job.options):
            asked = [each for each in offers if each.task == job.options.task]
            return self._annotated(survey, (asked or offers)[0], offers)
        tree = find_tree(survey.image_folders())
        finder = label_from_tables(tree, survey, job)
        is_labelled = finder.labels or any(branch.class_names for branch in tree.branches)
        left_out = [*tree.left_out, *(tree.unlabelled_folders() if is_labelled else ())]
        warnings = [*tree.warnings, *finder.warnings]
        if skipped := sum(1 for folder in left_out for _ in survey.images(folder)):
            warnings.append(_unlabelled(left_out, skipped))
        count = sum(1 for _ in survey.images()) - skipped
        outline = Outline(
            source_kind=self.kind,
            layout="an image folder",
            task=None if finder.labels else TaskName.CLASSIFY,
            origins=_origins(tree, set(left_out)),
            warnings=warnings,
            skipped=len(survey) - count,
        )
        return Reading(_parts(_examples(survey, tree, finder, set(left_out)), count), outline)

    def _annotated(self, survey: Survey, offer: Offer, offers: Sequence[Offer]) -> Reading:
        found = offer.read()
        masks = {folder for each in offers for folder in each.mask_folders}
        examples: list[Example[Picture]] = []
        origins = {}
        for _, name, size in survey.images():
            folder, problem = name.rpartition("/")[0], found.problems.get(name)
            if folder in masks or name in found.used or not (problem or name in found.targets):
                continue
            split = found.splits.get(name) or splits.mentioned_in(folder) or "train"
            origins[split] = found.split_origins.get(split, f"{tidy(folder)}/")
            picture = Unusable(problem) if problem else ImageFile(survey.path(name), size)
            examples.append(Example(name, picture, split, found.targets.get(name)))
        outline = Outline(
            source_kind=self.kind,
            layout=offer.layout,
            origins=origins,
            warnings=found.warnings,
            classes=found.classes,
            legend=found.legend,
            usual_view=found.usual_view,
            skipped=len(survey) - len(examples),
        )
        return Reading(_parts(examples, len(examples)), outline)


def _examples(
    survey: Survey, tree: Tree, finder: LabelFinder, left_out: set[str]
) -> Iterator[Example[Picture]]:
    branch_of = {folder: branch for branch in tree.branches for folder in branch.classes}
    unlabelled = Unusable(f"has no label in {tidy(', '.join(finder.used))}")
    with contextlib.closing(survey):
        for key, name, size in survey.images():
            folder = name.rpartition("/")[0]
            if folder in left_out:
                continue
            branch = branch_of[folder]
            label = (
                finder.labels.get(key) if branch.is_labelled_by_table else branch.classes[folder]
            )
            is_missed = branch.is_labelled_by_table and label is None
            picture = unlabelled if is_missed else ImageFile(survey.path(name), size)
            yield Example(name, picture, branch.split, label)


def _parts(examples: Iterable[Example[Picture]], count: int) -> Iterator[Part[Picture]]:
    progress.expect(count)
    for group in in_groups(examples, lambda each: each.picture.size, _TASK_FILES, _TASK_BYTES):
        yield functools.partial(iter, group)


def _origins(tree: Tree, left_out: set[str]) -> dict[str, str]:
    origins = collections.defaultdict(list)
    for branch in tree.branches:
        if branch.classes.keys() - left_out:
            origins[branch.split].append(branch.origin)
    return {split: ", ".join(each) for split, each in origins.items()}


def _unlabelled(folders: Sequence[str], count: int) -> Finding:
    return Finding(
        Code.UNLABELLED_IMAGES,
        f"{count:,} images have no label or lie in no split, and were skipped: those in "
        f"{listed(f'{tidy(folder)}/' if folder else 'the top folder' for folder in folders)}.",
        "move them into class folders, or label them with `pixelgate predict`.",
        count,
    )
