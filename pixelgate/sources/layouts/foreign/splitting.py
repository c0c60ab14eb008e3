"""Settles the split of each record, by its file's name or by one of its features."""

from __future__ import annotations

import collections
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.inference.sampling import features_in
from pixelgate.sources import splits
from pixelgate.sources.layouts.foreign.columns import text_of
from pixelgate.sources.tables.split_columns import conflict


class Splitting(NamedTuple):
    by_file: Mapping[str, str]  # By path.
    by_value: Mapping[str, str]  # Of the split's feature, which outranks the file.
    origins: dict[str, str]
    warnings: Sequence[Finding]


def part_of(name: str) -> str:
    """What a file is a shard of: the split that it mentions, or else its name without numbers."""
    return splits.mentioned_in(name) or re.sub(r"\d+", "", name)


def settle(names: Mapping[str, str], keys: Mapping[str, str | None], is_asked: bool) -> Splitting:
    """`names` has each path as it is shown, and `keys` the feature of any that states splits."""
    mentioned = {path: splits.mentioned_in(name) for path, name in names.items()}
    by_value: dict[str, str] = {}
    members: dict[str, dict[str, None]] = collections.defaultdict(dict)  # What became each split.
    unnamed = []
    for path, name in names.items():
        key = keys[path]
        for value in _values(path, key):
            if key and value:
                split = by_value[value] = _split_of(value, key)
                if not is_asked and mentioned[path] not in (None, split):
                    raise conflict(name, key)
                members[split][f"{key}={value}"] = None
            else:
                members[mentioned[path] or "train"][posixpath.basename(name)] = None
                unnamed += [] if mentioned[path] else [name]
    if "train" not in members:  # Then all are split afresh.
        whole = listed([each for own in members.values() for each in own], 2)
        by_file, by_value = dict.fromkeys(names, "train"), dict.fromkeys(by_value, "train")
        return Splitting(by_file, by_value, {"train": whole}, list(_merged(list(members), whole)))
    by_file = {path: split or "train" for path, split in mentioned.items()}
    origins = {split: listed(own, 2) for split, own in members.items()}
    has_named = bool(by_value) or any(mentioned.values())
    return Splitting(by_file, by_value, origins, list(_unnamed(unnamed if has_named else [])))


def _values(path: str, key: str | None) -> list[str]:
    """All that a file's records have under `key`, with "" for none."""
    if key is None:
        return [""]
    return list(dict.fromkeys(text_of(features, key) or "" for _, features in features_in(path)))


def _split_of(value: str, key: str) -> str:
    if split := splits.named_by(value):
        return split
    raise DataError(
        f"The feature {key!r} has the value {value!r}, which names no split; write train, val or "
        "test there."
    )


def _merged(found: Sequence[str], whole: str) -> Iterator[Finding]:
    if len(found) > 1:
        yield Finding(
            Code.GUESSED_SPLIT,
            f"No records are marked for training, so {whole} were joined and split afresh.",
            "to keep them apart, put 'train' in the names of the files to train on.",
        )


def _unnamed(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            Code.GUESSED_SPLIT,
            f"Unlike the others, records in {listed(names)} name no split, and went to train.",
            "put train, val or test in each file's name, or name a feature with --split-column.",
            len(names),
        )
