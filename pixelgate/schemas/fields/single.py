"""A number or a text: one value, in one feature."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar

from pixelgate.schemas.fields.base import CheckContext, Field
from pixelgate.schemas.fields.entries import Entries, required_kind
from pixelgate.schemas.fields.listing import Listing
from pixelgate.schemas.records.breach import Breach, single_value_breach, wrong_count
from pixelgate.schemas.records.graph import FOUND, Graph, tf
from pixelgate.schemas.records.keys import FIRST_FORMAT_VERSION, META_PREFIX, SECOND_FORMAT_VERSION
from pixelgate.schemas.records.protos import Feature, Features


@dataclasses.dataclass(frozen=True)
class SingleValueField(Field):
    kinds: ClassVar[tuple[str, ...]]  # Those that a schema may give its feature.

    key: str
    kind: str

    @property
    def feature_kinds(self) -> dict[str, str]:
        return {self.key: self.kind}

    @property
    def format_version(self) -> int:
        return SECOND_FORMAT_VERSION if self.key.startswith(META_PREFIX) else FIRST_FORMAT_VERSION

    def declare(self, entries: Entries) -> None:
        entries.add(self.key, self.kind, is_single=True, role=self.roles[0])

    @classmethod
    def declared_in(cls, entries: Entries) -> Sequence[Field]:
        features = entries.with_role(cls.roles[0])
        return [cls(feature.name, required_kind(feature, *cls.kinds)) for feature in features]

    def encode(self, value: Any) -> Features:
        return {self.key: Feature(self.kind, (value,))}

    def breaches(self, features: Features, context: CheckContext) -> Iterator[Breach]:
        if found := single_value_breach(features, self.key, self.kind):
            yield found

    def decode(self, graph: Graph) -> Any:
        values = graph.features[self.key]
        counts = values.row_lengths() if graph.is_batch else tf.size(values)
        flat = values.values if graph.is_batch else values
        flat = graph.guard(counts == 1, flat, wrong_count(self.key, FOUND), found=counts)
        return flat if graph.is_batch else flat[0]

    def print_decoding(self, listing: Listing) -> str:
        return listing.feature(self.key, self.kind)


@dataclasses.dataclass(frozen=True)
class NumberField(SingleValueField):
    roles = ("number",)
    kinds = ("int64_list", "float_list")

    kind: str = "int64_list"

    def read(self, features: Features) -> float:
        (value,) = features[self.key].values
        return float(value) if self.kind == "float_list" else value


@dataclasses.dataclass(frozen=True)
class TextField(SingleValueField):
    """UTF-8. Other bytes, as a file's name may have, come back just as Python's `os` gives them."""

    roles = ("text",)
    kinds = ("bytes_list",)

    kind: str = "bytes_list"

    @property
    def free_keys(self) -> Collection[str]:
        return (self.key,)

    def encode(self, value: str) -> Features:
        return {self.key: Feature(self.kind, (value.encode(errors="surrogateescape"),))}

    def read(self, features: Features) -> str:
        return features[self.key].values[0].decode(errors="surrogateescape")
