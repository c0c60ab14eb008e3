"""Holds the shards that are there against those that should be."""

from __future__ import annotations

import collections
import dataclasses
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed, merge_findings
from pixelgate.schemas.datasets.manifest import Manifest, split_folder, written_shards
from pixelgate.schemas.datasets.shard_list import ShardContent, load_shard_list
from pixelgate.schemas.records import tfrecord

_COMPARED_BYTES = 1 << 16
_RESTORE = (
    "restore the dataset, or convert its source again. To use the shards as they are, convert "
    "this dataset into a new folder."
)
_NUMBERED = re.compile(r"(?P<start>.*?)(?P<number>\d+)(?P<end>-of-(?P<count>\d{1,6})(\D[^/]*)?)")


@dataclasses.dataclass(frozen=True)
class Review:
    findings: Sequence[Finding]
    warnings: Sequence[Finding]

    def raise_if_incomplete(self) -> None:
        if self.findings:
            raise DataError(
                "The dataset's shards are not those it was written with.", self.findings
            )


class Inventory:
    """The record files that some files, folders or globs stand for.

    Whoever names the folder of a converted dataset, or of a split, means all of it, so a wrong
    shard there is a finding. Whoever picks files gets a warning.
    """

    def __init__(self, records: files.Paths) -> None:
        given = [records] if isinstance(records, str | os.PathLike) else list(records)
        self._given = [files.absolute(each) for each in given]
        found = tfrecord.find_shards(given)
        self.paths = found.paths
        self._empty = found.empty
        self._found = {files.absolute(path) for path in (*found.paths, *found.empty)}
        self._whole_folders = {posixpath.dirname(files.absolute(path)) for path in found.in_folders}
        # A split that was named counts even if it has lost every shard.
        self._whole_folders |= {each for each in self._given if _dataset_of(files.join(each, ""))}
        inside_splits = [*self._found, *(files.join(folder, "") for folder in self._whole_folders)]
        self._datasets = {
            folder: manifest
            for folder in sorted(set(map(_dataset_of, inside_splits)) - {""})
            if (manifest := Manifest.find(folder))
        }

    @property
    def only_dataset(self) -> str | None:
        """The folder of the converted dataset that all the files belong to, if there is one."""
        folders = set(map(_dataset_of, self._found))
        return folders.pop() if len(folders) == 1 and self._datasets else None

    def written_counts(self) -> dict[str, int] | None:
        """The records in each of `paths`, without reading them.

        None unless every file is in a dataset's shard list, and still has the size given there.
        """
        counts = {}
        for dataset in self._datasets:
            written = load_shard_list(dataset) or {}
            for file in files.walk(dataset):
                if file.name in written and written[file.name].size == file.size:
                    counts[files.join(dataset, file.name)] = written[file.name].records
        if not self._found <= counts.keys():
            return None
        return {path: counts[files.absolute(path)] for path in self.paths}

    def review(self, contents: Mapping[str, ShardContent] | None = None) -> Review:
        """Finds missing, added and changed shards. Without `contents`, only names are compared."""
        read = {files.absolute(path): content for path, content in (contents or {}).items()}
        read.update({files.absolute(path): ShardContent() for path in self._empty})
        findings: list[Finding] = []
        warnings: list[Finding] = []
        for dataset, manifest in self._datasets.items():
            for is_whole, fault in self._faults(dataset, manifest, read):
                (findings if is_whole else warnings).append(fault)
        foreign = [path for path in self._found if _dataset_of(path) not in self._datasets]
        warnings += [
            *_numbering_gaps(foreign, self._whole_folders),
            *map(_empty_shard, self._empty),
        ]
        return Review(merge_findings(findings), merge_findings(warnings))

    def _faults(
        self, dataset: str, manifest: Manifest, read: Mapping[str, ShardContent]
    ) -> Iterator[tuple[bool, Finding]]:
        """Each fault, and whether it lies in a folder that was named as a whole."""
        sizes = {files.join(dataset, file.name): file.size for file in files.walk(dataset)}
        names = [files.relative(path, dataset) for path in sizes]
        written = {
            files.join(dataset, name): content
            for name, content in written_shards(dataset, manifest, names).items()
        }
        found = {path for path in self._found if files.contains(dataset, path)}
        is_whole_dataset = any(files.contains(given, dataset) for given in self._given)
        # The folders that were read or named, and of a whole dataset those that are gone too.
        folders = set(map(posixpath.dirname, [*found, *written] if is_whole_dataset else found))
        folders |= {each for each in self._whole_folders if files.contains(dataset, each)}
        for folder in sorted(folders):
            expected = {path: written[path] for path in _directly_in(folder, written)}
            present = _directly_in(folder, found)
            faults = [
                *(_missing(path) for path in expected if path not in sizes),
                *(_added(path) for path in present if path not in expected),
                *(
                    _changed(path, read[path], content)
                    for path, content in expected.items()
                    if content and read.get(path, content) != content
                ),
            ]
            if not faults and None in expected.values():
                faults += _miscounted(dataset, manifest, folder, expected, read)
                faults += _copied(dataset, present, {path: sizes.get(path) for path in written})
            yield from (
                (is_whole_dataset or folder in self._whole_folders, fault) for fault in faults
            )


def _dataset_of(shard: str) -> str:
    dataset, folder = posixpath.split(posixpath.dirname(shard))
    return dataset if folder.startswith("Split-") else ""


def _directly_in(folder: str, paths: Iterable[str]) -> list[str]:
    return sorted(path for path in paths if posixpath.dirname(path) == folder)


def _miscounted(
    dataset: str, manifest: Manifest, folder: str, shards: Collection[str],
    read: Mapping[str, ShardContent],
) -> Iterator[Finding]:  # fmt: skip
    """Finds a split whose count differs from the manifest's, in a dataset with no shard list."""
    if all(path in read for path in shards):
        count = sum(read[path].records for path in shards)
        for split, written in manifest.splits.items():
            if split_folder(dataset, split) == folder and count != written:
                message = (
                    f"The {split} split has {counted(count, 'record')}, but was written "
                    f"with {written:,}."
                )
                yield Finding(Code.CHANGED_SHARD, message, _RESTORE, file=folder)


def _copied(
    dataset: str, shards: Sequence[str], sizes: Mapping[str, int | None]
) -> Iterator[Finding]:
    """Finds shards copied between train and another split, in a dataset with no shard list.

    Only train has an order of its own, so equal shards of eval and test may be as written.
    """
    train = split_folder(dataset, "train")
    by_size = collections.defaultdict(list)
    for path in sizes:
        by_size[sizes[path], files.contains(train, path)].append(path)
    for path in shards:
        for other in by_size[sizes[path], not files.contains(train, path)]:
            if _is_copy(path, other):
                message = f"The shard holds the same records as {other!r}."
                yield Finding(Code.CHANGED_SHARD, message, _RESTORE, file=path)


def _is_copy(shard: str, other: str) -> bool:
    starts_alike = files.read(shard, _COMPARED_BYTES) == files.read(other, _COMPARED_BYTES)
    return starts_alike and ShardContent.of(shard) == ShardContent.of(other)


def _missing(path: str) -> Finding:
    message = "The dataset was written with this shard, which is not there."
    return Finding(Code.MISSING_SHARD, message, _RESTORE, file=path)


def _added(path: str) -> Finding:
    message = "The dataset was not written with this shard."
    fix = "move it out of the dataset. To add records, convert them together with the source."
    return Finding(Code.ADDED_SHARD, message, fix, file=path)


def _changed(path: str, actual: ShardContent, written: ShardContent) -> Finding:
    message = (
        f"The shard's {actual.records:,} records are not the {written.records:,} that were written "
        "there. It may come from another split or dataset."
    )
    return Finding(Code.CHANGED_SHARD, message, _RESTORE, file=path)


def _empty_shard(path: str) -> Finding:
    fix = "none is needed if its writer had no records for it; otherwise write it again."
    return Finding(
        Code.EMPTY_FILE, "The shard holds no record, and is passed over.", fix, file=path
    )


class _ShardSeries(NamedTuple):
    start: str
    digits: int
    end: str
    shards: int

    def names_without(self, numbers: Collection[int]) -> list[str]:
        first = 1 if self.shards in numbers and 0 not in numbers else 0  # Some count from 1.
        absent = (each for each in range(first, first + self.shards) if each not in numbers)
        return [f"{self.start}{number:0{self.digits}}{self.end}" for number in absent]


def _numbering_gaps(paths: Iterable[str], whole_folders: Collection[str]) -> Iterator[Finding]:
    """Finds missing shard numbers. Outside `whole_folders`, one not picked is no gap."""
    numbers = collections.defaultdict(set)
    for match in filter(None, map(_NUMBERED.fullmatch, paths)):
        series = _ShardSeries(
            match["start"], len(match["number"]), match["end"], int(match["count"])
        )
        numbers[series].add(int(match["number"]))
    for series in sorted(numbers):
        gaps, folder = series.names_without(numbers[series]), posixpath.dirname(series.start)
        if gaps and folder not in whole_folders:
            beside = {path for path, _ in files.expand(folder)}
            gaps = [path for path in gaps if path not in beside]
        if gaps:
            message = f"{len(gaps):,} of {series.shards:,} shards are not there: {listed(gaps, 3)}."
            fix = "fetch them, unless you mean to use a part of the data."
            yield Finding(Code.MISSING_SHARD, message, fix, len(gaps), gaps[0])
