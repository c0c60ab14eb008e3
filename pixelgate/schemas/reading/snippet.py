"""Writes the plain TensorFlow code that reads records of a schema."""

from __future__ import annotations

import math

from pixelgate.schemas.gate.check import reader_call
from pixelgate.schemas.records.protos import PARSED_DTYPES
from pixelgate.schemas.schema import ImageSchema


def parse_function(schema: ImageSchema, compression: str = "none") -> str:
    """Source code that defines `parse(record)` and `load(files)`.

    Keys come from other people's files, so they appear only as `ascii()` literals.
    """
    spec: dict[str, str] = {}

    def feature(key: str, kind: str, length: int | None = 1) -> str:
        dtype = f"tf.{PARSED_DTYPES[kind]}"
        if length is None:
            spec[key] = f"tf.io.FixedLenSequenceFeature([], {dtype}, allow_missing=True)"
        else:
            spec[key] = f"tf.io.FixedLenFeature([{'' if length == 1 else length}], {dtype})"
        return f"features[{key!a}]"

    sizes: list[str] = [
        str(size) if size else feature(key, "int64_list") if key and _is_flat(schema) else "-1"
        for size, key in zip(schema.shape, schema.shape_keys, strict=True)
    ]
    shape = f"[{', '.join(sizes['HWC'.index(axis)] for axis in schema.layout)}]"
    if schema.shape_list_key and not all(schema.shape):
        shape = feature(schema.shape_list_key, "int64_list", None)

    length = math.prod(size or 0 for size in schema.shape) or None
    value = feature(schema.key, schema.kind, 1 if schema.kind == "bytes_list" else length)
    lines = _decoding_lines(schema, value, shape)
    result = "image"
    if label_key := schema.label_key or schema.class_name_key:
        result += ", " + feature(label_key, "int64_list" if schema.label_key else "bytes_list")
    entries = "".join(f"        {key!a}: {parser},\n" for key, parser in spec.items())
    return (
        "import tensorflow as tf\n\n"
        "def parse(record):\n"
        f"    features = tf.io.parse_single_example(record, {{\n{entries}    }})\n"
        + "".join(f"    {line}\n" for line in lines)
        + f"    return {result}\n\n"
        f"def load(files):\n    return {reader_call('files', compression)}.map(parse)\n"
    )


def _is_flat(schema: ImageSchema) -> bool:
    return schema.storage not in ("encoded", "tensor")


def _decoding_lines(schema: ImageSchema, value: str, shape: str) -> list[str]:
    lines = []
    if schema.base64:
        lines += [
            f'text = tf.strings.regex_replace({value}, r"\\s", "")',
            'text = tf.strings.regex_replace(tf.strings.regex_replace(text, r"\\+", '
            '"-"), "/", "_")',
        ]
        value = "tf.io.decode_base64(text)"
    dtype = f"tf.{schema.dtype}"
    if schema.storage == "encoded":
        channels = 0 if schema.channels == 2 else schema.channels
        return [
            *lines,
            f"image = tf.io.decode_image({value}, {channels}, {dtype}, expand_animations=False)",
            f"image = tf.ensure_shape(image, {[*schema.shape[:2], schema.channels]})",
        ]
    if schema.storage == "raw":
        value = f"tf.io.decode_raw({value}, {dtype})"
    elif schema.storage == "tensor":
        value = f"tf.io.parse_tensor({value}, {dtype})"
    if not schema.shape_is_known:
        return [*lines, f"image = {value}  # Flat: the records do not give their shapes."]
    has_own_shape = schema.storage == "tensor" and not all(schema.shape)
    lines.append(f"image = {value}" if has_own_shape else f"image = tf.reshape({value}, {shape})")
    if schema.layout == "CHW":
        lines.append("image = tf.transpose(image, [1, 2, 0])")
    elif schema.channels == 1 and (
        has_own_shape or (schema.shape_list_key and not all(schema.shape))
    ):
        lines.append("image = tf.reshape(image, [tf.shape(image)[0], -1, 1])")
    return lines
