"""For a model of your own: the inputs that `pixelgate train` would choose, and its export."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import keras
import tensorflow as tf

from pixelgate.core import atomic, files
from pixelgate.core.errors import require
from pixelgate.training import choices, provenance
from pixelgate.training.inputs.eval_input import eval_input_fn
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.feed import Feed, recipe_crops
from pixelgate.training.inputs.record_files import Normalization
from pixelgate.training.models.probing import probe
from pixelgate.training.networks.building import build_network
from pixelgate.training.options import TrainOptions
from pixelgate.training.packaging import Package
from pixelgate.training.saved.model_card import MODEL_FOLDER, OWN_NETWORK
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.saved.origin import Origin
from pixelgate.training.tasks import task_of_dataset


@dataclasses.dataclass(frozen=True, kw_only=True)
class Inputs:
    """What `default_inputs` gives."""

    train: tf.data.Dataset  # Random crops, without end.
    eval: tf.data.Dataset | None  # The centre of each image once. None without an eval split.
    epochs: int
    steps_per_epoch: int
    batch_size: int
    crop_size: int
    short_side: int | None  # None where images keep their own size.
    flip: bool  # Whether half of the crops are mirrored.
    normalization: Normalization
    classes: Sequence[str]
    # What `export_model` needs.
    feed: Feed = dataclasses.field(repr=False)
    eval_files: files.Paths | None = dataclasses.field(repr=False)
    options: TrainOptions = dataclasses.field(repr=False)


def default_inputs(
    dataset: files.PathLike | choices.FnArgs, options: TrainOptions | None = None
) -> Inputs:
    """Inputs for `model.fit`, as `train` would choose them.

    `dataset` is a converted dataset, or the `fn_args` of a Trainer's `run_fn`. The inputs are for
    a network of random weights, unless the options name a pretrained one. It reads the training
    split to count and measure it. In the scope of a strategy, the batch size is a multiple of the
    number of replicas.
    """
    options = options or TrainOptions()
    train_files, eval_files, schema = choices.splits_of(dataset)
    with explained_by_gate(schema, train_files):
        data = choices.TrainingData.of(train_files, schema, options)
        network = build_network(options, data.task.head(), schema.channels)
        recipe = choices.recipe(options, network, data)
        normalization = choices.normalization(options, network, data)
    centres = None
    if eval_files:
        centres = eval_input_fn(
            eval_files,
            schema,
            recipe.batch_size,
            crop_size=recipe.crop_size,
            short_side=recipe.short_side or 0,
            normalization=normalization,
        )
    scale = data.task.viewer(recipe, True, recipe.max_pixels).network_scale
    return Inputs(
        train=recipe_crops(train_files, schema, recipe, normalization, recipe.seed),
        eval=centres,
        epochs=recipe.epochs,
        steps_per_epoch=recipe.steps_per_epoch,
        batch_size=recipe.batch_size,
        crop_size=recipe.crop_size,
        short_side=recipe.short_side,
        flip=recipe.flip,
        normalization=normalization,
        classes=schema.classes,
        feed=Feed(data.source, recipe, normalization, scale),
        eval_files=eval_files,
        options=options,
    )


def export_model(model: keras.Model, inputs: Inputs, out: files.PathLike) -> str:
    """Makes a Keras model that was trained on `inputs` a pixelgate model, and gives its path.

    The model gives a logit or a probability for each class, of the image or of each pixel, or
    one number in the target's own units. In a `run_fn`, `out` is `fn_args.serving_model_dir`.
    """
    require(
        isinstance(model, keras.Model) and isinstance(inputs, Inputs),
        "export_model takes a model of Keras 3, and then what default_inputs gave. Write "
        "`import keras`, since tf.keras is Keras 2 beside TensorFlow Transform.",
    )
    require_utf8(out)
    feed, recipe = inputs.feed, inputs.feed.recipe
    # The model learnt the targets as they are, so the task is not fitted to them.
    task = task_of_dataset(feed.schema, inputs.options)
    logits = probe(model, task, recipe.crop_size, feed.schema.channels)
    viewer = task.viewer(recipe, logits.takes_any_size, recipe.max_pixels)
    options = dataclasses.replace(inputs.options, init_weights=None)
    package = Package(logits, viewer, feed, inputs.eval_files, options)
    origin = provenance.with_settings(Origin(), options, _how_trained(model))
    out = files.absolute(out)
    with atomic.replacing(out, MODEL_FOLDER) as staging:
        package.write(staging, origin, network=OWN_NETWORK, history=[])
    return out


def _how_trained(model: keras.Model) -> object:
    """What marks a model's training, so that its like is not pushed after a rollback."""
    optimizer = getattr(model, "optimizer", None)
    steps = optimizer and (optimizer.get_config(), int(optimizer.iterations.numpy()))
    return [tuple(each.shape) for each in model.weights], steps
