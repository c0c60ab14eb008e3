"""Tells the files that pixelgate wrote in a folder from those that someone added."""

from __future__ import annotations

import dataclasses
import fnmatch
import posixpath
from collections.abc import Callable

from pixelgate.core import files
from pixelgate.core.errors import DataError, UsageError, listed
from pixelgate.core.files.paths import LOST_AND_FOUND

WORK_INSIDE = ".pixelgate-work"  # The work folder of an output that can have none beside it.
_SIGNATURE = b'"pixelgate_format_version"'


@dataclasses.dataclass(frozen=True)
class FolderKind:
    """How to know a folder as ours."""

    noun: str
    marker: str  # A JSON file that every whole folder has, with the key pixelgate_format_version.
    patterns: tuple[str, ...]  # All else that it may hold. A star does not match a slash.
    # Given a whole folder and the names in it that fit `patterns`, says which of them its writer
    # did not put there.
    added_files: Callable[[str, list[str]], list[str]] | None = None


def own_files(out: str, kind: FolderKind) -> list[str]:
    """The files that replacing `out` will delete. Raises UsageError if it holds any others."""
    if files.is_file(out):
        raise UsageError(f"{out} is a file; name a folder for the {kind.noun}.")
    names = names_in(out)
    ours = {name for name in names if posixpath.basename(name) == ".DS_Store"}
    if kind.marker in names and _SIGNATURE in files.read(files.join(out, kind.marker)):
        fitting = [name for name in names if any(_fits(name, each) for each in kind.patterns)]
        added = kind.added_files(out, fitting) if kind.added_files else []
        ours |= {kind.marker, *fitting}.difference(added)
    if foreign := [name for name in names if name not in ours]:
        raise UsageError(
            f"{out} holds files that are not part of a pixelgate {kind.noun} "
            f"({listed(foreign, 3)}), so it is left as it is; name a new or empty folder."
        )
    return names


def names_in(out: str) -> list[str]:
    """All files of an output, but for those in the two folders that a replacement leaves alone."""
    try:
        found = list(files.walk(out)) if files.is_folder(out) else []
    except DataError as error:
        raise UsageError(error.message) from None
    return [
        file.name for file in found if file.name.split("/")[0] not in (WORK_INSIDE, LOST_AND_FOUND)
    ]


def _fits(name: str, pattern: str) -> bool:
    return name.count("/") == pattern.count("/") and fnmatch.fnmatchcase(name, pattern)
