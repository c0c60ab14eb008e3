"""The network that is trained from scratch. Its design follows Keller Jordan's airbench."""

from __future__ import annotations

import keras
import numpy as np
from keras import layers

from pixelgate.training.tasks.base import Head, pooled_head

_WIDTHS = {"small": (32, 96, 128), "large": (64, 128, 192)}
_WHITENING = "whiten"
_PATCH = 2
_LOGIT_SCALE = 1 / 8  # Max pooling gives large features, and the head learns at a high rate.


def build_convnet(
    size: str, output_count: int, channels: int, head: Head = pooled_head
) -> keras.Model:
    """Fully convolutional up to its head, so that it takes images of any size."""
    images = keras.Input((None, None, channels))
    filters = 2 * _PATCH * _PATCH * channels
    x = layers.Conv2D(
        filters, _PATCH, activation="relu", use_bias=False, trainable=False, name=_WHITENING
    )(images)
    for number, width in enumerate(_WIDTHS[size], 1):
        name = f"block{number}"
        # Pooling comes before batch norm and ReLU, which then have a quarter of the work.
        x = layers.MaxPooling2D(name=f"{name}_pool")(_convolve(x, width, f"{name}_a"))
        x = _activate(x, f"{name}_a")
        x = layers.Add(name=f"{name}_add")(
            [x, _activate(_convolve(x, width, f"{name}_b"), f"{name}_b")]
        )
    pooling = layers.GlobalMaxPooling2D(name="pool")
    x = head(x, pooling, layers.Dense(output_count, use_bias=False, name="head"))
    return keras.Model(images, layers.Rescaling(_LOGIT_SCALE, name="logits")(x), name="convnet")


def fit_whitening(network: keras.Model, images: np.ndarray) -> None:
    """Sets the frozen first layer to decorrelate 2×2 patches, which speeds early training."""
    channels = images.shape[-1]
    windows = np.lib.stride_tricks.sliding_window_view(images, (_PATCH, _PATCH), axis=(1, 2))  # type: ignore[call-overload]
    patches = (
        windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, _PATCH * _PATCH * channels).astype(float)
    )
    variances, directions = np.linalg.eigh(patches.T @ patches / len(patches))
    kernel = (directions / np.sqrt(variances.clip(0) + 5e-4)).reshape(_PATCH, _PATCH, channels, -1)
    # With each filter's negative beside it, the ReLU loses nothing.
    network.get_layer(_WHITENING).set_weights([np.concatenate([kernel, -kernel], axis=-1)])


def _convolve(x: keras.KerasTensor, width: int, name: str) -> keras.KerasTensor:
    return layers.Conv2D(width, 3, padding="same", use_bias=False, name=f"{name}_conv")(x)


def _activate(x: keras.KerasTensor, name: str) -> keras.KerasTensor:
    x = layers.BatchNormalization(momentum=0.7, scale=False, name=f"{name}_norm")(x)
    return layers.ReLU(name=f"{name}_relu")(x)
