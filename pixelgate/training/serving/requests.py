"""Decodes a request, inside the exported graph.

Each function gives an image at the scale and with the values that the input functions would give.
"""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from pixelgate.schemas.formats.encoded_ops import decode_image
from pixelgate.schemas.pixels.ranges import ValueRange, nominal_range
from pixelgate.schemas.pixels.turns import NO_TURN, TURN_BY_ORIENTATION
from pixelgate.schemas.reading.decoder import Decoder
from pixelgate.schemas.records.keys import VERSION_KEY
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.saved.pixel_values import PixelValues
from pixelgate.training.serving.bitmaps import decode_bmp, decode_gif
from pixelgate.training.serving.headers import GraphHeader, read_graph_header
from pixelgate.training.serving.strings import numbers_at, part, refuse_unless, starts_with

_EXAMPLE_START = b"\n"  # The tag of its features. No image format starts so.
_OTHER_FORMAT = "The model cannot decode this file; send a JPEG or PNG, or use `pixelgate predict`."
_UNMARKED_CMYK = "This JPEG does not say whether its CMYK is inverted; send it as RGB."


def is_example(content: tf.Tensor) -> tf.Tensor:
    return starts_with(content, _EXAMPLE_START)


def request_schema(schema: ImageSchema) -> ImageSchema:
    """The schema of a request, which needs only the image. A file may have any size."""
    image = schema.image
    if image.stored.is_compressed:
        image = dataclasses.replace(
            image, shape=(None, None, image.channels), shape_keys=(None,) * 3, shape_list_key=None
        )
    return ImageSchema.of([image])


def file_in_example(record: tf.Tensor, schema: ImageSchema) -> tf.Tensor:
    content = Decoder(request_schema(schema)).parse(record)[schema.key]
    return refuse_unless(content != "", content, f"This Example has no image in {schema.key!r}.")


def holds_converted_files(schema: ImageSchema) -> bool:
    """Whether `convert` made each record's image of a file, as a request's must then be made."""
    return schema.image.stored.is_compressed and VERSION_KEY in dict(schema.other_features)


def decode_example(record: tf.Tensor, schema: ImageSchema, scale: Scale) -> tf.Tensor:
    """A record's image, exactly as the input functions decode it."""
    decoder = Decoder(request_schema(schema))
    return decoder.to_unit_range(scale.apply(decoder.image(decoder.parse(record))))


def decode_file(content: tf.Tensor, values: PixelValues, scale: Scale) -> tf.Tensor:
    """A file's image as `convert` would store it: upright, and on white. It refuses others."""
    if not values.takes_files:
        return _refused(values)
    header = read_graph_header(content)
    if values.has_bands:
        has_them = ~tf.io.is_jpeg(content) & (header.channels == values.channels)
        content = refuse_unless(has_them, content, values.refusal())
    content = refuse_unless(~header.is_unmarked_cmyk, content, _UNMARKED_CMYK)

    def read(dtype: str) -> tf.Tensor:
        file_range = values.file_range(dtype)
        if file_range is None:
            return _refused(values)
        samples = _samples(content, header, values.channels, dtype)
        if values.value_range and file_range != nominal_range(dtype):
            samples = _within(samples, file_range)
        if dtype == "uint16" and values.dtype == "uint8":  # `convert` kept 8 bits of each.
            unit = _to_unit_range(tf.cast(samples, tf.float32), file_range)
            samples, file_range = tf.round(unit * 255), nominal_range("uint8")
        return _to_unit_range(scale.apply(samples), file_range)

    if values.dtype == "uint8" and values.is_plain and not values.source_range:
        image = read("uint8")
    else:
        image = tf.cond(header.is_deep, lambda: read("uint16"), lambda: read("uint8"))
    return _upright(image, header.orientation)  # Last, since a rescaled image is the smaller.


def _refused(values: PixelValues) -> tf.Tensor:
    return tf.zeros([refuse_unless(False, 1, values.refusal())] * 2 + [values.channels])


def _samples(content: tf.Tensor, header: GraphHeader, channels: int, dtype: str) -> tf.Tensor:
    if channels not in (1, 3):
        return decode_image(content, channels, dtype)

    def plain_colour() -> tf.Tensor:
        is_known = (header.channels > 0) | _is_plain_webp(content)
        return decode_image(refuse_unless(is_known, content, _OTHER_FORMAT), 3, dtype)

    # TensorFlow gives an opaque PNG of few bits an alpha near 0, so only others get four channels.
    cases = [(header.is_transparent, lambda: _on_white(tf.io.decode_png(content, 4, dtype)))]
    if dtype == "uint8":
        cases += [
            (starts_with(content, b"GIF"), lambda: decode_gif(content)),
            (starts_with(content, b"BM"), lambda: _on_white(decode_bmp(content))),
        ]

    def colour() -> tf.Tensor:
        return tf.ensure_shape(tf.case(cases, plain_colour), [None, None, 3])

    if channels == 3:
        return colour()
    return tf.cond(  # libpng's own way from colour to grey would apply the file's gamma.
        (header.channels == 1) & ~header.is_transparent,
        lambda: decode_image(content, 1, dtype),
        lambda: tf.image.rgb_to_grayscale(colour()),
    )


def _is_plain_webp(content: tf.Tensor) -> tf.Tensor:
    """Whether this TensorFlow can decode it as a WebP with no transparency or orientation."""
    kind, flags = part(content, 8, 8), numbers_at(content, 20, 5)
    return hasattr(tf.io, "decode_webp") & (
        (kind == "WEBPVP8 ")
        | (kind == "WEBPVP8L") & (flags[4] // 16 % 2 == 0)  # The bit for alpha.
        | (kind == "WEBPVP8X") & (flags[0] % 32 == 0)  # Alpha, EXIF, XMP and animation.
    )


def _on_white(rgba: tf.Tensor) -> tf.Tensor:
    white, pixels = float(rgba.dtype.max), tf.cast(rgba, tf.float32)
    colour = white - (white - pixels[..., :3]) * (pixels[..., 3:] / white)
    return tf.cast(tf.round(colour), rgba.dtype)


def _within(samples: tf.Tensor, file_range: ValueRange) -> tf.Tensor:
    values, (low, high) = tf.cast(samples, tf.float32), file_range
    return refuse_unless(
        tf.reduce_all((values >= low) & (values <= high)),
        samples,
        f"This image has values outside {low:g} to {high:g}, the range of the model's training "
        "images; scale it to that range.",
    )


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
