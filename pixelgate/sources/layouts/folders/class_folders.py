"""Judges how far a tree's folders can be trusted as classes."""

from __future__ import annotations

import collections
import posixpath
import re
from collections.abc import Iterator, Mapping, Set

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.layouts.folders import names
from pixelgate.sources.layouts.folders.tree import Branch, Tree
from pixelgate.sources.tables.spelling import class_key

_ALSO_ADJECTIVES = ("valid", "dev")  # As beside "invalid" and "prod".
_IF_NO_CLASSES = (
    "if that is meant, say so with --task classify. If not, add a table of labels, or give "
    "--label-pattern for labels in the paths, or --masks for a folder of masks."
)


class ClassFolders:
    """The classes that the folders give, where nothing outranks them."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        several = [branch for branch in tree.branches if len(branch.class_names) > 1]
        telling = [each for each in several if not all(map(names.is_container, each.class_names))]
        # The classes of the splits that have several.
        self.names = {name for branch in telling or several for name in branch.class_names}
        self.are_containers = bool(several) and not telling
        self.are_serial = names.are_serial(self.names)
        # The branches whose folders are classes, even if one lone folder is all that they have.
        self.branches = {branch for branch in tree.branches if branch.class_names & self.names}
        self.by_folder = {
            folder: name
            for branch in tree.branches
            if branch in self.branches or self._has_lone_class(branch)
            for folder, name in branch.classes.items()
            if name is not None
        }

    def _has_lone_class(self, branch: Branch) -> bool:
        """Not so test/unknown/, val/images/, train/train/ and train_v2/."""
        if branch.split == "test" and self.names:
            return False
        return not any(
            names.is_container(name)
            or splits.named_by(name)
            or (branch.split and splits.mentioned_in(name) == branch.split)
            for name in branch.class_names
        )

    @property
    def recur_in_splits(self) -> bool:
        """Whether the splits have classes in common. Cities, videos and patients do not recur."""
        counts = collections.Counter(name for each in self.branches for name in each.class_names)
        return any(count > 1 for count in counts.values())

    @property
    def outrank_annotations(self) -> bool:
        """Not so images/ beside depth/, nor video1/ and video2/."""
        if any(map(names.is_container, self.names)) or all(map(names.is_recording, self.names)):
            return False
        return len(self.branches) == 1 or self.recur_in_splits

    def warnings(self, are_confirmed: bool) -> list[Finding]:
        """`are_confirmed` says that --task or a table bears out that the folders are the labels."""
        doubts = () if are_confirmed else (*self._strays(), *self._doubtful_names())
        return [*self._tree.class_warnings, *doubts, *self._deeper_folders(are_confirmed)]

    def _strays(self) -> Iterator[Finding]:
        """Refuses a folder among the classes that seems to hold images of any class."""
        like_splits = self._tree.like_splits
        strays = [name for name in like_splits if name.lower() not in _ALSO_ADJECTIVES]
        strays += sorted(filter(names.is_by_product, self.names))
        if strays and (classes := sorted(self.names.difference(strays))):
            bad, good = ("|".join(map(re.escape, each)) for each in (strays, classes))
            others = f"^(?!(?:.*/)?(?:{bad})/)(?:.*?/)??({good})/"
            raise DataError(
                f"{names.shown(strays)} would become classes, but may hold images of any class. "
                "If they are classes, give --task classify; to leave them out, give "
                f"{shell_flag('--label-pattern', others)}; or name the folder that holds the "
                "classes as the source."
            )
        if like_splits:
            yield Finding(
                Code.SPLIT_TAKEN_AS_CLASS,
                f"{listed(like_splits)} is taken as a class, because the folders beside it do not "
                "look like splits.",
                "if it is a class, say so with --task classify.",
            )

    def _doubtful_names(self) -> Iterator[Finding]:
        is_bare_serial = (
            self.are_serial and min(map(len, self.names)) > 2 and not self.recur_in_splits
        )
        # The tree has a warning of its own for a split among classes.
        containers = (name for name in self.names if splits.named_by(name) in (None, "train"))
        doubtful = sorted(self.names if is_bare_serial else filter(names.is_container, containers))
        if len(found := set(self.by_folder.values())) == 1:
            yield Finding(
                Code.DOUBTFUL_CLASSES,
                f"The folder {listed(found)} became the only class.",
                _IF_NO_CLASSES,
            )
        elif doubtful:
            yield Finding(
                Code.DOUBTFUL_CLASSES,
                f"The folders {listed(doubtful)} became classes, though they are named like "
                "parts of a dataset or kinds of file.",
                _IF_NO_CLASSES,
                len(doubtful),
            )

    def _may_only_wrap(self, classes_with: Mapping[str, Set[str]]) -> bool:
        """Whether the classes are parts or patients that hold the same folders, as 8863/0/ does."""
        shared = {inner for inner, outer in classes_with.items() if len(outer) > 1}
        are_numbers = all(map(str.isdecimal, self.names | shared)) and len(shared) < len(self.names)
        are_parts = self.are_containers or all(map(names.is_recording, self.names))
        return len(shared) > 1 and (are_parts or are_numbers)

    def _deeper_folders(self, are_confirmed: bool) -> Iterator[Finding]:
        """Of animal/cat/, and of 8863/0/ beside 8864/0/, but not of cat/2019/ and cat/2020/."""
        classes_with = collections.defaultdict(set)
        for folder, name in self.by_folder.items():
            classes_with[posixpath.basename(folder)].add(name)
        inside = collections.defaultdict(list)
        for folder, name in self.by_folder.items():
            last = posixpath.basename(folder)
            is_numbered = any(character.isdigit() for character in last)
            is_part = names.is_container(last) or names.are_serial([last])
            may_be_class = not is_numbered or (len(classes_with[last]) > 1 and not is_part)
            if class_key(last) != class_key(name) and may_be_class:
                inside[self._tree.branch_of[folder], name].append(folder)
        merged = [folder for own in inside.values() if len(own) > 1 for folder in own]
        if merged and not are_confirmed and self._may_only_wrap(classes_with):
            raise DataError(
                f"In folders such as {names.shown(merged, 3)}, either level may be the classes. "
                f"For the outer give --task classify, and for the inner {names.INNERMOST_FOLDER}."
            )
        if merged:
            yield Finding(
                Code.MERGED_FOLDERS,
                f"Folders inside the classes, such as {names.shown(merged, 3)}, are neither "
                "classes nor splits of their own.",
                f"to make classes of the innermost folders, give {names.INNERMOST_FOLDER}.",
                len(merged),
            )
