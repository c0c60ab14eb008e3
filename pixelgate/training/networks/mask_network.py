"""The fully convolutional network that gives every pixel its logits."""

from __future__ import annotations

from collections.abc import Sequence

import keras
from keras import layers

from pixelgate.training.networks.blocks import (
    ResizeLike,
    activate,
    convolve,
    normalise,
    with_residual,
)
from pixelgate.training.networks.network import HEAD

_WIDTHS = {"small": (16, 32, 64, 96), "large": (24, 48, 96, 160), "xlarge": (32, 64, 128, 256)}
_CONTEXT_WIDTH = 128
_WIDEST_DECODER = 64


def build_mask_network(size: str, class_count: int, channels: int) -> keras.Model:
    """The one that is trained from scratch."""
    images = x = keras.Input((None, None, channels))
    pyramid = []
    for number, width in enumerate(_WIDTHS[size], 1):
        x = _halved(x, width, f"block{number}")
        pyramid.append(x)
    return keras.Model(images, decode(pyramid, images, class_count), name="mask_network")


def decode(
    pyramid: Sequence[keras.KerasTensor], images: keras.KerasTensor, class_count: int
) -> keras.KerasTensor:
    """From feature maps, the finest first, to logits at the images' own size.

    One coarser map is added for context. Each is then merged into the next finer one, which knows
    less of what things are and more of where they end.
    """
    x = _halved(pyramid[-1], _CONTEXT_WIDTH, f"{HEAD}_context")
    for level, finer in reversed(list(enumerate(pyramid, 1))):
        name, width = f"{HEAD}_merge{level}", min(finer.shape[-1], _WIDEST_DECODER)
        above = normalise(convolve(x, width, f"{name}_above", size=1), f"{name}_above")
        beside = normalise(convolve(finer, width, f"{name}_beside", size=1), f"{name}_beside")
        x = layers.ReLU()(layers.Add()([ResizeLike()(above, beside), beside]))
        x = activate(convolve(x, width, name), name)
    return ResizeLike(name="logits")(layers.Dense(class_count, name=HEAD)(x), images)


def _halved(x: keras.KerasTensor, width: int, name: str) -> keras.KerasTensor:
    return with_residual(activate(convolve(x, width, f"{name}_a", stride=2), f"{name}_a"), name)
