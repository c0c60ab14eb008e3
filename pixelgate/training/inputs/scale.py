"""Brings whole images to the scale that a model learned. Evaluation and serving share this."""

from __future__ import annotations

import dataclasses

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Scale:
    """Keeps the aspect ratio, unless `min_side` and `max_pixels` cannot both be had with it."""

    short_side: int | None = None
    min_side: int = 1
    max_pixels: int | None = None

    def size(self, own: tf.Tensor) -> tf.Tensor:
        """The height and width for an image whose own are `own`."""
        sides = tf.cast(own, tf.float64)
        short = tf.reduce_min(sides)
        factor = (
            self.short_side / short if self.short_side else tf.maximum(short, self.min_side) / short
        )
        if self.max_pixels:
            factor = tf.minimum(factor, tf.sqrt(self.max_pixels / tf.reduce_prod(sides)))
        size = tf.maximum(tf.cast(tf.round(sides * factor), tf.int32), self.min_side)
        return tf.minimum(size, self.max_pixels // self.min_side) if self.max_pixels else size

    def apply(self, image: tf.Tensor) -> tf.Tensor:
        """Gives float32, on the scale of values that `image` has."""
        if self == Scale():
            return tf.cast(image, tf.float32)
        return resize(image, self.size(tf.shape(image)[:2]))


def resize(image: tf.Tensor, size: tf.Tensor, antialias: bool = True) -> tf.Tensor:
    resized = tf.cond(
        tf.reduce_all(tf.shape(image)[:2] == size),
        lambda: tf.cast(image, tf.float32),
        lambda: tf.image.resize(image, size, antialias=antialias),
    )
    return tf.ensure_shape(resized, [None, None, image.shape[-1]])
