"""Crops in plain TensorFlow, which the tf.data, TFDS and Keras contenders share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from benchmarks import work

SHUFFLED = 3000


def batched(examples: tf.data.Dataset, crop: Callable[..., Any], crops: work.Crops) -> Any:
    """Order within a pass is left free, and the cast to float is made once a batch."""
    cropped = examples.map(crop, tf.data.AUTOTUNE, deterministic=False).repeat()
    batch = cropped.padded_batch if crops is work.BOXES else cropped.batch
    padding = {"padding_values": (None, {"boxes": -1.0, "labels": tf.constant(-1, tf.int64)})}
    batches = batch(crops.batch_size, **(padding if crops is work.BOXES else {}))
    floats = batches.map(lambda images, targets: (tf.cast(images, tf.float32) / 255, targets), 2)
    return floats.prefetch(tf.data.AUTOTUNE)


def cifar_batches(examples: tf.data.Dataset) -> tf.data.Dataset:
    """Such small images are cropped several times as fast by the batch."""
    count, side, padding = work.CIFAR.batch_size, work.CIFAR.side, work.CIFAR_PADDING

    def crop(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        starts = tf.random.uniform([2, count, 1], -padding, padding + 1, tf.int32)
        rows, columns = tf.unstack(tf.clip_by_value(starts + tf.range(side), 0, side - 1))
        columns = tf.where(tf.random.uniform([count, 1]) < 0.5, columns[:, ::-1], columns)
        bands = tf.gather(images, rows, axis=1, batch_dims=1)
        return tf.cast(tf.gather(bands, columns, axis=2, batch_dims=1), tf.float32) / 255, labels

    batches = examples.shuffle(SHUFFLED).repeat().batch(count, drop_remainder=True)
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1
    cropped = batches.map(crop, tf.data.AUTOTUNE, deterministic=False)
    return cropped.prefetch(tf.data.AUTOTUNE).with_options(options)


def plain_crop(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    side = work.SMALL_PHOTOS.side
    return tf.image.random_flip_left_right(tf.image.random_crop(image, [side, side, 3])), label


def photo_crop(content: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes only the crop, and at half size, which is the least that these photos allow."""
    crops, size = work.PHOTOS, tf.image.extract_jpeg_shape(content)[:2] // 2
    side = tf.reduce_min(size) * crops.side // crops.short_side
    part = tf.image.decode_and_crop_jpeg(content, _window(size, side), channels=3, ratio=2)
    return tf.image.random_flip_left_right(tf.image.resize(part, [crops.side] * 2)), label


def mask_crop(content: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    side = work.MASKS.side
    window = _window(tf.image.extract_jpeg_shape(content)[:2], side)
    image = tf.image.decode_and_crop_jpeg(content, window, channels=3)
    ids = tf.slice(tf.io.decode_png(mask, 1)[..., 0], window[:2], [side, side])
    image, ids = tf.cond(
        tf.random.uniform([]) < 0.5,
        lambda: (tf.reverse(image, [1]), tf.reverse(ids, [1])),
        lambda: (image, ids),
    )
    return image, tf.cast(ids, tf.int32)


def box_crop(content: tf.Tensor, objects: dict[str, tf.Tensor]) -> tuple[tf.Tensor, Any]:
    side, size = work.BOXES.side, tf.image.extract_jpeg_shape(content)[:2]
    window = _window(size, side)
    image = tf.image.decode_and_crop_jpeg(content, window, channels=3)
    sides, corner = (tf.cast(tf.tile(each, [2]), tf.float32) for each in (size, window[:2]))
    boxes = tf.clip_by_value((objects["boxes"] * sides - corner) / side, 0, 1)
    is_seen = tf.reduce_all(boxes[:, 2:] > boxes[:, :2], 1)
    image, boxes = tf.cond(
        tf.random.uniform([]) < 0.5,
        lambda: (
            tf.reverse(image, [1]),
            tf.gather(boxes, [0, 3, 2, 1], axis=1) * [1, -1, 1, -1] + [0, 1, 0, 1],
        ),
        lambda: (image, boxes),
    )
    image = tf.ensure_shape(image, [side, side, 3])
    return image, {"boxes": boxes[is_seen], "labels": objects["labels"][is_seen]}


def _window(size: tf.Tensor, side: Any) -> tf.Tensor:
    corner = tf.cast(tf.random.uniform([2]) * tf.cast(size - side, tf.float32), tf.int32)
    return tf.concat([corner, [side, side]], 0)
