"""One number an example."""

from __future__ import annotations

import dataclasses

from pixelgate.schemas.fields.single import SingleValueField
from pixelgate.schemas.records.protos import Features


@dataclasses.dataclass(frozen=True)
class NumberField(SingleValueField):
    roles = ("number",)
    kinds = ("int64_list", "float_list")

    kind: str = "int64_list"

    def read(self, features: Features) -> float:
        (value,) = features[self.key].values
        return float(value) if self.kind == "float_list" else value
