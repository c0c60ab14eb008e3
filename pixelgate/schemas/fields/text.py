"""One string an example."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from pixelgate.schemas.fields.single import SingleValueField
from pixelgate.schemas.records.protos import Feature, Features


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
