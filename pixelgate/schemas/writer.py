"""pixelgate's own records: the schema that they have, and their bytes."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.fields import Field, NumberField, TargetField, TextField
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
    payload: bytes,
    payload_type: PayloadType,
    filename: str,
    label: tuple[int, str] | None,
    more: Features | None = None,
) -> bytes:
    """Serialises a `tf.train.Example`, with the label as its id and its name.

    `more` holds any other target and the kept columns, which need format version 2.

    Protobuf serialises the entries that records share, once. The two that differ are spliced in,
    which takes 2 microseconds for a CIFAR image, where building a message takes 27.
    """
    name = filename.encode(errors="surrogateescape")
    if more:
        entries = _shared_entries(payload_type, label, keys.SECOND_FORMAT_VERSION) + _entries(more)
        before, between = _surroundings(entries, len(payload), len(name))
    else:
        before, between = _plain_surroundings(payload_type, label, len(payload), len(name))
    return b"".join([before, payload, between, name])


@functools.lru_cache(maxsize=4096)
def _plain_surroundings(
    payload_type: PayloadType, label: tuple[int, str] | None, payload_size: int, name_size: int
) -> tuple[bytes, bytes]:
    entries = _shared_entries(payload_type, label, keys.FIRST_FORMAT_VERSION)
    return _surroundings(entries, payload_size, name_size)


def _surroundings(entries: bytes, payload_size: int, name_size: int) -> tuple[bytes, bytes]:
    """All of a record that comes before its payload, and between that and its file name."""
    image_start = wire.bytes_entry_start(keys.IMAGE_KEY, payload_size)
    between = entries + wire.bytes_entry_start(keys.FILENAME_KEY, name_size)
    size = len(image_start) + payload_size + len(between) + name_size
    return wire.field_start(size) + image_start, between


def describe_written(
    types: Collection[PayloadType],
    classes: Sequence[str],
    target_field: TargetField | None = None,
    meta_fields: Iterable[Field] = (),
) -> ImageSchema:
    """The schema of records that `encode_record` made from payloads of these types."""
    channels = {each.shape[2] for each in types}
    if len(channels) > 1 and channels != {1, 3}:  # Readers would cut such a mixture to three.
        raise DataError(
            f"The images differ in their number of channels ({listed(sorted(channels))}); give "
            "all the same, or only grey and RGB."
        )
    has_labels = bool(classes) and target_field is None
    first = next(iter(types))
    others = {
        **_describing(first, keys.SECOND_FORMAT_VERSION),
        **TextField(keys.FILENAME_KEY).encode(""),
    }
    return ImageSchema(
        key=keys.IMAGE_KEY,
        storage="raw" if first.format == "raw" else "encoded",
        dtype=first.dtype,
        shape=common_shape(each.shape for each in types),
        value_range=first.value_range,
        shape_keys=keys.SHAPE_KEYS,
        label_key=keys.LABEL_KEY if has_labels else None,
        class_name_key=keys.CLASS_NAME_KEY if has_labels else None,
        classes=tuple(classes),
        target_field=target_field,
        extra_fields=tuple(meta_fields),
        other_features=tuple(
            (key, others[key].kind) for key in sorted(others) if key not in keys.SHAPE_KEYS
        ),
    )


def _describing(payload_type: PayloadType, version: int) -> Features:
    """The features by which a record says what its own image is."""
    features = {
        **TextField(keys.FORMAT_KEY).encode(payload_type.format),
        **TextField(keys.DTYPE_KEY).encode(payload_type.dtype),
    }
    for key, size in zip(keys.SHAPE_KEYS, payload_type.shape, strict=True):
        features |= NumberField(key).encode(size)
    features |= NumberField(keys.VERSION_KEY).encode(version)
    if payload_type.value_range and payload_type.dtype != "uint8":
        features[keys.RANGE_KEY] = Feature("float_list", payload_type.value_range)
    return features


@functools.lru_cache(maxsize=4096)
def _shared_entries(
    payload_type: PayloadType, label: tuple[int, str] | None, version: int
) -> bytes:
    features = _describing(payload_type, version)
    if label is not None:
        features |= NumberField(keys.LABEL_KEY).encode(label[0])
        features |= TextField(keys.CLASS_NAME_KEY).encode(label[1])
    return _entries(features)


def _entries(features: Features) -> bytes:
    return b"".join(wire.field_start(len(entry)) + entry for entry in serialize_entries(features))
