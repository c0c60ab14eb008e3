"""A KerasHub backbone with a new head."""

from __future__ import annotations

import os
from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core.errors import DataError
from pixelgate.core.extras import require_module
from pixelgate.training.record_files import Normalization

_HEAD_CONFIDENCE = 8  # Turns least-squares scores near 0 and 1 into logits.


def build_pretrained(name: str, classes: int, channels: int) -> tuple[keras.Model, Normalization]:
    """The network, and the normalisation that its weights were trained with."""
    require_module("keras_hub", "--pretrained", "Install the extra pixelgate[pretrained].")
    import keras_hub

    preset = f"hf://{name}" if "/" in name and "://" not in name and not _is_path(name) else name
    try:
        backbone = keras_hub.models.Backbone.from_preset(preset)
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
        scale, offset = np.broadcast_arrays(
            converter.scale or 1.0, converter.offset or 0.0, np.zeros(3)
        )[:2]
    except Exception as error:  # Hubs, files and converters each raise their own.
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise DataError(
            f"The pretrained weights {name!r} did not load ({cause}); give a hub name such as "
            "timm/resnet18.a1_in1k, or a folder with an image model's config and weights."
        ) from None

    images = keras.Input((*backbone.inputs[0].shape[1:3], channels))
    colour = (
        images
        if channels == 3
        else keras.ops.take(images, [0, 0, 0] if channels < 3 else [0, 1, 2], -1)
    )
    features = backbone(colour)
    pooling = (
        keras.layers.GlobalAveragePooling2D
        if features.ndim == 4
        else keras.layers.GlobalAveragePooling1D
    )
    network = keras.Model(
        images, keras.layers.Dense(classes, name="head")(pooling(name="pool")(features))
    )
    for layer in backbone.layers:
        # Small batches of a small dataset would only spoil the statistics of a large one.
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    # KerasHub computes pixel * scale + offset on pixels of 0 to 255.
    mean, deviation = -offset / (255 * scale), 1 / (255 * scale)
    chosen = [0, 1, 2, *[0] * (channels - 3)] if channels >= 3 else [1] * channels
    return network, (mean[chosen].tolist(), deviation[chosen].tolist())


def _is_path(name: str) -> bool:
    return os.path.exists(name) or name.startswith(("/", ".", "~"))


def fit_head(network: keras.Model, batches: Iterable[tuple[tf.Tensor, tf.Tensor]]) -> None:
    """Starts the head at a ridge fit, so that its first gradients do not wreck the backbone."""
    head = network.get_layer("head")
    embed = tf.function(keras.Model(network.input, head.input))
    pairs = [(embed(images).numpy(), labels.numpy()) for images, labels in batches]
    features, labels = (np.concatenate(each) for each in zip(*pairs, strict=True))
    targets = np.eye(head.units)[labels]
    centre = features.mean(axis=0)
    centred = (features - centre).astype(float)
    gram = centred.T @ centred
    ridge = np.trace(gram) / len(gram) + 1e-6
    kernel = np.linalg.solve(gram + ridge * np.eye(len(gram)), centred.T @ targets)
    head.set_weights(
        [_HEAD_CONFIDENCE * kernel, _HEAD_CONFIDENCE * (targets.mean(axis=0) - centre @ kernel)]
    )
