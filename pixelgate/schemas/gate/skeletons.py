"""Spares the gate from parsing raw records that differ only in their pixels and file names.

A record's skeleton is all its bytes but those of the values that the schema leaves free. Two
records with one skeleton have the same features, lengths, shape and label, so whatever holds for
one of them holds for the other. Only the pixels remain to be tested.

Protobuf alone would do, but the gate then takes nearly five times as long on CIFAR's records.
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pixelgate.schemas.records.protos import Feature, Features

_MOST_SKELETONS = 8192
_MOST_LAYOUTS_PER_LENGTH = 16
_SHORTEST_FREE_VALUE = 8  # A shorter one cannot be located in the record with confidence.
_BLANK = Feature("bytes_list", (b"",))

_Span = tuple[int, int]


class _ValuePositions(NamedTuple):
    """Where the free values lie in records of one length."""

    skeleton_of: struct.Struct
    pixels: slice
    sound: dict[tuple[bytes, ...], Features]  # By skeleton.


_NO_LAYOUTS: dict[str, _ValuePositions] = {}


class Skeletons:
    """The skeletons of records that were found sound."""

    def __init__(self, image_key: str, tested_keys: Collection[str]) -> None:
        self._image_key, self._tested_keys = image_key, tested_keys
        # By record length, then by `struct` format.
        self._layouts: dict[int, dict[str, _ValuePositions]] = {}
        self._count = 0

    def recall(self, record: bytes) -> tuple[Features, bytes] | None:
        """A known skeleton's features, in which free values are blank, and the record's image."""
        for skeleton_of, pixels, sound in self._layouts.get(len(record), _NO_LAYOUTS).values():
            if features := sound.get(skeleton_of.unpack(record)):
                return features, record[pixels]
        return None

    def remember(self, record: bytes, features: Features) -> None:
        if self._count >= _MOST_SKELETONS:
            return
        free = self._free_spans(record, features)
        if self._image_key not in free:
            return
        self._count += 1
        skipping = _format_skipping(free.values(), len(record))
        pixels = slice(*free[self._image_key])
        layouts = self._layouts.setdefault(len(record), {})
        if skipping in layouts or len(layouts) < _MOST_LAYOUTS_PER_LENGTH:
            layout = layouts.setdefault(
                skipping, _ValuePositions(struct.Struct(skipping), pixels, {})
            )
            if layout.pixels == pixels:
                skeleton = layout.skeleton_of.unpack(record)
                layout.sound[skeleton] = {**features, **dict.fromkeys(free, _BLANK)}

    def _free_spans(self, record: bytes, features: Features) -> dict[str, _Span]:
        """The places of the free values that occur only once in the record."""
        spans = {}
        for key, (kind, values) in features.items():
            if kind == "bytes_list" and len(values) == 1 and key not in self._tested_keys:
                start = record.find(values[0])
                if len(values[0]) >= _SHORTEST_FREE_VALUE and record.find(values[0], start + 1) < 0:
                    spans[key] = start, start + len(values[0])
        return spans


def _format_skipping(spans: Iterable[_Span], length: int) -> str:
    """The `struct` format that takes all of a record (s) but the spans (x)."""
    parts, position = [], 0
    for start, end in sorted(spans):
        parts.append(f"{start - position}s{end - start}x")
        position = end
    return "".join(parts) + f"{length - position}s"
