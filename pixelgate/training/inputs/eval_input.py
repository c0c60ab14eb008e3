"""The input function for evaluation: every image once, whole, batched with others of its size."""

from __future__ import annotations

import tensorflow as tf

from pixelgate.core.errors import require
from pixelgate.core.files import Paths
from pixelgate.core.threads import CORES
from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.record_files import Normalization, RecordFiles, normalize
from pixelgate.training.inputs.scale import Scale

PIXEL_BUDGET = 1 << 20  # 13 MB of float32 colour.
_GROUPING_BYTES = 1 << 25


def eval_input_fn(
    records: Paths,
    schema: ImageSchema,
    batch_size: int,
    *,
    short_side: int | None = None,
    normalization: Normalization | None = None,
    pixel_budget: int = PIXEL_BUDGET,
) -> tf.data.Dataset:
    """Batches of `(float32 [None, None, None, channels], int64 [None])`, never padded.

    Args:
        records: TFRecord files, folders or globs.
        schema: What the records hold. Its nominal range is mapped to [0, 1].
        batch_size: The most images in a batch.
        short_side: Rescales each image to this short side, keeping its aspect ratio.
        normalization: Each channel's mean and standard deviation, applied last.
        pixel_budget: The most pixels in a batch. A larger image comes alone.
    """
    batches = whole_images(
        RecordFiles(records, schema), schema, batch_size, Scale(short_side), pixel_budget
    )
    finish = without_autograph(lambda images, labels, _: (normalize(images, normalization), labels))
    return batches.map(finish).prefetch(1)


def whole_images(
    source: RecordFiles,
    schema: ImageSchema,
    batch_size: int,
    scale: Scale,
    pixel_budget: int,
    every: int = 1,
) -> tf.data.Dataset:
    """Batches of images in [0, 1], their labels and their serialized records."""
    require(batch_size > 0, "The batch size must be 1 or more.")
    decoder = Decoder(schema)
    records = source.in_order().shard(every, 0)

    def how_many(size: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(
            pixel_budget // tf.reduce_prod(tf.cast(size, tf.int64)), 1, batch_size
        )

    @without_autograph
    def keyed(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = tf.cast(scale.size(decoder.size(decoder.parse(record))), tf.int64)
        return size[0] * 2**32 + size[1], record

    record_only = without_autograph(lambda _, record: record)

    @without_autograph
    def by_size(window: tf.data.Dataset) -> tf.data.Dataset:
        @without_autograph
        def capacity(key: tf.Tensor) -> tf.Tensor:
            return how_many(tf.stack([key // 2**32, key % 2**32]))

        return window.map(keyed).group_by_window(
            without_autograph(lambda key, _: key),
            without_autograph(lambda _, group: group.map(record_only).batch(batch_size)),
            window_size_func=capacity,
        )

    is_uniform = all(schema.shape[:2])
    size = scale.size(tf.constant([side or 1 for side in schema.shape[:2]]))
    if is_uniform:
        batches = records.batch(how_many(size))
    else:
        # Sizes come from headers, and grouping starts afresh every few megabytes: otherwise the
        # unfinished batch of every rare size would stay in memory to the end.
        batches = records.window(source.records_in(_GROUPING_BYTES)).flat_map(by_size)
    is_at_scale = is_uniform and size.numpy().tolist() == list(schema.shape[:2])

    @without_autograph
    def decode(batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        parsed = decoder.parse(batch)
        if is_at_scale:
            images = decoder.images(parsed)
        else:
            images = decoder.each(parsed, lambda one: scale.apply(decoder.image(one)), tf.float32)
        any_size = [None, None, None, schema.channels]
        images = tf.raw_ops.PlaceholderWithDefault(
            input=decoder.to_unit_range(images), shape=any_size
        )
        return images, decoder.label(parsed), batch

    return batches.map(decode, CORES)
