"""Where a crop lies. It is drawn once for an example, apart from applying it, so that
whatever else has a place in the image can follow it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from pixelgate.schemas.pixels.turns import Size
from pixelgate.training.inputs.sizes import Sides, as_size
from pixelgate.training.recipe import TINY_SIDE, Recipe

_TINY_PADDING = 2
_MOST_SMALL_PIXELS = 128 * 128


class Crop(NamedTuple):
    """A rectangle of one image, in that image's own pixels."""

    corner: tf.Tensor  # Top and left.
    size: tf.Tensor  # Height and width.
    is_mirrored: tf.Tensor | None  # None where no crop is mirrored, which spares the graph a test.
    image_size: tf.Tensor
    output_size: Size  # What the rectangle is rescaled to.

    @property
    def box(self) -> tf.Tensor:
        """Top, left, height and width."""
        return tf.concat([self.corner, self.size], 0)

    def as_decoded(self, decoded_size: tf.Tensor) -> Crop:
        """The rectangle that `Decoder.window` really gave, as pixels of the `decoded_size`.

        At a half, a quarter or an eighth of its resolution, a JPEG is decoded in blocks of so many
        pixels. The corner and the size are then rounded down to whole blocks.
        """
        blocks = tf.constant([1, 2, 4, 8])
        fits = tf.reduce_all(blocks[:, None] * decoded_size <= self.size, 1)
        block = tf.reduce_max(tf.where(fits, blocks, 1))
        return self._replace(corner=self.corner // block * block, size=decoded_size * block)

    def mirror(self, pixels: tf.Tensor) -> tf.Tensor:
        """Mirrors the content of the box, an image or a mask, if that was drawn."""
        if self.is_mirrored is None:
            return pixels
        return tf.cond(self.is_mirrored, lambda: tf.reverse(pixels, [1]), lambda: pixels)


class Augmentation(NamedTuple):
    """How random crops are drawn."""

    crop_size: Size
    short_side: int | None
    jitter: float
    flip: bool
    stretched: Size | None = None  # In place of `short_side`.

    @classmethod
    def of(cls, recipe: Recipe) -> Augmentation:
        return cls(as_size(recipe.crop_size), recipe.short_side, recipe.scale_jitter, recipe.flip)

    def needs_no_rescale(self, shape: Sequence[int | None]) -> bool:
        """Whether images are of one size and at scale, and so can be cropped by the batch."""
        height, width, _ = shape
        if not height or not width or self.jitter or self.stretched:
            return False
        crop_height, crop_width = self.crop_size
        crop_fits = crop_height <= height and crop_width <= width
        return crop_fits and (not self.short_side or self.short_side == min(height, width))


def draw_crop(size: tf.Tensor, key: tf.Tensor, augmentation: Augmentation) -> Crop:
    """The part that would have the crop's size once the image was rescaled or stretched."""
    output_size, short_side, jitter, flip, stretched = augmentation
    draws = tf.random.stateless_uniform([4], key)
    zoom_draw, corner_draws, mirror_draw = draws[0], draws[1:3], draws[3]

    sides = tf.cast(size, tf.float32)
    if stretched:
        shrink = sides / stretched
    else:
        shrink = tf.reduce_min(sides) / short_side if short_side else 1.0
    zoom = (1 + jitter) ** (2 * zoom_draw - 1)  # As often larger as smaller.
    wanted = tf.constant(output_size, tf.float32) * shrink * zoom
    fitting = wanted * tf.minimum(tf.reduce_min(sides / wanted), 1)  # It keeps its proportions.
    part_size = tf.cast(tf.clip_by_value(tf.round(fitting), 1, sides), tf.int32)

    last_corner = size - part_size
    corner = tf.cast(corner_draws * tf.cast(last_corner + 1, tf.float32), tf.int32)
    is_mirrored = mirror_draw < 0.5 if flip else None
    return Crop(tf.minimum(corner, last_corner), part_size, is_mirrored, size, output_size)


def whole_crop(size: tf.Tensor, output_size: Size) -> Crop:
    return Crop(tf.zeros_like(size), size, None, size, output_size)


def centre_crop(size: tf.Tensor, crop_size: Size) -> Crop:
    """The central crop of an image that is at scale."""
    return Crop((size - crop_size) // 2, tf.constant(crop_size), None, size, crop_size)


class BatchCrops(NamedTuple):
    """A rectangle of each image of a batch. They have one size, and are not rescaled.

    Padding, cropping and mirroring are all a choice of indices, so two gathers do the three.
    """

    corner: tf.Tensor  # Each top and left, which may lie in the padding round the image.
    size: Size
    is_mirrored: tf.Tensor | None
    image_size: Size

    @property
    def image_count(self) -> int:
        return self.corner.shape[0]

    def apply(
        self, images: tf.Tensor, then: Callable[[tf.Tensor], tf.Tensor] = tf.identity
    ) -> tf.Tensor:
        """The crops, padded by reflection, with `then` applied to their pixels."""

        @tf.function(jit_compile=True, autograph=False)  # XLA makes one pass over the pixels.
        def gathered(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
            bands = tf.gather(images, rows, axis=1, batch_dims=1)
            return then(tf.gather(bands, columns, axis=2, batch_dims=1))

        (rows, columns), (height, width) = self._indices(), self.image_size
        return gathered(images, _reflected(rows, height - 1), _reflected(columns, width - 1))

    @property
    def is_padded(self) -> bool:
        return any(map(padding_for, self.image_size, self.size))

    def box(self, row: tf.Tensor) -> tf.Tensor:
        """The top, left, height and width of one crop, which must need no padding."""
        return tf.concat([self.corner[row], self.size], 0)

    def of_parts(self) -> BatchCrops:
        """These crops, of images that are already cut to their boxes."""
        return self._replace(corner=tf.zeros_like(self.corner), image_size=self.size)

    def is_padding(self) -> tf.Tensor:
        """For each pixel of each crop, whether it lies outside the image."""
        (rows, columns), (height, width) = self._indices(), self.image_size
        is_outside_row = (rows < 0) | (rows >= height)
        is_outside_column = (columns < 0) | (columns >= width)
        return is_outside_row[:, :, None] | is_outside_column[:, None, :]

    def _indices(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The rows and the columns of its image that make up each crop."""
        rows = self.corner[:, :1] + tf.range(self.size[0])
        columns = self.corner[:, 1:] + tf.range(self.size[1])
        if self.is_mirrored is not None:
            columns = tf.where(self.is_mirrored[:, None], columns[:, ::-1], columns)
        return rows, columns


def draw_batch_crops(
    count: int, height: int, width: int, key: tf.Tensor, crop_size: Sides, flip: bool
) -> BatchCrops:
    """Random crops of `count` images of one size, which need no rescaling."""
    mirror_draws, top_draws, left_draws = tf.unstack(tf.random.stateless_uniform([3, count], key))
    crop_height, crop_width = size = as_size(crop_size)
    tops, lefts = _starts(top_draws, height, crop_height), _starts(left_draws, width, crop_width)
    is_mirrored = mirror_draws < 0.5 if flip else None
    return BatchCrops(tf.stack([tops, lefts], 1), size, is_mirrored, (height, width))


def are_small(image_size: Sequence[int | None]) -> bool:
    return math.prod(side or math.inf for side in image_size) <= _MOST_SMALL_PIXELS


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
