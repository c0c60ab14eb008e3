"""Compares the labels of a table with the class folders of the same images."""

from __future__ import annotations

import collections
from collections.abc import Mapping

from pixelgate.sources.layouts.folders.class_folders import ClassFolders
from pixelgate.sources.layouts.folders.class_lists import ClassLists
from pixelgate.sources.layouts.folders.images import Images
from pixelgate.sources.layouts.folders.tree import Branch, Tree
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.targets.labels import Label


class Comparison:
    def __init__(
        self, images: Images, tree: Tree, folders: ClassFolders, labels: Mapping[int, Label]
    ) -> None:
        self._classes = folders.names
        self.branches: set[Branch] = set()  # Those in which the table labels an image.
        self.labels_outside: set[Label] = set()  # Those of the splits without class folders.
        self._pairs: collections.Counter[tuple[str, Label]] = collections.Counter()
        for image in images if labels else ():
            label, branch = labels.get(image.key), tree.branch_of.get(image.folder)
            if label is None or branch is None:
                continue
            self.branches.add(branch)
            if branch not in folders.branches:
                self.labels_outside.add(label)
            elif name := folders.by_folder.get(image.folder):
                self._pairs[name, label] += 1
        self.folders = {name for name, _ in self._pairs}  # Those in which it labels an image.
        self.differing = sum(count for pair, count in self._pairs.items() if not _is_same(*pair))
        self.mostly_differs = self.differing > self._pairs.total() / 2

    @property
    def renames(self) -> bool:
        """Whether each folder has one label of its own, which is not another folder's name."""
        labels = {label for _, label in self._pairs}
        return len(self._pairs) == len(labels) == len(self.folders) and all(
            _is_same(name, label) or label not in self._classes for name, label in self._pairs
        )

    def in_folders_spelling(self, class_lists: ClassLists) -> dict[Label, Label]:
        """The class of each of `labels_outside`. Is empty if they are labels of another kind."""
        if self.mostly_differs and not self.renames:
            return {}
        renamed = {label: name for name, label in self._pairs} if self.renames else {}
        spelling = {class_key(name): name for name in sorted(self._classes)}
        listed_as = class_lists.by_id(self.labels_outside)

        def as_class(label: Label) -> Label:
            if label in renamed or label in self._classes or not isinstance(label, str):
                return renamed.get(label, label)
            keys = map(class_key, (label, listed_as.get(label, label)))
            return next((spelling[key] for key in keys if key in spelling), label)

        classes = {label: as_class(label) for label in self.labels_outside}
        return classes if self._classes.intersection(classes.values()) else {}


def _is_same(name: str, label: Label) -> bool:
    only = label if isinstance(label, str) else label[0] if len(label) == 1 else ""
    return class_key(name) == class_key(only)
