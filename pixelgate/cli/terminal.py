"""Keeps the terminal for pixelgate's own words, and sends the libraries' noise to a log."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, TextIO

_STDOUT, _STDERR = 1, 2


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A command's result, as JSON fields and as text."""

    fields: dict[str, Any]
    text: str
    failure: str | None = None  # For a result that is worth printing although the data is at fault.


class Terminal:
    """Works on file descriptors, because TensorFlow's C++ writes to them directly."""

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._temporary: str | None = None
        self.log: str | None = None
        self.err: TextIO = sys.stderr

    @contextlib.contextmanager
    def captured(self) -> Iterator[None]:
        """While this lasts, only `err` reaches the user, and nothing reaches stdout."""
        _flush()
        saved_out = os.dup(_STDOUT)
        self.err = open(os.dup(_STDERR), "w", errors="backslashreplace")  # noqa: SIM115
        try:
            if self._verbose:
                os.dup2(_STDERR, _STDOUT)
            else:
                descriptor, self._temporary = tempfile.mkstemp(prefix="pixelgate-", suffix=".log")
                os.close(descriptor)
                self.log_to(self._temporary)
            yield
        finally:
            _flush()
            os.dup2(saved_out, _STDOUT)
            os.dup2(self.err.fileno(), _STDERR)
            os.close(saved_out)
            self.err.close()
            if self._temporary:
                os.remove(self._temporary)

    def log_to(self, path: str) -> None:
        with open(path, "ab") as log:
            if not self._verbose:
                _flush()
                os.dup2(log.fileno(), _STDOUT)
                os.dup2(log.fileno(), _STDERR)
                self.log = path

    def keep_log(self) -> None:
        if self.log == self._temporary:
            self._temporary = None


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
