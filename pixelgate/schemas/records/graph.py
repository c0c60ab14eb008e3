"""A parsed record inside a TensorFlow graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from pixelgate.core.lazy import lazy_module

# Fields and storages keep their NumPy and TensorFlow halves side by side, and most commands need
# only the first.
tf = lazy_module("tensorflow")

# The dtype that TensorFlow parses each kind of feature to.
PARSED_DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}


class Graph(NamedTuple):
    """The features of one record, or of a batch."""

    features: dict[str, Any]
    records: Any  # Still serialized.
    # `guard(passed, value)` gives `value`. Where a record has not passed that cheap test, it asks
    # the gate first, and fails with the gate's cause and fix.
    guard: Callable[[Any, Any], Any]

    @property
    def is_batch(self) -> bool:
        return bool(self.records.shape.rank)
