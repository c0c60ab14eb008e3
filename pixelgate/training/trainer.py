"""From records to an exported model: the one function behind `train` and the Trainer."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import statistics
from collections.abc import Callable

import keras
import numpy as np

from pixelgate.core import atomic, files, progress
from pixelgate.schemas.datasets.manifest import open_split, split_folder
from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.fitting.checkpoint import Checkpoint
from pixelgate.training.fitting.loop import Batch, fit
from pixelgate.training.fitting.optimizers import make_optimizer
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.feed import Feed
from pixelgate.training.inputs.moments import measure_moments
from pixelgate.training.inputs.record_files import Normalization, RecordFiles
from pixelgate.training.networks import building, layers, user_files
from pixelgate.training.networks.convnet import fit_whitening
from pixelgate.training.networks.pretrained import HEAD_FIT_IMAGES, fit_head, refit_head
from pixelgate.training.options import TrainOptions
from pixelgate.training.recipe import DataFacts, make_recipe
from pixelgate.training.saved.epoch import Epoch
from pixelgate.training.saved.model_card import MODEL_FOLDER, ModelCard
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.serving.export import export
from pixelgate.training.serving.views import center_crops
from pixelgate.training.tasks import task_of_dataset
from pixelgate.training.tasks.base import Task

_SIZE_SAMPLE = 200
_SMOOTHING = {"convnet": 0.2, "pretrained": 0.1, "custom": 0.1}  # Of the targets, by network.
_WHITENING_PIXELS = 500_000
_HELD_OUT_PIXELS = 1 << 21  # For the learning curve: 2,000 CIFAR images, or 56 crops of 192.


def train(dataset: files.PathLike, out: files.PathLike, options: TrainOptions | None = None) -> str:
    """Trains on a converted dataset, and gives the path of the SavedModel, `out/model`.

    TensorBoard logs go to `out/logs`. The same call after a kill goes on from the last epoch.
    """
    require_utf8(dataset, out)
    train_files, schema = open_split(dataset, "train")
    eval_files = split_folder(os.fspath(dataset), "eval")
    task_of_dataset(schema)  # Refuses records that teach nothing, before any folder is made.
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
    task = task_of_dataset(schema)
    with explained_by_gate(schema, train_files, eval_files):
        source = RecordFiles(train_files, schema)
        user_state = user_files.fingerprint(options)
        keras.utils.set_random_seed(options.seed)
        network = building.build_network(options, task, schema.channels)
        facts = _measure(source, schema)
        recipe = make_recipe(options, facts, network.fixed_crop)
        logits = _probed(network, task, recipe.crop_size, schema.channels)
        _load_and_freeze(network.model, options)
        normalization = _normalization(
            options, network, schema, lambda: moments or measure_moments(source, schema)
        )
        feed = Feed(source, schema, recipe, normalization)

        checkpoint = _checkpoint(checkpoint_dir, options, feed, user_state, network.model)
        if not options.init_weights and not checkpoint.exists():
            _initialise(network, task, feed)
        steps = recipe.epochs * recipe.steps_per_epoch
        optimizer = make_optimizer(network, options.learning_rate, recipe.batch_size, steps)
        held_out = _held_out(eval_files, feed) if eval_files else []
        smoothing = _SMOOTHING[network.kind]
        history = fit(
            logits, optimizer, recipe, smoothing, feed.crops, held_out, checkpoint, log_dir
        )
        is_small = facts.examples <= HEAD_FIT_IMAGES
        if options.pretrained and logits.traits.takes_any_size and is_small:
            refit_head(network.model, task, feed.whole())
    export(logits, _card(options, logits, feed, history), model_dir)
    checkpoint.remove()


def _measure(source: RecordFiles, schema: ImageSchema) -> DataFacts:
    decoder = Decoder(schema)
    size_of = without_autograph(lambda record: decoder.size(decoder.parse(record)))
    sizes = source.in_order().take(_SIZE_SAMPLE).map(size_of)
    short_side = statistics.median_low(int(min(size)) for size in sizes.as_numpy_iterator())
    return DataFacts(source.count(), short_side, schema.channels)


def _probed(
    network: building.Network, task: Task, crop_size: int, channels: int
) -> building.Logits:
    traits = building.probe(network.model, crop_size, channels, task.output_count, task.output_noun)
    if not traits.takes_any_size:
        progress.say(
            f"  The model takes only {crop_size}×{crop_size} images, so it gets crop scores only "
            "and serves the centre crop. For dense scores, use global pooling and "
            "keras.Input((None, None, channels))."
        )
    return building.Logits(network.model, task, traits)


def _load_and_freeze(model: keras.Model, options: TrainOptions) -> None:
    if options.init_weights:
        building.load_weights(model, options.init_weights)
    if options.train_only:
        layers.train_only(model, options.train_only)
    elif options.pretrained:
        layers.train_last_quarter(model)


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


def _checkpoint(
    folder: str, options: TrainOptions, feed: Feed, user_state: str, model: keras.Model
) -> Checkpoint:
    """The checkpoint of this very run, which exists only if the run can go on from it."""
    shards = [(path, files.info(path)) for path in feed.source.paths]
    identity = options, feed.recipe, feed.schema, shards, user_state, model.count_params()
    checkpoint = Checkpoint(folder, identity)
    checkpoint.discard_if_damaged()
    return checkpoint


def _initialise(network: building.Network, task: Task, feed: Feed) -> None:
    """Fits the parts of a network that start from the data, not from random numbers."""
    recipe, crops = feed.recipe, feed.crops(epoch=0)
    if network.kind == "convnet":
        count = math.ceil(_WHITENING_PIXELS / (recipe.batch_size * recipe.crop_size**2))
        fit_whitening(network.model, np.concatenate([images for images, _ in crops.take(count)]))
    elif network.kind == "pretrained":  # A random head's gradients would wreck the backbone.
        count = min(recipe.steps_per_epoch, HEAD_FIT_IMAGES // recipe.batch_size + 1)
        fit_head(network.model, task, crops.take(count))


def _held_out(records: files.Paths, train_feed: Feed) -> list[Batch]:
    """The centre crops of a sample of the eval split."""
    feed = dataclasses.replace(train_feed, source=RecordFiles(records, train_feed.schema))
    crop_size = feed.recipe.crop_size
    every = math.ceil(feed.source.count() * crop_size**2 / _HELD_OUT_PIXELS)
    crops = feed.whole(every).map(
        lambda images, targets: (center_crops(images, crop_size), targets)
    )
    return list(crops.unbatch().batch(feed.recipe.batch_size))


def _card(
    options: TrainOptions, logits: building.Logits, feed: Feed, history: list[Epoch]
) -> ModelCard:
    mean, deviation = feed.normalization
    return ModelCard(
        task=logits.task.name,
        **logits.task.card_fields(),
        network=options.pretrained or options.model_fn or options.network or "small",
        weights=logits.model.count_params(),
        channels=feed.schema.channels,
        mean=mean,
        deviation=deviation,
        takes_any_size=logits.traits.takes_any_size,
        max_pixels=feed.recipe.max_pixels,
        recipe=feed.recipe,
        history=history,
        dtype=feed.schema.dtype,
        value_range=feed.schema.value_range,
        source_range=feed.schema.source_range,
    )
