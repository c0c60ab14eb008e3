"""The three ways to score a batch of whole images: centre crop, ten crops, and dense."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from pixelgate.training.inputs.geometry import padding_for
from pixelgate.training.recipe import Recipe

Scorer = Callable[[tf.Tensor], tf.Tensor]  # From images to their scores.


def center_crops(images: tf.Tensor, crop_size: int) -> tf.Tensor:
    return _crops_at(images, (tf.shape(images)[1:3] - crop_size) // 2, crop_size)


def center_crop(score: Scorer, recipe: Recipe, images: tf.Tensor) -> tf.Tensor:
    return score(center_crops(images, recipe.crop_size))


def dense(score: Scorer, recipe: Recipe, images: tf.Tensor) -> tf.Tensor:
    """The whole image, averaged with its mirror if training saw mirrors."""
    if not recipe.flip:
        return score(images)
    straight, mirrored = tf.split(score(tf.concat([images, tf.reverse(images, [2])], 0)), 2)
    has_places = mirrored.shape.rank == images.shape.rank
    return (straight + (tf.reverse(mirrored, [2]) if has_places else mirrored)) / 2


def ten_crop(score: Scorer, recipe: Recipe, images: tf.Tensor) -> tf.Tensor:
    """The centre and the corners, as `dense` scores each. Tiny images are padded first."""
    crop = recipe.crop_size
    padded = _with_room_to_move(images, crop)
    # Where a crop spans a whole side, corners fall together, and each is scored only once.
    corners, which = tf.raw_ops.UniqueV2(
        x=_centre_and_corners(tf.shape(padded)[1:3], crop), axis=[0]
    )
    each = tf.map_fn(
        lambda corner: dense(score, recipe, _crops_at(padded, corner, crop)),
        corners,
        fn_output_signature=tf.float32,
        parallel_iterations=1,
    )
    return tf.reduce_mean(tf.gather(each, which), 0)


def _with_room_to_move(images: tf.Tensor, crop_size: int) -> tf.Tensor:
    """Pads each side that equals the crop, as training does."""
    is_tight = tf.shape(images)[1:3] == crop_size
    rows, columns = tf.unstack(tf.where(is_tight, padding_for(crop_size, crop_size), 0))
    return tf.pad(images, [[0, 0], [rows, rows], [columns, columns], [0, 0]], "REFLECT")


def _centre_and_corners(size: tf.Tensor, crop_size: int) -> tf.Tensor:
    """The top and left of each of the five crops."""
    bottom, right = tf.unstack(size - crop_size)
    return tf.stack([[bottom // 2, right // 2], [0, 0], [0, right], [bottom, 0], [bottom, right]])


def _crops_at(images: tf.Tensor, corner: tf.Tensor, size: int) -> tf.Tensor:
    crops = images[:, corner[0] : corner[0] + size, corner[1] : corner[1] + size]
    return tf.ensure_shape(crops, [None, size, size, images.shape[-1]])
