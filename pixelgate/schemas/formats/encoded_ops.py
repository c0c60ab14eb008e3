"""Reads JPEG, PNG, GIF and BMP inside a TensorFlow graph."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pixelgate.schemas.formats import png

_PNG_START = b"\x89P"
_STARTS = (b"\xff\xd8", _PNG_START, b"GI", b"BM")


def is_image(content: tf.Tensor) -> tf.Tensor:
    return tf.reduce_any(tf.strings.substr(content, 0, 2) == _STARTS)


def is_whole_grey_png(content: tf.Tensor) -> tf.Tensor:
    """Whether it starts as an 8-bit grey PNG, and is not cut short."""
    padded = content + " " * png.PIXEL_FORMAT_AT  # substr fails past the end of a string.
    is_grey = tf.strings.substr(padded, png.PIXEL_FORMAT_AT, 2) == bytes([8, png.GREY])
    end = tf.strings.substr(content, tf.maximum(tf.strings.length(content) - len(png.END), 0), -1)
    # Other bytes may follow the last chunk, but searching for it is slow.
    has_end = tf.cond(
        end == png.END,
        lambda: tf.constant(True),
        lambda: tf.strings.regex_full_match(content, r"\C*\x00{4}IEND\C{4,}"),
    )
    return _is_png(content) & is_grey & has_end


def read_size(content: tf.Tensor, otherwise: Callable[[], tf.Tensor]) -> tf.Tensor:
    """The height and width in a JPEG's or a PNG's header."""
    return tf.case(
        [
            (tf.io.is_jpeg(content), lambda: tf.image.extract_jpeg_shape(content)[:2]),
            (_is_png(content), lambda: png_size(content)),
        ],
        default=otherwise,
    )


def decode_window(
    content: tf.Tensor,
    channels: int,
    box: tf.Tensor,
    shrink: tf.Tensor,
    otherwise: Callable[[], tf.Tensor],
) -> tf.Tensor:
    """Decodes only `box` of a JPEG, at up to `shrink` times less resolution."""

    def from_jpeg(ratio: int) -> Callable[[], tf.Tensor]:
        return lambda: tf.image.decode_and_crop_jpeg(content, box // ratio, channels, ratio)

    def at_least_resolution() -> tf.Tensor:
        halvings = tf.math.count_nonzero(shrink >= [2.0, 4.0, 8.0], dtype=tf.int32)
        return tf.switch_case(halvings, list(map(from_jpeg, (1, 2, 4, 8))))

    # `otherwise` has guards, and an iterator cannot be saved with an assertion in a switch_case.
    part = tf.cond(tf.io.is_jpeg(content), at_least_resolution, otherwise)
    return tf.ensure_shape(part, [None, None, channels])


def decode_image(content: tf.Tensor, channels: int, dtype: str = "uint8") -> tf.Tensor:
    """Decodes a JPEG, PNG, GIF or BMP. Evaluation and the served model must both use this."""
    # Only PNG can be decoded to any channel count, so grey is made from colour for the others.
    is_png = _is_png(content)

    def decode(count: int) -> tf.Tensor:
        return tf.io.decode_image(content, count, dtype, expand_animations=False)

    def from_colour() -> tf.Tensor:
        colour = decode(3)
        image = tf.image.rgb_to_grayscale(colour) if channels < 3 else colour
        opaque = tf.fill(tf.shape(colour[..., :1]), tf.constant(np.iinfo(dtype).max, dtype))
        return tf.concat([image, opaque], -1)[..., :channels]

    if channels == 3:
        image = decode(3)
    elif channels == 2:
        image = tf.cond(is_png, lambda: tf.gather(decode(4), [0, 3], axis=-1), from_colour)
    else:
        is_direct = is_png | tf.io.is_jpeg(content) if channels == 1 else is_png
        image = tf.cond(is_direct, lambda: decode(channels), from_colour)
    return tf.ensure_shape(image, [None, None, channels])


def _is_png(content: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(content, 0, 2) == _PNG_START


def png_size(content: tf.Tensor) -> tf.Tensor:
    width_height = tf.io.decode_raw(
        tf.strings.substr(content, 16, 8), tf.int32, little_endian=False
    )
    return tf.ensure_shape(width_height[::-1], [2])
