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
from pixelgate.sources.draft import words
from pixelgate.sources.draft.folders.tree import Branch, Tree, literal
from pixelgate.sources.guesses import undecided
from pixelgate.sources.rules import as_glob
from pixelgate.sources.survey import shown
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
        informative = [
            each for each in several if not all(map(words.is_container, each.class_names))
        ]
        # The classes of the splits that have several.
        self.names = {name for branch in informative or several for name in branch.class_names}
        self.are_containers = bool(several) and not informative
        self.are_recordings = bool(self.names) and all(map(words.is_one_group, self.names))
        self.are_serial = words.are_serial(self.names)
        # The branches whose folders are classes, even if one lone folder is all that they have.
        keys = set(map(class_key, self.names))
        self.branches = {x for x in tree.branches if keys & set(map(class_key, x.class_names))}
        self.by_folder = {
            folder: name
            for branch in tree.branches
            if branch in self.branches or self._has_lone_class(branch)
            for folder, name in branch.classes.items()
            if name is not None
        }

    def _has_lone_class(self, branch: Branch) -> bool:
        """Whether a split's only subfolder is a class. False for wrappers such as val/images/."""
        if branch.split == "test" and self.names:
            return False
        return not any(
            words.is_container(name)
            or splits.named_by(name)
            or (branch.split and splits.mentioned_in(name) == branch.split)
            for name in branch.class_names
        )

    @property
    def recur_in_splits(self) -> bool:
        """Whether the splits have classes in common. Cities, videos and patients do not recur."""
        counts = collections.Counter(
            class_key(x) for each in self.branches for x in each.class_names
        )
        return any(count > 1 for count in counts.values())

    @property
    def outrank_annotations(self) -> bool:
        """Whether the folders are surely classes. False for images/ beside depth/, or video1/."""
        if any(map(words.is_container, self.names)) or all(map(words.is_recording, self.names)):
            return False
        return len(self.branches) == 1 or self.recur_in_splits

    def warnings(self, are_confirmed: bool) -> list[Finding]:
        """Doubts about the folders, unless --task or a table has confirmed them as labels."""
        deeper = list(self._deeper_folders(are_confirmed))
        doubts = () if are_confirmed else (*self._strays(), *self._doubtful_names())
        return [*self._tree.class_warnings, *doubts, *deeper]

    def _strays(self) -> Iterator[Finding]:
        """Refuses a folder among the classes that seems to hold images of any class."""
        like_splits = self._tree.like_splits
        strays = [name for name in like_splits if name.lower() not in _ALSO_ADJECTIVES]
        strays += sorted(filter(words.is_by_product, self.names))
        if strays and self.names.difference(strays):
            others = " ".join(shell_flag("--exclude", f"{as_glob(x)[1:]}/") for x in strays)
            barred = "|".join(f"{literal(each)}/" for each in strays)
            later = shell_flag("--label-pattern", f"^(?!(?:.*/)?(?:{barred})).*?([^/]+)/[^/]+$")
            raise DataError(
                f"{shown(strays)} would become classes, but may hold images of any class. If they "
                f"are classes, give --task classify; if they are splits, give --split-pattern; to "
                f"label their images in `pixelgate view`, give {later}; to leave them out, give "
                f"{others}."
            )
        if like_splits:
            yield Finding(
                Code.SPLIT_TAKEN_AS_CLASS,
                f"{listed(like_splits)} is taken as a class, because the folders beside it do not "
                "look like splits.",
                "if it is a class, say so with --task classify.",
            )

    def _doubtful_names(self) -> Iterator[Finding]:
        if self.are_containers or self.are_recordings:
            raise undecided(
                f"The folders {shown(sorted(self.names))} would become classes, though they are "
                "named like parts of a dataset, patients or recordings.",
                {
                    "If they are classes": ("task", "classify"),
                    "If the images have no labels": ("label_pattern", ""),
                },
            )
        is_bare_serial = (
            self.are_serial and min(map(len, self.names)) > 2 and not self.recur_in_splits
        )
        # The tree has a warning of its own for a split among classes.
        containers = (name for name in self.names if splits.named_by(name) in (None, "train"))
        doubtful = sorted(self.names if is_bare_serial else filter(words.is_container, containers))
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
        """Whether the classes hold the same folders, as learn/cat/ and check/cat/ or 8863/0/ do."""
        shared = {inner for inner, outer in classes_with.items() if len(outer) > 1}
        in_all = [x for x in shared if classes_with[x] == self.names and not re.search(r"\d", x)]
        are_numbers = all(map(str.isdecimal, self.names | shared)) and len(shared) < len(self.names)
        are_parts = self.are_containers or all(map(words.is_recording, self.names))
        # Among split folders, or in greater number, the outer ones are no splits of their own.
        may_be_splits = len(in_all) > 1 and len(self.names) <= 3 and len(self._tree.branches) == 1
        return len(shared) > 1 and (are_parts or are_numbers or may_be_splits)

    def _deeper_folders(self, are_confirmed: bool) -> Iterator[Finding]:
        """Reports subfolders that may be classes: animal/cat/ or 8863/0/, but not cat/2019/."""
        classes_with = collections.defaultdict(set)
        for folder, name in self.by_folder.items():
            classes_with[posixpath.basename(folder)].add(name)
        inside = collections.defaultdict(list)
        for folder, name in self.by_folder.items():
            last = posixpath.basename(folder)
            is_numbered = any(character.isdigit() for character in last)
            is_part = words.is_container(last) or words.are_serial([last])
            may_be_class = not is_numbered or (len(classes_with[last]) > 1 and not is_part)
            if class_key(last) != class_key(name) and may_be_class:
                inside[self._tree.branch_of[folder], name].append(folder)
        merged = [folder for own in inside.values() if len(own) > 1 for folder in own]
        if merged and not are_confirmed and self._may_only_wrap(classes_with):
            raise DataError(
                f"In folders such as {shown(merged, 3)}, either level may be the classes. If the "
                "outer are splits, give --split-pattern. If they are the classes, give --task "
                f"classify, and otherwise {words.INNERMOST_FOLDER}."
            )
        if merged:
            yield Finding(
                Code.MERGED_FOLDERS,
                f"Folders inside the classes, such as {shown(merged, 3)}, are neither "
                "classes nor splits of their own.",
                f"to make classes of the innermost folders, give {words.INNERMOST_FOLDER}.",
                len(merged),
            )
