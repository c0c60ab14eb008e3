"""The second pass of a conversion: shares out the examples, and writes them as shards."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from pixelgate.core import progress
from pixelgate.core.threads import in_groups, map_by_size
from pixelgate.schemas.datasets.manifest import shard_path
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.example import Example, Part
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads, value_ranges
from pixelgate.sources.writing import planning, spool
from pixelgate.sources.writing.catalog import Catalog, Stored
from pixelgate.sources.writing.outline import Outline, Written, WrittenShard
from pixelgate.sources.writing.records import Shard

# Small enough to spread over workers, and large enough for object stores to stream well.
_SHARD_BYTES, _SHARD_RECORDS = 1 << 26, 10_000


@dataclasses.dataclass(frozen=True)
class Task:
    """One shard's worth of a catalog."""

    shard: Shard
    items: Sequence[Example[Stored]]
    value_range: ValueRange | None  # For the payloads that are still unscaled.
    options: ConvertOptions

    def write(self) -> WrittenShard:
        examples = map_by_size(self._read_back, self.items, lambda example: example.picture.size)
        return self.shard.write(examples)

    def _read_back(self, example: Example[Stored]) -> Example[tuple[bytes, PayloadType | None]]:
        payload, payload_type = spool.read_back(example.picture), example.picture.type
        if payload_type and self.value_range and value_ranges.extremes_if_unscaled(payload_type):
            unscaled = payload, payload_type
            payload, payload_type = payloads.scaled(unscaled, self.value_range, self.options)
        return example.with_picture((payload, payload_type))


def write_catalog(catalog: Catalog, job: Job, outline: Outline) -> Written:
    outline, tasks = plan_tasks(catalog, job, outline)
    with progress.bar("Writing", catalog.sound(), "images"):
        return Written(outline, list(job.workers.map("WriteShards", Task.write, tasks)))


def plan_tasks(catalog: Catalog, job: Job, outline: Outline) -> tuple[Outline, Iterator[Task]]:
    """The completed outline, and tasks that are read from the catalog as they are needed."""
    outline = planning.plan(catalog, outline, job.options)
    return outline, _tasks(catalog, job, outline.classes, outline.source_range)


def _tasks(
    catalog: Catalog, job: Job, classes: Sequence[str], value_range: ValueRange | None = None
) -> Iterator[Task]:
    def groups(split: str) -> Iterator[list[Example[Stored]]]:
        examples = catalog.in_order(split)
        return in_groups(examples, lambda each: each.picture.size, _SHARD_RECORDS, _SHARD_BYTES)

    for split in catalog.counts():
        count = sum(1 for _ in groups(split))
        for shard, group in zip(_shards(job, split, count, classes), groups(split), strict=True):
            yield Task(shard, group, value_range, job.options)


def write_parts(
    parts: Mapping[str, Sequence[Part[payloads.Payload]]], job: Job, outline: Outline
) -> Written:
    """Makes one shard of each part of each split, with no catalog in between."""
    tasks = (
        task
        for split, own in parts.items()
        for task in zip(_shards(job, split, len(own), outline.classes), own, strict=True)
    )
    with progress.bar("Converting", None, "images"):
        return Written(outline, list(job.workers.map("WriteBatches", _write_part, tasks)))


def _write_part(task: tuple[Shard, Part[payloads.Payload]]) -> WrittenShard:
    shard, part = task
    return shard.write(part())


def _shards(job: Job, split: str, count: int, classes: Sequence[str]) -> Iterator[Shard]:
    for number in range(count):
        yield Shard(shard_path(job.out, split, number, count), split, classes, job.workers.scratch)
