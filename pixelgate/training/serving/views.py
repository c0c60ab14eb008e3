"""The three ways to score a batch of whole images: centre crop, ten crops, and dense."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from pixelgate.training.inputs.train_input import shift_for
from pixelgate.training.recipe import Recipe

Classify = Callable[[tf.Tensor], tf.Tensor]  # From images to probabilities.


def center_crops(images: tf.Tensor, crop_size: int) -> tf.Tensor:
    return _crops_at(images, (tf.shape(images)[1:3] - crop_size) // 2, crop_size)


def center_crop(classify: Classify, recipe: Recipe, images: tf.Tensor) -> tf.Tensor:
    return classify(center_crops(images, recipe.crop_size))


def dense(classify: Classify, recipe: Recipe, images: tf.Tensor) -> tf.Tensor:
    """The whole image, averaged with its mirror if training saw mirrors."""
    if not recipe.flip:
        return classify(images)
    straight, mirrored = tf.split(classify(tf.concat([images, tf.reverse(images, [2])], 0)), 2)
    return (straight + mirrored) / 2


def ten_crop(classify: Classify, recipe: Recipe, images: tf.Tensor) -> tf.Tensor:
    """The centre and the corners, as `dense` scores each. Tiny images are padded first."""
    crop = recipe.crop_size
    shifts = tf.where(tf.shape(images)[1:3] == crop, shift_for(crop, crop), 0)
    padded = tf.pad(images, [[0, 0], [shifts[0]] * 2, [shifts[1]] * 2, [0, 0]], "REFLECT")
    corners = (
        (tf.shape(padded)[1:3] - crop) * tf.constant([[1, 1], [0, 0], [0, 2], [2, 0], [2, 2]]) // 2
    )
    each = tf.map_fn(
        lambda corner: dense(classify, recipe, _crops_at(padded, corner, crop)),
        corners,
        fn_output_signature=tf.float32,
        parallel_iterations=1,
    )
    return tf.reduce_mean(each, 0)


def _crops_at(images: tf.Tensor, corner: tf.Tensor, size: int) -> tf.Tensor:
    crops = images[:, corner[0] : corner[0] + size, corner[1] : corner[1] + size]
    return tf.ensure_shape(crops, [None, size, size, images.shape[-1]])
