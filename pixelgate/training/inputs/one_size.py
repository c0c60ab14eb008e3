"""Evaluation batches for a model that takes only one size of image."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pixelgate.core.processor import CORES
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.training.inputs.followers import follower_for
from pixelgate.training.inputs.geometry import centre_crop
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.inputs.scale import Scale, resize

_Batcher = Callable[[tf.data.Dataset], tf.data.Dataset]

_FEWEST_TO_SPLIT = 4  # Two batches for two devices.


def centres(
    source: RecordFiles,
    batch_size: int,
    crop_size: Size,
    scale: Scale | Size,
    own_model: bool = False,
    every: int = 1,
) -> tf.data.Dataset:
    """As `whole_images`, but of each image's centre, once it is scaled or stretched to a size."""
    schema, decoder = source.schema, source.decoder
    follower, records = follower_for(decoder, own_model), source.in_order().shard(every, 0)
    shape = [*crop_size, schema.channels]

    @without_autograph
    def centre_of_one(record: tf.Tensor) -> tuple[tf.Tensor, Any, tf.Tensor]:
        parsed = decoder.parse(record)
        image = decoder.image(parsed)
        crop = centre_crop(_scaled_size(tf.shape(image)[:2], scale, crop_size), crop_size)
        pixels = tf.slice(resize(image, crop.image_size), [*tf.unstack(crop.corner), 0], shape)
        return decoder.to_unit_range(pixels), follower.in_rescaled_crop(parsed, crop), record

    @without_autograph
    def whole_batch(batch: tf.Tensor) -> tuple[tf.Tensor, Any, tf.Tensor]:
        parsed = decoder.parse(batch)
        images = decoder.to_unit_range(decoder.images(parsed))
        return images, follower.in_whole_images(parsed, crop_size), batch

    def in_batches(examples: tf.data.Dataset, batched: _Batcher) -> tf.data.Dataset:
        if own_model or source.is_divided or not _has_several_devices():
            return batched(examples)
        count = source.known_count or source.count()
        return with_even_ending(examples, count, batch_size, batched)

    changes_nothing = schema.shape[:2] == crop_size and crop_size == tuple(
        _scaled_size(tf.constant(crop_size), scale, crop_size).numpy()
    )
    if changes_nothing and decoder.decodes_batches:
        return in_batches(records, lambda each: each.batch(batch_size)).map(whole_batch, CORES)
    return in_batches(
        records.map(centre_of_one, CORES),
        lambda each: follower.batch(each, batch_size, drop_remainder=False),
    )


def _scaled_size(original: tf.Tensor, scale: Scale | Size, crop_size: Size) -> tf.Tensor:
    """An image that would not fill the crop is scaled up until it does, as in training."""
    if not isinstance(scale, Scale):
        return tf.constant(scale)
    sides, size = tf.cast(original, tf.float64), scale.size(original)
    filling = tf.cast(tf.round(sides * tf.reduce_max(crop_size / sides)), tf.int32)
    return tf.where(tf.reduce_all(size >= crop_size), size, filling)


def _has_several_devices() -> bool:
    kinds = collections.Counter(each.device_type for each in tf.config.list_logical_devices())
    return max(*kinds.values(), tf.distribute.get_strategy().num_replicas_in_sync) > 1


def with_even_ending(
    examples: tf.data.Dataset, count: int, batch_size: int, batched: _Batcher
) -> tf.data.Dataset:
    """The `count` examples in order. A last batch of under half the size shares the one before.

    Under a strategy, Keras fails unless its first batch divides evenly among the replicas, and
    oneDNN's convolution fails on a replica that a short last batch has left with no image.
    """
    full_batches, ending = divmod(count, batch_size)
    if full_batches and 0 < ending < batch_size / 2:
        full_batches, ending = full_batches - 1, ending + batch_size
    elif full_batches or ending < _FEWEST_TO_SPLIT:
        return batched(examples)
    # From a third to two thirds of the ending, and a power of two, since it may be the first batch.
    second_last = 1 << ((2 * ending // 3).bit_length() - 1)
    sizes = tf.constant([batch_size, second_last, ending - second_last], tf.int64)
    starts = tf.constant([count - ending, count - ending + second_last], tf.int64)

    @without_autograph
    def which_size(index: tf.Tensor, _: Any) -> tf.Tensor:
        return tf.math.count_nonzero(index >= starts)

    @without_autograph
    def as_batch(_: tf.Tensor, group: tf.data.Dataset) -> tf.data.Dataset:
        return batched(group.map(without_autograph(lambda _, example: example)))

    batches = examples.enumerate().group_by_window(
        which_size, as_batch, window_size_func=without_autograph(lambda which: sizes[which])
    )
    return batches.apply(tf.data.experimental.assert_cardinality(full_batches + 2))
