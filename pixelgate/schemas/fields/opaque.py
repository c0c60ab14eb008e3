"""A feature of which only the kind is known."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pixelgate.schemas.fields.base import CheckContext, Field
from pixelgate.schemas.fields.entries import Entries, required_kind
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.records.breach import Breach, wrong_kind
from pixelgate.schemas.records.graph import Graph
from pixelgate.schemas.records.protos import Feature, Features


@dataclasses.dataclass(frozen=True)
class OpaqueField(Field):
    """Every record has it, with any number of values."""

    key: str
    kind: str

    @property
    def feature_kinds(self) -> dict[str, str]:
        return {self.key: self.kind}

    @property
    def free_keys(self) -> Collection[str]:
        return (self.key,)

    def declare(self, entries: Entries) -> None:
        entries.add(self.key, self.kind, is_single=False)

    @classmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        return [
            cls(feature.name, required_kind(feature))
            for feature, tags in entries.tagged()
            if not (tags.get("role") or "storage" in tags) and feature.presence.min_fraction == 1
        ]

    def encode(self, value: Sequence[Any]) -> Features:
        return {self.key: Feature(self.kind, tuple(value))}

    def breaches(self, features: Features, context: CheckContext) -> Iterator[Breach]:
        if self.key in features and features[self.key].kind not in (self.kind, "empty"):
            yield wrong_kind(self.key, features[self.key].kind, self.kind)

    def read(self, features: Features) -> list[Any]:
        return list(features[self.key].values)

    def decode(self, graph: Graph) -> Any:
        return graph.features[self.key]

    def print_decoding(self, listing: Listing) -> str:
        return listing.feature(self.key, self.kind, length=None)
