"""File access for local paths and, through Beam's file systems, for URLs.

Local paths bypass Beam: importing it takes seconds, its globs misread brackets in names, and its
listing does not follow links.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from pixelgate.core.errors import DataError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

UNREADABLE = -1  # The size of a dangling link, a pipe or a device.
_READ_BUFFER = 1 << 16  # Python's own would cost a system call for each small record.
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


class FileInfo(NamedTuple):
    name: str  # Relative to the folder that was walked, with forward slashes.
    size: int
    modified: float


def is_url(path: str) -> bool:
    return "://" in path


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def absolute(path: PathLike) -> str:
    path = os.fspath(path)
    return path.rstrip("/") if is_url(path) else os.path.abspath(path)


def is_junk(name: str) -> bool:
    """Whether a relative path is hidden or was left by an operating system."""
    return any(part[:1] == "." or part.lower() in _SYSTEM_NAMES for part in name.split("/"))


def use_beam_options(beam_args: Sequence[str]) -> None:
    """Gives this process the endpoints and keys that Beam hands to its workers."""
    if beam_args:
        from apache_beam.options.pipeline_options import PipelineOptions

        _beam().set_options(PipelineOptions(list(beam_args)))


def is_file(path: str) -> bool:
    return bool(_beam().exists(path)) if is_url(path) else os.path.isfile(path)


def is_folder(path: str) -> bool:
    if is_url(path):
        return bool(_beam().match([join(path, "**")], [1])[0].metadata_list)
    return os.path.isdir(path)


def info(path: str) -> FileInfo:
    name = os.path.basename(path)
    if is_url(path):
        found = _beam().match([path])[0].metadata_list[0]
        return FileInfo(name, found.size_in_bytes, found.last_updated_in_seconds)
    status = os.stat(path)
    return FileInfo(name, status.st_size, status.st_mtime)


def open_file(path: str) -> IO[bytes]:
    if is_url(path):
        return _beam().open(path, compression_type="uncompressed")
    return open(path, "rb", buffering=_READ_BUFFER)


def read(path: str, size: int = -1) -> bytes:
    with open_file(path) as file:
        return file.read(size)


def read_range(path: str, offset: int, size: int) -> bytes:
    with open_file(path) as file:
        file.seek(offset)
        # Beam's buffer would fetch 16 MB for each small read.
        return getattr(file, "raw", file).read(size) if is_url(path) else file.read(size)


@contextlib.contextmanager
def create(path: str, scratch: str | None = None) -> Iterator[IO[bytes]]:
    """Opens a file for writing that appears whole or not at all, even if a retry races it.

    The unfinished file lies in `scratch`, or else beside `path`.
    """
    if is_url(path):
        with tempfile.TemporaryFile() as file:
            yield file
            if not file.tell():
                file.write(b"\n")  # Beam cannot write an empty object to S3.
            file.seek(0)
            with _beam().create(path, compression_type="uncompressed") as upload:
                shutil.copyfileobj(file, upload)
        return
    folder = os.path.dirname(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    unfinished = join(scratch or folder, f".{uuid.uuid4().hex}.tmp")
    try:
        with open(unfinished, "wb", buffering=1 << 20) as file:
            yield file
        os.replace(unfinished, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(unfinished)


def write(path: str, content: bytes | str) -> None:
    with create(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def move(path: str, destination: str) -> None:
    _beam().rename([path], [destination])


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_url(path):
        doomed = [path] if is_file(path) else [join(path, file.name) for file in walk(path)]
        if doomed:
            _beam().delete(doomed)
    elif os.path.isdir(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def walk(folder: str) -> Iterator[FileInfo]:
    """Yields every file below `folder` in a stable order, following links but not loops."""
    if not is_url(folder):
        yield from _walk_local(folder, "", ancestors=(os.path.realpath(folder),))
        return
    prefix = join(folder, "")
    for found in _beam().match([prefix + "**"])[0].metadata_list:
        if not found.path.endswith("/"):
            name = found.path[len(prefix) :]
            yield FileInfo(name, found.size_in_bytes, found.last_updated_in_seconds)


def _walk_local(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[FileInfo]:
    for name in sorted(os.listdir(folder)):
        path = join(folder, name)
        try:
            status = os.stat(path)
        except OSError:
            yield FileInfo(prefix + name, UNREADABLE, 0)
            continue
        if not stat.S_ISDIR(status.st_mode):
            size = status.st_size if stat.S_ISREG(status.st_mode) else UNREADABLE
            yield FileInfo(prefix + name, size, status.st_mtime)
            continue
        target = os.path.realpath(path)
        if not any(contains(target, ancestor) for ancestor in ancestors):
            yield from _walk_local(path, f"{prefix}{name}/", (*ancestors, target))


def contains(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both must be resolved."""
    return join(path, "").startswith(join(folder, ""))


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
    if is_url(pattern):
        return sorted(found.path for found in _beam().match([pattern])[0].metadata_list)
    folder, name = os.path.split(pattern)
    if os.path.isdir(folder):  # Brackets in a folder that exists are part of its name.
        pattern = os.path.join(glob.escape(folder), name)
    return sorted(glob.glob(pattern, recursive=True))


def _beam() -> Any:
    from apache_beam.io.filesystems import FileSystems

    return FileSystems
