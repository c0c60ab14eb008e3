"""Decides, from the folders that hold images, which are splits and which may be classes."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.sources import splits
from pixelgate.sources.draft import words
from pixelgate.sources.read.paths import PathRules
from pixelgate.sources.survey import shown
from pixelgate.sources.text import tidy

# For each image folder, the part of its path that is yet to be explained.
_Paths = dict[str, list[str]]
_Classes = dict[str, str | None]
_Siblings = Mapping[str, Set[str]]  # Each folder's name, with the names of the folders in it.


@dataclasses.dataclass(eq=False)
class Branch:
    """The images of one split folder, or of a source that has none."""

    split: str | None
    classes: _Classes  # Each image folder's class; None where it lies loose.
    # The rest are regular expressions: for the split's folders, for all of a path that comes
    # before its class, and for the class.
    split_folders: Sequence[str]
    root: str
    naming: str = "([^/]+)/"

    @classmethod
    def of(cls, split: str | None, top: _Paths, paths: _Paths) -> Branch:
        """A split's branch. `top` starts below its folder, and `paths` with the classes."""
        classes = {folder: tidy(path[0]) if path else None for folder, path in paths.items()}
        return cls(split, classes, [literal(_root(top)[:-1])], literal(_root(paths)))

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
        self.branch_of = {folder: branch for branch in self.branches for folder in branch.classes}

    def split_of(self, folder: str) -> str | None:
        return self.branch_of[folder].split if folder in self.branch_of else None


class _SplitFolder(NamedTuple):
    parents: tuple[str, ...]
    name: str
    split: str
    paths: _Paths


def literal(text: str) -> str:
    """The text as a readable regular expression. `re.escape` would escape every space."""
    return re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", tidy(f"/{text}/")[1:-1])


def _root(paths: _Paths) -> str:
    """What has been explained of the paths, with a slash at its end."""
    folder, rest = next(iter(paths.items()), ("", []))
    parts = folder.split("/") if folder else []
    return "".join(f"{part}/" for part in parts[: len(parts) - len(rest)])


def find_tree(folders: Sequence[str], rules: PathRules, has_other_labels: bool) -> Tree:
    """The splits and classes of `folders`, which are relative to the source, itself ""."""
    whole = {folder: folder.split("/") if folder else [] for folder in folders}
    if stated := _stated_folders(whole, rules):
        rest = {x: path for x, path in whole.items() if not any(x in each.paths for each in stated)}
        is_trained = rest and all(each.split != "train" for each in stated)
        others = [Branch.of(None, rest, _unwrapped(rest))] if is_trained else []
        return Tree([*others, *_as_splits(stated).branches])
    paths = _unwrapped(whole)
    found = _split_folders(paths, (), has_other_labels)
    if found := [each for each in found if not _is_label(each.paths, rules)]:
        return _as_splits(found)
    return _as_classes(paths, rules)


def _stated_folders(paths: _Paths, rules: PathRules) -> list[_SplitFolder]:
    found: dict[str, _SplitFolder] = {}
    for folder, path in paths.items():
        split, top = rules.split(f"{folder}/")
        if split and top:
            *parents, name = path[: top.count("/")]
            own = found.setdefault(top, _SplitFolder(tuple(parents), name, split, {}))
            own.paths[folder] = path[top.count("/") :]
    return list(found.values())


def _is_label(paths: _Paths, rules: PathRules) -> bool:
    """Whether the label pattern takes the very folder above these paths, which is then no split."""
    found = rules.labels and rules.labels.search(f"{tidy(next(iter(paths)))}/a")
    root = tidy(_root(paths))[:-1]
    return bool(found and found.span(1) == (root.rfind("/") + 1, len(root)))


def _split_folders(
    paths: _Paths, parents: tuple[str, ...], has_other_labels: bool
) -> list[_SplitFolder]:
    """The highest folders that are splits, as in train/, images/train/ or cat/train/."""
    below = _by_first_name(paths)
    siblings = {
        name: _subfolders(_unwrapped(inner, in_split=True)) for name, inner in below.items()
    }
    named = _splits_among(siblings, has_other_labels)
    found = []
    for name in named or below:
        deeper = _split_folders(below[name], (*parents, name), has_other_labels)
        if name in named and not _are_several(deeper):
            deeper = [_SplitFolder(parents, name, named[name], below[name])]
        found += deeper
    if named:
        return found
    with_splits = {each.parents[len(parents)] for each in found}
    without = [name for name in below if name not in with_splits and not words.is_role(name)]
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
        branches.append(Branch.of(each.split, each.paths, paths))
    if not any(map(_has_informative_classes, branches)) and (above := _classes_above(found)):
        return Tree(above)
    return Tree(branches, list(_several_datasets(found)))


def _has_informative_classes(branch: Branch) -> bool:
    found = branch.class_names
    return len(found) > 1 and not (all(map(words.is_container, found)) or words.are_serial(found))


def _classes_above(found: Sequence[_SplitFolder]) -> list[Branch]:
    """The branches of cat/train/ or train_cats/, where the class is not inside its split."""
    for class_of, as_branch in [(_first_parent, _below_class), (_word_in_name, _beside_class)]:
        trained = {class_of(each) for each in found if each.split == "train"}
        others = {class_of(each) for each in found if each.split != "train"}
        if len(trained & others - {None}) > 1:
            by_split = ([x for x in found if x.split == split] for split in splits.IN_ORDER)
            return [
                as_branch(own, {x: class_of(each) for each in own for x in each.paths}, found)
                for own in filter(None, by_split)
            ]
    return []


def _wrapper(folder: _SplitFolder) -> str:
    parts = _root(folder.paths).split("/")[: -len(folder.parents) - 2]
    return literal("".join(f"{part}/" for part in parts))


def _below_class(own: Sequence[_SplitFolder], classes: _Classes, _: object) -> Branch:
    ends = ("/".join([*each.parents[1:], each.name]) for each in own)
    root = _wrapper(own[0])
    return Branch(own[0].split, classes, [f"{root}[^/]+/{literal(end)}" for end in ends], root)


def _beside_class(
    own: Sequence[_SplitFolder], classes: _Classes, every: Sequence[_SplitFolder]
) -> Branch:
    used = {x for each in every for x in splits.words_of(each.name) if splits.is_split_word(x)}
    split = f"(?i:{'|'.join(sorted(used, reverse=True))})"
    naming = f"(?:{split}[-_. ]*)?([^/]+?)(?:[-_. ]*{split})?/"
    root = literal(posixpath.dirname(_root(own[0].paths)[:-1]) + "/").removeprefix("/")
    return Branch(own[0].split, classes, [literal(_root(x.paths)[:-1]) for x in own], root, naming)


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
            f"{shown(parents)} each have their own splits, which were merged, with the "
            "folders inside the splits as classes.",
            "to read one alone, name it as the source; to make classes of them, give "
            "--label-pattern.",
            len(parents),
        )


def _as_classes(paths: _Paths, rules: PathRules) -> Tree:
    below = _by_first_name(paths)
    tests, doubtful = [], []
    named = like_splits({name: _subfolders(each) for name, each in below.items()})
    for name, split in named.items():
        inner = below[name]
        has_classes = len(_subfolders(inner)) > 1
        if _is_label(inner, rules):
            continue
        # Beside one other folder, as "control", a test may as well be the second class.
        is_flat_test = split == "test" and splits.is_plain_split(name) and not has_classes
        if is_flat_test and (len(below) > 2 or any(map(words.is_container, below))):
            tests.append(Branch(split, dict.fromkeys(inner), [literal(_root(inner)[:-1])], ""))
        elif split != "train" and has_classes and _subfolders(inner) <= below.keys():
            tests.append(Branch.of(split, inner, inner))
        # Only a train without classes is as likely a class as any other word.
        elif split != "train" or has_classes:
            doubtful.append(name)
    held_out = {folder for branch in tests for folder in branch.classes}
    rest = {folder: path for folder, path in paths.items() if folder not in held_out}
    return Tree([Branch.of(None, rest, rest), *tests], like_splits=list(map(tidy, doubtful)))


def _by_first_name(paths: _Paths) -> dict[str, _Paths]:
    """The paths by their first name and without it, less the images at this level."""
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
    if splits.is_plain_split(top) and not in_split:
        return paths
    deeper = _unwrapped(inner, in_split)
    below = _subfolders(deeper)
    wraps_classes_or_splits = len(below) > 1 or any(map(splits.is_plain_split, below))
    return deeper if wraps_classes_or_splits else paths


def _splits_among(siblings: _Siblings, has_other_labels: bool) -> dict[str, str]:
    """The split of each folder that is one. A folder "train" among buses and cars is a class.

    `has_other_labels` says that the source may not need these folders as classes.
    """
    named = like_splits(siblings)
    found = set(named.values())
    has_classes = any(len(siblings[name]) > 1 for name in named)
    is_with_train = "train" in found and (len(found) > 1 or (has_classes and len(siblings) > 1))
    if not is_with_train:
        named = {name: split for name, split in named.items() if splits.is_plain_split(name)}
    candidates = [name for name in siblings if name not in named and not words.is_role(name)]
    if not candidates:
        return named
    if any(len(siblings[name]) > 1 for name in named):
        are_tests = all(splits.mentioned_in(name) == "test" for name in candidates)
        return named if len(named) > 1 or are_tests else {}
    if len(set(named.values())) < 2:
        return {}
    if has_other_labels:
        return named if len(named) >= len(candidates) else {}
    return named if "eval" in found and len(named) > len(candidates) else {}


def like_splits(siblings: _Siblings) -> dict[str, str]:
    """The folders whose names are those of splits, whatever else lies beside them."""
    paired = _paired(siblings)
    return {
        name: split for name in siblings if (split := splits.named_by(name) or paired.get(name))
    }


def _paired(siblings: _Siblings) -> dict[str, str]:
    """Names such as "cars_train", where another split has the same words or the same classes."""
    mentioned = {
        name: split
        for name in siblings
        if len(splits.all_mentioned_in(name)) == 1 and (split := splits.mentioned_in(name))
    }
    trains = [name for name, split in mentioned.items() if split == "train"]
    others = [name for name, split in mentioned.items() if split != "train"]
    decorations = {name: splits.decoration_of(name) for name in mentioned}
    return {
        name: mentioned[name]
        for train, other in itertools.product(trains, others)
        if decorations[train] == decorations[other] or len(siblings[train] & siblings[other]) > 1
        for name in (train, other)
    }
