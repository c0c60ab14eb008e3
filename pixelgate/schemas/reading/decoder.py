"""Parses and decodes records inside a TensorFlow graph, as the schema's fields describe them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pixelgate.core.errors import DataError
from pixelgate.core.processor import CORES
from pixelgate.schemas.fields import BoxesField, Field, MaskField
from pixelgate.schemas.reading.guards import guard_by_gate, guard_in_graph
from pixelgate.schemas.records.breach import Breach
from pixelgate.schemas.records.graph import Graph, entry_pattern, other_kind_pattern
from pixelgate.schemas.schema import ImageSchema

Parsed = dict[str, Any]
# No code here branches on a tensor, and AutoGraph would spend seconds rewriting it.
without_autograph = tf.autograph.experimental.do_not_convert
_RECORD = ""  # Where a parsed record keeps its serialized self, for the guards.


def make_decoder(
    schema: ImageSchema, meta: bool = False, *, portable: bool = False
) -> Callable[[tf.Tensor], tuple[Any, ...]]:
    """Makes a function for `Dataset.map`, from a serialized record to `(image, target)`.

    The image is HWC, in the schema's dtype, with as static a shape as the schema allows. The
    target is as `open_dataset` gives it, and -1 where the schema has none. With `meta`, a dict of
    the kept columns comes third. A record that does not fit raises
    `tf.errors.InvalidArgumentError` with its cause and fix.

    To work out what such a record really holds, the graph calls back into Python. A `portable`
    one does not, so that it can run in another process, and says only which test failed.
    """
    decoder = Decoder(schema, asks_gate=not portable)
    right_kind = entry_pattern(schema.key, schema.kind)
    columns = schema.meta_fields if meta else {}
    fields = (schema.image, schema.target, *columns.values())
    wrong_kind = other_kind_pattern(
        {k: v for each in fields for k, v in each.feature_kinds.items()}
    )

    @without_autograph
    def decode(record: tf.Tensor) -> tuple[Any, ...]:
        if not portable:  # A pattern can be wrong, so only the gate may act on it.
            looks_right = tf.strings.regex_full_match(record, right_kind)
            looks_right &= ~tf.strings.regex_full_match(record, wrong_kind)
            record = guard_by_gate(schema, record, looks_right, record)
        parsed = decoder.parse(record, *columns.values())
        pair = decoder.image(parsed), decoder.target(parsed)
        if not meta:
            return pair
        return (*pair, {name: decoder.value(field, parsed) for name, field in columns.items()})

    return decode


class Decoder:
    """The steps of decoding, for input pipelines that arrange them for speed.

    Unless it `asks_gate`, its graph holds nothing but TensorFlow's operations. Records that the
    gate has passed, and whose serialized form is not at hand, are read without being `guarded`.
    """

    def __init__(self, schema: ImageSchema, guarded: bool = True, asks_gate: bool = False) -> None:
        if not schema.shape_is_known:
            raise DataError(
                f"The schema gives no shape for {schema.key!r}, and names no features that do; "
                'set its tag "pixelgate.shape=H,W,C".'
            )
        self.schema = schema
        self._guarded, self._asks_gate = guarded, asks_gate
        self.decodes_batches = schema.image.is_flat_and_fixed

    def parse(self, records: tf.Tensor, *more: Field) -> Parsed:
        """Parses the image, the target and any `more` fields, of one record or of a batch."""
        fields = (self.schema.image, self.schema.target, *more)
        spec = {key: parser for field in fields for key, parser in field.parse_spec().items()}
        return {**tf.io.parse_example(records, spec), _RECORD: records}

    def adopt(self, features: Parsed) -> Parsed:
        """A batch that TensorFlow Transform parsed, in the form that `parse` gives."""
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
        return self.each_by_row(parsed, lambda record, _: function(record), dtype)

    def each_by_row(
        self, parsed: Parsed, function: Callable[[Parsed, tf.Tensor], tf.Tensor], dtype: Any
    ) -> tf.Tensor:
        """As `each`, for a function that also takes the record's place in the batch."""
        return tf.map_fn(
            lambda row: function({key: values[row] for key, values in parsed.items()}, row),
            tf.range(tf.size(parsed[_RECORD])),
            fn_output_signature=dtype,
            parallel_iterations=CORES,
        )

    def value(self, field: Field, parsed: Parsed) -> Any:
        return field.decode(self._graph(field, parsed))

    def target(self, parsed: Parsed) -> Any:
        """The target of a record or a batch, whose masks are of one size and boxes padded."""
        target = self.schema.target
        if not isinstance(target, MaskField):
            return self.value(target, parsed)
        if parsed[_RECORD].shape.rank:
            return self.each(parsed, self.target, tf.int32)
        return tf.ensure_shape(self.value(target, parsed), self.schema.shape[:2])

    def box_flags(self, parsed: Parsed) -> dict[str, tf.Tensor]:
        """`is_crowd` and `difficult`, for each of the target's boxes."""
        target = self.schema.target
        assert isinstance(target, BoxesField)
        return target.decode_flags(self._graph(target, parsed))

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
        return self.schema.image.decode_size(self._graph(self.schema.image, parsed))

    def window(self, parsed: Parsed, box: tf.Tensor, shrink: tf.Tensor) -> tf.Tensor:
        """The part of an image at `box` (top, left, height, width).

        Of a JPEG only that part is decoded, and at up to `shrink` times less resolution.
        """
        image = self.schema.image
        return image.decode_window(self._graph(image, parsed), box, shrink)

    def to_unit_range(self, images: tf.Tensor) -> tf.Tensor:
        """Maps the schema's nominal range to float32 [0, 1]."""
        low, high = self.schema.value_range or (0, 1)
        images = tf.cast(images, tf.float32)
        return (images - low if low else images) / (high - low)

    def _graph(self, field: Field, parsed: Parsed) -> Graph:
        records, image = parsed[_RECORD], self.schema.image

        def guard(passed: Any, value: Any, fault: Breach, found: Any = None) -> Any:
            if not self._guarded:
                return value
            if self._asks_gate:
                return guard_by_gate(self.schema, records, passed, value)
            return guard_in_graph(records, field, passed, value, fault, found)

        def image_size() -> tf.Tensor:
            return image.decode_own_size(self._graph(image, parsed))

        return Graph(parsed, records, guard, image_size)
