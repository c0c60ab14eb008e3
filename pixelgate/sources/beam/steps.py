"""Converts a program's examples: in one process, or in steps that a Beam runner may repeat."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pixelgate.core import atomic, files, progress
from pixelgate.core.atomic.ownership import WORK_INSIDE
from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, require
from pixelgate.core.files import objects
from pixelgate.core.threads import in_groups, map_in_threads
from pixelgate.schemas.datasets.folder import DATASET_FOLDER
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.beam.element_targets import MINUS_ONE
from pixelgate.sources.beam.elements import ElementReader, meta_of
from pixelgate.sources.draft.layout import Source
from pixelgate.sources.example import Example
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import Picture
from pixelgate.sources.plan import memory, storing
from pixelgate.sources.read.reading import PART_BYTES
from pixelgate.sources.rules import NONE
from pixelgate.sources.targets import labels
from pixelgate.sources.targets.annotation import Annotation
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.targets.mask_files import MaskArray, MaskContent
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline, Resolved, Written, WrittenShard
from pixelgate.sources.writing.shards import write_catalog
from pixelgate.sources.writing.verifying import reusable, verify

_KEYS_LISTED, _BATCH_ELEMENTS = 20, 2000


@dataclasses.dataclass(frozen=True)
class Elements(Source):
    """Any iterable of the dicts that `WriteDataset` takes. It is read once, a batch at a time."""

    kind = "beam"

    examples: Iterable[Any]
    path: str = dataclasses.field(default="the examples", kw_only=True)

    @property
    def inputs(self) -> Sequence[str]:
        return ()

    def write(self, job: Job) -> Written:
        reader, seen, earlier = ElementReader.of(job.options), _ElementSummary(), reusable(job)
        examples = seen.examples(self.examples, reader)
        with contextlib.closing(Catalog()) as catalog:
            with progress.bar("Verifying", None, "images"):
                for batch in in_groups(examples, _size, _BATCH_ELEMENTS, PART_BYTES):
                    spool = files.join(job.workers.scratch, uuid.uuid4().hex)
                    catalog.add(verify(batch, spool, job.options, earlier))
            return write_catalog(catalog, job, _outline(seen, catalog, reader))


def _size(example: Example[Picture]) -> int:
    """The bytes that an example holds in memory, with those of any mask."""
    mask = example.target
    if isinstance(mask, MaskArray):
        return example.picture.size + mask.array.nbytes
    return example.picture.size + (len(mask.content) if isinstance(mask, MaskContent) else 0)


class _OnlyATrialError(Exception):
    """Abandons a replacement, once its checks have passed."""


class WriteContext(NamedTuple):
    start: memory.StartingPlan
    job: Job
    reader: ElementReader


def begin(out: str, options: ConvertOptions, classes: Sequence[str]) -> WriteContext:
    """Refuses an output that cannot be replaced, before any work is done for it."""
    with contextlib.suppress(_OnlyATrialError), atomic.replacing(out, DATASET_FOLDER):
        raise _OnlyATrialError
    start = memory.start(options, Elements(()), out, earlier=out)
    require(not start.stated.schema, "WriteDataset takes no schema; test its result with `check`.")
    if classes:  # They name the ids, whatever was guessed without them.
        remembered = {name: x for name, x in start.remembered.items() if name != "class_list"}
        start = dataclasses.replace(start, remembered=remembered)
    run = files.join(_scratch_of(out), uuid.uuid4().hex)
    clean_up(out)  # After a run that was killed.
    files.write(files.join(run, "started"), b"")
    job = Job(
        files.join(run, "dataset"), start.stated, None, Workers(run), precedent=start.precedent
    )
    job = start.applied_to(job)
    return WriteContext(start, job, ElementReader.of(job.options, classes))


@dataclasses.dataclass
class _ElementSummary:
    """What only all the elements together can show."""

    keys: set[Any] = dataclasses.field(default_factory=set)  # Of the elements and their `meta`.
    unused_keys: set[str] = dataclasses.field(default_factory=set)
    forms: dict[str, str] = dataclasses.field(default_factory=dict)  # A name by form of target.

    def examples(
        self, elements: Iterable[Any], reader: ElementReader
    ) -> Iterator[Example[Picture]]:
        for element in elements:
            example = reader.example(element)
            self.keys.update(element, meta_of(element))
            self.unused_keys |= reader.unused_keys(element)
            if form := _form(example.target):
                self.forms[form] = example.name
            yield example


def verify_batch(batch: Sequence[Any], reader: ElementReader, job: Job) -> str:
    """Gives the name under which the batch's payloads and verdicts wait in the scratch folder."""
    name = uuid.uuid4().hex  # So a second attempt cannot touch the files of the one that counts.
    seen, spool = _ElementSummary(), files.join(job.workers.scratch, name)
    rows = verify(list(seen.examples(batch, reader)), spool, job.options)
    files.write(_verdicts_of(name, job), pickle.dumps((rows, seen)))
    return name


def _form(target: object) -> str | None:
    if isinstance(target, Annotation):
        return "boxes" if isinstance(target, Boxes) else "a mask"
    return None if target in (None, MINUS_ONE) else "a label"


def gather(batches: Iterable[str], catalog: Catalog, reader: ElementReader, job: Job) -> Outline:
    """Fills the catalog with what `verify_batch` left under these names."""
    whole = _ElementSummary()
    for name in batches:
        rows, seen = pickle.loads(files.read(_verdicts_of(name, job)))
        catalog.add(rows)
        whole.keys |= seen.keys
        whole.unused_keys |= seen.unused_keys
        whole.forms |= seen.forms
    return _outline(whole, catalog, reader)


def _outline(seen: _ElementSummary, catalog: Catalog, reader: ElementReader) -> Outline:
    """The dataset's outline. It sorts the catalog, so the elements' order changes nothing."""
    if not seen.keys:
        raise DataError("There are no elements to write.")
    if absent := sorted(reader.columns - seen.keys):
        raise DataError(f"The options name {listed(absent)}, which no element or its meta has.")
    if len(seen.forms) > 1:
        forms = " but ".join(f"{name!r} has {form}" for form, name in sorted(seen.forms.items()))
        raise DataError(f"The elements' targets differ in kind: {forms}; give all the same.")
    catalog.sort_by_name()
    others = (label for label, _ in catalog.labels() if label != MINUS_ONE)
    if (reader.options.task or labels.task_of(others)) != TaskName.REGRESS:
        catalog.relabel(lambda label: None if label == MINUS_ONE else label)
    outline = Outline(
        source_kind=Elements.kind,
        layout="a program's examples",
        origins={split: f"the {split} elements" for split in splits.IN_ORDER},
        warnings=[_unused_keys(seen.unused_keys)] if seen.unused_keys else [],
        classes=reader.classes.names,
        legend=Legend(names=dict(enumerate(reader.classes.names))),
    )
    if reader.classes.names or reader.options.class_list == NONE:
        return outline
    # Otherwise the plan's `classes` would make ids of the same numbers next time.
    return outline.guessed("class_list", NONE, "No classes were given, so numbers are names.")


def _unused_keys(keys: set[str]) -> Finding:
    return Finding(
        Code.UNUSED_KEYS,
        f"The elements have {listed(sorted(keys), _KEYS_LISTED)}, which the dataset does not keep.",
        "rename any that is the 'target', 'filename' or 'split'; put the others in 'meta'.",
        len(keys),
    )


def publish(
    out: str, plan: Resolved, shards: Sequence[WrittenShard], context: WriteContext
) -> Manifest:
    """Leaves the scratch folder as it is, so that it can be done again."""
    start, job, _ = context
    with atomic.replacing(out, DATASET_FOLDER) as staging:
        staged = [
            shard._replace(path=staging + shard.path.removeprefix(job.out)) for shard in shards
        ]
        list(map_in_threads(_copy, zip(shards, staged, strict=True)))
        manifest = storing.summarised(staging, Written(*plan, staged), start)
        storing.store(start, manifest, out, staging)
        return manifest


def _copy(places: tuple[WrittenShard, WrittenShard]) -> None:
    """Copies a file. A link would be quicker, but would not inherit the group and ACLs."""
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
    """A scratch folder, beside a local output if possible, so that it can be renamed into place."""
    is_confined = os.path.isdir(out) and not os.access(os.path.dirname(out), os.W_OK)
    if files.is_url(out) or is_confined:
        return files.join(out, WORK_INSIDE, "beam")
    return atomic.beside(out, "beam")


def _verdicts_of(batch: str, job: Job) -> str:
    return files.join(job.workers.scratch, f"{batch}.verdicts")
