"""How each kind of target follows its image through a crop or a rescale. A new kind is a class
here, and a line in the table at the end.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from pixelgate.schemas.fields.boxes import PADDING
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.reading.decoder import Decoder, Parsed
from pixelgate.schemas.task_names import TaskName
from pixelgate.training.inputs.geometry import BatchCrops, Crop

Boxes = dict[str, tf.Tensor]

# In the image's own pixels. A box that only touches a crop's edge can overlap it by rounding.
_LEAST_OVERLAP = 0.01


class Follower:
    """Decodes a target that has no place in its image, and that geometry leaves as it is."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def in_crop(self, parsed: Parsed, crop: Crop) -> Any:
        """The target of one record."""
        return self._decoder.target(parsed)

    def in_rescaled_crop(self, parsed: Parsed, crop: Crop) -> Any:
        """The same, where the image was brought to the crop's `image_size` before it was cut."""
        return self.in_crop(parsed, crop)

    def in_crops(self, parsed: Parsed, crops: BatchCrops) -> Any:
        """The targets of a batch."""
        targets = self._decoder.target(parsed)
        return tf.ensure_shape(targets, [crops.image_count, *targets.shape[1:]])

    def in_whole_images(self, parsed: Parsed, size: tf.Tensor) -> Any:
        """The targets of a batch, whose images were each brought to this height and width."""
        return self._decoder.target(parsed)

    def batch(
        self, examples: tf.data.Dataset, batch_size: int, drop_remainder: bool
    ) -> tf.data.Dataset:
        """Batches of the examples whose second elements `in_crop` gave."""
        return examples.batch(batch_size, drop_remainder)


class MaskFollower(Follower):
    """A mask always has the size of its image, and is never interpolated."""

    def in_crop(self, parsed: Parsed, crop: Crop) -> tf.Tensor:
        part = tf.slice(self._decoder.target(parsed), crop.corner, crop.size)
        return crop.mirror(_nearest(part, crop.output_size))

    def in_rescaled_crop(self, parsed: Parsed, crop: Crop) -> tf.Tensor:
        mask = _nearest(self._decoder.target(parsed), crop.image_size)
        return tf.slice(mask, crop.corner, crop.output_size)

    def in_crops(self, parsed: Parsed, crops: BatchCrops) -> tf.Tensor:
        def one(record: Parsed, row: tf.Tensor) -> tf.Tensor:
            return crops.single(row).cut(self._decoder.target(record))

        if crops.is_one_by_one:
            masks = self._decoder.each_by_row(parsed, one, tf.int32)
        else:
            masks = tf.where(crops.is_padding(), IGNORE, crops.apply(self._decoder.target(parsed)))
        return tf.ensure_shape(masks, [crops.image_count, *crops.size])

    def in_whole_images(self, parsed: Parsed, size: tf.Tensor) -> tf.Tensor:
        decoder = self._decoder
        return decoder.each(parsed, lambda one: _nearest(decoder.target(one), size), tf.int32)


def _nearest(mask: tf.Tensor, size: Any) -> tf.Tensor:
    """Takes the id under each pixel's centre, which is where the image is sampled too."""
    return tf.image.resize(mask[..., None], size, "nearest")[..., 0]


class BoxFollower(Follower):
    """Boxes are relative, so only a crop moves them.

    Padding comes last, and every image has one row at least: detectors pick the best of an
    image's boxes for each anchor, and fail on a batch that has no rows.
    """

    def in_crop(self, parsed: Parsed, crop: Crop) -> Boxes:
        batch_of_one = {name: each[None] for name, each in self._decoder.target(parsed).items()}
        return {name: each[0] for name, each in _cropped(batch_of_one, crop).items()}

    def in_crops(self, parsed: Parsed, crops: BatchCrops) -> Boxes:
        return {
            name: tf.ensure_shape(each, [crops.image_count, *each.shape[1:]])
            for name, each in _cropped(self._decoder.target(parsed), crops).items()
        }

    def in_whole_images(self, parsed: Parsed, size: tf.Tensor) -> Boxes:
        targets = self._decoder.target(parsed)
        return _only(targets["labels"] != PADDING, targets)

    def batch(
        self, examples: tf.data.Dataset, batch_size: int, drop_remainder: bool
    ) -> tf.data.Dataset:
        # Only the target's size varies, so the other elements need no value to be padded with.
        padding: list[Any] = [None] * len(examples.element_spec)
        padding[1] = {"boxes": float(PADDING), "labels": tf.constant(PADDING, tf.int64)}
        return examples.padded_batch(
            batch_size, padding_values=tuple(padding), drop_remainder=drop_remainder
        )


def _cropped(targets: Boxes, crops: Crop | BatchCrops) -> Boxes:
    """Clips a batch's boxes to their crops, and drops those of which nothing is left."""
    image_size = tf.tile(tf.cast(crops.image_size, tf.float32), [2])
    corners = tf.tile(tf.reshape(tf.cast(crops.corner, tf.float32), [-1, 1, 2]), [1, 1, 2])
    crop_size = tf.tile(tf.cast(crops.size, tf.float32), [2])
    in_pixels = tf.minimum(tf.maximum(targets["boxes"] * image_size - corners, 0), crop_size)
    is_visible = tf.reduce_all(in_pixels[..., 2:] - in_pixels[..., :2] > _LEAST_OVERLAP, -1)

    boxes = in_pixels / crop_size
    if crops.is_mirrored is not None:
        top, left, bottom, right = tf.unstack(boxes, 4, axis=-1)
        mirrored = tf.stack([top, 1 - right, bottom, 1 - left], -1)
        boxes = tf.where(tf.reshape(crops.is_mirrored, [-1, 1, 1]), mirrored, boxes)
    return _only(is_visible & (targets["labels"] != PADDING), {**targets, "boxes": boxes})


def _only(is_kept: tf.Tensor, targets: Boxes) -> Boxes:
    """Moves the kept boxes of each image to the front, and pads behind them."""
    rows = tf.maximum(tf.reduce_max(tf.math.count_nonzero(is_kept, 1)), 1)

    def padded(values: tf.Tensor) -> tf.Tensor:
        row_shape = values.shape[2:]
        kept = tf.ragged.boolean_mask(values, is_kept)
        full = kept.to_tensor(PADDING, shape=tf.stack([kept.nrows(), rows, *row_shape]))
        return tf.ensure_shape(full, [None, None, *row_shape])

    return tf.nest.map_structure(padded, targets)


_FOLLOWERS: dict[TaskName, type[Follower]] = {
    TaskName.CLASSIFY: Follower,
    TaskName.MULTILABEL: Follower,
    TaskName.REGRESS: Follower,
    TaskName.SEGMENT: MaskFollower,
    TaskName.DETECT: BoxFollower,
}


def follower_for(decoder: Decoder) -> Follower:
    return _FOLLOWERS[decoder.schema.task](decoder)
