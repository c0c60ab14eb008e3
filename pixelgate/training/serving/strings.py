"""Reads parts of a request's bytes inside the exported graph, and refuses a request."""

from __future__ import annotations

import re

import tensorflow as tf


def refuse_unless(passed: tf.Tensor | bool, value: tf.Tensor | int, message: str) -> tf.Tensor:
    """Gives `value`, or raises InvalidArgumentError with the message."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=passed, data=[message])]):
        return tf.identity(value)


def refusal_in(error: tf.errors.OpError) -> str:
    """The message alone, without TensorFlow's account of the graph."""
    found = re.search(r"assertion failed: \[(.*)\]", error.message)
    return found[1] if found else "TensorFlow cannot decode it; save it again as a JPEG or PNG."


def starts_with(content: tf.Tensor, start: bytes) -> tf.Tensor:
    return tf.strings.substr(content, 0, len(start)) == start


def part(content: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """As `substr`, which fails past the end of a string, and takes a negative length for all."""
    start = tf.minimum(start, tf.strings.length(content))
    return tf.strings.substr(content, start, tf.maximum(length, 0))


def rest(content: tf.Tensor, start: tf.Tensor | int) -> tf.Tensor:
    return part(content, start, tf.strings.length(content))


def numbers_at(
    content: tf.Tensor, start: tf.Tensor | int, count: int, dtype: tf.DType = tf.uint8
) -> tf.Tensor:
    """Little-endian numbers, as int32. Those past the end are 0."""
    size = count * dtype.size
    found = tf.io.decode_raw(part(content, start, size), dtype, fixed_length=size)
    return tf.cast(tf.ensure_shape(found, [count]), tf.int32)
