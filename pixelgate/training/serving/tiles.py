"""Gives every pixel of an image its class, one tile at a time.

A tile answers only for its core. The margin round the core shows the network all that it would
have seen of the whole image, and tiles start at whole strides, so the cores meet without seams.
Each core is reduced to ids at once, so no probabilities are ever held for a whole image.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from pixelgate.training.inputs.scale import Scale
from pixelgate.training.recipe import STRIDE

_LARGEST_TILE = 1024
_MARGIN_SHARE = 1 / 4
_ROWS_AT_ONCE = 64  # Of a mask, which may be many times the size at which the network sees it.


@dataclasses.dataclass(frozen=True)
class Tiling:
    side: int
    margin: int
    multiple: int  # A tile is padded to a multiple of this.

    @classmethod
    def up_to(cls, max_pixels: int) -> Tiling:
        strides = max(min(math.isqrt(max_pixels), _LARGEST_TILE) // STRIDE, 4)
        return cls(strides * STRIDE, int(strides * _MARGIN_SHARE) * STRIDE, STRIDE)

    @classmethod
    def of_one_size(cls, side: int) -> Tiling:
        return cls(side, int(side * _MARGIN_SHARE), side)


class _Span(NamedTuple):
    """A tile, along one axis."""

    pixels: tf.Tensor  # The indices in the image that it shows.
    places: tf.Tensor  # Where in the tile each of the mask's pixels that it answers for lies.


@dataclasses.dataclass(frozen=True)
class _Axis:
    tiling: Tiling
    length: tf.Tensor  # Of the image, at the network's scale.
    own_length: tf.Tensor  # Of the mask.

    @property
    def core(self) -> tf.Tensor:
        side, margin = self.tiling.side, self.tiling.margin
        return tf.where(self.length <= side, self.length, side - 2 * margin)

    @property
    def tile_count(self) -> tf.Tensor:
        return _divided_up(self.length, self.core)

    def span(self, number: tf.Tensor) -> _Span:
        margin, multiple = self.tiling.margin, self.tiling.multiple
        core_start, core_end = number * self.core, tf.minimum((number + 1) * self.core, self.length)
        start, end = tf.maximum(core_start - margin, 0), tf.minimum(core_end + margin, self.length)
        pixels = start + tf.range(_divided_up(end - start, multiple) * multiple)

        zoom = self.own_length / self.length
        first, last = (tf.round(_real(each) * zoom) for each in (core_start, core_end))
        places = (tf.range(first, last) + 0.5) / zoom - 0.5 - _real(start)
        places = tf.clip_by_value(places, 0, _real(end - start - 1))
        return _Span(_reflected(pixels, self.length), places)


def masks(
    score: Callable[[tf.Tensor], tf.Tensor], scale: Scale, tiling: Tiling, images: tf.Tensor
) -> tf.Tensor:
    """uint8 ids at the images' own size. `score` gives probabilities for a batch of tiles."""

    def mask(own_image: tf.Tensor) -> tf.Tensor:
        image = scale.apply(own_image)
        down, across = (_Axis(tiling, tf.shape(image)[n], tf.shape(own_image)[n]) for n in (0, 1))

        def core(rows: _Span, columns: _Span) -> tf.Tensor:
            tile = tf.gather(tf.gather(image, rows.pixels), columns.pixels, axis=1)
            return _ids_at(score(tile[None])[0], rows.places, columns.places)

        def band(rows: _Span) -> tf.Tensor:
            turned = _joined(across.tile_count, lambda n: tf.transpose(core(rows, across.span(n))))
            return tf.transpose(turned)

        return _joined(down.tile_count, lambda n: band(down.span(n)))

    return tf.map_fn(mask, images, fn_output_signature=tf.uint8, parallel_iterations=1)


def _ids_at(scores: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The likeliest class at each of these places, between which scores are interpolated."""

    def strip(number: tf.Tensor) -> tf.Tensor:
        some_rows = rows[number * _ROWS_AT_ONCE : (number + 1) * _ROWS_AT_ONCE]
        resampled = _interpolated(_interpolated(scores, some_rows, axis=0), columns, axis=1)
        return tf.cast(tf.argmax(resampled, -1), tf.uint8)

    return _joined(tf.maximum(_divided_up(tf.size(rows), _ROWS_AT_ONCE), 1), strip)


def _interpolated(scores: tf.Tensor, places: tf.Tensor, axis: int) -> tf.Tensor:
    before, after = (
        tf.gather(scores, tf.cast(each, tf.int32), axis=axis)
        for each in (tf.floor(places), tf.math.ceil(places))
    )
    share = tf.reshape(tf.cast(places % 1, tf.float32), [-1, 1, 1] if axis == 0 else [-1, 1])
    return before + share * (after - before)


def _joined(count: tf.Tensor, piece: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Stacks the rows of `count` pieces of a mask, which are made one after the other."""
    _, pieces = tf.while_loop(
        lambda number, _: number < count,
        lambda number, pieces: (number + 1, pieces.write(number, piece(number))),
        (0, tf.TensorArray(tf.uint8, count, infer_shape=False, element_shape=[None, None])),
        parallel_iterations=1,
    )
    return pieces.concat()


def _reflected(indices: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    there_and_back = indices % (2 * length)
    return tf.minimum(there_and_back, 2 * length - 1 - there_and_back)


def _divided_up(amount: tf.Tensor, by: tf.Tensor | int) -> tf.Tensor:
    return (amount + by - 1) // by


def _real(whole: tf.Tensor) -> tf.Tensor:
    return tf.cast(whole, tf.float64)
