"""Spares the gate from parsing raw records that differ only in their pixels and file names.

A record's skeleton is all its bytes but those of the values that the schema leaves free. Two
records with one skeleton have the same features, lengths, shape and label, so whatever holds for
one of them holds for the other. Only the pixels remain to be tested.
"""

from __future__ import annotations

import struct
from collections.abc import Collection
from typing import NamedTuple

from pixelgate.schemas.records.protos import Feature, Features

_MOST_SKELETONS = 8192
_MOST_CUTS_PER_LENGTH = 16
_SHORTEST_FREE_VALUE = 8  # A shorter one cannot be located in the record with confidence.


class _Cut(NamedTuple):
    bones: struct.Struct  # Unpacks a record of one length to its skeleton.
    pixels: slice
    known: dict[tuple[bytes, ...], Features]


class Skeletons:
    def __init__(self, image_key: str, constrained_keys: Collection[str | None]) -> None:
        self._image_key, self._constrained = image_key, constrained_keys
        self._cuts: dict[int, dict[str, _Cut]] = {}
        self._count = 0

    def recall(self, record: bytes) -> Features | None:
        """The features of a record with a known skeleton. Free values but the image are blank."""
        cuts = self._cuts.get(len(record))
        for bones, pixels, known in cuts.values() if cuts else ():
            if features := known.get(bones.unpack(record)):
                return {**features, self._image_key: Feature("bytes_list", (record[pixels],))}
        return None

    def remember(self, record: bytes, features: Features) -> None:
        if self._count >= _MOST_SKELETONS:
            return
        spans = {}
        for key, (kind, values) in features.items():
            if kind == "bytes_list" and len(values) == 1 and key not in self._constrained:
                start = record.find(values[0])
                if len(values[0]) >= _SHORTEST_FREE_VALUE and record.find(values[0], start + 1) < 0:
                    spans[key] = start, start + len(values[0])
        if self._image_key not in spans:
            return
        layout, position = "", 0
        for start, end in sorted(spans.values()):
            layout, position = f"{layout}{start - position}s{end - start}x", end
        layout += f"{len(record) - position}s"
        cuts = self._cuts.setdefault(len(record), {})
        self._count += 1
        if layout in cuts or len(cuts) < _MOST_CUTS_PER_LENGTH:
            pixels = slice(*spans[self._image_key])
            cut = cuts.setdefault(layout, _Cut(struct.Struct(layout), pixels, {}))
            blanks = dict.fromkeys(spans, Feature("bytes_list", (b"",)))
            if cut.pixels == pixels:
                cut.known[cut.bones.unpack(record)] = {**features, **blanks}
