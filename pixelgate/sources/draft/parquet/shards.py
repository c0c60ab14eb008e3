"""Settles from their names whether some Parquet files are one dataset, and the split of each."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.draft.layout import CHOICES_LISTED, Contents, NoSourceError
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.paths import PathRules

_SHARD = re.compile(r"(?P<prefix>.*)-\d+-of-(?P<count>\d+)(-\w+)?\.\w+")
_PARTITION = re.compile(r"=[^/]*(?=/)")  # As in label=cat/part-0.parquet.


def assign_splits(
    stated: Mapping[str, str | None], contents: Contents, options: ConvertOptions
) -> tuple[dict[str, str | None], list[Finding]]:
    """Each file's split. One `stated` in the README outranks the file's name.

    Beside training files, those of no split are left out.
    """
    rules = PathRules.of(options)
    mentioned = {
        name: rules.split(name)[0] or own or splits.mentioned_in(_without_hash(name))
        for name, own in stated.items()
    }
    has_train = "train" in mentioned.values()
    split_of = {name: split for name, split in mentioned.items() if split or not has_train}
    families: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
    for name, split in split_of.items():
        families[split or "train"].setdefault(_family(name), []).append(name)
    for candidates in families.values():
        if len(candidates) > 1:
            raise NoSourceError(
                f"The source {contents.shown} holds several configurations or sets of Parquet "
                f"files ({listed(candidates, CHOICES_LISTED)}); name the folder of one, or "
                "leave the others out with --exclude."
            )
    members = [own for candidates in families.values() for own in candidates.values()]
    missing = [each for own in members for each in _missing(own)]
    # Files that were picked or excluded are missing by the user's wish.
    if missing and not (contents.is_picked or options.exclude):
        raise DataError(
            f"The source {contents.shown} lacks some of its files. To go without them, name the "
            "others with a quoted pattern, such as 'DIR/*.parquet'.",
            missing,
        )
    return split_of, [*_left_out([name for name in stated if name not in split_of]), *missing]


def _without_hash(name: str) -> str:
    return f"{shard['prefix']}.parquet" if (shard := _SHARD.fullmatch(name)) else name


def _family(name: str) -> str:
    """A pattern for the files that continue one another."""
    if shard := _SHARD.fullmatch(name):
        return f"{shard['prefix']}-*-of-{shard['count']}*"
    folder, slash, base = _PARTITION.sub("=*", name).rpartition("/")
    return folder + slash + (re.sub(r"\d.*", "*", base) if splits.mentioned_in(base) else "*")


def _missing(names: Sequence[str]) -> Iterator[Finding]:
    shard = _SHARD.fullmatch(names[0])
    if shard and (lacking := int(shard["count"]) - len(names)) > 0:
        yield Finding(
            Code.MISSING_FILES,
            f"{lacking:,} of the files {_family(names[0])} were not read.",
            "to convert them all, fetch any that are missing, and name their folder.",
            lacking,
        )


def _left_out(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            Code.UNUSED_FILES,
            f"These files are named for no split, and were left out: {listed(names)}.",
            "give each its split with --split-pattern, or convert them apart.",
            len(names),
        )
