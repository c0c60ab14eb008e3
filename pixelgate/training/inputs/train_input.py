"""The input function for training: shuffled random crops of one size."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from pixelgate.core.errors import require
from pixelgate.core.files import Paths
from pixelgate.core.processor import CORES
from pixelgate.schemas.reading.decoder import Decoder, Parsed, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.followers import Follower, follower_for
from pixelgate.training.inputs.geometry import (
    Augmentation,
    BatchCrops,
    Crop,
    are_small,
    draw_batch_crops,
    draw_crop,
)
from pixelgate.training.inputs.record_files import (
    Normalization,
    RecordFiles,
    kept_columns,
    normalize,
)
from pixelgate.training.inputs.scale import resize
from pixelgate.training.inputs.shares import Worker
from pixelgate.training.inputs.sizes import Sides, as_size, stretched_size, warn_of_small_crop

Drawn = TypeVar("Drawn", Crop, BatchCrops)
Notes = dict[str, Any]

_SHUFFLE_BYTES = 1 << 26  # Shards are written in a mixed order, so a modest buffer is enough.
_CALLS = 2 * CORES  # Results come in order, so spare calls keep cores busy behind a slow one.
_BYTES_IN_FLIGHT = 1 << 27  # Of the batches that are being cropped at once.


def train_input_fn(
    records: Paths,
    schema: ImageSchema,
    batch_size: int,
    crop_size: Sides,
    seed: int = 0,
    *,
    short_side: int | None = None,
    scale_jitter: float = 0,
    flip: bool = True,
    normalization: Normalization | None = None,
    epochs: int | None = None,
    meta: bool = False,
    epoch: int | None = None,
    image_size: Sides | None = None,
    input_context: tf.distribute.InputContext | None = None,
    cache: bool = False,
) -> tf.data.Dataset:
    """Batches of `(float32 [batch, height, width, channels], targets)`.

    Class ids are int64 `[batch]`, label lists float32 `[batch, classes]`, numbers float32 `[batch]`
    and masks int32 `[batch, height, width]`. Boxes are a dict of `boxes` `[batch, n, 4]`, relative
    to the crop, and `labels` `[batch, n]`, both padded with -1.

    Args:
        records: TFRecord files, folders or globs.
        schema: What the records hold. Its nominal range is mapped to [0, 1].
        batch_size: The size of every batch.
        crop_size: The side of every crop, or its height and width. A smaller image is scaled up.
        seed: Fixes the order, the crops and the flips.
        short_side: Rescales each image to this short side before cropping. 0 keeps its own size,
            as None does, but with no warning of a crop that shows only a small patch.
        scale_jitter: Varies that scale at random by up to this share, either way.
        flip: Mirrors half of the crops.
        normalization: Each channel's mean and standard deviation, applied last.
        epochs: Passes over the data, less any last short batch. None repeats without end.
        meta: Adds a third element, a dict of the kept columns by their names.
        epoch: For a loop that makes a dataset for each epoch. An image is then mirrored in every
            other epoch and not at random, which teaches a short run more.
        image_size: Stretches each image to this height and width, in place of `short_side`.
        input_context: Gives only the records of this input pipeline, which no other one gets.
        cache: Holds the examples in memory, so that the files are read once and every epoch is
            shuffled whole.
    """
    require(batch_size > 0, "batch_size must be 1 or more.")
    crop_size, stretched = as_size(crop_size), stretched_size(image_size, short_side, crop_size)
    worker = Worker.of(input_context)
    source = RecordFiles(records, schema, worker)
    follower = follower_for(source.decoder)
    require(
        not source.is_divided or source.known_count != 0,
        f"There are fewer records than the {worker.among} input pipelines, so some have none.",
    )
    if short_side is None and not stretched:
        warn_of_small_crop(crop_size, source.first_short_side, schema.task)
    augmentation = Augmentation(crop_size, short_side, scale_jitter, flip, stretched)
    return random_crops(
        source, follower, augmentation, batch_size, seed, normalization, epoch, epochs, meta, cache
    )


def random_crops(
    source: RecordFiles,
    follower: Follower,
    augmentation: Augmentation,
    batch_size: int,
    seed: int,
    normalization: Normalization | None,
    epoch: int | None,
    epochs: int | None = None,
    meta: bool = False,
    cache: bool = False,
) -> tf.data.Dataset:
    """The batches of `train_input_fn`, with the targets in the form that `follower` gives."""
    schema, decoder, worker = source.schema, source.decoder, source.worker
    crop_size, flip = augmentation.crop_size, augmentation.flip
    # The tf.data service may give each of its workers a part of a pass, so an endless dataset,
    # which needs no count, does not assert one.
    one_pass = source.mixed(seed) if epochs is None else source.counted(source.mixed(seed))
    crop_bytes = tf.float32.size * math.prod(crop_size) * schema.channels
    images_in_flight = min(source.records_in(_BYTES_IN_FLIGHT), _BYTES_IN_FLIGHT // crop_bytes)
    calls = min(_CALLS, images_in_flight // batch_size)

    def shuffled(examples: tf.data.Dataset) -> tf.data.Dataset:
        """Shuffles while examples are small, and before repeating, so that epochs do not blur."""
        if cache:  # The buffer then costs little, as it shares the cache's bytes.
            return examples.cache().shuffle(tf.data.UNKNOWN_CARDINALITY, seed).repeat(epochs)
        return examples.shuffle(source.records_in(_SHUFFLE_BYTES), seed).repeat(epochs)

    def in_batches(examples: tf.data.Dataset, crop: Callable[..., Any]) -> tf.data.Dataset:
        whole_batches = shuffled(examples).batch(batch_size, drop_remainder=True)
        return whole_batches.enumerate().map(crop, max(calls, 2))

    def key(index: tf.Tensor) -> tf.Tensor:
        """The seed of one draw, which no two workers share."""
        return tf.stack([tf.constant(seed, tf.int64), index * worker.among + worker.number])

    def notes_on(records: tf.Tensor) -> Notes:
        """All else that is needed of a record, or of a batch of them."""
        notes = {"kept": kept_columns(decoder, records)} if meta else {}
        if epoch is not None and flip:
            notes["is_mirrored"] = tf.strings.to_hash_bucket_fast(records, 2) == epoch % 2
        return notes

    def in_turn(drawn: Drawn, notes: Notes) -> Drawn:
        return drawn._replace(is_mirrored=notes.get("is_mirrored", drawn.is_mirrored))

    def scaled(pixels: tf.Tensor) -> tf.Tensor:
        return normalize(decoder.to_unit_range(pixels), normalization)

    def given(images: tf.Tensor, targets: Any, notes: Notes) -> tuple[Any, ...]:
        batch_shape = [batch_size] * (images.shape.rank == 4)
        images = tf.ensure_shape(images, [*batch_shape, *crop_size, schema.channels])
        return (images, targets, notes["kept"]) if meta else (images, targets)

    def batch_crops(index: tf.Tensor, notes: Notes) -> BatchCrops:
        height, width = (size or 0 for size in schema.shape[:2])
        drawn = draw_batch_crops(batch_size, height, width, key(index), crop_size, flip)
        return in_turn(drawn, notes)

    @without_autograph
    def crop_record(index: tf.Tensor, record: tf.Tensor) -> tuple[Any, ...]:
        parsed, notes = decoder.parse(record), notes_on(record)
        drawn = draw_crop(decoder.size(parsed), key(index), augmentation)
        aimed = follower.aimed(parsed, drawn, key(index))
        image, crop = cropped_image(decoder, parsed, in_turn(aimed, notes))
        return given(scaled(image), follower.in_crop(parsed, crop), notes)

    @without_autograph
    def crop_records(index: tf.Tensor, records: tf.Tensor) -> tuple[Any, ...]:
        parsed, notes = decoder.parse(records), notes_on(records)
        crops = batch_crops(index, notes)
        if decoder.decodes_batches or crops.is_padded or are_small(crops.image_size):
            images = crops.apply(decoder.images(parsed), scaled)
        else:  # Only a part of each large file is decoded.
            images = crops.of_parts().apply(_decoded_boxes(decoder, parsed, crops), scaled)
        return given(images, follower.in_crops(parsed, crops), notes)

    @without_autograph
    def to_pixels(records: tf.Tensor) -> tuple[Any, ...]:
        parsed = decoder.parse(records)
        return decoder.images(parsed), decoder.target(parsed), notes_on(records)

    @without_autograph
    def crop_pixels(index: tf.Tensor, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        images, targets, notes = batch
        return given(batch_crops(index, notes).apply(images, scaled), targets, notes)

    is_at_scale = augmentation.needs_no_rescale(schema.shape)
    if not is_at_scale or follower.aims_crops or not (calls > 1 or are_small(schema.shape[:2])):
        examples = shuffled(one_pass).enumerate().map(crop_record, _CALLS)
        batches = follower.batch(examples, batch_size, drop_remainder=True)
    elif cache and decoder.decodes_batches and not follower.moves_target:
        pixels = one_pass.batch(batch_size).map(to_pixels).unbatch()  # No larger than the records.
        batches = in_batches(pixels if epochs is None else source.counted(pixels), crop_pixels)
    else:
        batches = in_batches(one_pass, crop_records)
    options = worker.options()
    options.threading.max_intra_op_parallelism = 1  # Whole images are already spread over cores.
    return batches.prefetch(1).with_options(options)


def _decoded_boxes(decoder: Decoder, parsed: Parsed, crops: BatchCrops) -> tf.Tensor:
    def decode_part(record: Parsed, row: tf.Tensor) -> tf.Tensor:
        return decoder.window(record, crops.box(row), shrink=tf.constant(1.0))

    return decoder.each_by_row(parsed, decode_part, tf.as_dtype(decoder.schema.dtype))


def cropped_image(decoder: Decoder, parsed: Parsed, crop: Crop) -> tuple[tf.Tensor, Crop]:
    """Decodes and resizes only the crop's part. Also gives the crop that it really shows."""
    size = tf.constant(crop.output_size)
    shrink = tf.cast(tf.reduce_min(crop.size / size), tf.float32)
    part = decoder.window(parsed, crop.box, shrink)
    part_size = tf.shape(part)[:2]
    # Up to twofold, bilinear sampling still sees every pixel, at a third of the cost.
    needs_antialias = tf.reduce_any(part_size > 2 * size)
    resized = tf.cond(
        needs_antialias, lambda: resize(part, size), lambda: resize(part, size, antialias=False)
    )
    return crop.mirror(resized), crop.as_decoded(part_size)
