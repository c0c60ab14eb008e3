"""Scores an exported model on whole images, beside the centre crop and ten crops."""

from __future__ import annotations

import time

import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.manifest import open_split
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import parse_example, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.inputs.eval_input import whole_images
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.options import EVAL_BATCH_SIZE
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.saved.pixel_values import PixelValues, scoring_warnings
from pixelgate.training.serving.export import BY_POSITION, scale_of
from pixelgate.training.serving.saved_model import SavedModel
from pixelgate.training.tasks import require_trainable
from pixelgate.training.tasks.base import Gallery, Specimen

_PIXEL_BUDGET = 1 << 18  # A network's activations are a hundred times its input.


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
    require_trainable(schema.task)
    saved = SavedModel(model)
    card, task = saved.card, saved.task
    to_model_targets = task.target_mapping(schema)
    _require_like_pixels(card, schema)
    crop_modes = [] if served_only else ["center_crop", "ten_crop"]
    tallies = {mode: task.new_tally() for mode in [*crop_modes, card.served_mode]}
    gallery = task.new_gallery()

    source = RecordFiles(records, schema)
    batches = whole_images(source, schema, batch_size, scale_of(card), _PIXEL_BUDGET).prefetch(2)
    with explained_by_gate(schema, records), progress.bar("Evaluating", source.count(), "images"):
        for own_images, own_targets, serialized in batches:
            images = _with_channels(own_images, card.channels)
            targets = to_model_targets(own_targets.numpy())
            scores = {}
            for mode, tally in tallies.items():
                started = time.perf_counter()
                scores[mode] = getattr(saved.endpoints, mode)(images).numpy()
                tally.add(targets, scores[mode], time.perf_counter() - started)
            names = list(map(_file_name, serialized.numpy()))
            gallery.add(names, images.numpy(), targets, scores[card.served_mode])
            progress.advance(len(names))

    warnings = scoring_warnings(card.trained_on, PixelValues.of(schema))
    return Evaluation(card, tallies, gallery.mistakes(), _heat_maps(saved, gallery), warnings)


def _require_like_pixels(card: ModelCard, schema: ImageSchema) -> None:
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


def _with_channels(images: tf.Tensor, channels: int) -> tf.Tensor:
    if images.shape[-1] == channels:
        return images
    return tf.image.rgb_to_grayscale(images) if channels == 1 else tf.image.grayscale_to_rgb(images)


def _file_name(record: bytes) -> str:
    name = scalar(parse_example(record), FILENAME_KEY, "bytes_list") or b""
    return name.decode(errors="replace")


def _heat_maps(saved: SavedModel, gallery: Gallery) -> list[Specimen]:
    by_position = getattr(saved.endpoints, BY_POSITION, None)
    if by_position is None:
        return []
    return gallery.heat_maps(lambda image: by_position(image[None])[0].numpy())
