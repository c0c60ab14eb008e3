"""Reads what TensorFlow's decoders overlook in a JPEG or PNG, inside the exported graph."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from pixelgate.schemas.formats import png

_EXIF_START, _XMP_START = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_JPEG_MARK, _APP1, _START_OF_SCAN = 0xFF, 0xE1, 0xDA
_PNG_HAS_ALPHA = 4  # A bit of the colour type.
_PNG_FIRST_CHUNK_AT = 8
_TIFF_ENTRY_BYTES, _ORIENTATION_TAG, _TIFF_LONG = 12, 0x0112, 4
_XMP_ORIENTATION = r'^\C*?tiff:Orientation(?:="|>)([0-9])\C*$|^\C*$'


class Header(NamedTuple):
    orientation: tf.Tensor  # As EXIF numbers it, and 0 where the file states none.
    is_transparent: tf.Tensor
    is_deep: tf.Tensor  # Whether it has 16 bits a sample.


def read_header(content: tf.Tensor) -> Header:
    """Takes any bytes. As in a viewer, a broken EXIF block counts as none."""
    is_png = _starts_with(content, b"\x89PNG")
    exif, xmp = _jpeg_blocks(tf.where(_starts_with(content, b"\xff\xd8"), content, ""))
    png_exif, has_colour_key = _png_chunks(tf.where(is_png, content, ""))
    bits, colour_type = tf.unstack(_bytes_at(content, png.PIXEL_FORMAT_AT, 2))
    orientation = _exif_orientation(exif + png_exif)
    in_xmp = tf.strings.regex_replace(xmp, _XMP_ORIENTATION, r"0\1", replace_global=False)
    return Header(
        tf.where(orientation > 0, orientation, tf.strings.to_number(in_xmp, tf.int32)),
        is_png & (has_colour_key | (colour_type >= _PNG_HAS_ALPHA)),
        is_png & (bits == 16),
    )


def _jpeg_blocks(content: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The first EXIF block and the last XMP block, each empty if there is none."""
    size = tf.strings.length(content)

    def step(position: tf.Tensor, exif: tf.Tensor, xmp: tf.Tensor) -> tuple[tf.Tensor, ...]:
        mark, marker, high, low = tf.unstack(_bytes_at(content, position, 4))
        # Cameras leave stray bytes between segments, and decoders step over them.
        is_segment = (mark == _JPEG_MARK) & (marker != _JPEG_MARK) & (marker != 0)
        length = tf.where(is_segment, tf.maximum(high * 256 + low, 2) + 2, 1)
        body = _part(content, position + 4, tf.where(marker == _APP1, length - 4, 0))
        is_first_exif = _starts_with(body, _EXIF_START) & (exif == "")
        return (
            tf.where(is_segment & (marker == _START_OF_SCAN), size, position + length),
            tf.where(is_first_exif, _part(body, len(_EXIF_START), length), exif),
            tf.where(_starts_with(body, _XMP_START), body, xmp),
        )

    first = tf.constant(2), tf.constant(""), tf.constant("")
    _, exif, xmp = tf.while_loop(lambda position, *_: position < size, step, first)
    return exif, xmp


def _png_chunks(content: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The EXIF block, and whether some colours are transparent. Both precede the pixels."""
    size = tf.strings.length(content)

    def step(position: tf.Tensor, exif: tf.Tensor, has_key: tf.Tensor) -> tuple[tf.Tensor, ...]:
        stated = tf.io.decode_raw(_part(content, position, 4), tf.int32, False, fixed_length=4)[0]
        length, kind = tf.clip_by_value(stated, 0, size), _part(content, position + 4, 4)
        return (
            tf.where(kind == "IDAT", size, position + length + 12),
            tf.where(kind == "eXIf", _part(content, position + 8, length), exif),
            has_key | (kind == "tRNS"),
        )

    first = tf.constant(_PNG_FIRST_CHUNK_AT), tf.constant(""), tf.constant(False)
    _, exif, has_key = tf.while_loop(lambda position, *_: position < size, step, first)
    return exif, has_key


def _exif_orientation(block: tf.Tensor) -> tf.Tensor:
    """The block is a TIFF file, whose first directory has the tag."""
    content = tf.cast(tf.io.decode_raw(block + "\0", tf.uint8), tf.int64)
    is_big_endian = _starts_with(block, b"MM")

    def numbers(starts: tf.Tensor, size: int) -> tf.Tensor:
        places = tf.cast(starts, tf.int64)[..., None] + tf.range(size, dtype=tf.int64)
        digits = tf.gather(content, tf.minimum(places, tf.size(content, tf.int64) - 1))
        weights = tf.constant([256**place for place in range(size)], tf.int64)
        return tf.reduce_sum(digits * tf.where(is_big_endian, weights[::-1], weights), -1)

    directory = numbers(4, 4)
    entries = directory + 2 + _TIFF_ENTRY_BYTES * tf.range(numbers(directory, 2))
    is_long = numbers(entries + 2, 2) == _TIFF_LONG
    values = tf.where(is_long, numbers(entries + 8, 4), numbers(entries + 8, 2))
    stated = tf.where(numbers(entries, 2) == _ORIENTATION_TAG, values, 0)
    return tf.cast(tf.reduce_max(tf.concat([stated, [0]], 0)), tf.int32)


def _starts_with(content: tf.Tensor, start: bytes) -> tf.Tensor:
    return tf.strings.substr(content, 0, len(start)) == start


def _bytes_at(content: tf.Tensor, position: tf.Tensor | int, count: int) -> tf.Tensor:
    """Those past the end are 0."""
    found = tf.io.decode_raw(_part(content, position, count), tf.uint8, fixed_length=count)
    return tf.cast(tf.ensure_shape(found, [count]), tf.int32)


def _part(content: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """As `substr`, which fails past the end of a string, and takes a negative length for all."""
    start = tf.minimum(start, tf.strings.length(content))
    return tf.strings.substr(content, start, tf.maximum(length, 0))
