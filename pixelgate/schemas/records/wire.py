"""Tells whether TensorFlow can parse an Example that protobuf does.

Protobuf stops quietly at a zero tag, and keeps fields that it does not know. TensorFlow has a
parser of its own, which refuses both, and no library but TensorFlow itself applies its rules.
"""

from __future__ import annotations

from collections.abc import Iterator

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.
# A tag is a field's number times eight, plus its wire type.
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A
_UNPACKED_VALUE = {_FIRST: _FIRST, _SECOND: 0x0D, _THIRD: 0x08}  # By the tag of the list.


def verify_example(record: bytes) -> None:
    """Raises ValueError unless the record's features are a plain run of entries."""
    for tag, features in _fields(record):
        if tag == _FIRST and any(inner != _FIRST for inner, _ in _fields(features)):
            raise ValueError("its features hold something other than entries")


def verify_entry(entry: bytes) -> None:
    """Raises ValueError unless the entry is a key and then at most one list of values."""
    parts = list(_fields(entry))
    if [tag for tag, _ in parts] != [_FIRST, _SECOND]:
        raise ValueError("an entry is not a key followed by a feature")
    lists = list(_fields(parts[1][1]))
    if len(lists) > 1 or any(tag not in _UNPACKED_VALUE for tag, _ in lists):
        raise ValueError("a feature is not one list")
    for list_tag, values in lists:
        tags = [tag for tag, _ in _fields(values)]
        if tags != [_FIRST] and any(tag != _UNPACKED_VALUE[list_tag] for tag in tags):
            raise ValueError("a list holds something other than its values")


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(message):
        tag, start = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        if not number:
            raise ValueError("it has a zero tag, as padding leaves")
        if wire_type == _VARINT:
            position = _varint(message, start)[1]
        elif wire_type == _LENGTH_DELIMITED:
            length, start = _varint(message, start)
            position = start + length
        elif wire_type in _FIXED_SIZES:
            position = start + _FIXED_SIZES[wire_type]
        else:
            raise ValueError("it has a group tag")
        yield tag, message[start:position]


def _varint(message: bytes, start: int) -> tuple[int, int]:
    """The number at `start`, and where it ends."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("it ends inside a number")
