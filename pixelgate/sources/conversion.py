"""From any source to a dataset: the one function behind `convert` and ImageExampleGen."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Sequence

from pixelgate.core import atomic, files
from pixelgate.core.beam import Workers
from pixelgate.core.errors import DataError, require
from pixelgate.schemas.datasets.folder import DATASET_FOLDER
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema, read_schema_text
from pixelgate.sources import curation
from pixelgate.sources.corrections.sheet import read_sheet
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.base import Source
from pixelgate.sources.layouts.recognise import recognise
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.precedent import Precedent, moved_ids
from pixelgate.sources.writing.outline import Written
from pixelgate.sources.writing.summary import describe, summarise, with_precedent_warnings


def convert(
    source: files.PathLike,
    out: files.PathLike,
    options: ConvertOptions | None = None,
    *,
    schema: files.PathLike | None = None,
    beam_args: Sequence[str] = (),
) -> Manifest:
    """Writes the dataset `out`, all at once or not at all.

    Args:
        source: An image folder, arrays, Parquet, CIFAR or TFRecords, or an archive of one.
        out: A new or empty folder, or a dataset to replace, whose images are not decoded again.
        options: Storage, limits and the like.
        schema: A curated schema file. It describes a source of records. For any other source it
            gives the order of the classes, and the result must pass it. Its task and its source
            range are the defaults for those options.
        beam_args: Beam's pipeline options, which choose the runner.
    """
    files.use_beam_options(beam_args)
    found, out = recognise(files.absolute(source)), files.absolute(out)
    options = options or ConvertOptions()
    _require_apart(found, options, out)
    text = read_schema_text(schema) if schema else ""
    curated = ImageSchema.from_text(text, os.fspath(schema)) if schema else None
    with atomic.replacing(out, _folder_kind(out, text)) as staging:
        earlier_classes = _classes_of(out)
        job = Job(staging, options, curated, _workers(staging, beam_args), earlier=out)
        written = _write_shards(found, job)
        manifest = summarise(staging, written)
        if curated and not written.outline.curated_describes_source:
            manifest = curation.enforce(curated, job, manifest)
            files.write(files.join(staging, SCHEMA_FILE), text)
        elif curated:  # Such a schema is not carried over.
            atomic.own_files(out, DATASET_FOLDER)
    # This warning is not saved: it is about what was replaced, and not about the dataset.
    fix = "to hold the ids, convert with a --schema that lists the earlier classes first."
    moved = moved_ids(earlier_classes, manifest.classes, fix)
    return dataclasses.replace(manifest, warnings=[*manifest.warnings, *moved])


def _folder_kind(out: str, curated: str) -> atomic.FolderKind:
    """An edited schema in `out` is not lost if it is the curated one."""
    with contextlib.suppress(DataError):
        if curated and read_schema_text(files.join(out, SCHEMA_FILE)) == curated:
            return dataclasses.replace(DATASET_FOLDER, carried_over=[SCHEMA_FILE])
    return DATASET_FOLDER


def _classes_of(dataset: str) -> Sequence[str]:
    with contextlib.suppress(DataError):  # Converting again is the cure for a damaged manifest.
        if manifest := Manifest.find(dataset):
            return manifest.classes
    return ()


@dataclasses.dataclass(frozen=True)
class Preview:
    """How a source would be read. Damaged images are not found, and so count as sound."""

    layout: str
    manifest: Manifest
    unused_files: Sequence[str]


def preview(
    source: files.PathLike,
    options: ConvertOptions,
    schema: files.PathLike | None = None,
    beam_args: Sequence[str] = (),
) -> Preview:
    """As `convert`, but decodes no image and writes nothing."""
    files.use_beam_options(beam_args)
    found, curated = recognise(files.absolute(source)), ImageSchema.load(schema) if schema else None
    with tempfile.TemporaryDirectory() as scratch:  # For an archive to be unpacked in.
        job = Job(scratch, options, curated, _workers(scratch, ()), dry_run=True)
        written = _write_shards(found, job)
    return Preview(written.outline.layout, describe(written), written.outline.unused_files)


def write_dataset(
    source: Source,
    out: str,
    options: ConvertOptions,
    curated: ImageSchema | None,
    beam_args: Sequence[str],
    earlier: str | None,
    precedent: Precedent,
) -> Manifest:
    """Fills the empty folder `out` for a pipeline, whose own gate enforces `curated` next."""
    job = Job(
        out,
        options,
        curated,
        _workers(out, beam_args),
        keep_records=True,
        earlier=earlier,
        precedent=precedent,
    )
    return summarise(out, with_precedent_warnings(_write_shards(source, job), precedent))


def _workers(out: str, beam_args: Sequence[str]) -> Workers:
    return Workers(files.join(out, ".scratch"), beam_args)


def _write_shards(source: Source, job: Job) -> Written:
    if job.options.corrections:  # A fault in it should not wait until every image is decoded.
        read_sheet(job.options.corrections, job.options)
    try:
        written = source.write(curation.with_defaults(job))
    finally:
        files.remove(job.workers.scratch)
    return curation.with_range_warnings(written, job)


def _require_apart(source: Source, options: ConvertOptions, out: str) -> None:
    """Output inside its source would be read as input next time, and the reverse deleted."""
    masks = [options.masks] if options.masks and files.is_folder(options.masks) else []
    resolved = _resolved(out)
    for shown, inputs in [(source.path, source.inputs), (options.masks, masks)]:
        require(
            not any(
                files.contains(each, resolved) or files.contains(resolved, each)
                for each in map(_resolved, inputs)
            ),
            f"The output {out} and the source {shown} lie one inside the other; name another "
            "output.",
        )


def _resolved(path: str) -> str:
    return path if files.is_url(path) else os.path.realpath(path)
