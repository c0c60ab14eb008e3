"""The entries of a `schema.pbtxt`, with tags for what TensorFlow Metadata has no place for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pixelgate.core.errors import require

TAG_PREFIX = "pixelgate."
_TYPES = {"bytes_list": "BYTES", "int64_list": "INT", "float_list": "FLOAT"}


class Entries:
    """A `Schema` message, as fields write and read it."""

    def __init__(self, proto: Any) -> None:
        self.proto = proto

    def add(self, key: str, kind: str, is_single: bool, **tags: str) -> Any:
        """Adds a feature that every record has, and gives its message."""
        feature = self.add_optional(key, kind, **tags)
        feature.presence.min_fraction = 1
        if is_single:
            feature.shape.dim.add(size=1)
        return feature

    def add_optional(self, key: str, kind: str, **tags: str) -> Any:
        feature = self.proto.feature.add(name=key, type=_TYPES[kind])
        tag(feature, **tags)
        return feature

    def tagged(self) -> Iterator[tuple[Any, dict[str, str]]]:
        return ((feature, tags_of(feature)) for feature in self.proto.feature)

    def with_role(self, role: str) -> list[Any]:
        return [feature for feature, tags in self.tagged() if tags.get("role") == role]

    def key_of(self, role: str) -> str | None:
        """The feature with a role that only one can have. Of several, the last counts."""
        return next((feature.name for feature in reversed(self.with_role(role))), None)


def tag(annotated: Any, **tags: object) -> None:
    for name, value in tags.items():
        annotated.annotation.tag.append(f"{TAG_PREFIX}{name}={value}")


def tags_of(annotated: Any) -> dict[str, str]:
    ours = [
        each.lower() for each in annotated.annotation.tag if each.lower().startswith(TAG_PREFIX)
    ]
    pairs = (each.removeprefix(TAG_PREFIX).partition("=") for each in ours)
    return {name.strip(): value.strip() for name, _, value in pairs}


def kind_of(feature: Any) -> str | None:
    name = feature.DESCRIPTOR.fields_by_name["type"].enum_type.values_by_number[feature.type].name
    return next((kind for kind, own in _TYPES.items() if own == name), None)


def required_kind(feature: Any, *kinds: str) -> str:
    """The feature's kind, which must be one of `kinds` where any are given."""
    kind, allowed = kind_of(feature), kinds or tuple(_TYPES)
    types = " or ".join(_TYPES[each] for each in allowed)
    require(kind in allowed, f"{feature.name!r} needs the type {types}.")
    return str(kind)
