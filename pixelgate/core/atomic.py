"""Replaces an output folder all at once, and only one that pixelgate wrote."""

from __future__ import annotations

import contextlib
import dataclasses
import fnmatch
import os
from collections.abc import Callable, Iterator

from pixelgate.core import files, locks
from pixelgate.core.errors import UsageError, listed


@dataclasses.dataclass(frozen=True)
class FolderKind:
    """How to know a folder as ours."""

    noun: str
    marker: str  # A file that every whole folder has, and that mentions pixelgate.
    patterns: tuple[str, ...]  # All else that it may hold.
    # Given a whole folder and the names in it that fit `patterns`, says which of them its writer
    # did not put there.
    added_files: Callable[[str, list[str]], list[str]] | None = None


@contextlib.contextmanager
def replacing(out: str, kind: FolderKind) -> Iterator[str]:
    """Yields an empty folder that takes the place of `out` if the block succeeds."""
    out = out.rstrip("/") if files.is_url(out) else os.path.realpath(out)
    with (_replacing_objects if files.is_url(out) else _replacing_local)(out, kind) as staging:
        yield staging


def beside(out: str, purpose: str) -> str:
    """A hidden sibling of `out`: on the same file system, so that renames are atomic."""
    parent, name = os.path.split(out)
    return files.join(parent, f".{name}.pixelgate-{purpose}")


@contextlib.contextmanager
def _replacing_local(out: str, kind: FolderKind) -> Iterator[str]:
    work = beside(out, "work")
    new, old = files.join(work, "new"), files.join(work, "old")
    _refuse_foreign(out, kind)
    os.makedirs(work, exist_ok=True)
    with locks.exclusive(work, out):
        try:
            _restore(old, out)
            files.remove(old)
            files.remove(new)
            os.mkdir(new)
            yield new
            _refuse_foreign(out, kind)
            if os.path.exists(out):
                os.rename(out, old)
            os.rename(new, out)
        finally:
            _restore(old, out)
            files.remove(work)


def _restore(old: str, out: str) -> None:
    """Undoes a stop between the two renames."""
    if os.path.exists(old) and not os.path.exists(out):
        os.rename(old, out)


@contextlib.contextmanager
def _replacing_objects(out: str, kind: FolderKind) -> Iterator[str]:
    """Object stores cannot rename a folder, so the marker goes first and comes back last."""
    new, swapping = beside(out, "work"), beside(out, "swapping")
    _refuse_foreign(out, kind, needs_marker=not files.is_file(swapping))
    files.remove(new)
    try:
        yield new
        files.write(swapping, out)
        files.remove(files.join(out, kind.marker))
        files.remove(out)
        for file in sorted(files.walk(new), key=lambda file: file.name == kind.marker):
            files.move(files.join(new, file.name), files.join(out, file.name))
        files.remove(swapping)
    finally:
        files.remove(new)


def _refuse_foreign(out: str, kind: FolderKind, needs_marker: bool = True) -> None:
    if files.is_file(out):
        raise UsageError(f"{out} is a file; name a folder for the {kind.noun}.")
    names = [file.name for file in files.walk(out)] if files.is_folder(out) else []
    marked = kind.marker in names and b"pixelgate" in files.read(files.join(out, kind.marker))
    if marked or not needs_marker:
        fitting = [
            name for name in names if any(fnmatch.fnmatch(name, own) for own in kind.patterns)
        ]
        added = kind.added_files(out, fitting) if marked and kind.added_files else []
        ours = {kind.marker, *fitting}.difference(added)
        names = [
            name for name in names if name not in ours and os.path.basename(name) != ".DS_Store"
        ]
    if names:
        raise UsageError(
            f"{out} holds files that are not part of a pixelgate {kind.noun} "
            f"({listed(names, 3)}), so it is left as it is; name a new or empty folder."
        )
