"""Has the gate explain why an input pipeline failed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from pixelgate.core.files import Paths
from pixelgate.schemas.gate.check import check_records
from pixelgate.schemas.schema import ImageSchema


@contextlib.contextmanager
def explained_by_gate(schema: ImageSchema, *splits: Paths | None) -> Iterator[None]:
    """Turns a TensorFlow error into the gate's, which names the file, record, cause and fix.

    Where the gate finds nothing, the records are not to blame, and the error goes on as it is.
    """
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise
    except tf.errors.OpError:
        for records in filter(None, splits):
            check_records(records, schema).raise_if_breached()
        raise
