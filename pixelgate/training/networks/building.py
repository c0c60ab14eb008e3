"""Builds the network that the options ask for, and finds out what it can take."""

from __future__ import annotations

import dataclasses

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core.errors import DataError, PixelgateError, UsageError, require
from pixelgate.training.inputs.record_files import Normalization
from pixelgate.training.networks.convnet import build_convnet
from pixelgate.training.networks.pretrained import build_pretrained
from pixelgate.training.networks.user_files import import_model_fn, weights_file
from pixelgate.training.options import TrainOptions
from pixelgate.training.saved.model_files import local_copy
from pixelgate.training.tasks.base import Task

# Any other failure, such as a lack of memory, says nothing of the sizes that a model takes.
_SHAPE_ERRORS = (ValueError, tf.errors.InvalidArgumentError)
_SOFTMAX_ROUNDING = 0.04  # In bfloat16, a thousand probabilities can add up to 1.02.


@dataclasses.dataclass(frozen=True)
class Network:
    kind: str  # "convnet", "pretrained" or "custom".
    model: keras.Model
    normalization: Normalization | None = None  # Where its weights dictate one.

    @property
    def fixed_crop(self) -> int | None:
        """The only size that its input layer admits, if there is one."""
        inputs = getattr(self.model, "inputs", None) if self.model.built else None
        height, width = inputs[0].shape[1:3] if inputs else (None, None)
        require(height == width, f"The model takes {height}×{width} images, but crops are square.")
        return height


def build_network(options: TrainOptions, task: Task, channels: int) -> Network:
    if options.pretrained:
        return Network("pretrained", *build_pretrained(options.pretrained, task, channels))
    if options.model_fn:
        return Network("custom", _call_model_fn(options.model_fn, task.output_count, channels))
    size = options.network or "small"
    return Network("convnet", build_convnet(size, task.output_count, channels, task.head))


def _call_model_fn(path: str, output_count: int, channels: int) -> keras.Model:
    function = import_model_fn(path)
    try:
        model = function(num_classes=output_count, channels=channels)
    except Exception as error:
        raise PixelgateError(
            f"{path}(num_classes={output_count}, channels={channels}) failed: {error!r}"
        ) from error
    require(
        isinstance(model, keras.Model),
        f"{path} returned {type(model).__name__}, not a Keras 3 model.",
    )
    return model


@dataclasses.dataclass(frozen=True)
class Traits:
    """What running a model shows of it."""

    gives_probabilities: bool
    takes_any_size: bool


@dataclasses.dataclass(frozen=True)
class Logits:
    """Calls a model for its task's logits, whether or not it ends in an activation."""

    model: keras.Model
    task: Task
    traits: Traits

    def __call__(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = tf.cast(self.model(images, training=training), tf.float32)
        return self.task.logits(outputs, self.traits.gives_probabilities)


def probe(
    model: keras.Model, crop_size: int, channels: int, output_count: int, noun: str = "outputs"
) -> Traits:
    """Runs the model on a crop, which also builds it, and then on an image of another size."""
    noise = (
        np.random.default_rng(0)
        .normal(size=(2, 2 * crop_size + 1, 3 * crop_size, channels))
        .astype("f4")
    )
    try:
        outputs = _run(model, noise[:, :crop_size, :crop_size])
    except _SHAPE_ERRORS as error:
        raise UsageError(
            f"The model cannot take {crop_size}×{crop_size}×{channels} crops: {error}"
        ) from None
    require(
        outputs.shape == (2, output_count),
        f"The model gives the shape {outputs.shape[1:]} for an image, but there are "
        f"{output_count} {noun}.",
    )
    try:
        takes_any_size = _run(model, noise).shape == outputs.shape
    except _SHAPE_ERRORS:
        takes_any_size = False
    adds_up = np.allclose(outputs.sum(axis=1), 1, atol=_SOFTMAX_ROUNDING)
    return Traits(bool(adds_up and (outputs >= 0).all()), takes_any_size)


def _run(model: keras.Model, images: np.ndarray) -> np.ndarray:
    try:
        return np.asarray(model(images)).astype(float)
    except (tf.errors.ResourceExhaustedError, MemoryError):
        count, height, width, _ = images.shape
        raise PixelgateError(
            f"The model ran out of memory on {count} images of {height}×{width}; lower "
            "--crop-size, or use a smaller model."
        ) from None


def load_weights(model: keras.Model, path: str) -> None:
    """`path` is a Keras weights file, or a model that pixelgate exported."""
    file = weights_file(path)
    try:
        with local_copy(file) as local:
            model.load_weights(local)
    except (tf.errors.ResourceExhaustedError, MemoryError):
        raise
    except Exception as error:  # HDF5, zip and Keras each raise their own.
        raise DataError(
            f"The weights {path} did not load ({' '.join(str(error).split())[:300]}); give a "
            ".weights.h5 or .keras file saved from the same architecture and number of outputs."
        ) from None
