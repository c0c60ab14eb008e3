"""What the workers of `WriteDataset` do, as plain functions. A runner may repeat any of them."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from pixelgate.core import atomic, files
from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, UsageError, listed
from pixelgate.core.files import objects
from pixelgate.core.threads import map_in_threads
from pixelgate.schemas.datasets.manifest import DATASET_FOLDER, Manifest
from pixelgate.sources.beam import elements
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline, Plan, Written, WrittenShard
from pixelgate.sources.writing.summary import summarise
from pixelgate.sources.writing.verifying import verify

_KEYS_LISTED = 20


class _OnlyATrialError(Exception):
    """Abandons a replacement, once its checks have passed."""


def start(out: str, options: ConvertOptions) -> Job:
    """Refuses an output that cannot be replaced, before any work is done for it."""
    with contextlib.suppress(_OnlyATrialError), atomic.replacing(out, DATASET_FOLDER):
        raise _OnlyATrialError
    run = files.join(_scratch_of(out), uuid.uuid4().hex)
    try:
        clean_up(out)  # After a run that was killed.
        files.write(files.join(run, "started"), b"")
    except OSError as error:
        raise UsageError(
            f"WriteDataset works in {_scratch_of(out)}, which cannot be made ({error.strerror}); "
            "name an output inside a folder that you can write to."
        ) from None
    return Job(files.join(run, "dataset"), options, None, Workers(run))


def verify_batch(batch: Sequence[Any], job: Job) -> str:
    """Gives the name under which the batch's payloads and verdicts wait in the scratch folder."""
    name = uuid.uuid4().hex  # So a second attempt cannot touch the files of the one that counts.
    spool = files.join(job.workers.scratch, name)
    items = verify(map(elements.as_example, batch), spool, job.options)
    unused = {key for element in batch for key in elements.unused_keys(element)}
    files.write(_verdicts_of(name, job), pickle.dumps((items, unused)))
    return name


def gather(batches: Iterable[str], catalog: Catalog, job: Job) -> Outline:
    """Fills the catalog, in an order that does not depend on how the elements were batched."""
    unused: set[str] = set()
    is_empty = True
    for name in batches:
        items, keys = pickle.loads(files.read(_verdicts_of(name, job)))
        catalog.add(items)
        unused |= keys
        is_empty = is_empty and not items
    if is_empty:
        raise DataError("WriteDataset was given no elements.")
    catalog.sort_by_name()
    return Outline(
        source_kind="beam",
        layout="Beam elements",
        origins={split: f"the {split} elements" for split in catalog.splits()},
        warnings=[_unused_keys(unused)] if unused else [],
    )


def _unused_keys(keys: set[str]) -> Finding:
    return Finding(
        Code.UNUSED_KEYS,
        f"The elements have {listed(sorted(keys), _KEYS_LISTED)}, which the dataset does not keep.",
        "rename any that is the 'target', 'filename' or 'split', and drop the others.",
        len(keys),
    )


def publish(out: str, plan: Plan, shards: Sequence[WrittenShard], job: Job) -> Manifest:
    """Leaves the scratch folder as it is, so that it can be done again."""
    _require_like_channels(shards)
    with atomic.replacing(out, DATASET_FOLDER) as staging:
        staged = [
            shard._replace(path=staging + shard.path.removeprefix(job.out)) for shard in shards
        ]
        list(map_in_threads(_copy, zip(shards, staged, strict=True)))
        return summarise(staging, Written(*plan, staged))


def _require_like_channels(shards: Sequence[WrittenShard]) -> None:
    """Readers widen grey to RGB, but would cut any other mixture to three channels."""
    channels = {each.shape[2] for shard in shards for each in shard.types}
    if len(channels) > 1 and channels != {1, 3}:
        raise DataError(
            f"The images differ in their number of channels ({listed(sorted(channels))}); give "
            "all the same, or only grey and RGB."
        )


def _copy(places: tuple[WrittenShard, WrittenShard]) -> None:
    """A link would be quicker, but would not inherit the output's group and access lists."""
    path, destination = (shard.path for shard in places)
    if files.is_url(path):
        objects.copy(path, destination)
    else:
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        shutil.copyfile(path, destination)


def clean_up(out: str) -> None:
    files.remove(_scratch_of(out))


def _scratch_of(out: str) -> str:
    return atomic.beside(out, "beam")


def _verdicts_of(batch: str, job: Job) -> str:
    return files.join(job.workers.scratch, f"{batch}.verdicts")
