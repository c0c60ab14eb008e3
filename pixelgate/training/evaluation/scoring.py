"""Scores an exported model on whole images, beside the centre crop and ten crops."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.datasets.manifest import open_split
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import parse_example, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Evaluation, Score, Specimen
from pixelgate.training.inputs.eval_input import whole_images
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.options import EVAL_BATCH_SIZE
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.saved.pixel_values import PixelValues, scoring_warnings
from pixelgate.training.serving.export import scale_of
from pixelgate.training.serving.saved_model import SavedModel

_PIXEL_BUDGET = 1 << 18  # A network's activations are a hundred times its input.
_MISTAKES_KEPT, _HEAT_MAPS_KEPT = 18, 6


def evaluate(
    model: files.PathLike,
    dataset: files.PathLike,
    split: str = "eval",
    batch_size: int = EVAL_BATCH_SIZE,
) -> Evaluation:
    """Scores one split of a converted dataset. Classes are matched to the model's by name."""
    require_utf8(dataset)
    return evaluate_records(model, *open_split(dataset, split), batch_size)


def evaluate_records(
    model: files.PathLike,
    records: files.Paths,
    schema: ImageSchema,
    batch_size: int = EVAL_BATCH_SIZE,
    served_only: bool = False,
) -> Evaluation:
    saved = SavedModel(model)
    card = saved.card
    crop_modes = [] if served_only else ["center_crop", "ten_crop"]
    scores = {mode: Score(card.classes) for mode in [*crop_modes, card.served_mode]}
    mistakes: list[Specimen] = []
    surest: dict[str, Specimen] = {}
    source = RecordFiles(records, schema)
    with progress.bar("Evaluating", source.count(), "images"):
        for images, labels, serialized in _batches(source, schema, card, batch_size):
            probabilities = {}
            for mode, score in scores.items():
                started = time.perf_counter()
                probabilities[mode] = getattr(saved.endpoints, mode)(images).numpy()
                score.add(labels, probabilities[mode], time.perf_counter() - started)
            served = probabilities[card.served_mode]
            for specimen in _specimens(card, images.numpy(), labels, served, serialized):
                if specimen.predicted != specimen.label:
                    mistakes.append(specimen)
                elif specimen.label in surest or len(surest) < _HEAT_MAPS_KEPT:
                    surest[specimen.label] = min(
                        surest.get(specimen.label, specimen), specimen, key=_rank
                    )
            mistakes = sorted(mistakes, key=_rank)[:_MISTAKES_KEPT]
            progress.advance(len(labels))
    heat_maps = [
        _with_heat(saved, each) for each in surest.values() if hasattr(saved.endpoints, "class_map")
    ]
    warnings = scoring_warnings(card.trained_on, PixelValues.of(schema))
    return Evaluation(card, scores, mistakes, heat_maps, warnings)


def _batches(
    source: RecordFiles, schema: ImageSchema, card: ModelCard, batch_size: int
) -> Iterator[tuple[tf.Tensor, np.ndarray, np.ndarray]]:
    """Images as the model takes them, labels as the model numbers them, and the records."""
    if not schema.has_labels:
        raise DataError("The dataset has no labels to score against; use `pixelgate predict`.")
    if schema.channels != card.channels and {schema.channels, card.channels} != {1, 3}:
        raise DataError(
            f"The model takes {card.channels} channels, but the dataset has {schema.channels}."
        )
    # Any two stated ranges agree, since the input functions map both to [0, 1].
    if card.trained_on and (card.value_range is None) != (schema.value_range is None):
        raise DataError(
            f"The model was trained on {card.trained_on.describe()}, but the dataset has "
            f"{PixelValues.of(schema).describe()}, so a score would mean nothing. Use records "
            'prepared alike, or correct the tag "pixelgate.range" in the schema.'
        )
    model_ids = {name: number for number, name in enumerate(card.classes)}
    to_model_id = np.array([model_ids.get(name, -1) for name in schema.classes])
    batches = whole_images(source, schema, batch_size, scale_of(card), _PIXEL_BUDGET).prefetch(2)
    for images, own_labels, serialized in batches:
        labels = to_model_id[own_labels.numpy()]
        if (labels < 0).any():
            unknown = listed(name for name in schema.classes if name not in model_ids)
            raise DataError(
                f"The dataset has classes that the model does not know ({unknown}; the model has "
                f"{listed(card.classes)}). Classes are matched by name, so rename or remove them."
            )
        if card.channels < schema.channels:
            images = tf.image.rgb_to_grayscale(images)
        elif card.channels > schema.channels:
            images = tf.image.grayscale_to_rgb(images)
        yield images, labels, serialized.numpy()


def _specimens(
    card: ModelCard,
    images: np.ndarray,
    labels: np.ndarray,
    probabilities: np.ndarray,
    records: np.ndarray,
) -> Iterator[Specimen]:
    for image, label, scores, record in zip(images, labels, probabilities, records, strict=True):
        name = scalar(parse_example(record), FILENAME_KEY, "bytes_list") or b""
        predicted = card.classes[scores.argmax()]
        # A copy, since a view would keep its whole batch alive.
        yield Specimen(
            name.decode(errors="replace"),
            image.copy(),
            card.classes[label],
            predicted,
            float(scores.max()),
        )


def _rank(specimen: Specimen) -> tuple[float, str]:
    return -specimen.confidence, specimen.name


def _with_heat(saved: SavedModel, specimen: Specimen) -> Specimen:
    scores = saved.endpoints.class_map(specimen.image[None])[0].numpy()
    lead = scores[..., saved.card.classes.index(specimen.predicted)] - scores.mean(axis=-1)
    return dataclasses.replace(specimen, heat=lead)
