"""Applies a corrections file to a source's examples, once its task and classes are settled."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.corrections.matching import CorrectableImage, LabelChanges, match
from pixelgate.sources.corrections.new_labels import NewLabels
from pixelgate.sources.corrections.sheet import read_corrections
from pixelgate.sources.example import Batch, BatchPart
from pixelgate.sources.job import Job
from pixelgate.sources.targets.labels import Label
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline

Parts = Mapping[str, Sequence[BatchPart]]  # By split.


def correct_catalog(
    catalog: Catalog, outline: Outline, classes: Sequence[str], job: Job
) -> Outline:
    if not (path := job.options.corrections):
        return outline
    final = splits.final_names(outline.origins)
    images = (
        CorrectableImage(key, name, final.get(split, split), label, is_sound)
        for key, name, split, label, is_sound in catalog.labelled_names()
    )
    new_labels = NewLabels(None if outline.kept_schema else outline.task, classes)
    changes = match(read_corrections(path, job.options), images, new_labels)
    catalog.correct(changes.labels.items())
    catalog.reject_unlabelled("The image has no label, and its correction does not apply.", True)
    return _with_changes(outline, changes)


def correct_parts(parts: Parts, outline: Outline, job: Job) -> tuple[Parts, Outline]:
    """Applies corrections to a source with no catalog, which is read once more to match names."""
    if not (path := job.options.corrections):
        return parts, outline
    sizes: dict[tuple[str, int], int] = {}

    def images() -> Iterator[CorrectableImage]:
        for split, own in parts.items():
            for number, part in enumerate(own):
                pairs = (x for each in part() for x in zip(each.names, each.targets, strict=True))
                for row, (name, target) in enumerate(pairs):
                    sizes[split, number] = row + 1
                    yield CorrectableImage((split, number, row), name, split, cast(Label, target))

    new_labels = NewLabels(TaskName.CLASSIFY, job.class_order(outline.classes))
    changes = match(read_corrections(path, job.options), images(), new_labels)
    return with_labels(parts, sizes, changes.labels), _with_changes(outline, changes)


def with_labels(
    parts: Parts,
    sizes: Mapping[tuple[str, int], int],
    changes: Mapping[tuple[str, int, int], Label | None],
) -> Parts:
    """Relabels the examples at each split, part and row, or drops them for None."""
    by_part: dict[tuple[str, int], dict[int, Label | None]] = {key: {} for key in sizes}
    for (split, number, row), label in changes.items():
        by_part[split, number][row] = label
    corrected: dict[str, list[BatchPart]] = {}
    for (split, number), labels in by_part.items():
        if list(labels.values()).count(None) < sizes[split, number]:  # A shard may not be empty.
            part = functools.partial(_corrected, parts[split][number], labels)
            corrected.setdefault(split, []).append(part)
    return corrected


def _corrected(part: BatchPart, labels: Mapping[int, Label | None]) -> Iterable[Batch]:
    rows = itertools.count()
    for batch in part():
        targets = [labels.get(next(rows), target) for target in batch.targets]
        if any(is_kept := [target is not None for target in targets]):
            columns = batch._replace(targets=targets)
            yield Batch._make(list(itertools.compress(each, is_kept)) for each in columns)


def _with_changes(outline: Outline, changes: LabelChanges) -> Outline:
    outline = outline.skipping(changes.dropped, *changes.warnings)
    return dataclasses.replace(outline, corrections=changes.record)
