"""What a dataset holds besides its shards: its schema, its shard list and its manifest."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, counted, listed
from pixelgate.schemas.datasets.manifest import LABEL_MAP_FILE, Manifest, label_map
from pixelgate.schemas.datasets.shard_list import save_shard_list
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.schemas.writer import describe_written
from pixelgate.sources import splits
from pixelgate.sources.precedent import Precedent
from pixelgate.sources.writing.outline import Written, WrittenShard

_SEVERE_IMBALANCE = 10  # Times as many training images in one class as in another.
_Counts = dict[str, collections.Counter[str]]  # The images, by split and then by class.


def save_schema_and_shard_list(out: str, written: Written) -> None:
    schema = _schema(written)
    schema.save(files.join(out, SCHEMA_FILE))
    if schema.task == TaskName.DETECT:
        files.write(files.join(out, LABEL_MAP_FILE), label_map(schema.classes))
    save_shard_list(out, {shard.path: shard.content for shard in written.shards})


def describe(written: Written) -> Manifest:
    outline, encoder = written.outline, written.encoder
    sizes, counts = _counts(written.shards)
    kept = outline.kept_schema
    classes = kept.classes if kept else encoder.classes
    used = _used(classes, counts)
    return Manifest(
        source_kind=outline.source_kind,
        task=str(kept.task if kept else encoder.field.task),
        splits=sizes,
        split_origins={split: outline.origins[split] for split in counts},
        classes=classes,
        class_counts={split: {name: counts[split][name] for name in classes} for split in counts},
        kept_columns=tuple(kept.meta_fields if kept else encoder.kept_fields),
        found=sum(sizes.values()) + len(outline.rejected) + outline.skipped,
        skipped=outline.skipped,
        rejected=outline.rejected,
        left_out_boxes=outline.left_out_boxes,
        corrections=outline.corrections,
        reused=outline.reused,
        warnings=[
            *outline.warnings,
            *_rejections(outline.rejected),
            *_missing_classes(used, counts),
            *_imbalance(used, counts),
            *_similar_classes(used),
        ],
    )


def with_precedent_warnings(written: Written, precedent: Precedent) -> Written:
    classes = written.encoder.classes
    warnings = precedent.warnings(classes, _used(classes, _counts(written.shards)[1]))
    return written._replace(outline=written.outline.warned(*warnings))


def _used(classes: Sequence[str], counts: _Counts) -> list[str]:
    return [name for name in classes if any(by_class[name] for by_class in counts.values())]


def _schema(written: Written) -> ImageSchema:
    outline, encoder = written.outline, written.encoder
    if outline.kept_schema:
        return outline.kept_schema
    types = {each for shard in written.shards for each in shard.types}
    schema = describe_written(types, encoder.fields)
    return dataclasses.replace(schema, source_range=outline.source_range)


def _counts(shards: Sequence[WrittenShard]) -> tuple[dict[str, int], _Counts]:
    """The images of each split that has any, and of each class in it."""
    sizes = dict.fromkeys(splits.IN_ORDER, 0)
    counts: _Counts = {split: collections.Counter() for split in sizes}
    for shard in shards:
        sizes[shard.split] += shard.content.records
        counts[shard.split].update(shard.counts)
    sizes = {split: size for split, size in sizes.items() if size}
    return sizes, {split: counts[split] for split in sizes}


def _rejections(rejected: Sequence[dict[str, str]]) -> Iterator[Finding]:
    if rejected:
        yield Finding(
            Code.REJECTED_FILES,
            f"{counted(len(rejected), 'file was', 'files were')} left out, such as "
            f"{rejected[0]['path']!r}: {rejected[0]['reason']}",
            "see rejected.jsonl for them all.",
            len(rejected),
        )


def _missing_classes(classes: Sequence[str], counts: _Counts) -> Iterator[Finding]:
    codes = {"train": Code.CLASS_MISSING_FROM_TRAIN, "eval": Code.CLASS_MISSING_FROM_EVAL}
    for split, code in codes.items():
        if split in counts and (absent := [name for name in classes if not counts[split][name]]):
            message = f"The {split} split has no image of {listed(absent)}."
            yield Finding(code, message, "add images of each.", len(absent))


def _imbalance(classes: Sequence[str], counts: _Counts) -> Iterator[Finding]:
    train = counts.get("train", collections.Counter())
    trained = [name for name in classes if train[name]]
    ranked = sorted(trained, key=lambda name: (-train[name], name))
    if ranked and train[ranked[0]] >= _SEVERE_IMBALANCE * train[ranked[-1]]:
        large, small = ranked[0], ranked[-1]
        yield Finding(
            Code.CLASS_IMBALANCE,
            f"The train split has {train[large]:,} images of {large!r}, but {train[small]:,} of "
            f"{small!r}.",
            "add images of the rare classes, and read the scores per class.",
        )


def _similar_classes(classes: Sequence[str]) -> Iterator[Finding]:
    spellings = collections.Counter(name.casefold() for name in classes)
    if alike := [name for name in classes if spellings[name.casefold()] > 1]:
        message = f"The classes {listed(alike)} differ only in letter case, and are kept apart."
        fix = "if they are one class, merge them under `class_names` in the plan."
        yield Finding(Code.SIMILAR_CLASSES, message, fix, len(alike))
