"""The third element of the input functions."""

from __future__ import annotations

import tensorflow as tf

from pixelgate.schemas.reading.decoder import Decoder


def kept_columns(decoder: Decoder, records: tf.Tensor) -> dict[str, tf.Tensor]:
    """Each column by its name, from one serialized record or from a batch."""
    columns = decoder.schema.meta_fields
    parsed = decoder.parse(records, *columns.values())
    return {
        name: tf.ensure_shape(decoder.value(field, parsed), records.shape)
        for name, field in columns.items()
    }
