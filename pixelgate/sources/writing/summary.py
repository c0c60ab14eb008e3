"""Makes a dataset of written shards, by adding its schema, its shard list and its manifest."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.datasets.shard_list import save_shard_list
from pixelgate.schemas.schema import SCHEMA_FILE, ImageSchema
from pixelgate.schemas.writer import describe_written
from pixelgate.sources import splits
from pixelgate.sources.writing.outline import Written, WrittenShard

_SEVERE_IMBALANCE = 10  # Times as many training images in one class as in another.
_Counts = dict[str, collections.Counter[str | None]]  # By split, then class.


def summarise(out: str, written: Written) -> Manifest:
    outline, schema, counts = written.outline, _schema(written), _counts(written.shards)
    classes = schema.classes
    sizes = {split: by_class.total() for split, by_class in counts.items()}
    used = [name for name in classes if any(by_class[name] for by_class in counts.values())]
    manifest = Manifest(
        source_kind=outline.source_kind,
        splits=sizes,
        split_origins={split: outline.origins[split] for split in counts},
        classes=classes,
        class_counts={split: {name: counts[split][name] for name in classes} for split in counts},
        found=sum(sizes.values()) + len(outline.rejected) + outline.skipped,
        skipped=outline.skipped,
        rejected=outline.rejected,
        warnings=[
            *outline.warnings,
            *_rejections(outline.rejected),
            *_missing_classes(used, counts),
            *_imbalance(used, counts),
            *_similar_classes(used),
        ],
    )
    schema.save(files.join(out, SCHEMA_FILE))
    save_shard_list(out, {shard.path: shard.content for shard in written.shards})
    manifest.save(out)
    return manifest


def _schema(written: Written) -> ImageSchema:
    outline = written.outline
    if outline.kept_schema:
        return outline.kept_schema
    types = {each for shard in written.shards for each in shard.types}
    schema = describe_written(types, outline.classes)
    return dataclasses.replace(schema, source_range=outline.source_range)


def _counts(shards: Sequence[WrittenShard]) -> _Counts:
    counts: _Counts = {split: collections.Counter() for split in splits.IN_ORDER}
    for shard in shards:
        counts[shard.split].update(shard.counts)
    return {split: by_class for split, by_class in counts.items() if by_class}


def _rejections(rejected: Sequence[dict[str, str]]) -> Iterator[Finding]:
    if rejected:
        yield Finding(
            Code.REJECTED_FILES,
            f"{len(rejected):,} files were left out, such as {rejected[0]['path']!r}: "
            f"{rejected[0]['reason']}",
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
    if twins := [name for name in classes if spellings[name.casefold()] > 1]:
        message = f"The classes {listed(twins)} differ only in letter case, and are kept apart."
        yield Finding(
            Code.SIMILAR_CLASSES, message, "if they are one class, spell it one way.", len(twins)
        )
