"""From any source to a dataset: the one function behind `convert` and ImageExampleGen."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence

from pixelgate.core import atomic, files
from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, require
from pixelgate.schemas.datasets.manifest import DATASET_FOLDER, Manifest, split_folder
from pixelgate.schemas.datasets.shard_list import save_shard_list
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import parse_example, scalar
from pixelgate.schemas.records.tfrecord import read_records
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema, read_schema_text
from pixelgate.sources.job import Job, Written
from pixelgate.sources.layouts import archives, cifar, folders, foreign
from pixelgate.sources.layouts.recognise import Source, recognise
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.text import as_name

_SEVERE_IMBALANCE = 10  # Times as many training images in one class as in another.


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
        source: CIFAR, an image folder or TFRecords, or an archive of one of them.
        out: A new or empty folder, or a dataset to replace.
        options: Storage, limits and the like.
        schema: A curated schema file. It describes a source of records. For any other source it
            gives the order of the classes, and the result must pass it.
        beam_args: Beam's pipeline options, which choose the runner.
    """
    files.use_beam_options(beam_args)
    found, out = recognise(files.absolute(source)), files.absolute(out)
    require_apart(found, out)
    text = read_schema_text(schema) if schema else None
    curated = (
        ImageSchema.from_text(text, os.fspath(schema)) if schema and text is not None else None
    )
    with atomic.replacing(out, DATASET_FOLDER) as staging:
        manifest = write_dataset(found, staging, options or ConvertOptions(), curated, beam_args)
        if curated and text and manifest.source_kind != "records":
            manifest = _enforce(curated, staging, manifest, beam_args)
            files.write(files.join(staging, SCHEMA_FILE), text)
    return manifest


def _enforce(
    curated: ImageSchema, dataset: str, manifest: Manifest, beam_args: Sequence[str]
) -> Manifest:
    """Puts the new shards through the gate, and adds its warnings to the manifest."""
    workers = Workers(files.join(dataset, ".scratch"), beam_args)
    result = check_files(
        [split_folder(dataset, split) for split in manifest.splits], curated, workers
    )
    files.remove(workers.scratch)
    dataclasses.replace(result, findings=list(map(_at_source, result.findings))).raise_if_breached()
    manifest = dataclasses.replace(manifest, warnings=[*manifest.warnings, *result.warnings])
    manifest.save(dataset)
    return manifest


def _at_source(finding: Finding) -> Finding:
    """Names the file that a record was made from, as its shard will not be kept."""
    if finding.file is None or finding.index is None:
        return finding
    record = next(itertools.islice(read_records(finding.file), finding.index, None))
    name = as_name(scalar(parse_example(record), FILENAME_KEY, "bytes_list"))
    return dataclasses.replace(finding, file=name, index=None)


def require_apart(source: Source, out: str) -> None:
    """Output inside its source would be read as input next time, and the reverse deleted."""
    resolved, *origins = (
        path if files.is_url(path) else os.path.realpath(path)
        for path in (out, *(source.record_files or [source.path]))
    )
    require(
        not any(
            files.contains(origin, resolved) or files.contains(resolved, origin)
            for origin in origins
        ),
        f"The output {out} and the source {source.path} lie one inside the other; name "
        "another output.",
    )


def write_dataset(
    source: Source,
    out: str,
    options: ConvertOptions,
    curated: ImageSchema | None,
    beam_args: Sequence[str],
    keep_records: bool = False,
) -> Manifest:
    """Fills the empty folder `out`. The caller decides what a failure leaves behind."""
    job = Job(out, options, curated, Workers(files.join(out, ".scratch"), beam_args), keep_records)
    unpack_warnings: list[Finding] = []
    try:
        if source.kind == "archive":
            unpacked = files.join(job.workers.scratch, "unpacked")
            unpack_warnings = archives.unpack(source.path, unpacked, options)
            with _paths_shown_inside(unpacked, source.path):
                source = recognise(unpacked, shown_as=source.path)
                written = _write(source, job)
        else:
            written = _write(source, job)
    finally:
        files.remove(job.workers.scratch)
    sizes = {split: sum(by_class.values()) for split, by_class in written.counts.items()}
    order = sorted(sizes, key=("train", "eval", "test").index)
    classes = written.schema.classes
    manifest = Manifest(
        source_kind=source.kind,
        splits={split: sizes[split] for split in order},
        split_origins=written.split_origins,
        classes=classes,
        class_counts={
            split: {name: written.counts[split][name] for name in classes} for split in order
        },
        found=sum(sizes.values()) + len(written.rejected) + written.skipped,
        skipped=written.skipped,
        rejected=written.rejected,
        warnings=[*unpack_warnings, *written.warnings, *_warnings(written)],
    )
    written.schema.save(files.join(out, SCHEMA_FILE))
    save_shard_list(out, written.shards)
    manifest.save(out)
    return manifest


def _write(source: Source, job: Job) -> Written:
    if source.kind == "cifar":
        return cifar.write_cifar(source.path, job)
    if source.kind == "records":
        return foreign.write_records(source.path, source.record_files, job)
    return folders.write_folder(source.path, job)


@contextlib.contextmanager
def _paths_shown_inside(unpacked: str, archive: str) -> Iterator[None]:
    """Errors name the user's archive, not the scratch folder that is about to vanish."""
    try:
        yield
    except DataError as error:
        findings = [
            dataclasses.replace(each, file=each.file and each.file.replace(unpacked, archive))
            for each in error.findings
        ]
        raise type(error)(
            error.message.replace(unpacked, archive), findings, error.details
        ) from None


def _warnings(written: Written) -> Iterator[Finding]:
    if rejected := written.rejected:
        message = (
            f"{len(rejected):,} files were left out, such as {rejected[0]['path']!r}: "
            f"{rejected[0]['reason']}"
        )
        yield Finding(
            Code.REJECTED_FILES, message, "see rejected.jsonl for them all.", len(rejected)
        )
    classes = written.schema.classes
    used = [name for name in classes if any(counts[name] for counts in written.counts.values())]
    for split in ("train", "eval"):
        if split in written.counts and (
            absent := [name for name in used if not written.counts[split][name]]
        ):
            message = f"The {split} split has no image of {listed(absent)}."
            yield Finding(
                Code(f"class-missing-from-{split}"), message, "add images of each.", len(absent)
            )
    ranked = written.counts.get("train", collections.Counter()).most_common()
    if classes and ranked and ranked[0][1] >= _SEVERE_IMBALANCE * ranked[-1][1]:
        (large, most), (small, fewest) = ranked[0], ranked[-1]
        message = f"The train split has {most:,} images of {large!r}, but {fewest:,} of {small!r}."
        yield Finding(
            Code.CLASS_IMBALANCE,
            message,
            "add images of the rare classes, and read the scores per class.",
        )
    spellings = collections.Counter(name.casefold() for name in used)
    if twins := [name for name in used if spellings[name.casefold()] > 1]:
        message = f"The classes {listed(twins)} differ only in letter case, and are kept apart."
        yield Finding(
            Code.SIMILAR_CLASSES, message, "if they are one class, spell it one way.", len(twins)
        )
