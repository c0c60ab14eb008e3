"""A number to predict."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import require
from pixelgate.schemas.fields.base import CheckContext
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.fields.single import SingleValueField
from pixelgate.schemas.fields.target import TargetField
from pixelgate.schemas.records.breach import Breach, breach
from pixelgate.schemas.records.graph import FOUND, Graph, tf
from pixelgate.schemas.records.keys import TARGET_KEY
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.task_names import TaskName


@dataclasses.dataclass(frozen=True)
class ValueField(TargetField, SingleValueField):
    """Its value is one finite float32."""

    task = TaskName.REGRESS
    roles = ("target",)
    kinds = ("float_list", "int64_list")

    key: str = TARGET_KEY
    kind: str = "float_list"
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.classes, f"{self.key!r} is a number to predict, which has no classes.")

    def breaches(self, features: Features, context: CheckContext) -> Iterator[Breach]:
        yield from super().breaches(features, context)
        value = scalar(features, self.key, self.kind)
        if value is not None and not math.isfinite(value):
            yield self._not_finite(value)

    def _not_finite(self, value: float | str) -> Breach:
        return breach(
            Code.NOT_FINITE,
            f"{self.key!r} is {value}, which would make the loss of its whole batch NaN.",
            "drop the records whose target is unknown, or too large for float32.",
        )

    def classes_in(self, features: Features) -> Collection[str]:
        return ()

    def read(self, features: Features) -> np.float32:
        return np.float32(features[self.key].values[0])

    def decode(self, graph: Graph) -> Any:
        value = tf.cast(super().decode(graph), tf.float32)
        value = graph.guard(tf.math.is_finite(value), value, self._not_finite(FOUND), found=value)
        return tf.ensure_shape(value, graph.records.shape)

    def print_decoding(self, listing: Listing) -> str:
        value = super().print_decoding(listing)
        return value if self.kind == "float_list" else f"tf.cast({value}, tf.float32)"
