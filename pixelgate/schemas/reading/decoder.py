"""Parses and decodes records inside a TensorFlow graph, as the schema's fields describe them.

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
from pixelgate.schemas.fields import Field
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.records.graph import Graph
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
    right_kind = _entry_pattern(schema.key, schema.kind)

    @without_autograph
    def decode(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        looks_right = tf.strings.regex_full_match(record, right_kind)
        parsed = decoder.parse(decoder.guard(looks_right, {_RECORD: record}, record))
        return decoder.image(parsed), decoder.label(parsed)

    return decode


def _entry_pattern(key: str, kind: str) -> str:
    """Matches a serialized record that has the key, any length, and then that kind of list.

    TensorFlow's parsers fail on a feature of another kind before any test of ours could run, and
    a graph cannot catch an error. No operation tells a feature's kind, so a pattern has to.
    """
    literal = re.sub(r"[ -/:-@\[-`{-~]", r"\\\g<0>", key)
    return rf"\C*{literal}\x12\C{{0,3}}[\x00-\x7f]{_LIST_TAGS[kind]}\C*"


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
        self.decodes_batches = schema.image.is_flat_and_fixed

    def parse(self, records: tf.Tensor, *more: Field) -> Parsed:
        """Parses the image, the label and any `more` fields, of one record or of a batch."""
        fields = (self.schema.image, self.schema.label, *more)
        spec = {key: parser for field in fields for key, parser in field.parse_spec().items()}
        return {**tf.io.parse_example(records, spec), _RECORD: records}

    def adopt(self, features: Parsed) -> Parsed:
        """Takes a batch that TensorFlow Transform parsed as if `parse` had."""
        parsed = {
            key: tf.RaggedTensor.from_sparse(value)
            if isinstance(value, tf.SparseTensor)
            else value[:, 0]
            for key, value in features.items()
            if key in self.schema.image.feature_kinds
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

    def value(self, field: Field, parsed: Parsed) -> Any:
        return field.decode(self._graph(parsed))

    def label(self, parsed: Parsed) -> tf.Tensor:
        return self.value(self.schema.label, parsed)

    def image(self, parsed: Parsed) -> tf.Tensor:
        """The image as HWC, in the schema's dtype."""
        return self.value(self.schema.image, parsed)

    def images(self, parsed: Parsed) -> tf.Tensor:
        """A parsed batch's images, which must be of one size: all at once where storage allows."""
        if self.decodes_batches:
            return self.image(parsed)
        return self.each(parsed, self.image, tf.as_dtype(self.schema.dtype))

    def size(self, parsed: Parsed) -> tf.Tensor:
        """One image's height and width, without decoding it where that can be avoided."""
        return self.schema.image.decode_size(self._graph(parsed))

    def window(self, parsed: Parsed, box: tf.Tensor, shrink: tf.Tensor) -> tf.Tensor:
        """The part of an image at `box` (top, left, height, width).

        Of a JPEG only that part is decoded, and at up to `shrink` times less resolution.
        """
        return self.schema.image.decode_window(self._graph(parsed), box, shrink)

    def to_unit_range(self, images: tf.Tensor) -> tf.Tensor:
        """Maps the schema's nominal range to float32 [0, 1]."""
        low, high = self.schema.value_range or (0, 1)
        images = tf.cast(images, tf.float32)
        return (images - low if low else images) / (high - low)

    def _graph(self, parsed: Parsed) -> Graph:
        return Graph(
            parsed, parsed[_RECORD], lambda passed, value: self.guard(passed, parsed, value)
        )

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
