"""Finds, compares and copies the files of models, wherever they are stored."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator

from pixelgate.core import files
from pixelgate.core.errors import require

GRAPH_FILE = "saved_model.pb"
_CHUNK_BYTES = 1 << 24


def require_utf8(*paths: files.PathLike) -> None:
    """Refuses names that are not UTF-8, as TensorFlow and ML Metadata take no others."""
    for path in map(files.absolute, paths):
        for form in (path, path if files.is_url(path) else os.path.realpath(path)):
            shown = os.fsencode(form).decode(errors="backslashreplace")
            require(
                shown == os.fsencode(form).decode(errors="ignore"),
                f"The path {shown} is not UTF-8, which TensorFlow cannot open; rename it.",
            )


def version_names(folder: str) -> list[str]:
    """The entries that TensorFlow Serving takes for versions, oldest first."""
    if files.is_url(folder):
        names = {file.name.partition("/")[0] for file in files.walk(folder)}
    else:
        names = set(os.listdir(folder) if os.path.isdir(folder) else [])
    return sorted(filter(is_version_name, names), key=int)


def is_version_name(name: str) -> bool:
    return name.isascii() and name.isdecimal()


def digests(path: str) -> dict[str, str]:
    """A hash of each file by its name in the folder `path`. A single file has the name ""."""
    if files.is_file(path):
        return {"": file_digest(path)}
    return {name: file_digest(files.join(path, name)) for name in file_names(path)}


def copy_model(folder: str, destination: str) -> None:
    """The graph goes last, since servers take it for the sign that a model is whole."""
    for name in sorted(file_names(folder), key=lambda name: name == GRAPH_FILE):
        copy_file(files.join(folder, name), files.join(destination, name))


@contextlib.contextmanager
def local_copy(path: str) -> Iterator[str]:
    """A file or a model's folder where HDF5 and TensorFlow can open it.

    That is on this machine, and under a name that TensorFlow does not take for a glob.
    """
    if not files.is_url(path) and not set(path) & set("*?[\\"):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        if files.is_file(path):
            local = files.join(scratch, posixpath.basename(path))  # Keras goes by the suffix.
            copy_file(path, local)
            yield local
        else:
            copy_model(path, scratch)
            yield scratch


def file_names(folder: str) -> list[str]:
    found = files.walk(folder) if files.is_folder(folder) else []
    return [
        file.name
        for file in found
        if file.size != files.UNREADABLE and not files.is_junk(file.name)
    ]


def file_digest(path: str) -> str:
    digest = hashlib.sha256()
    with files.open_file(path) as file:
        for chunk in iter(functools.partial(file.read, _CHUNK_BYTES), b""):
            digest.update(chunk)
    return digest.hexdigest()


def copy_file(path: str, destination: str) -> None:
    with files.open_file(path) as original, files.create(destination) as copy:
        shutil.copyfileobj(original, copy, _CHUNK_BYTES)
