"""Builds the network that the options ask for, and gives it its first weights."""

from __future__ import annotations

import keras
import tensorflow as tf

from pixelgate.core.errors import DataError, PixelgateError, require
from pixelgate.training.networks import layers
from pixelgate.training.networks.convnet import build_convnet
from pixelgate.training.networks.mask_network import build_mask_network
from pixelgate.training.networks.network import Network
from pixelgate.training.networks.pretrained import build_pretrained
from pixelgate.training.networks.user_files import import_model_fn, weights_file
from pixelgate.training.options import TrainOptions
from pixelgate.training.saved.model_files import local_copy
from pixelgate.training.tasks.base import Task

_CUSTOM_RATE = 1e-3
_CONVNET_SMOOTHING = 0.2


def build_network(options: TrainOptions, task: Task, channels: int) -> Network:
    if options.pretrained:
        return build_pretrained(options.pretrained, options, task, channels)
    if options.model_fn:
        return Network(_call_model_fn(options.model_fn, task.output_count, channels), _CUSTOM_RATE)
    size = options.network or "small"
    if task.habits.per_pixel:
        return Network(build_mask_network(size, task.output_count, channels))
    model = build_convnet(size, task.output_count, channels, averages=task.habits.measures)
    return Network(model, smoothing=_CONVNET_SMOOTHING)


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


def load_and_freeze(network: Network, options: TrainOptions) -> None:
    """A user's model has no weights until it has run, so this comes after the probe."""
    if options.init_weights:
        _load_weights(network.model, options.init_weights)
    if options.train_only:
        layers.train_only(network.model, options.train_only)
    else:
        for layer in network.frozen:
            layers.freeze(layer)


def _load_weights(model: keras.Model, path: str) -> None:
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
