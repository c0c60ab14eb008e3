"""Ends a pass with batches that several devices can share.

Under a strategy, Keras fails unless its first batch divides evenly among the replicas, and
oneDNN's convolution fails on a replica that a short last batch has left with no image.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pixelgate.schemas.reading.decoder import without_autograph

Batcher = Callable[[tf.data.Dataset], tf.data.Dataset]

_FEWEST_TO_SPLIT = 4  # Two batches for two devices.


def has_several_devices() -> bool:
    kinds = collections.Counter(each.device_type for each in tf.config.list_logical_devices())
    return max(*kinds.values(), tf.distribute.get_strategy().num_replicas_in_sync) > 1


def with_even_ending(
    examples: tf.data.Dataset, count: int, batch_size: int, batched: Batcher
) -> tf.data.Dataset:
    """The `count` examples in order. A last batch of under half the size shares the one before."""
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
