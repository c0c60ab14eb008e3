"""Evaluation batches for a model that takes only one size of image."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from pixelgate.core.processor import CORES
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.training.inputs.followers import follower_for
from pixelgate.training.inputs.geometry import centre_crop
from pixelgate.training.inputs.last_batches import Batcher, has_several_devices, with_even_ending
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.inputs.scale import Scale, resize
from pixelgate.training.inputs.sizes import Size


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

    def in_batches(examples: tf.data.Dataset, batched: Batcher) -> tf.data.Dataset:
        if own_model or source.is_divided or not has_several_devices():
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
