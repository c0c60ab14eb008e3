"""Builds the network that the options ask for."""

from __future__ import annotations

import keras

from pixelgate.core.errors import PixelgateError, require
from pixelgate.training.networks import layers
from pixelgate.training.networks.convnet import build_convnet
from pixelgate.training.networks.mask_network import build_mask_network
from pixelgate.training.networks.network import Network
from pixelgate.training.networks.pretrained import build_pretrained
from pixelgate.training.networks.user_files import import_model_fn
from pixelgate.training.options import TrainOptions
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


def freeze(network: Network, options: TrainOptions) -> None:
    """A user's model has no weights until it has run, so this comes after the probe."""
    if options.train_only:
        layers.train_only(network.model, options.train_only)
    else:
        for layer in network.frozen:
            layers.freeze(layer)
