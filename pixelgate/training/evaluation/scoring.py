"""Scores an exported model on whole images, beside the centre crop and ten crops."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.manifest import open_split
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, parse_example, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.evaluation.slices import Slices
from pixelgate.training.inputs.eval_input import whole_images
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.options import EVAL_BATCH_SIZE, as_names
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.saved.pixel_values import (
    PixelValues,
    require_same_source_range,
    scoring_warnings,
)
from pixelgate.training.saved.seen_images import SeenImages
from pixelgate.training.serving.export import BY_POSITION
from pixelgate.training.serving.saved_model import SavedModel
from pixelgate.training.tasks import require_same_task, require_trainable
from pixelgate.training.tasks.galleries import Gallery, Specimen

_PIXEL_BUDGET = 1 << 18  # A network's activations are a hundred times its input.


def evaluate(
    model: files.PathLike,
    dataset: files.PathLike,
    split: str = "eval",
    batch_size: int = EVAL_BATCH_SIZE,
    slice_by: Sequence[str] = (),
) -> Evaluation:
    """Scores one split of a converted dataset. Classes are matched to the model's by name.

    Each value of the kept columns in `slice_by` is also scored on its own.
    """
    require_utf8(dataset)
    records, schema = open_split(dataset, split)
    require_trainable(schema.task)
    return evaluate_records(SavedModel(model), records, schema, batch_size, slice_by=slice_by)


def evaluate_records(
    saved: SavedModel,
    records: files.Paths,
    schema: ImageSchema,
    batch_size: int = EVAL_BATCH_SIZE,
    served_only: bool = False,
    slice_by: Sequence[str] = (),
    seen: SeenImages | None = None,
) -> Evaluation:
    card, task = saved.card, saved.task
    require_scorable(card, schema)
    to_model_targets = task.target_mapping(schema)
    modes = [card.served_mode] if served_only else saved.viewer.modes
    tallies = {mode: task.new_tally() for mode in modes}
    gallery, slices = task.new_gallery(), Slices(as_names(slice_by), schema, task)
    unseen = task.new_tally()

    source = RecordFiles(records, schema)
    with explained_by_gate(schema, records), progress.bar("Evaluating", source.count(), "images"):
        for images, own_targets, serialized in batches_for(saved, source, schema, batch_size):
            targets = to_model_targets(own_targets)
            answers = {}
            for mode, tally in tallies.items():
                started = time.perf_counter()
                answers[mode] = getattr(saved.endpoints, mode)(images).numpy()
                tally.seconds += time.perf_counter() - started
                tally.add(targets, answers[mode])
            rows = serialized, np.asarray(images), targets, answers[card.served_mode]
            for record, image, target, answer in zip(*rows, strict=True):
                features = parse_example(record)
                gallery.add(_file_name(features), image, target, answer)
                slices.add(features, target, answer)
                if seen and not seen.has(schema, features):
                    unseen.add(target[None], answer[None])
            progress.advance(len(targets))

    warnings = scoring_warnings(card.trained_on, PixelValues.of(schema))
    warnings += tallies[card.served_mode].warnings()
    heat_maps = _heat_maps(saved, gallery)
    evaluation = Evaluation(
        card, tallies, gallery.worst(), heat_maps, warnings, gallery.best(), slices.by_column()
    )
    has_seen_some = seen and unseen.count < evaluation.eval_examples
    return dataclasses.replace(evaluation, unseen=unseen) if has_seen_some else evaluation


def batches_for(
    saved: SavedModel, source: RecordFiles, schema: ImageSchema, batch_size: int = EVAL_BATCH_SIZE
) -> Iterator[tuple[tf.Tensor, np.ndarray, np.ndarray]]:
    """Images as the model's endpoints take them, with the dataset's own targets and records."""
    batches = whole_images(source, schema, batch_size, saved.viewer.endpoint_scale, _PIXEL_BUDGET)
    for images, targets, records in batches.prefetch(2):
        yield _with_channels(images, saved.card.channels), targets.numpy(), records.numpy()


def require_scorable(card: ModelCard, schema: ImageSchema) -> None:
    require_same_task(card, schema.task)
    if schema.channels != card.channels and {schema.channels, card.channels} != {1, 3}:
        raise DataError(
            f"The model takes {card.channels} channels, but the dataset has {schema.channels}."
        )
    require_same_source_range(card.pixel_values, PixelValues.of(schema))
    # Any two stated ranges agree, since the input functions map both to [0, 1].
    if card.trained_on and (card.value_range is None) != (schema.value_range is None):
        raise DataError(
            f"The model was trained on {card.trained_on.describe()}, but the dataset has "
            f"{PixelValues.of(schema).describe()}, so a score would mean nothing. Use records "
            'prepared alike, or correct the tag "pixelgate.range" in the schema.'
        )


def _with_channels(images: tf.Tensor, channels: int) -> tf.Tensor:
    if images.shape[-1] == channels:
        return images
    return tf.image.rgb_to_grayscale(images) if channels == 1 else tf.image.grayscale_to_rgb(images)


def _file_name(features: Features) -> str:
    name = scalar(features, FILENAME_KEY, "bytes_list") or b""
    return name.decode(errors="replace")


def _heat_maps(saved: SavedModel, gallery: Gallery) -> list[Specimen]:
    by_position = getattr(saved.endpoints, BY_POSITION, None)
    if by_position is None:
        return []
    return gallery.heat_maps(lambda image: by_position(image[None])[0].numpy())
