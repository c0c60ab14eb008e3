"""Keeps what a network made of each image, keyed by the image's content."""

from __future__ import annotations

import contextlib
import hashlib
import io
import zipfile
from collections.abc import Iterator

import numpy as np
import platformdirs

from pixelgate import __version__
from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding

_DAMAGE = (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile)


def usual_cache() -> str:
    return files.join(platformdirs.user_cache_dir("pixelgate"), "audit")


class Store:
    """The rows of one `maker`, which must say all that they depend on besides their keys.

    Each saving is a file of its own, so that audits can run side by side, or go on after a kill.
    """

    def __init__(self, cache: str, maker: object) -> None:
        self._folder = files.join(cache, _name(ascii([__version__, maker]).encode()))
        self.warnings: list[Finding] = []

    def saved(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The keys and rows of each saving. What is damaged is passed over, to be made again."""
        for path in files.in_folder(self._folder):
            with contextlib.suppress(*_DAMAGE), files.open_file(path) as file:
                saving = np.load(file)
                yield saving["keys"], saving["rows"]

    def save(self, keys: np.ndarray, rows: np.ndarray) -> None:
        content = io.BytesIO()
        np.savez(content, keys=keys, rows=rows)
        try:
            with files.create(files.join(self._folder, f"{_name(keys.tobytes())}.npz")) as file:
                file.write(content.getbuffer())
        except OSError as error:
            message = f"The features could not be kept in {self._folder} ({error.strerror})."
            fix = "name another folder with --cache, or the next audit will compute them again."
            self.warnings = [Finding(Code.FEATURES_NOT_KEPT, message, fix)]


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
