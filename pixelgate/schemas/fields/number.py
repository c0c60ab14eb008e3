"""One number an example."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pixelgate.schemas.fields.base import Field
from pixelgate.schemas.fields.entries import Entries, required_kind
from pixelgate.schemas.fields.single import SingleValueField
from pixelgate.schemas.records.protos import Feature, Features


@dataclasses.dataclass(frozen=True)
class NumberField(SingleValueField):
    roles = ("number",)
    kind: str = "int64_list"  # Or "float_list".

    @classmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        return [
            cls(feature.name, required_kind(feature, "int64_list", "float_list"))
            for feature in entries.with_role("number")
        ]

    def encode(self, value: float) -> Features:
        return {self.key: Feature(self.kind, (value,))}

    def read(self, features: Features) -> float:
        (value,) = features[self.key].values
        return float(value) if self.kind == "float_list" else value
