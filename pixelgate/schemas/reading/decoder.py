"""Parses and decodes records inside a TensorFlow graph, as the schema describes them.

The graph makes only cheap tests. A record that fails one goes to the gate's own checker, so that
the error has the same cause and fix as `pixelgate check` would give.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from pixelgate.core.errors import DataError
from pixelgate.core.threads import CORES
from pixelgate.schemas.formats import encoded_ops
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.records.protos import PARSED_DTYPES
from pixelgate.schemas.schema import ImageSchema

Parsed = dict[str, Any]
# No code here branches on a tensor, and AutoGraph would spend seconds rewriting it.
without_autograph = tf.autograph.experimental.do_not_convert
_LIST_TAGS = {"bytes_list": r"\x0a", "float_list": r"\x12", "int64_list": r"\x1a"}
_RECORD = ""  # Where a parsed record keeps its serialized self, for the checker.


def make_decoder(schema: ImageSchema) -> Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]:
    """Makes a function for `Dataset.map`, from a serialized record to `(image, label)`.

    The image is HWC, in the schema's dtype, with as static a shape as the schema allows. The label
    is -1 where the schema has no label feature. A record that does not fit raises
    `tf.errors.InvalidArgumentError` with its cause and fix.
    """
    decoder = Decoder(schema)
    # TensorFlow's parser fails on a feature of another kind before any test could run, so look
    # for the key, its value's length and its list's tag in the serialized bytes.
    key = re.sub(r"[ -/:-@\[-`{-~]", r"\\\g<0>", schema.key)
    right_kind = rf"\C*{key}\x12\C{{0,3}}[\x00-\x7f]{_LIST_TAGS[schema.kind]}\C*"

    @without_autograph
    def decode(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        looks_right = tf.strings.regex_full_match(record, right_kind)
        parsed = decoder.parse(decoder.guard(looks_right, {_RECORD: record}, record))
        return decoder.image(parsed), decoder.label(parsed)

    return decode


class Decoder:
    """The steps of decoding, for input pipelines that arrange them for speed.

    Guards call back into Python, so a graph that is to be saved must do without them.
    """

    def __init__(self, schema: ImageSchema, guarded: bool = True) -> None:
        if not schema.shape_is_known:
            raise DataError(
                f"The schema gives no shape for {schema.key!r}, and names no features that do; "
                'set its tag "pixelgate.shape=H,W,C".'
            )
        self.schema = schema
        self._guarded = guarded
        self.decodes_batches = all(schema.shape) and schema.storage not in ("encoded", "tensor")
        self._static_shape = [*schema.shape[:2], schema.channels]

    def parse(self, records: tf.Tensor) -> Parsed:
        """Parses one record or a batch. A missing feature gets a value that no test passes."""
        schema = self.schema
        spec: Parsed = {}
        for key, kind in schema.feature_kinds.items():
            if key == schema.shape_list_key or (key == schema.key and kind != "bytes_list"):
                spec[key] = tf.io.RaggedFeature(PARSED_DTYPES[kind])
            elif key in (schema.key, schema.label_key, schema.class_name_key, *schema.shape_keys):
                missing = "" if kind == "bytes_list" else -1
                spec[key] = tf.io.FixedLenFeature([], PARSED_DTYPES[kind], missing)
        return {**tf.io.parse_example(records, spec), _RECORD: records}

    def adopt(self, features: Parsed) -> Parsed:
        """Takes a batch that TensorFlow Transform parsed as if `parse` had."""
        parsed = {
            key: tf.RaggedTensor.from_sparse(value)
            if isinstance(value, tf.SparseTensor)
            else value[:, 0]
            for key, value in features.items()
            if key in (self.schema.key, self.schema.shape_list_key, *self.schema.shape_keys)
        }
        images = parsed[self.schema.key]
        count = images.nrows() if isinstance(images, tf.RaggedTensor) else tf.shape(images)[0]
        return {**parsed, _RECORD: tf.fill([count], "")}

    def each(
        self, parsed: Parsed, function: Callable[[Parsed], tf.Tensor], dtype: Any
    ) -> tf.Tensor:
        """Applies `function` to each record of a parsed batch, and stacks the results."""
        return tf.map_fn(
            lambda row: function({key: values[row] for key, values in parsed.items()}),
            tf.range(tf.size(parsed[_RECORD])),
            fn_output_signature=dtype,
            parallel_iterations=CORES,
        )

    def label(self, parsed: Parsed) -> tf.Tensor:
        schema = self.schema
        if not (schema.label_key or schema.class_name_key):
            return tf.fill(tf.shape(parsed[_RECORD]), tf.constant(-1, tf.int64))
        if schema.label_key and not schema.classes:
            return self.guard(parsed[schema.label_key] >= 0, parsed, parsed[schema.label_key])
        if not schema.classes:
            raise DataError(
                f"The schema takes class names from {schema.class_name_key!r}, but lists no "
                "classes to number them by; `pixelgate inspect --write-schema` lists them."
            )
        if schema.label_key:
            label = parsed[schema.label_key]
        else:
            matches = parsed[schema.class_name_key or ""][..., None] == tf.constant(schema.classes)
            label = tf.where(tf.reduce_any(matches, -1), tf.argmax(matches, -1), -1)
        return self.guard((label >= 0) & (label < len(schema.classes)), parsed, label)

    def image(self, parsed: Parsed) -> tf.Tensor:
        """The image as HWC, in the schema's dtype."""
        schema = self.schema
        content = self._content(parsed)
        if schema.storage == "encoded":
            image = encoded_ops.decode_image(content, schema.channels, schema.dtype)
        elif schema.storage == "tensor":
            image = self._from_tensor(parsed, tf.io.parse_tensor(content, schema.dtype))
        else:
            image = self._from_flat(parsed, content)
        if schema.storage in ("encoded", "tensor"):
            image = self.guard(self._has_schema_size(tf.shape(image)), parsed, image)
        if schema.shape[2] is None and schema.storage != "encoded":
            image = tf.tile(image, [1, 1, tf.where(tf.shape(image)[2] == 1, 3, 1)])[..., :3]
        return tf.ensure_shape(image, [*parsed[_RECORD].shape, *self._static_shape])

    def images(self, parsed: Parsed) -> tf.Tensor:
        """A parsed batch's images, which must be of one size: all at once where storage allows."""
        if self.decodes_batches:
            return self.image(parsed)
        return self.each(parsed, self.image, tf.as_dtype(self.schema.dtype))

    def size(self, parsed: Parsed) -> tf.Tensor:
        """One image's height and width, without decoding it where that can be avoided."""
        schema = self.schema
        if all(schema.shape[:2]):
            return tf.constant(schema.shape[:2])
        if schema.storage == "tensor":
            return tf.shape(self.image(parsed))[:2]
        if all(schema.shape_keys[:2]):
            return tf.cast([parsed[key or ""] for key in schema.shape_keys[:2]], tf.int32)
        if schema.storage != "encoded":
            return tf.stack(self._declared_shape(parsed)[:2])
        return encoded_ops.read_size(
            self._content(parsed), lambda: tf.shape(self.image(parsed))[:2]
        )

    def window(self, parsed: Parsed, box: tf.Tensor, shrink: tf.Tensor) -> tf.Tensor:
        """The part of an image at `box` (top, left, height, width).

        Of a JPEG only that part is decoded, and at up to `shrink` times less resolution.
        """

        def from_whole() -> tf.Tensor:
            return self.image(parsed)[box[0] : box[0] + box[2], box[1] : box[1] + box[3]]

        if self.schema.storage != "encoded" or self.schema.dtype != "uint8":
            return from_whole()
        content = self._content(parsed)
        return encoded_ops.decode_window(content, self.schema.channels, box, shrink, from_whole)

    def to_unit_range(self, images: tf.Tensor) -> tf.Tensor:
        """Maps the schema's nominal range to float32 [0, 1]."""
        low, high = self.schema.value_range or (0, 1)
        images = tf.cast(images, tf.float32)
        return (images - low if low else images) / (high - low)

    def guard(self, passed: tf.Tensor, parsed: Parsed, value: Any) -> Any:
        """Gives `value`, unless a record has not `passed` and the checker agrees."""
        if not self._guarded:
            return value

        def consult_checker() -> tf.Tensor:
            suspects = tf.reshape(parsed[_RECORD], [-1])
            verdict = tf.reshape(tf.numpy_function(self._verdict, [suspects], tf.string), [])
            with tf.control_dependencies([tf.debugging.Assert(verdict == "", [verdict])]):
                return tf.constant(True)

        checked = tf.cond(tf.reduce_all(passed), lambda: tf.constant(True), consult_checker)
        with tf.control_dependencies([checked]):
            return tf.identity(value)

    def _verdict(self, records: np.ndarray) -> bytes:
        checker = RecordChecker(self.schema)
        for record in records:
            for breach in checker.examine(record)[1]:
                message, fix = breach.explain()
                # Assert escapes all but ASCII.
                return f"{breach.code}: {message} Fix: {fix}".replace("×", "x").encode()
        return b""

    def _content(self, parsed: Parsed) -> Any:
        content = parsed[self.schema.key]
        if self.schema.base64:
            is_text = tf.strings.regex_full_match(content, r"[\w+/=\s-]+")
            content = self.guard(is_text, parsed, content)
            # TensorFlow reads only the URL-safe alphabet, on one line.
            for standard, url_safe in [(r"\+", "-"), ("/", "_"), (r"\s", "")]:
                content = tf.strings.regex_replace(content, standard, url_safe)
            content = tf.io.decode_base64(content)
        if self.schema.storage == "encoded":
            return self.guard(encoded_ops.is_image(content), parsed, content)
        if self.schema.storage == "tensor":
            start = bytes([0x08, tf.as_dtype(self.schema.dtype).as_datatype_enum])
            return self.guard(tf.strings.substr(content, 0, 2) == start, parsed, content)
        return content

    def _declared_shape(self, parsed: Parsed) -> list[Any]:
        schema = self.schema
        if schema.shape_list_key and not all(schema.shape):
            return self._in_hwc_order(tf.cast(parsed[schema.shape_list_key], tf.int32))
        return [
            size or tf.cast(parsed[key or ""], tf.int32)
            for size, key in zip(schema.shape, schema.shape_keys, strict=True)
        ]

    def _in_hwc_order(self, sizes: tf.Tensor) -> list[Any]:
        is_grey = tf.size(sizes) == 2
        if self.schema.layout == "CHW":
            channels, height, width = tf.unstack(tf.concat([[1], sizes], 0)[-3:], 3)
            return [height, width, channels]
        return tf.unstack(
            tf.cond(is_grey, lambda: tf.concat([sizes, [1]], 0), lambda: sizes[-3:]), 3
        )

    def _from_tensor(self, parsed: Parsed, tensor: tf.Tensor) -> tf.Tensor:
        sizes = tf.shape(tensor)
        if all(self.schema.shape):
            tensor = self.guard(
                tf.size(tensor) == tf.reduce_prod(self.schema.shape), parsed, tensor
            )
            stored = [self.schema.shape["HWC".index(axis)] for axis in self.schema.layout]
            sizes = tf.cond(
                tf.size(sizes) == 1, lambda: tf.constant(stored), lambda: tf.shape(tensor)
            )
        return self._as_hwc(tensor, [], self._in_hwc_order(sizes))

    def _from_flat(self, parsed: Parsed, content: Any) -> tf.Tensor:
        schema = self.schema
        height, width, channels = shape = self._declared_shape(parsed)
        if schema.storage == "raw":
            length, unit = tf.strings.length(content), np.dtype(schema.dtype).itemsize
        elif isinstance(content, tf.RaggedTensor):
            length, unit, content = tf.cast(content.row_lengths(), tf.int32), 1, content.values
        else:
            length, unit = tf.shape(content)[-1], 1
        fits = length == height * width * channels * unit
        for size, key in zip(schema.shape, schema.shape_keys, strict=True):
            if size and key:
                fits &= parsed[key] == size
        content = self.guard(fits, parsed, content)
        flat = tf.io.decode_raw(content, schema.dtype) if schema.storage == "raw" else content
        if schema.dtype.startswith("float"):
            # Integers read as floats are denormal, and TensorFlow would flush them to zero.
            bits = tf.bitcast(flat, f"int{8 * np.dtype(schema.dtype).itemsize}")
            denormal = (tf.reduce_max(bits) > 0) & (tf.reduce_max(tf.abs(flat)) == 0)
            flat = self.guard(tf.reduce_all(tf.math.is_finite(flat)) & ~denormal, parsed, flat)
        return self._as_hwc(flat, [-1] * parsed[_RECORD].shape.rank, shape)

    def _as_hwc(self, flat: tf.Tensor, batch: list[int], shape: list[Any]) -> tf.Tensor:
        height, width, channels = shape
        if self.schema.layout == "HWC":
            return tf.reshape(flat, [*batch, height, width, channels])
        planes = tf.reshape(flat, [*batch, channels, height, width])
        return tf.transpose(planes, [0, 2, 3, 1] if batch else [1, 2, 0])

    def _has_schema_size(self, shape: tf.Tensor) -> tf.Tensor:
        fixed = [shape[axis] == size for axis, size in enumerate(self.schema.shape) if size]
        return tf.reduce_all([True, *fixed])
