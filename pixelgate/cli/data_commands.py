"""`convert`, `plan`, `inspect` and `check`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import posixpath
import re
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from pixelgate import sources
from pixelgate.cli.outputs import plan_kind, write_page, write_schema
from pixelgate.cli.settings import places_in, settings_from
from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files, progress
from pixelgate.core.atomic import OutputFile
from pixelgate.core.beam import Workers
from pixelgate.core.environment import collecting_garbage_rarely
from pixelgate.core.errors import DataError, counted, require
from pixelgate.reports import text
from pixelgate.schemas.datasets.manifest import PLAN_FILE, Manifest
from pixelgate.schemas.gate.check import check_compression, check_files, warn_of_compression
from pixelgate.schemas.gate.constraints import expecting
from pixelgate.schemas.inference.infer import (
    Inspection,
    inspect_records,
    reader_schema,
    uncertainty,
)
from pixelgate.schemas.pixels.ranges import parse_range
from pixelgate.schemas.pixels.shapes import parse_shape
from pixelgate.schemas.records.tfrecord import find_record_files
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema
from pixelgate.schemas.storage import STORAGES
from pixelgate.schemas.storage.form import DTYPES
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.conversion import Preview, preview
from pixelgate.sources.draft.recognise import recognise
from pixelgate.sources.draft.records import Records
from pixelgate.sources.draft.records.inspecting import with_class_names
from pixelgate.sources.plan import record
from pixelgate.sources.plan.parsing import PlanFile
from pixelgate.sources.plan.rendering import count_rows
from pixelgate.sources.plan.storing import plan_text
from pixelgate.sources.tables.corrections import ACTION, DROP, RELABEL

_READER_FLAGS = ("key", "dtype", "shape", "storage", "layout", "range")
_SPLIT_OR_SHARD = re.compile(r"/Split-[^/]+(/[^/]*)?$")


@collecting_garbage_rarely()
def convert(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    if arguments.dry_run:
        return dry_run(arguments)
    options = settings_from(arguments).convert
    manifest = sources.convert(
        arguments.source, arguments.out, options, beam_args=arguments.beam_args
    )
    announce(manifest.warnings)
    lines = [text.conversion(manifest), *_corrected(manifest), f"Wrote {arguments.out}"]
    return Outcome(dataclasses.asdict(manifest), "\n".join(lines))


def _corrected(manifest: Manifest) -> Iterator[str]:
    if actions := [each[ACTION] for each in manifest.corrections]:
        relabelled, dropped = actions.count(RELABEL), actions.count(DROP)
        yield f"Corrections: {relabelled:,} relabelled, {dropped:,} dropped."


def dry_run(arguments: argparse.Namespace) -> Outcome:
    options = settings_from(arguments).convert
    found = preview(arguments.source, options, arguments.beam_args, *places_in(arguments.out))
    lines = [_summary(found), "Nothing was written."]
    return Outcome(_fields(found), "\n".join(lines))


@collecting_garbage_rarely()
def plan(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    options, *others = settings_from(arguments)
    out = files.absolute(arguments.out) if arguments.out else None
    folder = posixpath.dirname(out) if out else os.getcwd()
    # A plan that is named and written is brought up to date, with its edits and its comments.
    is_named = out and options.plan and files.resolved(out) == files.resolved(options.plan)
    named = PlanFile(out) if out and is_named else None
    output = OutputFile(arguments.out, plan_kind(named)) if out else None
    is_stored = out == files.join(folder, PLAN_FILE) and record.load(folder)
    places = places_in(folder if is_stored else None)
    found = preview(arguments.source, options, arguments.beam_args, *places)
    start = (
        dataclasses.replace(found.start, stored=named, is_stored_named=True)
        if named
        else found.start
    )
    content = plan_text(start, found.manifest, folder, others)
    fields = {**_fields(found), "plan": content}
    if not output:
        return Outcome(fields, content.rstrip("\n"))
    output.write([content.encode()])
    return Outcome(fields, f"{_summary(found)}\nWrote {arguments.out}")


def _summary(found: Preview) -> str:
    counts = count_rows(found.manifest)
    summary = text.preview_text(found.layout, found.manifest, counts, found.unused_files)
    return "\n".join([*_corrected(found.manifest), summary])


def _fields(found: Preview) -> dict[str, Any]:
    announce(found.manifest.warnings)
    fields = dataclasses.asdict(found.manifest)
    del fields["reused"]
    if found.manifest.task == TaskName.SEGMENT:  # They are known only once the masks are decoded.
        del fields["class_counts"]
    return {"layout": found.layout, **fields, "unused_files": found.unused_files}


def inspect(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    found = _inspect_anything(arguments.records)
    lines = [text.inspection(found)]
    if arguments.html:
        from pixelgate.reports.inspection_page import inspection_page

        write_page(arguments.html, inspection_page(found))
        lines.append(f"Wrote {arguments.html}")
    if arguments.write_schema:
        is_certain = found.images and found.images[0].certain
        doubt = "" if is_certain else "# A guess: `pixelgate inspect` was not certain.\n"
        write_schema(arguments.write_schema, doubt + found.schema.to_text())
        lines.append(f"Wrote {arguments.write_schema}")
        if doubt:
            announce([uncertainty(found.images[0])])
    images = [
        {
            **_reading(image.best, image.is_settled),
            "doubt": image.remark,
            "alternatives": [
                _reading(each, False) for each in image.readings[1:] if not image.certain
            ],
        }
        for image in found.images
    ]
    fields = {
        "records": found.sample.total,
        "sampled": len(found.sample.features),
        "compression": found.compressions,
        "features": {key: dataclasses.asdict(each) for key, each in found.features.items()},
        "images": images,
        "task": str(found.schema.task) if images and found.schema.has_target else None,
        "label": found.schema.target.main_key if images else None,
        "other_targets": [
            {"task": str(each.task), "label": each.main_key} for each in found.other_targets
        ],
        "classes": found.class_counts,
        "parse_function": found.parse_function() if images else None,
        "findings": [each.to_json() for each in found.findings],
    }
    return Outcome(
        fields,
        "\n\n".join(lines),
        "The records cannot all be read." if found.sample.damage else None,
    )


def _inspect_anything(paths: Sequence[str]) -> Inspection:
    """Inspects records, or a folder of images as the records that `convert` would make of it."""
    try:
        source = recognise(files.absolute(paths[0])) if len(paths) == 1 else None
    except DataError:
        source = None
    if isinstance(source, Records):
        return with_class_names(inspect_records(paths), source)
    if not (source and files.is_folder(paths[0])):
        return inspect_records(paths)
    with tempfile.TemporaryDirectory() as scratch:
        dataset = os.path.join(scratch, "dataset")
        options = sources.ConvertOptions(max_rejected=sys.maxsize)
        try:
            manifest = sources.convert(paths[0], dataset, options)
        except DataError as error:  # Its pixels can be shown even if its targets are unclear.
            bare = dataclasses.replace(
                options, annotations="none", label_pattern="", label_column=""
            )
            manifest = sources.convert(paths[0], dataset, bare)
            progress.say(f"The images are shown without targets, since convert says: {error}")
        found = inspect_records(dataset)
    return dataclasses.replace(found, findings=[*found.findings, *manifest.warnings])


def _reading(schema: ImageSchema, certain: bool) -> dict[str, Any]:
    names = ("key", "storage", "dtype", "shape", "layout", "base64", "value_range")
    return {
        **{name: getattr(schema, name) for name in names},
        "certain": certain,
        "alternatives": [],
    }


@collecting_garbage_rarely()
def check(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    assumed, label = _assumed_schema(arguments), _assumed_label(arguments)
    files.use_beam_options(arguments.beam_args)
    stated = assumed or ImageSchema.load(arguments.schema or _own_schema(arguments.records))
    paths = find_record_files(arguments.records)
    schema = reader_schema(assumed, paths) if assumed else stated
    if label:
        schema = expecting(schema, *label)
    with _workers(arguments.beam_args) as workers:
        result = check_files(arguments.records, schema, workers)
    if arguments.compression:
        findings = [*check_compression(paths, arguments.compression), *result.findings]
        result = dataclasses.replace(result, findings=findings)
    elif assumed:
        result = dataclasses.replace(
            result, warnings=[*result.warnings, *warn_of_compression(paths)]
        )
    announce(result.warnings)
    if result.ok:
        fitting = "All " * (result.records != 1) + counted(
            result.records, "record fits", "records fit"
        )
        return Outcome(result.to_json(), f"{fitting} {schema.describe()}.")
    return Outcome(
        result.to_json(),
        "\n".join(map(str, result.findings)),
        f"The records do not fit {schema.describe()}.",
    )


def _own_schema(records: Sequence[str]) -> str:
    """The schema file of the dataset that `records` name, whole or by its splits or shards."""
    datasets = {_SPLIT_OR_SHARD.sub("", files.absolute(each)) for each in records}
    path = files.join(min(datasets), SCHEMA_FILE)
    require(
        len(datasets) == 1 and files.is_file(path),
        f"The records are not those of one folder with a {SCHEMA_FILE}. Give --schema, or all of "
        "--key, --dtype and --shape.",
    )
    return path


def _assumed_schema(arguments: argparse.Namespace) -> ImageSchema | None:
    given = [name for name in _READER_FLAGS if getattr(arguments, name)]
    require(
        not (arguments.schema and given),
        "Give either --schema or --key, --dtype and --shape, not both.",
    )
    if not given:
        return None
    storage = arguments.storage or "raw"
    dtypes = STORAGES[storage].dtypes
    dtype = arguments.dtype or (None if dtypes == DTYPES else dtypes[0])
    shape = arguments.shape or ("?,?,?" if STORAGES[storage].is_self_describing else None)
    require(
        arguments.key and dtype and shape, "Give --schema, or all of --key, --dtype and --shape."
    )
    return ImageSchema(
        key=arguments.key,
        storage=storage,
        dtype=str(dtype),
        shape=parse_shape(str(shape)),
        layout=arguments.layout or "HWC",
        value_range=parse_range(arguments.range) if arguments.range else None,
    )


def _assumed_label(arguments: argparse.Namespace) -> tuple[str, str, int] | None:
    """The label's key, kind and number of values."""
    count = 1 if arguments.label_count is None else arguments.label_count
    require(count > 0, "--label-count must be 1 or more.")
    if arguments.label_key:
        require(arguments.label_key != arguments.key, "--label-key and --key must differ.")
        return arguments.label_key, f"{arguments.label_type or 'int64'}_list", count
    require(
        not (arguments.label_type or arguments.label_count),
        "--label-type and --label-count need --label-key.",
    )
    return None


@contextlib.contextmanager
def _workers(beam_args: Sequence[str]) -> Iterator[Workers]:
    """Yields workers that use Beam only if it has options, since starting a job takes seconds."""
    shared = None
    if beam_args:
        from apache_beam.options.pipeline_options import PipelineOptions

        shared = PipelineOptions(list(beam_args)).get_all_options().get("temp_location")
    scratch = files.join(shared or tempfile.gettempdir(), f"pixelgate-{uuid.uuid4().hex}")
    try:
        yield Workers(scratch, beam_args or None)
    finally:
        files.remove(scratch)
