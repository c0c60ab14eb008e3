"""pixelgate's own record format: the Inception/TF-Slim keys, plus type, range and version."""

from __future__ import annotations

import functools
import struct
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pixelgate.schemas.schema import FORMAT_VERSION, ImageSchema, ValueRange, common_shape

IMAGE_KEY = "image/encoded"
FORMAT_KEY = "image/format"
DTYPE_KEY = "image/dtype"
SHAPE_KEYS = ("image/height", "image/width", "image/channels")
RANGE_KEY = "image/value_range"
LABEL_KEY = "image/class/label"
CLASS_NAME_KEY = "image/class/text"
FILENAME_KEY = "image/filename"
VERSION_KEY = "pixelgate/format_version"


class PayloadType(NamedTuple):
    """What a payload's bytes are."""

    format: str  # "jpeg", "png" or "raw".
    dtype: str
    shape: tuple[int, int, int]
    value_range: ValueRange | None


def encode_record(
    payload: bytes, payload_type: PayloadType, filename: str, label: tuple[int, str] | None
) -> bytes:
    """Serialises a `tf.train.Example`.

    By hand, because protobuf orders a map's entries differently from one library to the next,
    and because the entries that records share can then be serialised once.
    """
    parts = [
        _entry_start(IMAGE_KEY, 1, len(payload)),
        payload,
        _shared_entries(payload_type, label),
        _bytes_entry(FILENAME_KEY, filename.encode(errors="surrogateescape")),
    ]
    return b"".join([_tag(1, sum(map(len, parts))), *parts])


def describe_written(types: Collection[PayloadType], classes: Sequence[str]) -> ImageSchema:
    """The schema of records that `encode_record` made from payloads of these types."""
    first = next(iter(types))
    return ImageSchema(
        key=IMAGE_KEY,
        storage="raw" if first.format == "raw" else "encoded",
        dtype=first.dtype,
        shape=common_shape(each.shape for each in types),
        value_range=first.value_range,
        shape_keys=SHAPE_KEYS,
        label_key=LABEL_KEY if classes else None,
        class_name_key=CLASS_NAME_KEY if classes else None,
        classes=tuple(classes),
        other_features=(
            (DTYPE_KEY, "bytes_list"),
            (FILENAME_KEY, "bytes_list"),
            (FORMAT_KEY, "bytes_list"),
            *([(RANGE_KEY, "float_list")] if _states_range(first) else []),
            (VERSION_KEY, "int64_list"),
        ),
    )


def _states_range(payload_type: PayloadType) -> bool:
    return payload_type.value_range is not None and payload_type.dtype != "uint8"


@functools.lru_cache(maxsize=4096)
def _shared_entries(payload_type: PayloadType, label: tuple[int, str] | None) -> bytes:
    entries = [
        _bytes_entry(FORMAT_KEY, payload_type.format.encode()),
        _bytes_entry(DTYPE_KEY, payload_type.dtype.encode()),
        *map(_int_entry, SHAPE_KEYS, payload_type.shape),
        _int_entry(VERSION_KEY, FORMAT_VERSION),
    ]
    if payload_type.value_range and _states_range(payload_type):
        entries.append(
            _entry_start(RANGE_KEY, 2, 8) + struct.pack("<2f", *payload_type.value_range)
        )
    if label is not None:
        entries += [
            _int_entry(LABEL_KEY, label[0]),
            _bytes_entry(CLASS_NAME_KEY, label[1].encode()),
        ]
    return b"".join(entries)


def _bytes_entry(key: str, value: bytes) -> bytes:
    return _entry_start(key, 1, len(value)) + value


def _int_entry(key: str, value: int) -> bytes:
    packed = _varint(value)
    return _entry_start(key, 3, len(packed)) + packed


@functools.lru_cache(maxsize=4096)
def _entry_start(key: str, list_field: int, size: int) -> bytes:
    """All of a feature map's entry but the `size` bytes of its value, built inside out."""
    start = _tag(1, size)
    for field in (list_field, 2):
        start = _tag(field, len(start) + size) + start
    start = _tag(1, len(key)) + key.encode() + start
    return _tag(1, len(start) + size) + start


@functools.lru_cache(maxsize=4096)
def _tag(field: int, size: int) -> bytes:
    """The prefix of a length-delimited field."""
    return bytes([field << 3 | 2]) + _varint(size)


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*digits, value])
