"""pixelgate's own records: the schema that they have, and their bytes."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pixelgate.schemas.fields import NumberField, TextField
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.pixels.shapes import common_shape
from pixelgate.schemas.records import keys, wire
from pixelgate.schemas.records.protos import Feature, Features, serialize_entries
from pixelgate.schemas.schema import ImageSchema


class PayloadType(NamedTuple):
    """What a payload's bytes are."""

    format: str  # "jpeg", "png" or "raw".
    dtype: str
    shape: tuple[int, int, int]
    value_range: ValueRange | None


def encode_record(
    payload: bytes, payload_type: PayloadType, filename: str, label: tuple[int, str] | None
) -> bytes:
    """Serialises a `tf.train.Example`, with the label as its id and its name.

    Protobuf serialises the entries that records share, once. The two that differ are spliced in,
    which takes 2 microseconds for a CIFAR image, where building a message takes 27.
    """
    name = filename.encode(errors="surrogateescape")
    before, between = _surroundings(payload_type, label, len(payload), len(name))
    return b"".join([before, payload, between, name])


@functools.lru_cache(maxsize=4096)
def _surroundings(
    payload_type: PayloadType, label: tuple[int, str] | None, payload_size: int, name_size: int
) -> tuple[bytes, bytes]:
    """All of a record that comes before its payload, and between that and its file name."""
    image_start = wire.bytes_entry_start(keys.IMAGE_KEY, payload_size)
    name_start = wire.bytes_entry_start(keys.FILENAME_KEY, name_size)
    between = _shared_entries(payload_type, label) + name_start
    size = len(image_start) + payload_size + len(between) + name_size
    return wire.field_start(size) + image_start, between


def describe_written(types: Collection[PayloadType], classes: Sequence[str]) -> ImageSchema:
    """The schema of records that `encode_record` made from payloads of these types."""
    first = next(iter(types))
    others = {**_describing(first), **TextField(keys.FILENAME_KEY).encode("")}
    return ImageSchema(
        key=keys.IMAGE_KEY,
        storage="raw" if first.format == "raw" else "encoded",
        dtype=first.dtype,
        shape=common_shape(each.shape for each in types),
        value_range=first.value_range,
        shape_keys=keys.SHAPE_KEYS,
        label_key=keys.LABEL_KEY if classes else None,
        class_name_key=keys.CLASS_NAME_KEY if classes else None,
        classes=tuple(classes),
        other_features=tuple(
            (key, others[key].kind) for key in sorted(others) if key not in keys.SHAPE_KEYS
        ),
    )


def _describing(payload_type: PayloadType) -> Features:
    """The features by which a record says what its own image is."""
    features = {
        **TextField(keys.FORMAT_KEY).encode(payload_type.format),
        **TextField(keys.DTYPE_KEY).encode(payload_type.dtype),
    }
    for key, size in zip(keys.SHAPE_KEYS, payload_type.shape, strict=True):
        features |= NumberField(key).encode(size)
    features |= NumberField(keys.VERSION_KEY).encode(keys.FORMAT_VERSION)
    if payload_type.value_range and payload_type.dtype != "uint8":
        features[keys.RANGE_KEY] = Feature("float_list", payload_type.value_range)
    return features


@functools.lru_cache(maxsize=4096)
def _shared_entries(payload_type: PayloadType, label: tuple[int, str] | None) -> bytes:
    features = _describing(payload_type)
    if label is not None:
        features |= NumberField(keys.LABEL_KEY).encode(label[0])
        features |= TextField(keys.CLASS_NAME_KEY).encode(label[1])
    return b"".join(wire.field_start(len(entry)) + entry for entry in serialize_entries(features))
