"""From records to an exported model: the one function behind `train` and the Trainer."""

from __future__ import annotations

import contextlib
import math
import os
import statistics
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core import atomic, files, progress
from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.manifest import open_split, split_folder
from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.fitting.checkpoint import Checkpoint
from pixelgate.training.fitting.loop import Batch, fit
from pixelgate.training.fitting.optimizers import make_optimizer
from pixelgate.training.inputs.eval_input import PIXEL_BUDGET, whole_images
from pixelgate.training.inputs.moments import measure_moments
from pixelgate.training.inputs.record_files import Normalization, RecordFiles, normalize
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.train_input import train_input_fn
from pixelgate.training.networks import building, layers, user_files
from pixelgate.training.networks.convnet import fit_whitening
from pixelgate.training.networks.pretrained import HEAD_FIT_IMAGES, fit_head, refit_head
from pixelgate.training.options import TrainOptions
from pixelgate.training.recipe import DataFacts, Recipe, make_recipe
from pixelgate.training.saved.model_card import MODEL_FOLDER, ModelCard
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.serving.export import export
from pixelgate.training.serving.views import center_crops

_SIZE_SAMPLE = 200
_WHITENING_PIXELS = 500_000
_HELD_OUT_PIXELS = 1 << 21  # For the learning curve: 2,000 CIFAR images, or 56 crops of 192.


def train(dataset: files.PathLike, out: files.PathLike, options: TrainOptions | None = None) -> str:
    """Trains on a converted dataset, and gives the path of the SavedModel, `out/model`.

    TensorBoard logs go to `out/logs`. The same call after a kill goes on from the last epoch.
    """
    require_utf8(dataset, out)
    train_files, schema = open_split(dataset, "train")
    eval_files = split_folder(os.fspath(dataset), "eval")
    require_classes(schema)
    out = files.absolute(out)
    model, checkpoints = files.join(out, "model"), files.join(out, "checkpoints")
    with atomic.replacing(model, MODEL_FOLDER) as staging:
        train_and_export(
            train_files, eval_files if files.is_folder(eval_files) else None, schema,
            options or TrainOptions(), model_dir=staging, log_dir=files.join(out, "logs"),
            checkpoint_dir=checkpoints,
        )  # fmt: skip
    if not files.is_url(checkpoints):
        with contextlib.suppress(OSError):  # It may hold another run's checkpoint.
            os.rmdir(checkpoints)
    return model


def require_classes(schema: ImageSchema) -> None:
    if not schema.has_labels or len(schema.classes) < 2:
        raise DataError(
            f"Training needs two classes or more, and the dataset has {len(schema.classes)}; "
            "sort the images into class folders, or add a CSV file of labels."
        )


def train_and_export(
    train_files: files.Paths,
    eval_files: files.Paths | None,
    schema: ImageSchema,
    options: TrainOptions,
    *,
    model_dir: str,
    log_dir: str,
    checkpoint_dir: str,
    moments: Normalization | None = None,
) -> None:
    """`moments` are the dataset's mean and deviation, where they are already known."""
    require_classes(schema)
    source = RecordFiles(train_files, schema)
    user_state = user_files.fingerprint(options)
    keras.utils.set_random_seed(options.seed)
    network = building.build_network(options, len(schema.classes), schema.channels)
    facts = _measure(source, schema)
    recipe = make_recipe(options, facts, network.fixed_crop)
    logits = building.probe(network.model, recipe.crop_size, schema.channels, len(schema.classes))
    if not logits.takes_any_size:
        progress.say(
            f"  The model takes only {recipe.crop_size}×{recipe.crop_size} images, so it gets crop "
            "scores only and serves the centre crop. For dense scores, use global pooling and "
            "keras.Input((None, None, channels))."
        )
    if options.init_weights:
        building.load_weights(network.model, options.init_weights)
    if options.train_only:
        layers.train_only(network.model, options.train_only)
    elif options.pretrained:
        layers.train_last_quarter(network.model)
    normalization = _normalization(
        options, network, schema, lambda: moments or measure_moments(source, schema)
    )

    def crops_for(epoch: int) -> tf.data.Dataset:
        return train_input_fn(
            source.paths, schema, recipe.batch_size, recipe.crop_size, recipe.seed * 2**20 + epoch,
            short_side=recipe.short_side, scale_jitter=recipe.scale_jitter, flip=recipe.flip,
            normalization=normalization,
        )  # fmt: skip

    data = [(path, files.info(path)) for path in source.paths]
    checkpoint = Checkpoint(
        checkpoint_dir, (options, recipe, schema, data, user_state, network.model.count_params())
    )
    checkpoint.discard_if_damaged()
    if not options.init_weights and not checkpoint.exists():
        _initialise(network, recipe, crops_for(0))
    steps = recipe.epochs * recipe.steps_per_epoch
    label_smoothing = 0.2 if network.kind == "convnet" else 0.1
    history = fit(
        logits,
        make_optimizer(network, options.learning_rate, recipe.batch_size, steps),
        recipe,
        label_smoothing,
        crops_for,
        _held_out(eval_files, schema, recipe, normalization) if eval_files else [],
        checkpoint,
        log_dir,
    )
    if options.pretrained and logits.takes_any_size and facts.examples <= HEAD_FIT_IMAGES:
        refit_head(network.model, _whole(source, schema, recipe, normalization))
    card = ModelCard(
        network=options.pretrained or options.model_fn or options.network or "small",
        weights=network.model.count_params(),
        classes=schema.classes,
        channels=schema.channels,
        mean=normalization[0],
        deviation=normalization[1],
        takes_any_size=logits.takes_any_size,
        max_pixels=recipe.max_pixels,
        recipe=recipe,
        history=history,
        dtype=schema.dtype,
        value_range=schema.value_range,
    )
    export(logits, card, model_dir)
    checkpoint.remove()


def _measure(source: RecordFiles, schema: ImageSchema) -> DataFacts:
    decoder = Decoder(schema)
    size_of = without_autograph(lambda record: decoder.size(decoder.parse(record)))
    sizes = source.in_order().take(_SIZE_SAMPLE).map(size_of)
    short_side = statistics.median_low(int(min(size)) for size in sizes.as_numpy_iterator())
    return DataFacts(source.count(), short_side, schema.channels)


def _normalization(
    options: TrainOptions,
    network: building.Network,
    schema: ImageSchema,
    moments: Callable[[], Normalization],
) -> Normalization:
    if options.normalization in ("unit", "centered"):
        mean = 0.5 if options.normalization == "centered" else 0.0
        return [mean] * schema.channels, [1.0] * schema.channels
    if network.normalization and not options.normalization:
        return network.normalization
    return moments()


def _initialise(network: building.Network, recipe: Recipe, crops: tf.data.Dataset) -> None:
    """Fits the parts of a network that start from the data, not from random numbers."""
    if network.kind == "convnet":
        count = math.ceil(_WHITENING_PIXELS / (recipe.batch_size * recipe.crop_size**2))
        fit_whitening(network.model, np.concatenate([images for images, _ in crops.take(count)]))
    elif network.kind == "pretrained":  # A random head's gradients would wreck the backbone.
        count = min(recipe.steps_per_epoch, HEAD_FIT_IMAGES // recipe.batch_size + 1)
        fit_head(network.model, crops.take(count))


def _held_out(
    records: files.Paths, schema: ImageSchema, recipe: Recipe, normalization: Normalization
) -> list[Batch]:
    source = RecordFiles(records, schema)
    every = math.ceil(source.count() * recipe.crop_size**2 / _HELD_OUT_PIXELS)
    crops = _whole(source, schema, recipe, normalization, every).map(
        lambda images, labels: (center_crops(images, recipe.crop_size), labels)
    )
    return list(crops.unbatch().batch(recipe.batch_size))


def _whole(
    source: RecordFiles,
    schema: ImageSchema,
    recipe: Recipe,
    normalization: Normalization,
    every: int = 1,
) -> tf.data.Dataset:
    """Whole images as the served model sees them, with their labels."""
    scale = Scale(recipe.short_side, recipe.crop_size, recipe.max_pixels)
    batches = whole_images(source, schema, recipe.batch_size, scale, PIXEL_BUDGET, every)
    return batches.map(lambda images, labels, _: (normalize(images, normalization), labels))
