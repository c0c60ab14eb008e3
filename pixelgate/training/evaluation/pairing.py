"""Scores the served answers of two models on the same records, of the classes that both know."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import numpy as np

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.drift.profile import EVAL, Profile
from pixelgate.schemas.records.protos import parse_example
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Collapse, Pairing
from pixelgate.training.evaluation.scoring import batches_for, require_scorable
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.metrics.intervals import paired_margin
from pixelgate.training.saved.seen_images import (
    SeenImages,
    are_too_few,
    model_profile,
    trained_images,
)
from pixelgate.training.serving.saved_model import SavedModel
from pixelgate.training.tasks.base import Task

stats = lazy_module("scipy.stats")

_KEPT_SHARE = 0.5  # An image that keeps no more of its score is lost.
_FALSE_ALARM_RATE = 0.05  # Of all classes together, by Bonferroni's rule.


def pair(
    saved: SavedModel, baseline_path: str, records: files.Paths, schema: ImageSchema
) -> Pairing:
    """Scores two models on the same images, less those that either has learnt from.

    Raises DataError where the two cannot be compared.
    """
    baseline = SavedModel(baseline_path)
    require_scorable(baseline.card, schema)
    shared = saved.task.shared_with(baseline.task)
    if shared is None:
        raise DataError(f"The model {baseline_path} has none of the new model's classes.")
    models, source = (saved, baseline), RecordFiles(records, schema)
    profiles = [model_profile(each.folder) for each in models]
    trained = np.concatenate([trained_images(each.folder) for each in models])
    seen = SeenImages(trained, profiles[0].images)
    with progress.bar("Comparing", 2 * source.count(), "images"):
        own, is_seen = _rows(saved, shared, source, seen)
        other, _ = _rows(baseline, shared, source)
    is_shared = ~np.isnan(own).any(axis=1)
    own, other = own[is_shared & ~is_seen], other[is_shared & ~is_seen]
    left_out = int((is_shared & is_seen).sum())
    if are_too_few(len(own), left_out):
        raise DataError(
            f"One of them, or its first weights, was trained on {left_out:,} of the "
            f"{left_out + len(own):,} eval images, which leaves too few; add new eval images."
        )
    figures = [shared.main_figure(each) if len(each) else None for each in (own, other)]
    if figures[0] is None or figures[1] is None or not np.isfinite(figures[1]):
        raise DataError(f"The model {baseline_path} has no score on any record of a shared class.")
    margin = paired_margin(shared.main_figure, own, other, shared.tally.main_metric().is_share)
    difference = figures[0] - figures[1]
    classes = shared.card_fields()["classes"]
    learnt, learnt_by_baseline = map(_learnt_classes, models, profiles)
    of_baseline = shared.class_scores(other)
    return Pairing(
        task=shared.name,
        baseline_model=baseline.folder,
        examples=len(own),
        left_out=left_out,
        unshared_classes=sorted({*saved.card.classes, *baseline.card.classes}.difference(classes)),
        dropped_classes=sorted(learnt_by_baseline - learnt),
        collapsed=[
            Collapse(classes[number], measure, new, old)
            for measure, (ids, scores) in shared.class_scores(own).items()
            for number, new, old in collapses(ids, scores, of_baseline[measure][1])
        ],
        new=figures[0],
        baseline=figures[1],
        interval=(difference - margin, difference + margin),
    )


def _learnt_classes(saved: SavedModel, profile: Profile) -> set[str]:
    """A class that has lost its images keeps its output, and has no eval image to show the loss."""
    in_train = profile.where(profile.images["split"] != EVAL)
    return set(in_train.class_counts() if len(profile) else saved.card.classes)


def _rows(
    saved: SavedModel, shared: Task, source: RecordFiles, seen: SeenImages | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The task's row for each record, and whether its image is among the `seen`.

    They are in the order of the records' hashes, since each model's scale batches them differently.
    """
    schema = source.schema
    rows_of = saved.task.pairing_rows(shared, schema)
    served = getattr(saved.endpoints, saved.card.served_mode)
    rows, keys, is_seen = [], [], []
    for images, targets, records in batches_for(saved, source):
        rows.append(rows_of(targets, served(images).numpy()))
        keys += [hashlib.sha256(record).digest()[:8] for record in records]
        is_seen += [bool(seen and seen.has(schema, parse_example(record))) for record in records]
        progress.advance(len(records))
    order = np.argsort(keys, kind="stable")
    return np.concatenate(rows)[order], np.array(is_seen)[order]


def collapses(
    classes: np.ndarray, new: np.ndarray, old: np.ndarray
) -> Iterator[tuple[int, float, float]]:
    """Each collapsed class's id, with its mean score under the new model and under the old.

    The arrays have an entry for each image of each class: the class's id, and two scores from 0 to
    1. A large fall counts if the class lost more images than it gained, beyond chance, or lost more
    than its share of all that were lost. The second test sees a class of two or three images.
    """
    was_known = old > 0
    is_lost = was_known & (new <= _KEPT_SHARE * old)
    is_gained = (new > 0) & (old <= _KEPT_SHARE * new)
    present, ids, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    known, lost, gained, new_sums, old_sums = (
        np.bincount(ids, each) for each in (was_known, is_lost, is_gained, new, old)
    )
    after, before = new_sums / sizes, old_sums / sizes
    # From 1 to 0.5, from 0.7 to 0.3 or from 0.25 to 0. A weak class can halve with the seed alone.
    has_fallen = (1.5 * after <= before - 0.25) & (lost > 1)
    for at in np.flatnonzero(has_fallen):
        chance = min(
            stats.binom.sf(lost[at] - 1, lost[at] + gained[at], 0.5),
            stats.hypergeom.sf(lost[at] - 1, known.sum(), lost.sum(), known[at]),
        )
        if chance * len(present) < _FALSE_ALARM_RATE:
            yield int(present[at]), float(after[at]), float(before[at])
