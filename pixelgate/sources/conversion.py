"""From any source to a dataset: the one function behind `convert` and ImageExampleGen."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pixelgate.core import atomic, files
from pixelgate.core.beam import Workers
from pixelgate.core.errors import DataError, Finding, require
from pixelgate.schemas.datasets.folder import DATASET_FOLDER
from pixelgate.schemas.datasets.manifest import MANIFEST_FILE, PLAN_FILE, Manifest
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema, read_schema_text
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import curation
from pixelgate.sources.beam.steps import Elements
from pixelgate.sources.corrections.sheet import read_corrections
from pixelgate.sources.draft.layout import Source
from pixelgate.sources.guesses import Guesses
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.plan import memory, storing
from pixelgate.sources.plan.memory import StartingPlan
from pixelgate.sources.precedent import Precedent
from pixelgate.sources.writing.outline import Written
from pixelgate.sources.writing.summary import with_precedent_warnings

Examples = Iterable[Mapping[str, Any]]


def convert(
    source: files.PathLike | Examples,
    out: files.PathLike,
    options: ConvertOptions | None = None,
    *,
    schema: files.PathLike | None = None,
    beam_args: Sequence[str] = (),
) -> Manifest:
    """Writes the dataset `out` and its `plan.yaml`, all at once or not at all.

    Args:
        source: An image folder, arrays, Parquet, CIFAR or TFRecords, or an archive of one. Or any
            iterable of the dicts that WriteDataset takes.
        out: A new or empty folder, or a dataset to replace. That one's reading, class ids and
            splits are kept, and its images are not decoded again.
        options: How the source is read and stored, or the plan that says so.
        schema: A curated schema file. It describes a source of records. For any other source it
            gives the order of the classes, and the result must pass it. Its task and its source
            range are the defaults for those options.
        beam_args: Beam's pipeline options, which choose the runner. With none, Beam is not used.
    """
    files.use_beam_options(beam_args)
    out, options = files.absolute(out), options or ConvertOptions()
    if schema:
        options = options.stating(schema=schema)
    begin = functools.partial(memory.start, options, _path_or_elements(source), out, earlier=out)
    start, was_whole = begin(), files.is_file(files.join(out, MANIFEST_FILE))
    _require_apart(start.source, start.stated, out)
    with atomic.replacing(out, _folder_kind(out, start)) as staging:
        earlier = memory.manifest_of(out)
        if earlier and not was_whole:  # A replacement that was killed has only now been undone.
            start = begin()
        with start.named_in_errors():
            manifest = _fill(staging, out, start, beam_args)
    warnings = _changes_since(earlier, manifest) if earlier else ()
    return dataclasses.replace(manifest, warnings=[*manifest.warnings, *warnings])


def _fill(staging: str, out: str, start: StartingPlan, beam_args: Sequence[str]) -> Manifest:
    path, workers = start.stated.schema, _workers(staging, beam_args or None)
    text = read_schema_text(path) if path else ""
    curated = ImageSchema.from_text(text, path) if path else None
    job = Job(staging, start.stated, curated, workers, earlier=out, precedent=start.precedent)
    written = _write_shards(start, job)
    manifest = storing.summarised(staging, written, start)
    if curated and not written.outline.curated_describes_source:
        manifest = curation.enforce(curated, job, manifest)
        files.write(files.join(staging, SCHEMA_FILE), text)
    elif curated:  # Such a schema is not carried over.
        atomic.own_files(out, dataclasses.replace(DATASET_FOLDER, carried_over=[PLAN_FILE]))
    storing.store(start, manifest, out, staging)
    return manifest


def _changes_since(earlier: Manifest, new: Manifest) -> Iterable[Finding]:
    """Warnings about what was replaced. They are not about the dataset, and are not saved."""
    lost = earlier.used_classes() - new.used_classes()
    unchanged = [name for name in new.classes if name not in lost]
    return Precedent(earlier.classes).warnings(new.classes, unchanged)


def _path_or_elements(source: files.PathLike | Examples) -> str | Source:
    return files.absolute(source) if isinstance(source, str | os.PathLike) else Elements(source)


def _folder_kind(out: str, start: StartingPlan) -> atomic.FolderKind:
    """A plan that was read is not lost, and nor is an edited schema that is the curated one."""
    carried_over, curated = [PLAN_FILE] if start.stored else [], start.stated.schema
    with contextlib.suppress(DataError):
        if curated and read_schema_text(files.join(out, SCHEMA_FILE)) == read_schema_text(curated):
            carried_over.append(SCHEMA_FILE)
    return dataclasses.replace(DATASET_FOLDER, carried_over=carried_over)


@dataclasses.dataclass(frozen=True)
class Preview:
    """How a source would be read. Damaged images are not found, and so count as sound."""

    layout: str
    manifest: Manifest
    unused_files: Sequence[str]
    start: StartingPlan


def preview(
    source: files.PathLike | Examples,
    options: ConvertOptions,
    beam_args: Sequence[str] = (),
    folder: str | None = None,
    earlier: str | None = None,
) -> Preview:
    """As a conversion into `folder`, whose dataset is `earlier`, but decodes and writes nothing."""
    files.use_beam_options(beam_args)
    return preview_of(memory.start(options, _path_or_elements(source), folder, earlier))


def preview_of(start: StartingPlan) -> Preview:
    # The folder is for an archive to be unpacked in.
    with start.named_in_errors(), tempfile.TemporaryDirectory() as scratch:
        curated = ImageSchema.load(start.stated.schema) if start.stated.schema else None
        workers, precedent = _workers(scratch, None), start.precedent
        job = Job(scratch, start.stated, curated, workers, dry_run=True, precedent=precedent)
        written = _write_shards(start, job)
    manifest = storing.manifest_with_reading(written, start)
    if manifest.task == TaskName.SEGMENT and not (start.stated.classes or precedent.classes):
        manifest.reading.pop("classes", None)  # Only the decoded masks show them all.
    return Preview(written.outline.layout, manifest, written.outline.unused_files, start)


def write_dataset(
    source: Source,
    out: str,
    options: ConvertOptions,
    curated: ImageSchema | None,
    beam_args: Sequence[str],
    earlier: str | None,
    precedent: Precedent,
    remembered: Guesses | None = None,
) -> Manifest:
    """Fills the empty folder `out` for a pipeline, whose own gate enforces `curated` next."""
    start = dataclasses.replace(memory.start(options, source), remembered=remembered or {})
    job = Job(
        out,
        start.stated,
        curated,
        _workers(out, beam_args),
        keep_records=True,
        earlier=earlier,
        precedent=precedent,
    )
    written = with_precedent_warnings(_write_shards(start, job), precedent)
    manifest = storing.summarised(out, written, start)
    storing.store(start, manifest, out, out)
    return manifest


def _workers(out: str, beam_args: Sequence[str] | None) -> Workers:
    return Workers(files.join(out, ".scratch"), beam_args)


def _write_shards(start: StartingPlan, job: Job) -> Written:
    if job.options.corrections:  # A fault in it should not wait until every image is decoded.
        read_corrections(job.options.corrections, job.options)
    try:
        written = start.source.write(start.applied_to(curation.with_defaults(job)))
    finally:
        files.remove(job.workers.scratch)
    return curation.with_range_warnings(written, job)


def _require_apart(source: Source, options: ConvertOptions, out: str) -> None:
    """Refuses an output inside its source, which would be read next time, and the reverse."""
    masks = [options.masks] if options.masks and files.is_folder(options.masks) else []
    resolved = files.resolved(out)
    for shown, inputs in [(source.path, source.inputs), (options.masks, masks)]:
        require(
            not any(
                files.contains(each, resolved) or files.contains(resolved, each)
                for each in map(files.resolved, inputs)
            ),
            f"The output {out} and the source {shown} lie one inside the other; name another "
            "output.",
        )
