"""The second pass of a conversion: splits a catalog's items and writes them as shards."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from pixelgate.core import progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.escaping import one_line
from pixelgate.core.threads import in_groups, map_by_size
from pixelgate.schemas import writer
from pixelgate.schemas.datasets.manifest import shard_path
from pixelgate.schemas.datasets.shard_list import ShardContent, write_shard
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources import splits
from pixelgate.sources.job import Job, Written
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads, value_ranges
from pixelgate.sources.text import tidy
from pixelgate.sources.writing import spool
from pixelgate.sources.writing.catalog import Catalog, Item, Stored

# Small enough to spread over workers, and large enough for object stores to stream well.
_SHARD_BYTES, _SHARD_RECORDS = 1 << 26, 10_000
_REJECTIONS_LISTED = 20


@dataclasses.dataclass(frozen=True)
class _Task:
    shard: str
    scratch: str
    items: Sequence[tuple[str, Stored, tuple[int, str] | None]]  # Name, payload and label.
    value_range: ValueRange | None  # For the payloads that are still unscaled.
    options: ConvertOptions


def write_catalog(
    catalog: Catalog, job: Job, classes: Sequence[str], origins: dict[str, str],
    warnings: Sequence[Finding] = (), kept: ImageSchema | None = None,
) -> Written:  # fmt: skip
    """`origins` says what became each split; `kept` is the schema of records that are copied."""
    rejected = accepted_rejections(catalog, job)
    value_range, range_warnings = value_ranges.choose(catalog.unscaled(), job.options.value_range)
    final = splits.final_names(origins)
    catalog.rename_splits(final)
    origins = {final[split]: origin for split, origin in origins.items()}
    if "eval" not in origins and classes:
        catalog.hold_out(job.options.eval_fraction)
        origins["eval"] = f"about {job.options.eval_fraction:.0%} of {origins['train']}"
        origins["train"] = f"about {1 - job.options.eval_fraction:.0%} of {origins['train']}"
    counts = catalog.counts()
    types: set[writer.PayloadType] = set()
    contents = {}
    total = sum(sum(by_class.values()) for by_class in counts.values())
    with progress.bar("Writing", total, "images"):
        tasks = _tasks(catalog, job, classes, value_range)
        for path, content, shard_types in job.workers.map("WriteShards", _write_shard, tasks):
            contents[path] = content
            types |= shard_types
    return Written(
        kept or writer.describe_written(types, classes),
        contents,
        counts,
        {split: origins[split] for split in counts},
        catalog.skipped(),
        rejected,
        [*warnings, *range_warnings, *catalog.duplicates()],
    )


def accepted_rejections(catalog: Catalog, job: Job) -> list[dict[str, str]]:
    """The rejected files, unless there are too many, or nothing else."""
    rejected = [{"path": tidy(name), "reason": problem} for name, problem in catalog.rejected()]
    sound = sum(sum(by_class.values()) for by_class in catalog.counts().values())
    allowed = job.options.max_rejected
    if allowed is None:
        allowed = (sound + len(rejected)) // 100
    if len(rejected) <= allowed and sound:
        return rejected
    lines = [
        one_line(f"{each['path']}: {each['reason']}") for each in rejected[:_REJECTIONS_LISTED]
    ]
    if len(rejected) > len(lines):
        lines.append(f"... and {len(rejected) - len(lines):,} more, which --json lists.")
    finding = Finding(
        Code.TOO_MANY_REJECTED,
        "\n".join(lines),
        "mend or remove them"
        + (f", or go without them: --max-rejected {len(rejected)}." if sound else "."),
        count=len(rejected),
    )
    message = (
        f"{len(rejected):,} of {sound + len(rejected):,} images were rejected; the limit "
        f"is {allowed:,}."
    )
    raise DataError(message, [finding], {"rejected": rejected})


def _tasks(
    catalog: Catalog, job: Job, classes: Sequence[str], value_range: ValueRange | None = None
) -> Iterator[_Task]:
    labels = {name: (number, name) for number, name in enumerate(classes)}

    def groups(split: str) -> Iterator[list[Item]]:
        items = catalog.in_order(split)
        return in_groups(
            items, lambda item: item.stored.size if item.stored else 0, _SHARD_RECORDS, _SHARD_BYTES
        )

    for split in catalog.counts():
        count = sum(1 for _ in groups(split))
        for number, group in enumerate(groups(split)):
            items = [
                (item.name, item.stored, labels.get(item.label or ""))
                for item in group
                if item.stored
            ]
            shard = shard_path(job.out, split, number, count)
            yield _Task(shard, job.workers.scratch, items, value_range, job.options)


def _write_shard(task: _Task) -> tuple[str, ShardContent, set[writer.PayloadType]]:
    types: set[writer.PayloadType] = set()

    def serialize(item: tuple[str, Stored, tuple[int, str] | None]) -> bytes:
        name, stored, label = item
        payload, payload_type = spool.read_back(stored), stored.type
        if payload_type is None:
            return payload
        if task.value_range and value_ranges.extremes_if_unscaled(payload_type):
            unscaled = payload, payload_type
            payload, payload_type = payloads.scaled(unscaled, task.value_range, task.options)
        types.add(payload_type)
        return writer.encode_record(payload, payload_type, name, label)

    records = map_by_size(serialize, task.items, lambda item: item[1].size)
    return task.shard, write_shard(task.shard, task.scratch, records), types
