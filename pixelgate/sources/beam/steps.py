"""What the workers of `WriteDataset` do, as plain functions. A runner may repeat any of them."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pixelgate.core import atomic, files
from pixelgate.core.atomic.ownership import WORK_INSIDE
from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.files import objects
from pixelgate.core.threads import map_in_threads
from pixelgate.schemas.datasets.folder import DATASET_FOLDER
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.beam.element_targets import MINUS_ONE
from pixelgate.sources.beam.elements import ElementReader, meta_of
from pixelgate.sources.example import Example
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets import labels
from pixelgate.sources.targets.annotation import Annotation
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.writing.catalog import Catalog, Item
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
    clean_up(out)  # After a run that was killed.
    files.write(files.join(run, "started"), b"")
    return Job(files.join(run, "dataset"), options, None, Workers(run))


class _Verdicts(NamedTuple):
    items: list[Item]
    keys: set[Any]  # Of the elements and their `meta`.
    unused_keys: set[str]
    forms: dict[str, str]  # The name of one example for each form of target.


def verify_batch(batch: Sequence[Any], reader: ElementReader, job: Job) -> str:
    """Gives the name under which the batch's payloads and verdicts wait in the scratch folder."""
    name = uuid.uuid4().hex  # So a second attempt cannot touch the files of the one that counts.
    examples = list(map(reader.example, batch))
    verdicts = _Verdicts(
        verify(examples, files.join(job.workers.scratch, name), job.options),
        {key for element in batch for key in (*element, *meta_of(element))},
        {key for element in batch for key in reader.unused_keys(element)},
        {_form(each.target): each.name for each in examples if _has_target(each)},
    )
    files.write(_verdicts_of(name, job), pickle.dumps(verdicts))
    return name


def _has_target(example: Example[Any]) -> bool:
    return isinstance(example.target, Annotation) or example.target not in (None, MINUS_ONE)


def _form(target: object) -> str:
    if isinstance(target, Annotation):
        return "boxes" if isinstance(target, Boxes) else "a mask"
    return "a label"


def gather(batches: Iterable[str], catalog: Catalog, reader: ElementReader, job: Job) -> Outline:
    """Fills the catalog, in an order that does not depend on how the elements were batched."""
    seen = _Verdicts([], set(), set(), {})
    for name in batches:
        verdicts = pickle.loads(files.read(_verdicts_of(name, job)))
        catalog.add(verdicts.items)
        seen.keys.update(verdicts.keys)
        seen.unused_keys.update(verdicts.unused_keys)
        seen.forms.update(verdicts.forms)
    if not seen.keys:
        raise DataError("WriteDataset was given no elements.")
    if absent := sorted(reader.columns - seen.keys):
        raise DataError(f"The options name {listed(absent)}, which no element or its meta has.")
    if len(seen.forms) > 1:
        forms = " but ".join(f"{name!r} has {form}" for form, name in sorted(seen.forms.items()))
        raise DataError(f"The elements' targets differ in kind: {forms}; give all the same.")
    catalog.sort_by_name()
    others = (label for label, _ in catalog.labels() if label != MINUS_ONE)
    if (job.options.task or labels.task_of(others)) != TaskName.REGRESS:
        catalog.relabel(lambda label: None if label == MINUS_ONE else label)
    return Outline(
        source_kind="beam",
        layout="Beam elements",
        origins={split: f"the {split} elements" for split in catalog.splits()},
        warnings=[_unused_keys(seen.unused_keys)] if seen.unused_keys else [],
        classes=reader.classes,
        legend=Legend(names=dict(enumerate(reader.classes))),
    )


def _unused_keys(keys: set[str]) -> Finding:
    return Finding(
        Code.UNUSED_KEYS,
        f"The elements have {listed(sorted(keys), _KEYS_LISTED)}, which the dataset does not keep.",
        "rename any that is the 'target', 'filename' or 'split'; put the others in 'meta'.",
        len(keys),
    )


def publish(out: str, plan: Plan, shards: Sequence[WrittenShard], job: Job) -> Manifest:
    """Leaves the scratch folder as it is, so that it can be done again."""
    with atomic.replacing(out, DATASET_FOLDER) as staging:
        staged = [
            shard._replace(path=staging + shard.path.removeprefix(job.out)) for shard in shards
        ]
        list(map_in_threads(_copy, zip(shards, staged, strict=True)))
        return summarise(staging, Written(*plan, staged))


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
    with contextlib.suppress(OSError):  # Only a local folder, and only if it is empty.
        os.rmdir(files.join(out, WORK_INSIDE))


def _scratch_of(out: str) -> str:
    """Beside a local output if it can be, so that the output can still be renamed into place."""
    is_confined = os.path.isdir(out) and not os.access(os.path.dirname(out), os.W_OK)
    if files.is_url(out) or is_confined:
        return files.join(out, WORK_INSIDE, "beam")
    return atomic.beside(out, "beam")


def _verdicts_of(batch: str, job: Job) -> str:
    return files.join(job.workers.scratch, f"{batch}.verdicts")
