"""Reads an image folder, whose splits and classes are settled once its files are verified."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.core.threads import in_groups
from pixelgate.schemas.fields.label import sorted_classes
from pixelgate.sources.example import Example, Part
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.base import Contents, Layout, Reading
from pixelgate.sources.layouts.folder_tables import label_from_tables
from pixelgate.sources.layouts.folder_tree import Tree, find_tree
from pixelgate.sources.pictures.kinds import FileInFolder, Picture
from pixelgate.sources.text import tidy
from pixelgate.sources.writing import planning
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline

_TASK_FILES, _TASK_BYTES = 2000, 1 << 26


class ImageFolder(Layout):
    kind = "images"

    @classmethod
    def recognise(cls, contents: Contents) -> ImageFolder | None:
        return cls(contents.folder) if contents.images else None

    def read(self, job: Job) -> Reading:
        return Reading(self._parts(), functools.partial(self._outline, job))

    def _parts(self) -> Iterator[Part[Picture]]:
        total = 0
        found = files.walk(self.path)
        for members in in_groups(found, lambda file: file.size, _TASK_FILES, _TASK_BYTES):
            total += len(members)
            yield functools.partial(_examples, self.path, members)
        progress.expect(total)

    def _outline(self, job: Job, catalog: Catalog) -> Outline:
        if not catalog.sound():
            planning.accepted_rejections(catalog, job.options)  # Says what is wrong with each.
        tree = find_tree(catalog.image_folders())
        for branch in tree.branches:
            for folder, name in branch.classes.items():
                catalog.place(folder, branch.split, name)
        warnings = [*tree.warnings, *label_from_tables(self.path, tree, catalog, job)]
        found = catalog.classes()
        left_out = [*tree.left_out, *(tree.unlabelled_folders() if found else ())]
        if skipped := sum(map(catalog.skip, left_out)):
            warnings.append(_unlabelled(left_out, skipped))
        classes = job.class_order(sorted_classes(found)) if found else ()
        return Outline(self.kind, classes, _origins(tree, set(left_out)), warnings)


def _examples(folder: str, members: Sequence[files.FileInfo]) -> Iterator[Example[Picture]]:
    return (Example(file.name, FileInFolder(folder, file)) for file in members)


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
