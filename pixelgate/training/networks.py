"""Builds the network that the options ask for, and finds out what it can take."""

from __future__ import annotations

import dataclasses
import os
import pkgutil
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core.errors import DataError, PixelgateError, UsageError, listed, require
from pixelgate.training.convnet import build_convnet
from pixelgate.training.model_card import WEIGHTS_FILE, find_model
from pixelgate.training.options import TrainOptions
from pixelgate.training.pretrained import build_pretrained
from pixelgate.training.record_files import Normalization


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


def build_network(options: TrainOptions, classes: int, channels: int) -> Network:
    if options.pretrained:
        return Network("pretrained", *build_pretrained(options.pretrained, classes, channels))
    if options.model_fn:
        return Network("custom", _call_model_fn(options.model_fn, classes, channels))
    return Network("convnet", build_convnet(options.network or "small", classes, channels))


def _call_model_fn(path: str, classes: int, channels: int) -> keras.Model:
    try:
        function = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"--model-fn {path!r} cannot be imported ({error}); give module:function."
        ) from None
    try:
        model = function(num_classes=classes, channels=channels)
    except Exception as error:
        raise PixelgateError(
            f"{path}(num_classes={classes}, channels={channels}) failed: {error!r}"
        ) from error
    require(
        isinstance(model, keras.Model),
        f"{path} returned {type(model).__name__}, not a Keras 3 model.",
    )
    return model


@dataclasses.dataclass(frozen=True)
class Logits:
    """Calls a model for logits, whether or not it ends in a softmax."""

    model: keras.Model
    gives_probabilities: bool
    takes_any_size: bool

    def __call__(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = tf.cast(self.model(images, training=training), tf.float32)
        return tf.math.log(outputs + 1e-12) if self.gives_probabilities else outputs


def probe(model: keras.Model, crop_size: int, channels: int, classes: int) -> Logits:
    """Runs the model on a crop, which also builds it, and then on an image of another size."""
    noise = (
        np.random.default_rng(0)
        .normal(size=(2, 2 * crop_size + 1, 3 * crop_size, channels))
        .astype("f4")
    )
    try:
        outputs = np.asarray(model(noise[:, :crop_size, :crop_size]))
    except (ValueError, tf.errors.OpError) as error:
        raise UsageError(
            f"The model cannot take {crop_size}×{crop_size}×{channels} crops: {error}"
        ) from None
    require(
        outputs.shape == (2, classes),
        f"The model gives the shape {outputs.shape[1:]} for an image, but there are "
        f"{classes} classes.",
    )
    try:
        takes_any_size = model(noise).shape == outputs.shape
    except (ValueError, tf.errors.OpError):
        takes_any_size = False
    is_softmax = bool((outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-3))
    return Logits(model, is_softmax, takes_any_size)


def load_weights(model: keras.Model, path: str) -> None:
    """`path` is a Keras weights file, or a model that pixelgate exported."""
    file = os.path.join(find_model(path), WEIGHTS_FILE) if os.path.isdir(path) else path
    try:
        model.load_weights(file)
    except (OSError, ValueError) as error:
        raise DataError(
            f"The weights {path} did not load ({' '.join(str(error).split())[:300]}); give a "
            ".weights.h5 or .keras file saved from the same architecture and number of classes."
        ) from None


def train_only(model: keras.Model, prefixes: Sequence[str]) -> None:
    """Freezes every layer whose name starts with none of `prefixes`."""
    candidates = [layer for layer in leaf_layers(model) if layer.trainable_weights]
    for prefix in prefixes:
        require(
            any(layer.name.startswith(prefix) for layer in candidates),
            f"--train-only {prefix!r} matches no layer; they are "
            f"{listed((layer.name for layer in candidates), 500)}.",
        )
    for layer in candidates:
        layer.trainable = layer.name.startswith(tuple(prefixes))


def train_last_quarter(model: keras.Model) -> None:
    """Freezes a pretrained network's early layers, which a small dataset would only spoil."""
    candidates = [layer for layer in leaf_layers(model) if layer.trainable_weights]
    for layer in candidates[: 3 * len(candidates) // 4]:
        layer.trainable = False


def leaf_layers(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        yield from leaf_layers(layer) if isinstance(layer, keras.Model) else [layer]
