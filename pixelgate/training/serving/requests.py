"""Decodes a request, inside the exported graph.

Each function gives an image at the scale and with the values that the input functions would give.
"""

from __future__ import annotations

import dataclasses

import numpy as np
import tensorflow as tf

from pixelgate.schemas.formats.encoded_ops import decode_image
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.pixels.turns import NO_TURN, TURN_BY_ORIENTATION
from pixelgate.schemas.reading.decoder import Decoder
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.saved.pixel_values import PixelValues
from pixelgate.training.serving.headers import read_header

_EXAMPLE_START = b"\n"  # The tag of its features. No image format starts so.


def is_example(content: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(content, 0, 1) == _EXAMPLE_START


def request_schema(schema: ImageSchema) -> ImageSchema:
    """Of a training record, a request needs only the image, and a file may have any size."""
    image = schema.image
    if image.stored.is_compressed:
        image = dataclasses.replace(
            image, shape=(None, None, image.channels), shape_keys=(None,) * 3, shape_list_key=None
        )
    return ImageSchema.of([image])


def decode_example(record: tf.Tensor, schema: ImageSchema, scale: Scale) -> tf.Tensor:
    decoder = Decoder(request_schema(schema))
    return decoder.to_unit_range(scale.apply(decoder.image(decoder.parse(record))))


def decode_file(content: tf.Tensor, channels: int, values: PixelValues, scale: Scale) -> tf.Tensor:
    """As a viewer shows it, and so as `convert` would store it: upright, and on white."""
    header = read_header(content)

    def samples(dtype: str) -> tf.Tensor:
        if channels not in (1, 3):  # The model was trained on transparency.
            return decode_image(content, channels, dtype)
        return tf.cond(
            header.is_transparent,
            lambda: _on_white(content, channels, dtype),
            lambda: decode_image(content, channels, dtype),
        )

    def as_stored(dtype: str) -> tf.Tensor:
        return _to_unit_range(scale.apply(samples(dtype)), values.request_range(dtype))

    def as_converted(source_range: ValueRange) -> tf.Tensor:
        deep = tf.cast(samples("uint16"), tf.float32)
        image = tf.clip_by_value(_to_unit_range(deep, source_range), 0, 1)
        if values.dtype != "uint8":
            return scale.apply(image)
        return _to_unit_range(scale.apply(tf.round(image * 255)), values.request_range("uint8"))

    def at_16_bits() -> tf.Tensor:
        return as_converted(values.deep_png_range) if values.deep_png_range else as_stored("uint16")

    if values.dtype == "uint8" and not values.deep_png_range:
        image = as_stored("uint8")
    else:
        image = tf.cond(header.is_deep, at_16_bits, lambda: as_stored("uint8"))
    return _upright(image, header.orientation)  # Last, since a rescaled image is the smaller.


def _on_white(content: tf.Tensor, channels: int, dtype: str) -> tf.Tensor:
    """Only for a PNG with transparency: TensorFlow gives others of few bits an alpha near 0."""
    white = float(np.iinfo(dtype).max)
    pixels = tf.cast(tf.io.decode_png(content, 4, dtype), tf.float32)
    colour = white - (white - pixels[..., :3]) * (pixels[..., 3:] / white)
    return tf.cast(tf.round(tf.image.rgb_to_grayscale(colour) if channels == 1 else colour), dtype)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    turns = [NO_TURN, *TURN_BY_ORIENTATION.values()]
    which = tf.argmax(orientation == [1, *TURN_BY_ORIENTATION])  # Any other value gives 0.
    swaps_axes, mirrors_x, mirrors_y = tf.unstack(tf.gather(tf.constant(turns), which))
    turned = tf.transpose(image, tf.where(swaps_axes, [1, 0, 2], [0, 1, 2]))
    turned = tf.reverse(turned, tf.boolean_mask([0, 1], [mirrors_y, mirrors_x]))
    return tf.ensure_shape(turned, [None, None, image.shape[-1]])


def _to_unit_range(image: tf.Tensor, black_and_white: ValueRange) -> tf.Tensor:
    black, white = black_and_white
    return (image - black) / (white - black)
