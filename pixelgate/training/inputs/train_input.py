"""The input function for training: shuffled random crops of one size."""

from __future__ import annotations

import tensorflow as tf

from pixelgate.core.errors import require
from pixelgate.core.files import Paths
from pixelgate.core.threads import CORES
from pixelgate.schemas.reading.decoder import Decoder, Parsed, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.record_files import Normalization, RecordFiles, normalize
from pixelgate.training.inputs.scale import resize
from pixelgate.training.recipe import TINY_SIDE

_SHUFFLE_BYTES = 1 << 26  # Shards are written in a mixed order, so a modest buffer is enough.
_CALLS = 2 * CORES  # Results come in order, so spare calls keep cores busy behind a slow one.
_BATCHED_UP_TO_PIXELS = 128 * 128  # Beyond this, a batch of whole images costs too much memory.


def train_input_fn(
    records: Paths,
    schema: ImageSchema,
    batch_size: int,
    crop_size: int,
    seed: int = 0,
    *,
    short_side: int | None = None,
    scale_jitter: float = 0,
    flip: bool = True,
    normalization: Normalization | None = None,
    epochs: int | None = None,
) -> tf.data.Dataset:
    """Batches of `(float32 [batch, crop, crop, channels], int64 [batch])`.

    Args:
        records: TFRecord files, folders or globs.
        schema: What the records hold. Its nominal range is mapped to [0, 1].
        batch_size: The size of every batch.
        crop_size: The side of every crop. A smaller image is scaled up to it.
        seed: Fixes the order, the crops and the flips.
        short_side: Rescales each image to this short side before cropping.
        scale_jitter: Varies that scale at random by up to this share, either way.
        flip: Mirrors half of the crops.
        normalization: Each channel's mean and standard deviation, applied last.
        epochs: Passes over the data, less any last short batch. None repeats without end.
    """
    require(batch_size > 0 and crop_size > 0, "batch_size and crop_size must be 1 or more.")
    source, decoder = RecordFiles(records, schema), Decoder(schema)
    # Shuffle while records are still small, and before repeating, so that epochs do not blur.
    shuffled = source.mixed(seed).shuffle(source.records_in(_SHUFFLE_BYTES), seed).repeat(epochs)

    def key(index: tf.Tensor) -> tf.Tensor:
        return tf.stack([tf.constant(seed, tf.int64), index])

    def finish(crops: tf.Tensor, parsed: Parsed, *batch: int) -> tuple[tf.Tensor, tf.Tensor]:
        crops = tf.ensure_shape(crops, [*batch, crop_size, crop_size, schema.channels])
        labels = tf.ensure_shape(decoder.label(parsed), batch)
        return normalize(decoder.to_unit_range(crops), normalization), labels

    @without_autograph
    def crop_one(index: tf.Tensor, record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parsed = decoder.parse(record)
        crop = random_crop(decoder, parsed, key(index), crop_size, short_side, scale_jitter, flip)
        return finish(crop, parsed)

    @without_autograph
    def crop_batch(index: tf.Tensor, batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parsed = decoder.parse(batch)
        crops = crop_small_images(decoder.images(parsed), key(index), crop_size, flip)
        return finish(crops, parsed, batch_size)

    if needs_no_rescale(schema, crop_size, short_side, scale_jitter):
        batches = (
            shuffled.batch(batch_size, drop_remainder=True).enumerate().map(crop_batch, _CALLS)
        )
    else:
        crops = shuffled.enumerate().map(crop_one, _CALLS)
        batches = crops.batch(batch_size, drop_remainder=True)
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1  # Whole images are already spread over cores.
    return batches.prefetch(1).with_options(options)


def needs_no_rescale(
    schema: ImageSchema, crop_size: int, short_side: int | None, jitter: float
) -> bool:
    """Whether images are small, of one size and at scale, and so can be cropped by the batch."""
    height, width, _ = schema.shape
    if not height or not width or jitter or height * width > _BATCHED_UP_TO_PIXELS:
        return False
    return crop_size <= min(height, width) == (short_side or min(height, width))


def shift_for(side: int, crop_size: int) -> int:
    """How far a tiny image is padded, by reflection, where the crop would have no room."""
    return min(2, side - 1) if side == crop_size <= TINY_SIDE else 0


def crop_small_images(images: tf.Tensor, key: tf.Tensor, crop_size: int, flip: bool) -> tf.Tensor:
    """Pads, crops and mirrors a batch in two gathers, by folding all three into the indices."""
    draws = tf.random.stateless_uniform([3, tf.shape(images)[0], 1], key)
    for axis in (1, 2):
        side = images.shape[axis]
        shift = shift_for(side, crop_size)
        start = tf.cast(draws[axis] * (side - crop_size + 2 * shift + 1), tf.int32) - shift
        indices = side - 1 - tf.abs(side - 1 - tf.abs(start + tf.range(crop_size)))
        if flip and axis == 2:
            indices = tf.where(draws[0] < 0.5, indices[:, ::-1], indices)
        images = tf.gather(images, indices, axis=axis, batch_dims=1)
    return images


def random_crop(
    decoder: Decoder, parsed: Parsed, key: tf.Tensor, crop_size: int, short_side: int | None,
    jitter: float, flip: bool,
) -> tf.Tensor:  # fmt: skip
    """Picks a square of the original and resizes only that, not the whole image."""
    draws = tf.random.stateless_uniform([4], key)
    size = decoder.size(parsed)
    short = tf.cast(tf.reduce_min(size), tf.float32)
    side = (
        crop_size * (short / short_side if short_side else 1.0) * (1 + jitter) ** (2 * draws[0] - 1)
    )
    side = tf.cast(tf.clip_by_value(tf.round(side), 1, short), tf.int32)
    corner = tf.minimum(
        tf.cast(draws[1:3] * tf.cast(size - side + 1, tf.float32), tf.int32), size - side
    )
    shrink = tf.cast(side / crop_size, tf.float32)
    part = decoder.window(parsed, tf.concat([corner, [side, side]], 0), shrink)
    # Up to twofold, bilinear sampling still sees every pixel, at a third of the cost.
    is_far = tf.shape(part)[0] > 2 * crop_size
    size = tf.constant([crop_size] * 2)
    crop = tf.cond(is_far, lambda: resize(part, size), lambda: resize(part, size, antialias=False))
    return tf.cond(draws[3] < 0.5, lambda: tf.reverse(crop, [1]), lambda: crop) if flip else crop
