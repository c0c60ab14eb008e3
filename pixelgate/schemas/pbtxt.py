"""`ImageSchema` as a TensorFlow Metadata schema, with tags for what that has no field for."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from pixelgate.core.errors import DataError, UsageError, listed, require
from pixelgate.schemas.schema import (
    FORMAT_VERSION,
    ImageSchema,
    newer_format,
    parse_range,
    parse_shape,
    shape_text,
)

_PREFIX = "pixelgate."
_CLASSES = "classes"
_TYPES = {
    "bytes_list": schema_pb2.BYTES,
    "int64_list": schema_pb2.INT,
    "float_list": schema_pb2.FLOAT,
}
KINDS = {feature_type: kind for kind, feature_type in _TYPES.items()}
_ROLES = ("height", "width", "channels", "shape", "label", "class_name")
_IMAGE_TAGS = ("storage", "dtype", "shape", "layout", "base64", "range")


def render(schema: ImageSchema) -> str:
    return _as_text(to_proto(schema))


def read_proto(text: str) -> Any:
    return text_format.Parse(text, schema_pb2.Schema())


def _as_text(proto: Any) -> str:
    return str(text_format.MessageToString(proto, as_utf8=True))


def to_proto(schema: ImageSchema) -> Any:
    """What the fields imply, with the curated constraints in place of any that they restate."""
    proto, curated = _implied_proto(schema), read_proto(schema.constraints)
    by_name = {feature.name: feature for feature in proto.feature}
    for stated in curated.feature:
        if stated.name not in by_name:
            by_name[stated.name] = proto.feature.add()
        for field, _ in stated.ListFields():
            by_name[stated.name].ClearField(field.name)
        by_name[stated.name].MergeFrom(stated)
    curated.ClearField("feature")
    proto.MergeFrom(curated)
    return proto


def _constraints_beyond(schema: ImageSchema, stated: Any) -> str:
    """All of a parsed schema that `schema`'s fields do not imply."""
    implied = {feature.name: feature for feature in _implied_proto(schema).feature}
    beyond = copy.deepcopy(stated)
    for name in ("feature", "string_domain", "annotation"):
        beyond.ClearField(name)
    beyond.string_domain.extend(each for each in stated.string_domain if each.name != _CLASSES)
    for feature in map(copy.deepcopy, stated.feature):
        if feature.name in implied:
            feature.ClearField("annotation")
            feature.ClearField("type")
            for field, value in implied[feature.name].ListFields():
                if field.name != "name" and getattr(feature, field.name) == value:
                    feature.ClearField(field.name)
        if feature.name not in implied or len(feature.ListFields()) > 1:
            beyond.feature.append(feature)
    return _as_text(beyond)


def expectation(key: str, kind: str, count: int) -> str:
    """The constraint that a feature has so many values of a kind."""
    proto = schema_pb2.Schema()
    proto.feature.add(name=key, type=_TYPES[kind]).shape.dim.add(size=count)
    return _as_text(proto)


def _implied_proto(schema: ImageSchema) -> Any:
    proto = schema_pb2.Schema()
    proto.annotation.tag.append(f"{_PREFIX}format_version={FORMAT_VERSION}")
    if schema.classes:
        proto.string_domain.add(name=_CLASSES, value=schema.classes)
    role_keys = (*schema.shape_keys, schema.shape_list_key, schema.label_key, schema.class_name_key)
    roles = dict(zip(role_keys, _ROLES, strict=True))
    for key, kind in schema.feature_kinds.items():
        feature = proto.feature.add(name=key, type=_TYPES[kind])
        feature.presence.min_fraction = 1
        role = roles.get(key)
        tags = _image_tags(schema) if key == schema.key else {"role": role} if role else {}
        if tags:
            feature.annotation.tag.extend(f"{_PREFIX}{name}={tags[name]}" for name in tags)
        if (key == schema.key and kind == "bytes_list") or role not in (None, "shape"):
            feature.shape.dim.add(size=1)
        if role == "label":
            feature.int_domain.min = 0
            feature.int_domain.is_categorical = True
        elif role == "class_name" and schema.classes:
            feature.domain = _CLASSES
    return proto


def _image_tags(schema: ImageSchema) -> dict[str, str]:
    tags = {
        "storage": schema.storage,
        "dtype": schema.dtype,
        "shape": shape_text(schema.shape, ","),
        "layout": schema.layout,
    }
    if schema.base64:
        tags["base64"] = "true"
    if schema.value_range:
        tags["range"] = ",".join(f"{bound:.17g}" for bound in schema.value_range)
    return tags


def parse(text: str, origin: str) -> ImageSchema:
    try:
        proto = read_proto(text)
        version = _tags(proto).get("format_version", str(FORMAT_VERSION))
        require(version.isdecimal(), f"format_version is {version!r}; it must be a number.")
        if int(version) > FORMAT_VERSION:
            raise DataError(newer_format(origin, version))
        schema = _from_proto(proto)
        return dataclasses.replace(schema, constraints=_constraints_beyond(schema, proto))
    except (text_format.ParseError, UsageError, RecursionError) as error:
        raise DataError(f"{origin} is not a valid pixelgate schema: {error}") from None


def _from_proto(proto: Any) -> ImageSchema:
    images = [feature for feature in proto.feature if "storage" in _tags(feature)]
    require(
        len(images) == 1,
        f'exactly one feature needs the tag "{_PREFIX}storage=...", and {len(images)} have it. '
        "`pixelgate inspect --write-schema` writes a schema to start from.",
    )
    tags = _tags(images[0])
    unknown = tags.keys() - set(_IMAGE_TAGS)
    require(not unknown, f"unknown tag {listed(sorted(unknown))}; use {', '.join(_IMAGE_TAGS)}.")
    require("dtype" in tags, f'{images[0].name!r} needs a tag such as "{_PREFIX}dtype=uint8".')
    roles: dict[str, str] = {}
    others = []
    for feature in proto.feature:
        if role := _tags(feature).get("role"):
            require(role in _ROLES, f"unknown role {role!r}; use one of {', '.join(_ROLES)}.")
            roles[role] = feature.name
        elif feature.name != images[0].name and feature.presence.min_fraction == 1:
            require(feature.type in KINDS, f"{feature.name!r} needs the type BYTES, INT or FLOAT.")
            others.append((feature.name, KINDS[feature.type]))
    return ImageSchema(
        key=images[0].name,
        storage=tags["storage"],
        dtype=tags["dtype"],
        shape=parse_shape(tags.get("shape", "?,?,?")),
        layout=tags.get("layout", "HWC").upper(),
        base64=tags.get("base64") == "true",
        value_range=parse_range(tags["range"]) if "range" in tags else None,
        shape_keys=(roles.get("height"), roles.get("width"), roles.get("channels")),
        shape_list_key=roles.get("shape"),
        label_key=roles.get("label"),
        class_name_key=roles.get("class_name"),
        classes=next(
            (tuple(each.value) for each in proto.string_domain if each.name == _CLASSES), ()
        ),
        other_features=tuple(others),
    )


def _tags(annotated: Any) -> dict[str, str]:
    ours = [tag.lower() for tag in annotated.annotation.tag if tag.lower().startswith(_PREFIX)]
    pairs = (tag.removeprefix(_PREFIX).partition("=") for tag in ours)
    return {name.strip(): value.strip() for name, _, value in pairs}
