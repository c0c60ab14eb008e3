"""From records to an exported model: the one function behind `train` and the Trainer."""

from __future__ import annotations

import contextlib
import dataclasses
import os

import keras

from pixelgate.core import atomic, files, progress
from pixelgate.core.errors import require
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training import choices, provenance
from pixelgate.training.fitting import devices
from pixelgate.training.fitting.checkpoint import Checkpoint
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.feed import Feed
from pixelgate.training.inputs.record_files import Normalization
from pixelgate.training.models import first_weights
from pixelgate.training.models.probing import probe
from pixelgate.training.networks import building, hub, user_files
from pixelgate.training.options import TrainOptions, means_live_model
from pixelgate.training.packaging import Package
from pixelgate.training.procedure import TrainingProcedure
from pixelgate.training.recipe import DataFacts
from pixelgate.training.saved.model_card import MODEL_FOLDER
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.saved.origin import Origin
from pixelgate.training.tasks import task_of_dataset
from pixelgate.training.viewers.base import Viewer


def train(dataset: files.PathLike, out: files.PathLike, options: TrainOptions | None = None) -> str:
    """Trains on a converted dataset, and gives the path of the SavedModel, `out/model`.

    TensorBoard logs go to `out/logs`. The same call after a kill goes on from the last epoch.
    """
    require_utf8(dataset, out)
    train_files, eval_files, schema = choices.splits_of(dataset)
    options = options or TrainOptions()
    require(
        not means_live_model(options.init_weights),
        "Only a pipeline has a live model; give --init-weights the path of a model.",
    )
    task_of_dataset(schema, options)  # Refuses unfit records before any folder is made.
    out = files.absolute(out)
    model, checkpoints = files.join(out, "model"), files.join(out, "checkpoints")
    with atomic.replacing(model, MODEL_FOLDER) as staging:
        train_and_export(
            train_files, eval_files, schema, options,
            model_dir=staging, log_dir=files.join(out, "logs"), checkpoint_dir=checkpoints,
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
    base_model: str | None = None,
    origin: Origin | None = None,
) -> None:
    """Trains and writes a model. `moments` are the dataset's mean and deviation, if known.

    `base_model` takes the place of any other first weights. `origin` has what a pipeline knows.
    """
    asked = options
    options = dataclasses.replace(options, init_weights=base_model or options.init_weights)
    strategy = devices.choose_strategy()
    with explained_by_gate(schema, train_files, eval_files), strategy.scope():
        data = choices.TrainingData.of(train_files, schema, options)
        task = data.task
        keras.utils.set_random_seed(options.seed)
        options, network, unavailable = choices.network(options, data)
        recipe = choices.recipe(options, network, data)
        logits = probe(network.model, task, recipe.crop_size, schema.channels)
        # These come after the user's function has run, and so has shown which files it reads.
        user_state = user_files.fingerprint(options)
        asked = dataclasses.replace(asked, pretrained=hub.without_pin(options.pretrained))
        origin = provenance.with_settings(origin or Origin(), asked)
        has_new_outputs = first_weights.load(
            network, options, task, recipe.crop_size, schema.channels
        )
        building.freeze(network, options)
        viewer = task.viewer(recipe, logits.takes_any_size, recipe.max_pixels)
        normalization = choices.normalization(options, network, data, moments)
        feed = Feed(data.source, recipe, normalization, viewer.network_scale)
        package = Package(logits, viewer, feed, eval_files, options)

        precision = devices.choose_precision(options)
        trained_with = f"{devices.describe(strategy)}, in {precision or 'its own precision'}"
        _introduce(options, viewer, data.facts, trained_with)
        checkpoint = _checkpoint(
            checkpoint_dir, feed, network.model, options, user_state, precision
        )
        procedure = TrainingProcedure(
            network,
            logits,
            feed,
            eval_files,
            options,
            package.served_mode,
            checkpoint,
            log_dir,
            has_new_outputs,
        )
        with devices.computing_in(precision, network.model):
            history = procedure.run()
    package.write(
        model_dir,
        origin,
        network=hub.without_revision(
            options.backbone or options.model_fn or options.network or "small"
        ),
        is_pretrained=bool(options.backbone),
        revision=network.revision,
        unavailable=unavailable,
        history=history,
        trained_with=trained_with,
    )
    checkpoint.remove()


def _introduce(options: TrainOptions, viewer: Viewer, facts: DataFacts, trained_with: str) -> None:
    start = f", from {options.backbone}" if options.backbone and not options.init_weights else ""
    progress.say(f"  Training on {trained_with}{start}")
    short_side = viewer.recipe.short_side
    if viewer.tiling and options.short_side is None and 0 < (short_side or 0) < facts.short_side:
        progress.say(
            f"  Images are shrunk to a short side of {short_side}. If their small details "
            "matter, keep their own size with --short-side 0."
        )


def _checkpoint(folder: str, feed: Feed, model: keras.Model, *settings: object) -> Checkpoint:
    """The checkpoint of this very run, which exists only if the run can go on from it."""
    shards = [(path, files.info(path)) for path in feed.source.paths]
    identity = settings, feed.recipe, feed.schema, shards, model.count_params()
    checkpoint = Checkpoint(folder, identity)
    checkpoint.discard_if_damaged()
    return checkpoint
