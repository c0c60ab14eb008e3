"""Decides, from the folders that hold images, which are splits and which are classes."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.tables.spelling import meaning
from pixelgate.sources.text import tidy

# For each image folder, the part of its path that is yet to be explained.
_Paths = dict[str, list[str]]


@dataclasses.dataclass
class Branch:
    """The images of one split folder, or of a source that has none."""

    split: str
    origin: str
    classes: dict[str, str | None]  # Each image folder's class; None where it lies loose.
    is_labelled_by_table: bool = False

    @property
    def class_names(self) -> set[str]:
        return {name for name in self.classes.values() if name is not None}

    @property
    def has_class_folders(self) -> bool:
        return len(self.class_names) > 1


@dataclasses.dataclass
class Tree:
    branches: list[Branch]
    left_out: list[str]  # Image folders that are no part of any split.
    warnings: list[Finding]

    def unlabelled_folders(self) -> list[str]:
        return [
            folder
            for branch in self.branches
            for folder, name in branch.classes.items()
            if name is None and not branch.is_labelled_by_table
        ]


def find_tree(folders: Sequence[str]) -> Tree:
    """`folders` are relative to the source, and "" is the source itself."""
    paths = _unwrapped({folder: folder.split("/") if folder else [] for folder in folders})
    top = _TopFolders(paths)
    return top.as_splits() if top.are_splits else top.as_classes()


class _TopFolders:
    """The first level of folders, once any wrappers are stepped into."""

    def __init__(self, paths: _Paths) -> None:
        self._paths = paths
        self._below = _by_first_name(paths)
        self._split_of = {
            top: split for top in self._below if top and (split := splits.named_by(top))
        }
        self._not_splits = [top for top in self._below if top and top not in self._split_of]
        self._splits_with_classes = [
            top for top in self._split_of if len(_subfolders(self._below[top])) > 1
        ]

    @property
    def are_splits(self) -> bool:
        """A folder called "train" among buses and cars is a class."""
        if not self._not_splits:
            return bool(self._split_of)
        return len(self._split_of) > 1 and bool(self._splits_with_classes)

    def as_splits(self) -> Tree:
        known = {
            name for top in self._splits_with_classes for name in _by_first_name(self._below[top])
        }
        branches = []
        for top, split in self._split_of.items():
            paths = self._below[top]
            # A split with one class is not a wrapper round that class's own folders.
            if not _by_first_name(paths).keys() & known:
                paths = _unwrapped(paths, in_split=True)
            branches.append(Branch(split, f"{tidy(top)}/", _classes(paths)))
        _align_spelling(branches)
        in_no_split = [
            folder
            for top, paths in self._below.items()
            if top not in self._split_of
            for folder in paths
        ]
        return Tree(branches, in_no_split, [])

    def as_classes(self) -> Tree:
        unlabelled_tests = [
            top
            for top, split in self._split_of.items()
            if split == "test" and top not in self._splits_with_classes
        ]
        left_out = [folder for top in unlabelled_tests for folder in self._below[top]]
        kept = {folder: path for folder, path in self._paths.items() if folder not in left_out}
        # Only a plain "train" is as likely a class as any other word.
        doubtful = [
            top
            for top, split in self._split_of.items()
            if split == "eval" or top in self._splits_with_classes
        ]
        warnings = [self._taken_as_class(doubtful)] if doubtful else []
        return Tree([Branch("train", "the images", _classes(kept))], left_out, warnings)

    def _taken_as_class(self, folders: Sequence[str]) -> Finding:
        return Finding(
            Code.SPLIT_TAKEN_AS_CLASS,
            f"{listed(folders)} is taken as a class, because {listed(self._not_splits)} beside "
            "it is no split.",
            "if it is a split, put only split folders in the source, each with class folders.",
        )


def _by_first_name(paths: _Paths) -> dict[str | None, _Paths]:
    """Takes the first name off each path. Images that lie at this very level come under None."""
    groups: dict[str | None, _Paths] = collections.defaultdict(dict)
    for folder, path in paths.items():
        groups[path[0] if path else None][folder] = path[1:]
    return dict(groups)


def _subfolders(paths: _Paths) -> set[str]:
    return {path[0] for path in paths.values() if path}


def _unwrapped(paths: _Paths, in_split: bool = False) -> _Paths:
    """Steps into a lone folder that only wraps others, as the top folder of an archive does."""
    groups = _by_first_name(paths)
    if len(groups) != 1:
        return paths
    ((top, inner),) = groups.items()
    if top is None or (splits.named_by(top) and not in_split):
        return paths
    deeper = _unwrapped(inner, in_split)
    below = _subfolders(deeper)
    wraps_classes_or_splits = len(below) > 1 or any(map(splits.named_by, below))
    return deeper if wraps_classes_or_splits else paths


def _classes(paths: _Paths) -> dict[str, str | None]:
    return {folder: tidy(path[0]) if path else None for folder, path in paths.items()}


def _align_spelling(branches: Sequence[Branch]) -> None:
    """Makes `val/Cat` and `val/1` the classes `cat` and `01` of train, unless a split has both."""
    first_spellings: dict[object, str] = {}
    told_apart = set()
    for branch in sorted(branches, key=lambda branch: branch.split != "train"):
        counts = collections.Counter(map(_class_key, branch.class_names))
        told_apart |= {key for key, count in counts.items() if count > 1}
        for name in branch.class_names:
            first_spellings.setdefault(_class_key(name), name)
    for branch in branches:
        for folder, label in branch.classes.items():
            if label is not None and _class_key(label) not in told_apart:
                branch.classes[folder] = first_spellings[_class_key(label)]


def _class_key(name: str) -> object:
    return meaning(name.casefold())
