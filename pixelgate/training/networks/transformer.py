"""Runs KerasHub's DINOv2 and ViT, which are built for one square, on images of any size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

_DINOV2_PATCHES = 14  # Along a crop's side. Two cores then pass over a dozen photos a second.
_CUBIC = -0.75  # PyTorch's, with which these models were made. TensorFlow's bicubic has -0.5.


class Transformer(keras.layers.Layer):
    """Gives the class token, and the patch tokens as a feature map."""

    def __init__(self, backbone: Any, family: str) -> None:
        super().__init__(name=family)
        if family == "dinov2":
            start = backbone.embeddings
            self.patching = start.patch_embeddings.projection
            class_token, places = start.cls_token, start.position_embeddings[0]
            self.blocks = [*backbone.encoder.layers, backbone.layernorm]
        else:
            start, encoder = backbone.layers[1:]
            self.patching = start.patch_embedding
            class_token, places = start.class_token, start.position_embedding.embeddings.value
            self.blocks = [*encoder.encoder_layers, encoder.layer_norm]
        side = math.isqrt(places.shape[0] - 1)
        self.class_token = self._weight(class_token + places[0], "class_token")
        self.places = self._weight(tf.reshape(places[1:], [side, side, -1]), "places")
        self.patch_size = self.patching.strides[0]
        # DINOv2 was trained at several sizes, and ViT at its own alone.
        self.own_crop = self.patch_size * (_DINOV2_PATCHES if family == "dinov2" else side)
        self.built = True

    def _weight(self, value: tf.Tensor, name: str) -> keras.Variable:
        weight = self.add_weight(value.shape, "zeros", name=name)
        weight.assign(value)
        return weight

    def compute_output_shape(self, shape: Sequence[int | None]) -> Any:
        width = self.places.shape[-1]
        return (shape[0], width), (shape[0], None, None, width)

    def call(self, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        count, width = tf.shape(images)[0], self.places.shape[-1]
        grid = tf.maximum((tf.shape(images)[1:3] + self.patch_size // 2) // self.patch_size, 1)
        # Stretched to whole patches, since a remainder would go unseen.
        patches = self.patching(tf.image.resize(images, grid * self.patch_size))
        rows, columns = (
            tf.cast(_bicubic(self.places.shape[0], grid[axis]), patches.dtype) for axis in (0, 1)
        )
        patches += tf.einsum("xj,yjc->yxc", columns, tf.einsum("yi,ijc->yjc", rows, self.places))
        class_tokens = tf.tile(self.class_token, [count, 1, 1])
        tokens = tf.concat([class_tokens, tf.reshape(patches, [count, -1, width])], 1)
        for block in self.blocks:
            tokens = block(tokens)
        return tokens[:, 0], tf.reshape(tokens[:, 1:], [count, grid[0], grid[1], width])


def _bicubic(old_length: int, length: tf.Tensor) -> tf.Tensor:
    """The matrix that resamples one axis."""
    new_length = tf.cast(length, tf.float32)
    centres = (tf.range(new_length)[:, None] + 0.5) * old_length / new_length - 0.5
    taps = tf.floor(centres) + tf.range(-1.0, 3.0)
    distance = tf.abs(taps - centres)
    near = ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance**2 + 1
    far = _CUBIC * (((distance - 5) * distance + 8) * distance - 4)
    sources = tf.one_hot(tf.clip_by_value(tf.cast(taps, tf.int32), 0, old_length - 1), old_length)
    return tf.reduce_sum(tf.where(distance <= 1, near, far)[..., None] * sources, 1)
