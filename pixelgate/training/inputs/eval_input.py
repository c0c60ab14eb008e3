"""The input function for evaluation: every image once, whole, batched with others of its size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pixelgate.core.errors import require
from pixelgate.core.files import Paths
from pixelgate.core.processor import CORES
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.followers import follower_for
from pixelgate.training.inputs.one_size import centres
from pixelgate.training.inputs.record_files import (
    Normalization,
    RecordFiles,
    kept_columns,
    normalize,
)
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.shares import Worker
from pixelgate.training.inputs.sizes import Sides, as_size, stretched_size, warn_of_small_crop

PIXEL_BUDGET = 1 << 20  # 13 MB of float32 colour.
_GROUPING_BYTES = 1 << 25
_WIDTHS = 2**32  # More than any image has, so that one int64 can hold a height and a width.


def eval_input_fn(
    records: Paths,
    schema: ImageSchema,
    batch_size: int,
    *,
    short_side: int | None = None,
    normalization: Normalization | None = None,
    pixel_budget: int = PIXEL_BUDGET,
    meta: bool = False,
    crop_size: Sides | None = None,
    image_size: Sides | None = None,
    input_context: tf.distribute.InputContext | None = None,
) -> tf.data.Dataset:
    """Batches of `(float32 [None, None, None, channels], targets)`. No image is padded.

    The targets are as `train_input_fn` gives them. A mask has the height and width of its image
    in the batch, and so is rescaled with it by `short_side`.

    With `crop_size` or `image_size`, all images have that height and width, as their static shape
    says, and `pixel_budget` does not apply.

    In the scope of a strategy, a batch of images whose sizes vary holds them once for each
    replica, since a size may have too few to share. Averages such as the accuracy stay exact.

    Args:
        records: TFRecord files, folders or globs.
        schema: What the records hold. Its nominal range is mapped to [0, 1].
        batch_size: The most images in a batch.
        short_side: Rescales each image to this short side, keeping its aspect ratio.
        normalization: Each channel's mean and standard deviation, applied last.
        pixel_budget: The most pixels in a batch. A larger image comes alone.
        meta: Adds a third element, a dict of the kept columns by their names.
        crop_size: Gives each image's centre, of this side or this height and width.
        image_size: Stretches each image to this height and width, in place of `short_side`.
        input_context: Gives only the records of this input pipeline, which no other one gets.
    """
    require(batch_size > 0, "batch_size must be 1 or more.")
    stretched, worker = stretched_size(image_size, short_side, crop_size), Worker.of(input_context)
    one_size = stretched if crop_size is None else as_size(crop_size)
    source = RecordFiles(records, schema, worker)
    if one_size:
        if short_side is None and not stretched:
            warn_of_small_crop(one_size, source.first_short_side, schema.task)
        batches = centres(source, batch_size, one_size, stretched or Scale(short_side))
    else:
        batches = whole_images(source, batch_size, Scale(short_side), pixel_budget, False)
        replicas = 1 if input_context else tf.distribute.get_strategy().num_replicas_in_sync
        if replicas > 1 and not all(schema.shape[:2]):
            batches = batches.map(without_autograph(lambda *batch: _repeated(batch, replicas)))

    @without_autograph
    def finish(images: tf.Tensor, targets: Any, batch: tf.Tensor) -> tuple[Any, ...]:
        pair = normalize(images, normalization), targets
        return (*pair, kept_columns(source.decoder, batch)) if meta else pair

    return batches.map(finish).prefetch(1).with_options(worker.options())


def _repeated(batch: Any, times: int) -> Any:
    return tf.nest.map_structure(lambda each: tf.concat([each] * times, 0), batch)


def whole_images(
    source: RecordFiles, batch_size: int, scale: Scale, pixel_budget: int, own_model: bool = True
) -> tf.data.Dataset:
    """Batches of images in [0, 1], their targets at that scale, and their serialized records."""
    require(batch_size > 0, "The batch size must be 1 or more.")
    schema, decoder = source.schema, source.decoder
    follower = follower_for(decoder, own_model)
    records = source.in_order()

    def capacity(size: tf.Tensor) -> tf.Tensor:
        """How many images of this height and width make a batch."""
        pixels = tf.reduce_prod(tf.cast(size, tf.int64))
        return tf.clip_by_value(pixel_budget // pixels, 1, batch_size)

    def scaled_size(record: tf.Tensor) -> tf.Tensor:
        return scale.size(decoder.size(decoder.parse(record)))

    if all(stated_size := schema.shape[:2]):
        size = scale.size(tf.constant(stated_size))
        is_at_scale = tuple(size.numpy()) == stated_size
        batches = records.batch(capacity(size))
    elif batch_size == 1:  # There is nothing to group, and so the batches can be counted.
        is_at_scale, batches = False, records.batch(1)
    else:
        is_at_scale = False
        # Sizes come from headers, and grouping starts afresh every few megabytes: otherwise the
        # unfinished batch of every rare size would stay in memory to the end.
        batches = records.window(source.records_in(_GROUPING_BYTES)).flat_map(
            without_autograph(lambda window: _by_size(window, scaled_size, capacity, batch_size))
        )

    @without_autograph
    def decode(batch: tf.Tensor) -> tuple[tf.Tensor, Any, tf.Tensor]:
        parsed = decoder.parse(batch)
        if is_at_scale:
            images = decoder.images(parsed)
        else:
            images = decoder.each(parsed, lambda one: scale.apply(decoder.image(one)), tf.float32)
        any_size = [None, None, None, schema.channels]
        images = tf.raw_ops.PlaceholderWithDefault(
            input=decoder.to_unit_range(images), shape=any_size
        )
        return images, follower.in_whole_images(parsed, tf.shape(images)[1:3]), batch

    return batches.map(decode, CORES)


def _by_size(
    records: tf.data.Dataset,
    size_of: Callable[[tf.Tensor], tf.Tensor],
    capacity: Callable[[tf.Tensor], tf.Tensor],
    batch_size: int,
) -> tf.data.Dataset:
    """Batches of records whose images have one size. tf.data groups by a single integer."""

    @without_autograph
    def with_size_key(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = tf.cast(size_of(record), tf.int64)
        height, width = size[0], size[1]
        return height * _WIDTHS + width, record

    @without_autograph
    def capacity_for_key(size_key: tf.Tensor) -> tf.Tensor:
        height, width = size_key // _WIDTHS, size_key % _WIDTHS
        return capacity(tf.stack([height, width]))

    @without_autograph
    def as_batch(_: tf.Tensor, group: tf.data.Dataset) -> tf.data.Dataset:
        return group.map(without_autograph(lambda _, record: record)).batch(batch_size)

    return records.map(with_size_key).group_by_window(
        key_func=without_autograph(lambda size_key, _: size_key),
        reduce_func=as_batch,
        window_size_func=capacity_for_key,
    )
