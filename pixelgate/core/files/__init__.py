"""File access that works alike for local paths, the URLs of an object store, and packs."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from pixelgate.core.errors import DataError
from pixelgate.core.files import local_files, objects, packs
from pixelgate.core.files.paths import (
    UNREADABLE,
    FileInfo,
    PathLike,
    absolute,
    contains,
    is_junk,
    is_url,
    join,
    relative,
    resolved,
)
from pixelgate.core.files.stores import use_beam_options

__all__ = [
    "UNREADABLE", "FileInfo", "PathLike", "Paths", "absolute", "contains", "create", "expand",
    "in_folder", "info", "is_file", "is_folder", "is_junk", "is_url", "join", "open_file", "read",
    "read_range", "relative", "remove", "resolved", "use_beam_options", "walk", "watching", "write",
]  # fmt: skip

Paths = PathLike | Iterable[PathLike]

_watchers: list[Callable[[str], None]] = []


@contextlib.contextmanager
def watching(watcher: Callable[[str], None]) -> Iterator[None]:
    """Calls `watcher` with each file that this process is about to read, or folder to walk."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def is_file(path: str) -> bool:
    return _home(path).is_file(path)


def is_folder(path: str) -> bool:
    return _home(path).is_folder(path)


def info(path: str) -> FileInfo:
    return _home(path).info(path)


def open_file(path: str) -> IO[bytes]:
    return _read_from(path).open_file(path)


def read(path: str, size: int = -1) -> bytes:
    return read_range(path, 0, size)


def read_range(path: str, offset: int, size: int) -> bytes:
    return _read_from(path).read_range(path, offset, size)


def create(path: str, scratch: str | None = None) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Opens a file for writing that appears whole or not at all, even if a retry races it.

    The unfinished file lies in `scratch`, or else beside `path`.
    """
    return _home(path).create(path, scratch)


def write(path: str, content: bytes | str) -> None:
    with create(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    _home(path).remove(path)


def walk(folder: str) -> Iterator[FileInfo]:
    """Yields every file below `folder` in a stable order, following links but not loops.

    A folder that cannot be read raises DataError, unless it is junk: then it is UNREADABLE.
    """
    return _read_from(folder).walk(folder)


def in_folder(folder: str) -> list[str]:
    """The paths of the files that lie directly in a folder, without junk."""
    found = sorted(_home(folder).matching(folder, "*"))
    return [path for path in found if not is_junk(posixpath.basename(path)) and is_file(path)]


def expand(paths: Paths) -> Iterator[tuple[str, bool]]:
    """Yields the files that files, folders and globs stand for, and whether each was named.

    A file that was only found inside a folder is not "named", so callers may pass over it.
    """
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        pattern = os.fspath(given)
        matches = [pattern] if is_file(pattern) or is_folder(pattern) else _glob(pattern)
        if not matches:
            raise DataError(f"{pattern} does not exist or matches no file; check the path.")
        for path in matches:
            if is_file(path):
                yield path, True
            else:
                for file in walk(path):
                    if file.size != UNREADABLE and not is_junk(file.name):
                        yield join(path, file.name), False


def _glob(pattern: str) -> list[str]:
    """Brackets, stars and question marks in a folder that exists are part of its name."""
    folder = posixpath.dirname(pattern)
    while any(sign in folder for sign in "*?[") and not is_folder(folder):
        folder = posixpath.dirname(folder)
    rest = pattern.removeprefix(folder).lstrip("/")
    return sorted(_home(pattern).matching(folder, rest))


def _read_from(path: str) -> Any:
    for watcher in _watchers:
        watcher(path)
    return _home(path)


def _home(path: str) -> Any:
    if packs.is_packed(path):
        return packs
    return objects if is_url(path) else local_files
