"""What can be said of a path or URL without touching it."""

from __future__ import annotations

import os
from typing import NamedTuple

PathLike = str | os.PathLike[str]

UNREADABLE = -1  # The size of a dangling link, a pipe or a device.
LOST_AND_FOUND = "lost+found"  # At the root of most Linux volumes, and only for root to read.
_SYSTEM_NAMES = frozenset(
    {
        "__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin",
        "system volume information", LOST_AND_FOUND,
    }
)  # fmt: skip


class FileInfo(NamedTuple):
    name: str  # Relative to the folder that was walked, with forward slashes.
    size: int
    modified: float
    changed: int = 0  # A local file's ctime, which a copy that keeps `modified` cannot keep.


def is_url(path: str) -> bool:
    return "://" in path


def is_bucket(url: str) -> bool:
    """Whether a URL names the root of a bucket, which is no object and has no parent."""
    return "/" not in url.partition("://")[2].rstrip("/")


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def absolute(path: PathLike) -> str:
    path = os.fspath(path)
    return path.rstrip("/") if is_url(path) else os.path.abspath(path)


def resolved(path: str) -> str:
    """An absolute path without links."""
    return path if is_url(path) else os.path.realpath(path)


def contains(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both must be resolved."""
    return join(path, "").startswith(join(folder, ""))


def relative(path: str, folder: str) -> str:
    """The name of a path below `folder`. Any other path stays as it is."""
    return path.removeprefix(join(folder, ""))


def is_junk(name: str) -> bool:
    """Whether a relative path is hidden or was left by an operating system."""
    is_hidden = name.startswith(".") or "/." in name
    return is_hidden or not _SYSTEM_NAMES.isdisjoint(name.lower().split("/"))
