"""Tells whether the folders that lie side by side are splits."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Set

from pixelgate.sources import splits
from pixelgate.sources.draft import words

_Siblings = Mapping[str, Set[str]]  # Each folder's name, with the names of the folders in it.


def splits_among(siblings: _Siblings, has_other_labels: bool) -> dict[str, str]:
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
