"""Decides, from the folders that hold images, which are splits and which may be classes."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.sources import splits
from pixelgate.sources.layouts.folders import names
from pixelgate.sources.layouts.folders.split_folders import like_splits, splits_among
from pixelgate.sources.tables.spelling import class_key
from pixelgate.sources.text import tidy

# For each image folder, the part of its path that is yet to be explained.
_Paths = dict[str, list[str]]


@dataclasses.dataclass(eq=False)
class Branch:
    """The images of one split folder, or of a source that has none."""

    split: str | None
    origin: str
    classes: dict[str, str | None]  # Each image folder's class; None where it lies loose.

    @property
    def class_names(self) -> set[str]:
        return {name for name in self.classes.values() if name is not None}


@dataclasses.dataclass
class Tree:
    """An image folder that is in no branch lies beside the splits."""

    branches: list[Branch]
    class_warnings: Sequence[Finding] = ()  # Due only if the folders are taken as classes.
    like_splits: Sequence[str] = ()  # The classes that are named as splits are.

    def __post_init__(self) -> None:
        _align_spelling(self.branches)
        self.branch_of = {folder: branch for branch in self.branches for folder in branch.classes}

    def split_of(self, folder: str) -> str | None:
        return self.branch_of[folder].split if folder in self.branch_of else None


class _SplitFolder(NamedTuple):
    parents: tuple[str, ...]
    name: str
    split: str
    paths: _Paths

    @property
    def origin(self) -> str:
        return tidy("/".join([*self.parents, self.name, ""]))


def find_tree(folders: Sequence[str], has_other_labels: bool = False) -> Tree:
    """`folders` are relative to the source, and "" is the source itself."""
    paths = _unwrapped({folder: folder.split("/") if folder else [] for folder in folders})
    if found := _split_folders(paths, (), has_other_labels):
        return _as_splits(found)
    return _as_classes(paths)


def _split_folders(
    paths: _Paths, parents: tuple[str, ...], has_other_labels: bool
) -> list[_SplitFolder]:
    """The highest folders that are splits, as in train/, images/train/ or cat/train/."""
    below = _by_first_name(paths)
    siblings = {
        name: _subfolders(_unwrapped(inner, in_split=True)) for name, inner in below.items()
    }
    named = splits_among(siblings, has_other_labels)
    found = []
    for name in named or below:
        deeper = _split_folders(below[name], (*parents, name), has_other_labels)
        if name in named and not _are_several(deeper):
            deeper = [_SplitFolder(parents, name, named[name], below[name])]
        found += deeper
    if named:
        return found
    with_splits = {each.parents[len(parents)] for each in found}
    without = [name for name in below if name not in with_splits and not names.is_role(name)]
    has_classes = any(len(_subfolders(each.paths)) > 1 for each in found)
    is_plain = (has_classes or len(with_splits) > len(without)) and _are_several(found)
    return found if is_plain or len(below) == 1 else []


def _are_several(found: Sequence[_SplitFolder]) -> bool:
    return len({each.split for each in found}) > 1


def _as_splits(found: Sequence[_SplitFolder]) -> Tree:
    with_classes = [each for each in found if len(_subfolders(each.paths)) > 1]
    known = {name for each in with_classes for name in _subfolders(each.paths)}
    branches = []
    for each in found:
        # A split with one class is not a wrapper round that class's own folders.
        is_class = _subfolders(each.paths) & known
        paths = each.paths if is_class else _unwrapped(each.paths, in_split=True)
        branches.append(Branch(each.split, each.origin, _classes(paths)))
    if not any(map(_has_telling_classes, branches)) and (above := _classes_above(found)):
        return Tree(above)
    return Tree(branches, list(_several_datasets(found)))


def _has_telling_classes(branch: Branch) -> bool:
    found = branch.class_names
    return len(found) > 1 and not (all(map(names.is_container, found)) or names.are_serial(found))


def _classes_above(found: Sequence[_SplitFolder]) -> list[Branch]:
    """Of cat/train/ or train_cats/, where the class does not lie inside its split."""
    trains = [each for each in found if each.split == "train"]
    for class_of in (_first_parent, _word_in_name):
        trained = {class_of(each) for each in trains}
        others = {class_of(each) for each in found if each.split != "train"}
        if len(trained & others - {None}) > 1:
            return [
                Branch(
                    split,
                    ", ".join(each.origin for each in own),
                    {folder: class_of(each) for each in own for folder in each.paths},
                )
                for split in splits.IN_ORDER
                if (own := [each for each in found if each.split == split])
            ]
    return []


def _first_parent(folder: _SplitFolder) -> str | None:
    return tidy(folder.parents[0]) if folder.parents else None


def _word_in_name(folder: _SplitFolder) -> str | None:
    word = "_".join(splits.decoration_of(folder.name))
    return tidy(word) if word and not word.isdecimal() else None


def _several_datasets(found: Sequence[_SplitFolder]) -> Iterator[Finding]:
    parents = dict.fromkeys("/".join(each.parents) for each in found if each.split == "train")
    if len(parents) > 1:
        yield Finding(
            Code.MERGED_DATASETS,
            f"{names.shown(parents)} each have their own splits, which were merged, with the "
            "folders inside the splits as classes.",
            "to read one alone, name it as the source; to make classes of them, give "
            "--label-pattern.",
            len(parents),
        )


def _as_classes(paths: _Paths) -> Tree:
    classes, below = _classes(paths), _by_first_name(paths)
    tests, doubtful = [], []
    for name, split in like_splits(
        {name: _subfolders(each) for name, each in below.items()}
    ).items():
        inner = below[name]
        has_classes = len(_subfolders(inner)) > 1
        if split == "test" and names.is_plain_split(name) and not has_classes:
            tests.append(Branch(split, f"{tidy(name)}/", dict.fromkeys(inner)))
        elif split != "train" and has_classes and _subfolders(inner) <= below.keys():
            tests.append(Branch(split, f"{tidy(name)}/", _classes(inner)))
        # Only a train without classes is as likely a class as any other word.
        elif split != "train" or has_classes:
            doubtful.append(name)
    held_out = {folder for branch in tests for folder in branch.classes}
    classes = {folder: name for folder, name in classes.items() if folder not in held_out}
    return Tree(
        [Branch(None, "the images", classes), *tests], like_splits=list(map(tidy, doubtful))
    )


def _by_first_name(paths: _Paths) -> dict[str, _Paths]:
    """Takes the first name off each path, and leaves out the images that lie at this level."""
    groups: dict[str, _Paths] = collections.defaultdict(dict)
    for folder, path in paths.items():
        if path:
            groups[path[0]][folder] = path[1:]
    return dict(groups)


def _subfolders(paths: _Paths) -> set[str]:
    return {path[0] for path in paths.values() if path}


def _unwrapped(paths: _Paths, in_split: bool = False) -> _Paths:
    """Steps into a lone folder that only wraps others, as the top folder of an archive does."""
    groups = _by_first_name(paths)
    if len(groups) != 1 or not all(paths.values()):
        return paths
    ((top, inner),) = groups.items()
    if names.is_plain_split(top) and not in_split:
        return paths
    deeper = _unwrapped(inner, in_split)
    below = _subfolders(deeper)
    wraps_classes_or_splits = len(below) > 1 or any(map(names.is_plain_split, below))
    return deeper if wraps_classes_or_splits else paths


def _classes(paths: _Paths) -> dict[str, str | None]:
    return {folder: tidy(path[0]) if path else None for folder, path in paths.items()}


def _align_spelling(branches: Sequence[Branch]) -> None:
    """Makes `val/Cat` and `val/1` the classes `cat` and `01` of train, unless a split has both."""
    first_spellings: dict[object, str] = {}
    told_apart = set()
    for branch in sorted(branches, key=lambda branch: branch.split != "train"):
        counts = collections.Counter(map(class_key, branch.class_names))
        told_apart |= {key for key, count in counts.items() if count > 1}
        for name in branch.class_names:
            first_spellings.setdefault(class_key(name), name)
    for branch in branches:
        for folder, label in branch.classes.items():
            if label is not None and class_key(label) not in told_apart:
                branch.classes[folder] = first_spellings[class_key(label)]
