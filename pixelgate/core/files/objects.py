"""The operations of `files` on the URLs of an object store."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from pixelgate.core.files import object_cache
from pixelgate.core.files.paths import FileInfo, is_bucket, join
from pixelgate.core.files.stores import RangeReader, reaching

_FIRST_STEP, _LARGEST_STEP = 1 << 16, 1 << 24


def is_file(url: str) -> bool:
    with reaching(url, "read") as store:
        return not is_bucket(url) and not url.endswith("/") and store.exists(url)


def is_folder(url: str) -> bool:
    with reaching(url, "listed") as store:
        return any(store.starting_with(join(url, "")))


def info(url: str) -> FileInfo:
    with reaching(url, "read") as store:
        return store.info(url)._replace(name=posixpath.basename(url))


def open_file(url: str) -> IO[bytes]:
    return io.BufferedReader(_Stream(_reader(url), info(url).size))


def read_range(url: str, offset: int, size: int) -> bytes:
    return _reader(url)(offset, size) if size else b""


@contextlib.contextmanager
def create(url: str, scratch: str | None) -> Iterator[IO[bytes]]:
    """Needs no `scratch`, as an upload appears only when it ends."""
    with tempfile.TemporaryFile() as file:
        yield file
        if not file.tell():
            file.write(b"\n")  # Beam cannot write an empty object to S3.
        file.seek(0)
        object_cache.forget(url)
        with reaching(url, "written") as store, store.writer(url) as upload:
            shutil.copyfileobj(file, upload)
        file.seek(0)
        object_cache.keep(url, file)


def copy(url: str, destination: str) -> None:
    """Copies within a store, without a download."""
    object_cache.forget(destination)
    with reaching(destination, "written") as store:
        store.copy(url, destination)


def remove(url: str) -> None:
    delete([url] if is_file(url) else [join(url, file.name) for file in walk(url)])


def delete(urls: Sequence[str]) -> None:
    """Deletes objects of one store, in no particular order."""
    for url in urls:
        object_cache.forget(url)
    if urls:
        with reaching(urls[0], "deleted") as store:
            store.delete(urls)


def matching(folder: str, pattern: str) -> list[str]:
    """A pattern that matches a folder stands for the files in it, as on a local disk."""
    prefix, literal_start = join(folder, ""), re.split(r"[*?[]", pattern)[0]
    with reaching(folder, "listed") as store:
        is_match = store.compile_glob(pattern.rstrip("/")).match
        found = set()
        for file in store.starting_with(prefix + literal_start):
            parts = file.name.removeprefix(prefix).split("/")
            # The file itself, or else the nearest of its folders.
            names = ("/".join(parts[:depth]) for depth in range(len(parts), 0, -1))
            if parts[-1] and (name := next(filter(is_match, names), None)):
                found.add(prefix + name)
    return list(found)


def walk(folder: str) -> Iterator[FileInfo]:
    prefix = join(folder, "")
    with reaching(folder, "listed") as store:
        listing = list(store.starting_with(prefix))
    for file in listing:
        if not file.name.endswith("/"):  # Web consoles make such objects to show empty folders.
            yield file._replace(name=file.name.removeprefix(prefix))


def _reader(url: str) -> RangeReader:
    """Connects only once the cache lacks something."""
    connected: RangeReader | None = None

    def download(offset: int, size: int) -> bytes:
        nonlocal connected
        with reaching(url, "read") as store:
            connected = connected or store.reader(url)
            return connected(offset, size)

    return lambda offset, size: object_cache.read(url, offset, size, download)


class _Stream(io.RawIOBase):
    """Reads ahead in steps that double while reading goes straight on, and start over at a seek.

    So a long read takes few requests, and a short one downloads little.
    """

    def __init__(self, read: RangeReader, size: int) -> None:
        self._read, self._size = read, size
        self._position = self._chunk_start = 0
        self._chunk = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        inside = self._position - self._chunk_start
        if not 0 <= inside < len(self._chunk):
            goes_on = inside == len(self._chunk)
            step = max(_FIRST_STEP, len(buffer), 2 * len(self._chunk) if goes_on else 0)
            self._chunk = self._read(self._position, min(step, _LARGEST_STEP))
            self._chunk_start, inside = self._position, 0
        content = self._chunk[inside : inside + len(buffer)]
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
