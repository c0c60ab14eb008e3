"""Keeps two writers out of one local folder."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator

from pixelgate.core.errors import UsageError


@contextlib.contextmanager
def exclusive(folder: str, shown_as: str) -> Iterator[None]:
    """Locks a folder that exists. The system lifts the lock however the process ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"Another pixelgate is writing {shown_as}; wait for it to end."
            ) from None
        yield
    finally:
        os.close(descriptor)
