"""Draws a small, repeatable sample from records of any number."""

from __future__ import annotations

import collections
import dataclasses
import heapq
import itertools
import random
from collections.abc import Iterator, Sequence

from pixelgate.core import progress
from pixelgate.core.errors import DataError, Finding, merge_findings
from pixelgate.schemas.identification.conventions import OF_A_BOX
from pixelgate.schemas.records.protos import Features, NotAnExampleError, parse_example
from pixelgate.schemas.records.tfrecord import read_records, read_until_damage

_MOST_RECORDS, _MOST_BYTES = 128, 1 << 25


@dataclasses.dataclass(frozen=True)
class RecordSample:
    features: Sequence[Features]
    total: int  # The records that it was drawn from.
    damage: Sequence[Finding]

    def raise_if_damaged(self) -> None:
        if self.damage:
            raise DataError("The records cannot all be read.", self.damage)


def draw_sample(paths: Sequence[str]) -> RecordSample:
    """A sample of the records. Raises DataError if the files hold no Example at all."""
    rng = random.Random(0)
    kept: list[tuple[float, str, int, bytes]] = []
    damage: list[Finding] = []
    total = size = 0
    with progress.bar("Sampling", None, "records"):
        for path in paths:
            for index, record in enumerate(read_until_damage(path, damage)):
                total += 1
                progress.advance()
                priority = rng.random()
                if len(kept) == _MOST_RECORDS and priority < kept[0][0]:
                    continue
                heapq.heappush(kept, (priority, path, index, record))
                size += len(record)
                while len(kept) > _MOST_RECORDS or (size > _MOST_BYTES and len(kept) > 1):
                    size -= len(heapq.heappop(kept)[3])
    parsed, refusals = [], []
    for _, path, index, record in sorted(kept, reverse=True):
        try:
            parsed.append(parse_example(record))
        except NotAnExampleError as error:
            code, message, fix = error.args
            refusals.append(
                Finding(code, f"{message} 0 records were good.", fix, total, path, index)
            )
    if not parsed:
        first = sorted(refusals, key=lambda each: (each.file, each.index))[:1]
        findings = merge_findings([*damage, *first])
        raise DataError("No record could be read.", findings, {"records": total, "images": []})
    return RecordSample(parsed, total, merge_findings(damage))


def features_in(path: str) -> Iterator[tuple[bytes, Features]]:
    """A record that is no Example has no features, and the gate will say so."""
    for record in read_records(path):
        yield record, _parsed(record)


def first_features(path: str, count: int) -> list[Features]:
    return list(map(_parsed, itertools.islice(read_until_damage(path, []), count)))


def files_by_keys(paths: Sequence[str]) -> dict[frozenset[str], list[str]]:
    """The files by their first record's keys, leaving aside those of boxes, which it may lack."""
    groups = collections.defaultdict(list)
    for path in paths:
        keys = (key for first in first_features(path, 1) for key in first)
        groups[frozenset(key for key in keys if not OF_A_BOX.search(key))].append(path)
    return groups


def _parsed(record: bytes) -> Features:
    try:
        return parse_example(record)
    except NotAnExampleError:
        return {}
