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
    image_size: tf.Tensor
    output_side: int  # What the square is rescaled to.

    @property
    def box(self) -> tf.Tensor:
        """Top, left, height and width."""
        return tf.concat([self.corner, [self.side, self.side]], 0)

    def as_decoded(self, decoded_side: tf.Tensor) -> Crop:
        """The square that `Decoder.window` really gave, as `decoded_side` pixels a side.

        At a half, a quarter or an eighth of its resolution, a JPEG is decoded in blocks of so many
        pixels. The corner and the side are then rounded down to whole blocks.
        """
        blocks = tf.constant([1, 2, 4, 8])
        block = tf.reduce_max(tf.where(blocks * decoded_side <= self.side, blocks, 1))
        return self._replace(corner=self.corner // block * block, side=decoded_side * block)

    def mirror(self, pixels: tf.Tensor) -> tf.Tensor:
        """Mirrors the content of the box, an image or a mask, if that was drawn."""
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
    is_mirrored = mirror_draw < 0.5 if flip else None
    return Crop(tf.minimum(corner, last_corner), side, is_mirrored, size, crop_size)


class BatchCrops(NamedTuple):
    """A square of each image of a batch. They have one size, and are not rescaled.

    Padding, cropping and mirroring are all a choice of indices, so two gathers do the three.
    """

    corner: tf.Tensor  # Each top and left, which may lie in the padding round the image.
    side: int
    is_mirrored: tf.Tensor | None
    image_size: tuple[int, int]

    @property
    def image_count(self) -> int:
        return self.corner.shape[0]

    def apply(self, images: tf.Tensor) -> tf.Tensor:
        """Pads by reflection."""
        (rows, columns), (height, width) = self._indices(), self.image_size
        bands = tf.gather(images, _reflected(rows, last=height - 1), axis=1, batch_dims=1)
        return tf.gather(bands, _reflected(columns, last=width - 1), axis=2, batch_dims=1)

    def is_padding(self) -> tf.Tensor:
        """For each pixel of each crop, whether it lies outside the image."""
        (rows, columns), (height, width) = self._indices(), self.image_size
        is_outside_row = (rows < 0) | (rows >= height)
        is_outside_column = (columns < 0) | (columns >= width)
        return is_outside_row[:, :, None] | is_outside_column[:, None, :]

    def _indices(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The rows and the columns of its image that make up each crop."""
        rows, columns = tf.unstack(self.corner[..., None] + tf.range(self.side), axis=1)
        if self.is_mirrored is not None:
            columns = tf.where(self.is_mirrored[:, None], columns[:, ::-1], columns)
        return rows, columns


def draw_batch_crops(
    count: int, height: int, width: int, key: tf.Tensor, crop_size: int, flip: bool
) -> BatchCrops:
    """For `count` images of one size, which need no rescaling."""
    mirror_draws, top_draws, left_draws = tf.unstack(tf.random.stateless_uniform([3, count], key))
    tops, lefts = _starts(top_draws, height, crop_size), _starts(left_draws, width, crop_size)
    is_mirrored = mirror_draws < 0.5 if flip else None
    return BatchCrops(tf.stack([tops, lefts], 1), crop_size, is_mirrored, (height, width))


def padding_for(side: int, crop_size: int) -> int:
    """How far a tiny image is padded, by reflection, where the crop would have no room to move."""
    return min(_TINY_PADDING, side - 1) if side == crop_size <= TINY_SIDE else 0


def _starts(draws: tf.Tensor, side: int, crop_size: int) -> tf.Tensor:
    """For each draw from [0, 1), where a crop starts along one axis."""
    padding = padding_for(side, crop_size)
    possible_starts = side + 2 * padding - crop_size + 1
    return tf.cast(draws * possible_starts, tf.int32) - padding


def _reflected(indices: tf.Tensor, last: int) -> tf.Tensor:
    """Folds the indices that lie before 0 or after `last` back into the image."""
    from_first = tf.abs(indices)
    return last - tf.abs(last - from_first)
