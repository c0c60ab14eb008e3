"""Scores two models on the same records, and on the classes that both know."""

from __future__ import annotations

import hashlib

import numpy as np

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Pairing
from pixelgate.training.evaluation.scoring import batches_for, require_scorable
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.metrics.intervals import paired_reach
from pixelgate.training.saved.model_card import find_model
from pixelgate.training.serving.saved_model import SavedModel
from pixelgate.training.tasks.base import Task


def pair(saved: SavedModel, rival_path: str, records: files.Paths, schema: ImageSchema) -> Pairing:
    """Each in the mode that it serves. Raises DataError where the two cannot be compared."""
    rival = SavedModel(rival_path)
    require_scorable(rival.card, schema)
    shared = saved.task.shared_with(rival.task)
    if shared is None:
        raise DataError(f"The model {rival_path} has none of the new model's classes.")
    source = RecordFiles(records, schema)
    with progress.bar("Comparing", 2 * source.count(), "images"):
        own, other = (_rows(each, shared, source, schema) for each in (saved, rival))
    is_counted = ~np.isnan(own).any(axis=1)
    own, other = own[is_counted], other[is_counted]
    figures = [shared.main_figure(each) if len(each) else None for each in (own, other)]
    if figures[0] is None or figures[1] is None or not np.isfinite(figures[1]):
        raise DataError(f"The model {rival_path} has no score on any record of a shared class.")
    reach = paired_reach(shared.main_figure, own, other, shared.tally.main_metric().is_share)
    difference = figures[0] - figures[1]
    classes = shared.card_fields()["classes"]
    return Pairing(
        task=shared.name,
        rival_model=find_model(rival_path),
        examples=len(own),
        unshared_classes=sorted({*saved.card.classes, *rival.card.classes}.difference(classes)),
        new=figures[0],
        rival=figures[1],
        interval=(difference - reach, difference + reach),
    )


def _rows(saved: SavedModel, shared: Task, source: RecordFiles, schema: ImageSchema) -> np.ndarray:
    """In the order of the records' hashes, since each model's scale batches them differently."""
    rows_of = saved.task.pairing_rows(shared, schema)
    served = getattr(saved.endpoints, saved.card.served_mode)
    rows, keys = [], []
    for images, targets, records in batches_for(saved, source, schema):
        rows.append(rows_of(targets, served(images).numpy()))
        keys += [hashlib.sha256(record).digest()[:8] for record in records]
        progress.advance(len(records))
    return np.concatenate(rows)[np.argsort(keys, kind="stable")]
