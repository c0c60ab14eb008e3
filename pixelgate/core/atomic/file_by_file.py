"""Replaces a folder that cannot be renamed: a prefix of an object store, or a mount point.

The new files are first written in full to a work folder. A journal then commits to them, and only
after that does the output change. So at every moment either the old copy or the new one is whole,
and a run that finds a journal finishes the exchange before it starts its own work.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Sequence

from pixelgate.core import files
from pixelgate.core.atomic.ownership import FolderKind, output_files, own_files
from pixelgate.core.errors import PixelgateError
from pixelgate.core.files import objects

_NEW = "new"
_JOURNAL = "outdated.json"  # Lists the old files that no new one replaces.


@contextlib.contextmanager
def replacing(out: str, work: str, kind: FolderKind) -> Iterator[str]:
    new, journal = files.join(work, _NEW), files.join(work, _JOURNAL)
    if files.is_file(journal):
        _finish(out, work, kind)
    own_files(out, kind)
    files.remove(new)
    try:
        if not files.is_url(new):
            os.makedirs(new)
        yield new
        outdated = set(own_files(out, kind)).difference(output_files(new))
        with files.create(journal, scratch=new) as file:
            file.write(json.dumps(sorted(outdated)).encode())
    except BaseException:
        # The first error is the one to report, and the next run clears what is left.
        with contextlib.suppress(OSError, PixelgateError):
            _clear(work)
        raise
    _finish(out, work, kind)


def recover(out: str, work: str, kind: FolderKind) -> None:
    """Finishes an exchange that release 0.2 began in `work`, if this user may read that."""
    with contextlib.suppress(PermissionError):
        if files.is_file(files.join(work, _JOURNAL)):
            if not files.is_file(files.join(out, kind.marker)):
                _exchange(out, work, kind)
            with contextlib.suppress(PixelgateError):
                _clear(work)


def _finish(out: str, work: str, kind: FolderKind) -> None:
    try:
        _exchange(out, work, kind)
    except (OSError, PixelgateError) as error:
        place = files.join(work, _NEW)
        where = f"is whole in {place}" if files.is_url(out) else f"is partly still in {place}"
        raise PixelgateError(
            f"{str(error).rstrip('.')}. So {out} may be incomplete. The new {kind.noun} {where}; "
            "run the command again, which first puts it in place."
        ) from error
    try:
        _clear(work)
    except (OSError, PixelgateError) as error:
        raise PixelgateError(
            f"{str(error).rstrip('.')}. The new {kind.noun} is whole in {out}, and the next run "
            f"removes {work}."
        ) from error


def _exchange(out: str, work: str, kind: FolderKind) -> None:
    """Moves the new files into place. It can be stopped anywhere and done again."""

    def turn(name: str) -> int:
        # Readers start from the marker or another top file, so those arrive last and leave first.
        return 2 if name == kind.marker else 0 if "/" in name else 1

    new = files.join(work, _NEW)
    waiting = sorted(output_files(new), key=turn)
    if kind.marker not in waiting:
        return
    outdated = json.loads(files.read(files.join(work, _JOURNAL)))
    leaving = sorted({*outdated, *waiting}.intersection(output_files(out)), key=turn, reverse=True)
    for _, names in itertools.groupby(leaving, turn):
        _delete(out, list(names))
    for name in waiting:
        _bring(files.join(new, name), files.join(out, name))


def _delete(out: str, names: Sequence[str]) -> None:
    paths = [files.join(out, name) for name in names]
    if files.is_url(out):
        objects.delete(paths)
        return
    for path in paths:
        # Through a link to a folder, it is the link that goes, and not the files that it leads to.
        while os.path.realpath(folder := os.path.dirname(path)) != folder:
            path = folder
        files.remove(path)
        with contextlib.suppress(OSError):
            os.removedirs(folder)  # Only while empty, which `out` is not: it holds the work folder.


def _bring(path: str, destination: str) -> None:
    if files.is_url(path):
        objects.copy(path, destination)
    else:
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        os.rename(path, destination)


def _clear(work: str) -> None:
    """The journal goes first, as it vouches for the rest. What WriteDataset keeps there stays."""
    files.remove(files.join(work, _JOURNAL))
    files.remove(files.join(work, _NEW))
    if not files.is_url(work):
        with contextlib.suppress(OSError):
            os.rmdir(work)
