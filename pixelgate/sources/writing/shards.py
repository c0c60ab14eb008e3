"""The second pass of a conversion: shares out the examples, and writes them as shards."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.core.processor import CORES
from pixelgate.core.threads import in_groups, map_in_threads
from pixelgate.schemas.datasets.manifest import shard_path, split_folder
from pixelgate.schemas.datasets.shard_list import ShardContent, write_shard
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.records.tfrecord import GROUP_BYTES, GROUP_RECORDS
from pixelgate.schemas.task_names import TaskName
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.example import Batch, BatchPart, Target
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads, value_ranges
from pixelgate.sources.writing import labelling, leakage, resolving, spool, verified
from pixelgate.sources.writing.catalog import (
    Catalog,
    CatalogRow,
    PayloadLocation,
    columns,
    size_of_row,
)
from pixelgate.sources.writing.correcting import Parts, with_labels
from pixelgate.sources.writing.encoders import ClassEncoder, Encoder
from pixelgate.sources.writing.outline import Outline, Written, WrittenShard

# Small enough to spread over workers, and large enough for object stores to stream well.
_SHARD_BYTES, _SHARD_RECORDS = 1 << 26, 10_000


@dataclasses.dataclass(frozen=True)
class Shard:
    """A shard that is yet to be written."""

    path: str
    split: str
    encoder: Encoder
    scratch: str

    def write(self, batches: Iterable[Batch], sizes: list[int] | None = None) -> WrittenShard:
        """Writes the shard, and appends each record's size to `sizes`."""
        types: set[PayloadType] = set()
        counts: collections.Counter[str] = collections.Counter()

        def records(batch: Batch) -> list[bytes]:
            types.update(filter(None, batch.types))
            counts.update(self.encoder.count(batch.targets))
            made = self.encoder.records(batch)
            if sizes is not None:
                sizes.extend(map(len, made))
            return made

        content = write_shard(self.path, self.scratch, map(records, batches))
        return WrittenShard(self.path, self.split, content, types, counts)

    def dry_run(self, targets: Sequence[Target | None]) -> WrittenShard:
        """What writing would give, for a dry run, which cannot know the classes of a mask."""
        counts = collections.Counter(
            x for each in targets for x in self.encoder.stated_classes(each)
        )
        content = ShardContent(len(targets), 0, 0)
        return WrittenShard(self.path, self.split, content, set(), counts)


@dataclasses.dataclass(frozen=True)
class ShardTask:
    """One shard's worth of a catalog."""

    shard: Shard
    rows: Sequence[CatalogRow]  # They are unpacked by the worker, which spares the one launcher.
    value_range: ValueRange | None  # For the payloads that are still unscaled.
    options: ConvertOptions
    number: int  # Among all the dataset's shards.

    def write(self) -> WrittenShard:
        sizes: list[int] = []
        images: list[tuple[str, bytes]] = []

        def batches() -> Iterator[Batch]:
            for rows in in_groups(self.rows, size_of_row, GROUP_RECORDS, GROUP_BYTES * CORES):
                names, stored, targets, kept = columns(rows)
                images.extend(zip(names, [each.verified for each in stored], strict=True))
                # Scaling an image also encodes it.
                is_slow = self.value_range or any(files.is_url(each.path) for each in stored)
                spread: Any = map_in_threads if is_slow else map
                contents, types = zip(*spread(self._read_back, stored), strict=True)
                yield Batch(names, contents, types, targets, kept)

        written = self.shard.write(batches(), sizes)
        return written._replace(verified=list(verified.rows(self.number, images, sizes)))

    def dry_run(self) -> WrittenShard:
        return self.shard.dry_run(columns(self.rows).targets)

    def _read_back(self, stored: PayloadLocation) -> tuple[bytes, PayloadType | None]:
        payload, kind = spool.read_back(stored), stored.type
        if self.value_range and kind and value_ranges.extremes_if_unscaled(kind):
            return payloads.scaled((payload, kind), self.value_range, self.options)
        return payload, kind


def write_catalog(catalog: Catalog, job: Job, outline: Outline) -> Written:
    outline, encoder = resolving.resolve(catalog, outline, job)
    planned = tasks(catalog, job, encoder, outline.value_range)
    if job.dry_run:
        return Written(outline, encoder, [task.dry_run() for task in planned])
    written = []
    with progress.bar("Writing", catalog.sound(), "images"):
        for shard in job.workers.map("WriteShards", ShardTask.write, planned):
            catalog.add_verified(shard.verified)
            written.append(shard._replace(verified=()))
    paths = [shard.path for shard in written]
    verified.save(job.out, job.options, paths, catalog.sorted_verified())
    return Written(outline, encoder, written)


def tasks(
    catalog: Catalog, job: Job, encoder: Encoder, value_range: ValueRange | None = None
) -> Iterator[ShardTask]:
    """A task for each shard, read from the catalog as it is needed."""
    numbers = itertools.count()
    for split in catalog.splits():
        groups = in_groups(catalog.sizes_in_order(split), int, _SHARD_RECORDS, _SHARD_BYTES)
        lengths, rows = list(map(len, groups)), catalog.in_order(split)
        for shard, length in zip(_shards(job, split, len(lengths), encoder), lengths, strict=True):
            yield ShardTask(shard, rows.fetchmany(length), value_range, job.options, next(numbers))


def write_parts(parts: Parts, job: Job, outline: Outline) -> Written:
    """Makes one shard of each part of each split, with no catalog in between."""
    if labelling.choose_task(TaskName.CLASSIFY, outline, job) != TaskName.CLASSIFY:
        raise DataError(f"--task {job.options.task} does not fit {outline.layout}; leave it out.")
    encoder = ClassEncoder(classes=tuple(job.class_order(outline.classes)))
    if job.dry_run:
        shards = [
            shard.dry_run([target for batch in part() for target in batch.targets])
            for shard, part in _with_shards(parts, job, encoder)
        ]
        return Written(outline, encoder, shards)
    written, images = _write_parts(parts, job, encoder)
    repeats, outline = leakage.repeated_rows(images, outline)
    if repeats:  # That is rare, so it is not worth a pass of its own beforehand.
        for split in parts:
            files.remove(split_folder(job.out, split))
        sizes = {place: len(own.names) for place, own in images.items()}
        written, _ = _write_parts(with_labels(parts, sizes, dict.fromkeys(repeats)), job, encoder)
    return Written(outline, encoder, written)


def _write_parts(
    parts: Parts, job: Job, encoder: Encoder
) -> tuple[list[WrittenShard], leakage.ImagesByPart]:
    with progress.bar("Converting", None, "images"):
        done = list(job.workers.map("WriteBatches", _write_part, _with_shards(parts, job, encoder)))
    places = ((split, number) for split, own in parts.items() for number in range(len(own)))
    return [shard for shard, _ in done], dict(zip(places, (rows for _, rows in done), strict=True))


def _write_part(task: tuple[Shard, BatchPart]) -> tuple[WrittenShard, leakage.PartDigests]:
    shard, part = task
    images = leakage.PartDigests([], bytearray())
    return shard.write(map(images.noted, part())), images


def _with_shards(parts: Parts, job: Job, encoder: Encoder) -> Iterator[tuple[Shard, BatchPart]]:
    for split, own in parts.items():
        yield from zip(_shards(job, split, len(own), encoder), own, strict=True)


def _shards(job: Job, split: str, count: int, encoder: Encoder) -> Iterator[Shard]:
    for number in range(count):
        yield Shard(shard_path(job.out, split, number, count), split, encoder, job.workers.scratch)
