"""Converts existing TFRecords, once they have passed the schema that describes them."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import os
from collections.abc import Sequence

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import listed, require
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.inference.infer import inspect_records, with_classes
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import NotAnExampleError, parse_example, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources import splits
from pixelgate.sources.job import Job, Written
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads
from pixelgate.sources.text import as_name
from pixelgate.sources.writing import shards
from pixelgate.sources.writing.catalog import Catalog, Item
from pixelgate.sources.writing.spool import Put, digest_of, spool_at


@dataclasses.dataclass(frozen=True)
class _Task:
    path: str
    name: str
    split: str
    spool: str
    schema: ImageSchema
    options: ConvertOptions | None  # None copies each record as it is.


def write_records(folder: str, given: Sequence[str], job: Job) -> Written:
    keep = job.keep_records and job.curated is not None
    require(
        not (keep and job.options.changes_pixels),
        "The schema describes the records as they are, so --storage, --dtype and --max-size cannot "
        "apply; use `pixelgate convert` first.",
    )
    schema = job.curated or (
        ImageSchema.load(folder)
        if Manifest.find(folder)
        else inspect_records(given).dependable_schema()
    )
    inventory = Inventory(given)
    paths, warnings = inventory.paths, inventory.review().warnings
    if not keep:  # Kept records meet the pipeline's own gate next.
        result = check_files(given, schema, job.workers)
        fatal = [finding for finding in result.findings if finding.code != Code.UNSUPPORTED_FORMAT]
        dataclasses.replace(result, findings=fatal).raise_if_breached()
        warnings = result.warnings
    schema = with_classes(schema, paths)

    names = [path.removeprefix(files.join(folder, "")) for path in paths]
    assigned = [splits.mentioned_in(name) or "train" for name in names]
    if "train" not in assigned:
        assigned = ["train"] * len(names)
    tasks = [
        _Task(
            path,
            name,
            split,
            files.join(job.workers.scratch, f"spool-{number}"),
            schema,
            None if keep else job.options,
        )
        for number, (path, name, split) in enumerate(zip(paths, names, assigned, strict=True))
    ]
    members = collections.defaultdict(list)
    for task in tasks:
        members[task.split].append(os.path.basename(task.name))
    with contextlib.closing(Catalog()) as catalog:
        with progress.bar("Reading", None, "records"):
            for items in job.workers.map("ReadRecords", _read_file, tasks):
                catalog.add(items)
        origins = {split: listed(each, 2) for split, each in members.items()}
        classes = schema.classes if schema.has_labels else ()
        return shards.write_catalog(
            catalog, job, classes, origins, warnings, kept=schema if keep else None
        )


def _read_file(task: _Task) -> list[Item]:
    items = []
    with spool_at(task.spool) as put:
        for index, record in enumerate(tfrecord.read_records(task.path)):
            items.append(_item(task, record, f"{task.name}#{index}", put))
            progress.advance()
    return items


def _item(task: _Task, record: bytes, name: str, put: Put) -> Item:
    schema = task.schema
    try:
        features = parse_example(record)
    except NotAnExampleError:
        features = {}  # Only among kept records, where the gate will say so.
    label = schema.label.class_name(features)
    if filename := scalar(features, FILENAME_KEY, "bytes_list"):
        name = as_name(filename)
    content = schema.image.content(features)
    digest = digest_of(record if content is None else content)
    if task.options is None:
        return Item(name, put(record, None), digest, label=label, split=task.split)
    try:
        if schema.image.stored.is_compressed:
            converted = payloads.from_file(content, task.options)
        else:
            pixels = schema.image.read_as_stored(features)
            converted = payloads.from_pixels(pixels, schema.value_range, task.options, "raw")
    except DamagedImageError as error:
        return Item(name, problem=f"The image {error}.")
    return Item(name, put(*converted), digest, label=label, split=task.split)
