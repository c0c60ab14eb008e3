"""Where a training crop lies. It is drawn once for an example, apart from applying it, so that
whatever else has a place in the image can follow it.
"""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from pixelgate.training.recipe import TINY_SIDE

_TINY_PADDING = 2


class Crop(NamedTuple):
    """A square of one image, in that image's own pixels."""

    corner: tf.Tensor  # Top and left.
    side: tf.Tensor
    is_mirrored: tf.Tensor | None  # None where no crop is mirrored, which spares the graph a test.

    @property
    def box(self) -> tf.Tensor:
        """Top, left, height and width."""
        return tf.concat([self.corner, [self.side, self.side]], 0)

    def mirror(self, pixels: tf.Tensor) -> tf.Tensor:
        """Mirrors the HWC content of the box, if that was drawn."""
        if self.is_mirrored is None:
            return pixels
        return tf.cond(self.is_mirrored, lambda: tf.reverse(pixels, [1]), lambda: pixels)


def draw_crop(
    size: tf.Tensor, key: tf.Tensor, crop_size: int, short_side: int | None, jitter: float,
    flip: bool,
) -> Crop:  # fmt: skip
    """The square that would have the side `crop_size` once the image had the `short_side`."""
    draws = tf.random.stateless_uniform([4], key)
    zoom_draw, corner_draws, mirror_draw = draws[0], draws[1:3], draws[3]

    own_short_side = tf.cast(tf.reduce_min(size), tf.float32)
    usual_side = crop_size * (own_short_side / short_side if short_side else 1.0)
    zoom = (1 + jitter) ** (2 * zoom_draw - 1)  # As often larger as smaller.
    side = tf.cast(tf.clip_by_value(tf.round(usual_side * zoom), 1, own_short_side), tf.int32)

    last_corner = size - side
    corner = tf.cast(corner_draws * tf.cast(last_corner + 1, tf.float32), tf.int32)
    return Crop(tf.minimum(corner, last_corner), side, mirror_draw < 0.5 if flip else None)


class BatchCrops(NamedTuple):
    """For each image of a batch, the rows and the columns that make up its crop.

    Padding, cropping and mirroring are all a choice of indices, so two gathers do the three.
    """

    rows: tf.Tensor
    columns: tf.Tensor

    def apply(self, images: tf.Tensor) -> tf.Tensor:
        bands = tf.gather(images, self.rows, axis=1, batch_dims=1)
        return tf.gather(bands, self.columns, axis=2, batch_dims=1)


def draw_batch_crops(
    count: int, height: int, width: int, key: tf.Tensor, crop_size: int, flip: bool
) -> BatchCrops:
    """For `count` images of one size, which need no rescaling."""
    mirror_draws, top_draws, left_draws = tf.unstack(
        tf.random.stateless_uniform([3, count, 1], key)
    )
    rows = _span(top_draws, height, crop_size)
    columns = _span(left_draws, width, crop_size)
    if flip:
        columns = tf.where(mirror_draws < 0.5, columns[:, ::-1], columns)
    return BatchCrops(rows, columns)


def padding_for(side: int, crop_size: int) -> int:
    """How far a tiny image is padded, by reflection, where the crop would have no room to move."""
    return min(_TINY_PADDING, side - 1) if side == crop_size <= TINY_SIDE else 0


def _span(draws: tf.Tensor, side: int, crop_size: int) -> tf.Tensor:
    """For each draw from [0, 1), the indices of a crop along one axis."""
    padding = padding_for(side, crop_size)
    possible_starts = side + 2 * padding - crop_size + 1
    starts = tf.cast(draws * possible_starts, tf.int32) - padding
    return _reflected(starts + tf.range(crop_size), last=side - 1)


def _reflected(indices: tf.Tensor, last: int) -> tf.Tensor:
    """Folds the indices that lie before 0 or after `last` back into the image."""
    from_first = tf.abs(indices)
    return last - tf.abs(last - from_first)
