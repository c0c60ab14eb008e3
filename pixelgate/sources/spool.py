"""Holds re-encoded payloads between the two passes of a conversion."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterator

from pixelgate.core import files
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.catalog import Stored

Put = Callable[[bytes, PayloadType | None], Stored]


@contextlib.contextmanager
def spool_at(path: str) -> Iterator[Put]:
    with files.create(path) as file:
        offset = 0

        def put(payload: bytes, payload_type: PayloadType | None) -> Stored:
            nonlocal offset
            file.write(payload)
            offset += len(payload)
            return Stored(path, offset - len(payload), len(payload), payload_type)

        yield put


def digest_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]
