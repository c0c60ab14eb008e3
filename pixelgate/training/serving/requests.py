"""Decodes a request, inside the exported graph."""

from __future__ import annotations

import tensorflow as tf

from pixelgate.schemas.formats.encoded_ops import decode_image
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.saved.pixel_values import PixelValues

_PNG_DEPTH_AT = 24


def decode_request(
    content: tf.Tensor, channels: int, values: PixelValues, scale: Scale
) -> tf.Tensor:
    """An encoded image, at the scale and with the values that the input functions would give."""

    def as_stored(dtype: str) -> tf.Tensor:
        image = scale.apply(decode_image(content, channels, dtype))
        return _to_unit_range(image, values.request_range(dtype))

    def as_converted(source_range: ValueRange) -> tf.Tensor:
        samples = tf.cast(decode_image(content, channels, "uint16"), tf.float32)
        image = tf.clip_by_value(_to_unit_range(samples, source_range), 0, 1)
        if values.dtype != "uint8":
            return scale.apply(image)
        return _to_unit_range(scale.apply(tf.round(image * 255)), values.request_range("uint8"))

    def at_16_bits() -> tf.Tensor:
        return as_converted(values.deep_png_range) if values.deep_png_range else as_stored("uint16")

    if values.dtype == "uint8" and not values.deep_png_range:
        return as_stored("uint8")
    return tf.cond(_is_deep_png(content), at_16_bits, lambda: as_stored("uint8"))


def _to_unit_range(image: tf.Tensor, black_and_white: ValueRange) -> tf.Tensor:
    black, white = black_and_white
    return (image - black) / (white - black)


def _is_deep_png(content: tf.Tensor) -> tf.Tensor:
    header = tf.io.decode_raw(content, tf.uint8, fixed_length=_PNG_DEPTH_AT + 1)
    return (tf.strings.substr(content, 0, 4) == b"\x89PNG") & (header[_PNG_DEPTH_AT] == 16)
