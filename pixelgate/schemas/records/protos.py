"""Parses `tf.train.Example` and `TensorProto` without the seconds that importing TensorFlow takes.

The messages below share only their wire format with TensorFlow's. An Example's features stay
bytes at first, so that the many that repeat from record to record are parsed once.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from pixelgate.core.codes import Code
from pixelgate.schemas.records import wire

_MESSAGES = {
    "Example": ["Features features 1", "bytes feature_lists 2"],
    "Features": ["repeated bytes entry 1"],
    "Entry": ["string key 1", "Feature value 2"],
    "Feature": ["BytesList bytes_list 1", "FloatList float_list 2", "Int64List int64_list 3"],
    "BytesList": ["repeated bytes value 1"],
    "FloatList": ["repeated float value 1"],
    "Int64List": ["repeated int64 value 1"],
    "Tensor": ["int32 dtype 1", "Shape shape 2", "bytes content 4"],
    "Shape": ["repeated Dim dim 2"],
    "Dim": ["int64 size 1"],
}
_TENSOR_DTYPES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 9: "int64", 17: "uint16",
    19: "float16",
}  # fmt: skip
# The dtype that TensorFlow parses each kind of feature to.
PARSED_DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}
_WRITE_AN_EXAMPLE = "write tf.train.Example(features=...).SerializeToString() for each image."
_CACHED_ENTRY_BYTES = 48  # Sizes, labels and formats fit; most file names do not.


class Feature(NamedTuple):
    kind: str  # "bytes_list", "float_list", "int64_list", or "empty".
    values: Any  # A float32 array for a float list, else a tuple.


Features = dict[str, Feature]


class NotAnExampleError(ValueError):
    """Carries a finding's code, message and fix."""


def _message_classes() -> dict[str, Any]:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="pixelgate.proto", package="pixelgate", syntax="proto3"
    )
    for name, declarations in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for declaration in declarations:
            *repeated, kind, field_name, number = declaration.split()
            field = message.field.add(name=field_name, number=int(number))
            field.label = field_type.LABEL_REPEATED if repeated else field_type.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".pixelgate.{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])


_Example, _Entry, _Tensor = map(
    _message_classes().__getitem__, ["pixelgate.Example", "pixelgate.Entry", "pixelgate.Tensor"]
)


def parse_example(record: bytes) -> Features:
    try:
        example = _Example.FromString(record)
        if not _is_canonical(example, record):
            wire.verify_example(record)
        features = dict(
            [
                _parse_small_entry(entry) if len(entry) <= _CACHED_ENTRY_BYTES else _parse(entry)
                for entry in example.features.entry[:]
            ]
        )
    except (DecodeError, UnicodeDecodeError):
        features = {}
    except ValueError as error:
        raise NotAnExampleError(
            Code.NOT_AN_EXAMPLE,
            f"The record passes its checksum, but TensorFlow cannot parse it: {error}.",
            _WRITE_AN_EXAMPLE,
        ) from None
    else:
        if example.feature_lists:
            raise NotAnExampleError(
                Code.SEQUENCE_EXAMPLE,
                "The record is a tf.train.SequenceExample, not a tf.train.Example.",
                "read it with tf.io.parse_single_sequence_example, or write one Example a frame.",
            )
    if not features:
        raise NotAnExampleError(
            Code.NOT_AN_EXAMPLE,
            "The record passes its checksum, but is not a tf.train.Example with features.",
            _WRITE_AN_EXAMPLE,
        )
    return features


def _is_canonical(message: Any, serialized: bytes) -> bool:
    """Whether the known fields account for every byte, as in all that protobuf itself writes."""
    message.DiscardUnknownFields()
    return bool(message.ByteSize() == len(serialized))


def _parse(serialized_entry: bytes) -> tuple[str, Feature]:
    entry = _Entry.FromString(serialized_entry)
    lists = entry.value.ListFields()
    is_key_first = serialized_entry.startswith(b"\n")
    if not (is_key_first and len(lists) == 1 and _is_canonical(entry, serialized_entry)):
        wire.verify_entry(serialized_entry)
    for field, content in lists:
        if field.name != "float_list":
            return entry.key, Feature(field.name, tuple(content.value[:]))
        # Serialising packs the floats at the end, which is far quicker than iterating over them.
        content.DiscardUnknownFields()
        packed = content.SerializeToString()
        values = np.frombuffer(packed, "<f4", offset=len(packed) - 4 * len(content.value))
        return entry.key, Feature(field.name, values)
    return entry.key, Feature("empty", ())


_parse_small_entry = functools.lru_cache(maxsize=4096)(_parse)


def parse_tensor(payload: bytes) -> np.ndarray | None:
    """Reads the output of `tf.io.serialize_tensor`, or gives None for any other bytes."""
    if payload[:3:2] != b"\x08\x12":
        return None
    try:
        tensor = _Tensor.FromString(payload)
        shape = [dim.size for dim in tensor.shape.dim]
        array = np.frombuffer(tensor.content, _TENSOR_DTYPES[tensor.dtype]).reshape(shape)
    except (DecodeError, KeyError, ValueError):
        return None
    return array if array.size else None


def scalar(features: Features, key: str | None, kind: str) -> Any:
    """The one value under `key`, or None where the feature is absent or of another form."""
    feature = features.get(key) if key else None
    return (
        feature.values[0] if feature and feature.kind == kind and len(feature.values) == 1 else None
    )
