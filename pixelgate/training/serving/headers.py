"""Reads what TensorFlow's decoders overlook in a JPEG or PNG, inside the exported graph."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from pixelgate.schemas.formats import png
from pixelgate.training.serving.strings import numbers_at, part, rest, starts_with

_EXIF_START, _XMP_START = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_JPEG_MARK, _APP1, _ADOBE, _START_OF_SCAN = 0xFF, 0xE1, 0xEE, 0xDA
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)  # Of the kinds of JPEG that TensorFlow decodes.
_PNG_HAS_ALPHA = 4  # A bit of the colour type.
_PNG_FIRST_CHUNK_AT = 8
_PNG_CHANNELS = (1, 0, 3, 3, 2, 0, 4)  # By colour type.
_PNG_TEXTS = ("tEXt", "zTXt", "iTXt")
_PNG_KEYWORDS = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_TIFF_ENTRY_BYTES, _ORIENTATION_TAG, _TIFF_LONG = 12, 0x0112, 4
_XMP_ORIENTATION = r'^\C*?tiff:Orientation(?:="|>)([0-9])\C*$|^\C*$'


class GraphHeader(NamedTuple):
    orientation: tf.Tensor  # As EXIF numbers it, and 0 where the file states none.
    is_transparent: tf.Tensor
    is_deep: tf.Tensor  # Whether it has 16 bits a sample.
    channels: tf.Tensor  # 0 unless it is a JPEG or a PNG.
    is_unmarked_cmyk: tf.Tensor  # Without Adobe's block, decoders disagree on which way it runs.


def read_graph_header(content: tf.Tensor) -> GraphHeader:
    """The header of any bytes. As in a viewer, a broken EXIF block counts as none."""
    is_png = starts_with(content, b"\x89PNG")
    exif, xmp, has_adobe_block, components = _jpeg_blocks(
        tf.where(starts_with(content, b"\xff\xd8"), content, "")
    )
    png_exif, png_xmp, has_colour_key = _png_chunks(tf.where(is_png, content, ""))
    bits, colour_type = tf.unstack(numbers_at(content, png.PIXEL_FORMAT_AT, 2))
    orientation = _exif_orientation(exif + png_exif)
    in_xmp = tf.strings.regex_replace(xmp + png_xmp, _XMP_ORIENTATION, r"0\1", replace_global=False)
    return GraphHeader(
        tf.where(orientation > 0, orientation, tf.strings.to_number(in_xmp, tf.int32)),
        is_png & (has_colour_key | (colour_type >= _PNG_HAS_ALPHA)),
        is_png & (bits == 16),
        tf.where(is_png, tf.gather(_PNG_CHANNELS, colour_type % len(_PNG_CHANNELS)), components),
        (components == 4) & ~has_adobe_block,
    )


def _jpeg_blocks(content: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The first EXIF block, the last XMP block, whether it has Adobe's, and its channels."""
    size = tf.strings.length(content)

    def step(position: tf.Tensor, *found: tf.Tensor) -> Any:
        exif, xmp, has_adobe_block, channels = found
        mark, marker, high, low, *_, components = tf.unstack(numbers_at(content, position, 10))
        # Cameras leave stray bytes between segments, and decoders step over them.
        is_segment = (mark == _JPEG_MARK) & (marker != _JPEG_MARK) & (marker != 0)
        length = tf.where(is_segment, tf.maximum(high * 256 + low, 2) + 2, 1)
        body = part(content, position + 4, tf.where(marker == _APP1, length - 4, 0))
        is_first_exif = starts_with(body, _EXIF_START) & (exif == "")
        return (
            tf.where(is_segment & (marker == _START_OF_SCAN), size, position + length),
            tf.where(is_first_exif, part(body, len(_EXIF_START), length), exif),
            tf.where(starts_with(body, _XMP_START), body, xmp),
            has_adobe_block | is_segment & (marker == _ADOBE),
            tf.where(is_segment & tf.reduce_any(marker == _FRAME_MARKERS), components, channels),
        )

    return tf.while_loop(lambda position, *_: position < size, step, (2, "", "", False, 0))[1:]


def _png_chunks(content: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The EXIF block, the XMP block, and whether some colours are transparent.

    Of the chunks that follow the pixels, only texts count.
    """
    size = tf.strings.length(content)

    def step(position: tf.Tensor, is_early: tf.Tensor, *found: tf.Tensor) -> Any:
        exif, texts, has_key = found
        stated = tf.io.decode_raw(part(content, position, 4), tf.int32, False, fixed_length=4)[0]
        length, kind = tf.clip_by_value(stated, 0, size), part(content, position + 4, 4)
        is_text = tf.reduce_any(kind == _PNG_TEXTS)
        body = part(content, position + 8, tf.where(is_text | (kind == "eXIf"), length, 0))
        has_keyword = tf.stack([starts_with(body, each) for each in _PNG_KEYWORDS])
        return (
            tf.where(kind == "IEND", size, position + length + 12),
            is_early & (kind != "IDAT"),
            tf.where(is_early & (kind == "eXIf"), body, exif),
            tf.where(is_text & has_keyword, kind + body, texts),
            has_key | is_early & (kind == "tRNS"),
        )

    first = _PNG_FIRST_CHUNK_AT, True, "", tf.constant([""] * len(_PNG_KEYWORDS)), False
    *_, exif, texts, has_key = tf.while_loop(lambda position, *_: position < size, step, first)
    binary, profile, xmp = tf.unstack(tf.map_fn(_png_text, texts), len(_PNG_KEYWORDS))
    for other in (binary, _from_hex(profile)):
        exif = tf.where(exif == "", other, exif)
    return (
        tf.where(starts_with(exif, _EXIF_START), rest(exif, len(_EXIF_START)), exif),
        xmp,
        has_key,
    )


def _png_text(chunk: tf.Tensor) -> tf.Tensor:
    """The text in a `chunk`, which is a kind and a body."""
    before = r"^(?:tEXt[^\0]*\0|zTXt[^\0]*\0\0|iTXt[^\0]*\0.\0[^\0]*\0[^\0]*\0)"
    text = tf.strings.regex_replace(chunk, before, "", replace_global=False)
    is_compressed = tf.strings.regex_full_match(chunk, r"(?:zTXt|iTXt[^\0]*\0\x01)\C*")
    return tf.cond(is_compressed, lambda: tf.io.decode_compressed(text, "ZLIB"), lambda: text)


def _from_hex(profile: tf.Tensor) -> tf.Tensor:
    """An EXIF block from ImageMagick's hexadecimal digits, below three lines of heading."""
    text = tf.strings.regex_replace(tf.strings.lower(profile), r"^(?:.*\n){3}|[^0-9a-f]", "")
    codes = tf.cast(tf.io.decode_raw(text + "00", tf.uint8), tf.int32)
    digits = tf.where(codes >= ord("a"), codes - ord("a") + 10, codes - ord("0"))
    values = (digits[:-1:2] * 16 + digits[1::2])[:-1] % 256
    return tf.strings.reduce_join(tf.gather([bytes([each]) for each in range(256)], values))


def _exif_orientation(block: tf.Tensor) -> tf.Tensor:
    """The orientation in an EXIF block, which is a TIFF file whose first directory has it."""
    content = tf.cast(tf.io.decode_raw(block + "\0", tf.uint8), tf.int64)
    is_big_endian = starts_with(block, b"MM")

    def numbers(starts: tf.Tensor, size: int) -> tf.Tensor:
        places = tf.cast(starts, tf.int64)[..., None] + tf.range(size, dtype=tf.int64)
        digits = tf.gather(content, tf.minimum(places, tf.size(content, tf.int64) - 1))
        weights = 256 ** np.arange(size, dtype=np.int64)
        return tf.reduce_sum(digits * tf.where(is_big_endian, weights[::-1], weights), -1)

    directory = numbers(4, 4)
    entries = directory + 2 + _TIFF_ENTRY_BYTES * tf.range(numbers(directory, 2))
    is_long = numbers(entries + 2, 2) == _TIFF_LONG
    values = tf.where(is_long, numbers(entries + 8, 4), numbers(entries + 8, 2))
    stated = tf.where(numbers(entries, 2) == _ORIENTATION_TAG, values, 0)
    return tf.cast(tf.reduce_max(tf.concat([stated, [0]], 0)), tf.int32)
