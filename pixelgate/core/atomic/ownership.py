"""The guard on every output: it replaces only what pixelgate wrote and nobody has changed since.

The proof is a checksum. A folder keeps those of its files in a hidden one. A single file ends with
its own, or has it in a hidden sibling if its format has no room for a comment.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import fnmatch
import hashlib
import json
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from pixelgate.core import files
from pixelgate.core.errors import DataError, UsageError, listed, require
from pixelgate.core.files.paths import LOST_AND_FOUND

WORK_INSIDE = ".pixelgate-work"  # The work folder of an output that can have none beside it.
CHECKSUMS_FILE = ".pixelgate-checksums"
# The errors that mean that the user named a place where nothing can be written.
BAD_PLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)
_SIGNATURE = b'"pixelgate_format_version"'
_CHECKSUM_DIGITS = 16
_CHUNK_BYTES = 1 << 24
_WRITING_SECONDS = 60  # A folder's last two files are written within this time.


@dataclasses.dataclass(frozen=True)
class FolderKind:
    noun: str
    marker: str  # A JSON file that every whole folder has, with the key pixelgate_format_version.
    patterns: tuple[str, ...]  # All else that it may hold. A star does not match a slash.
    # Files that are too large to be hashed again, or that hold a checksum of their own.
    unhashed: tuple[str, ...] = ()
    # Given a whole folder and the names in it that have no checksum, says which are not as written.
    # Those are the `unhashed`, or all in a folder of release 1 or 2.
    not_as_written: Callable[[str, list[str]], list[str]] = lambda folder, names: []
    # By a file's name, what reads it from a folder. If that fails, writing again is the cure.
    readers: Mapping[str, Callable[[str], object]] = dataclasses.field(default_factory=dict)
    carried_over: Collection[str] = ()  # The user's files that the new folder will hold too.


def own_files(out: str, kind: FolderKind) -> list[str]:
    """The files that replacing `out` will delete. Raises UsageError if one is not ours."""
    require(not files.is_file(out), f"{out} is a file; name a folder for the {kind.noun}.")
    names = output_files(out)
    at_risk = [
        name
        for name in names
        if name not in (CHECKSUMS_FILE, *kind.carried_over)
        and posixpath.basename(name) != ".DS_Store"
    ]
    is_marked = kind.marker in names and _SIGNATURE in files.read(files.join(out, kind.marker))
    patterns = (kind.marker, *kind.patterns) if is_marked else ()
    foreign = [name for name in at_risk if not _fits(name, patterns)]
    require(
        not foreign,
        f"{out} holds files that are not part of a pixelgate {kind.noun} "
        f"({listed(foreign, 3)}), so it is left as it is; name a new or empty folder.",
    )
    changed = _changed(out, at_risk, kind)
    require(
        not changed,
        f"{out} holds files that were added or changed since pixelgate wrote it "
        f"({listed(changed, 3)}), so it is left as it is; name a new or empty folder.",
    )
    return names


def record_checksums(staging: str, out: str, kind: FolderKind) -> None:
    """Writes the checksums of the folder that will replace `out`, less files carried over."""
    theirs = _changed(out, list(kind.carried_over), kind)
    checksums = {
        name: _checksum_of(files.join(staging, name))
        for name in sorted(output_files(staging))
        if name not in theirs and not _fits(name, kind.unhashed)
    }
    files.write(files.join(staging, CHECKSUMS_FILE), json.dumps(checksums, indent=1) + "\n")


def output_files(out: str) -> list[str]:
    """All files of an output, but for those in the two folders that a replacement leaves alone."""
    try:
        found = list(files.walk(out)) if files.is_folder(out) else []
    except DataError as error:
        raise UsageError(error.message) from None
    return [
        file.name for file in found if file.name.split("/")[0] not in (WORK_INSIDE, LOST_AND_FOUND)
    ]


def _changed(folder: str, names: list[str], kind: FolderKind) -> list[str]:
    if not names:
        return []
    unhashed = [name for name in names if _fits(name, kind.unhashed)]
    hashed = sorted(set(names).difference(unhashed))
    if (checksums := _load_checksums(folder)) is None:
        changed = {*kind.not_as_written(folder, names), *_saved_later(folder) & {*hashed}}
    else:
        changed = {*kind.not_as_written(folder, unhashed)}
        changed.update(x for x in hashed if checksums.get(x) != _checksum_of(files.join(folder, x)))
    return [name for name in sorted(changed) if not _is_damaged(folder, kind.readers.get(name))]


def _saved_later(folder: str) -> set[str]:
    """The newest file, if it is much newer than the rest. Without checksums, that shows an edit."""
    found = sorted((x.modified, x.name) for x in files.walk(folder) if not files.is_junk(x.name))
    is_later = len(found) > 1 and found[-1][0] - found[-2][0] > _WRITING_SECONDS
    return {found[-1][1]} if is_later else set()


def _load_checksums(folder: str) -> dict[str, str] | None:
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(files.read(files.join(folder, CHECKSUMS_FILE))))
    return None


def _is_damaged(folder: str, read: Callable[[str], object] | None) -> bool:
    try:
        if read:
            read(folder)
    except DataError:
        return True
    return False


def _fits(name: str, patterns: Iterable[str]) -> bool:
    return any(
        name.count("/") == each.count("/") and fnmatch.fnmatchcase(name, each) for each in patterns
    )


@dataclasses.dataclass(frozen=True)
class FileKind:
    noun: str  # Completes "... is not an unedited".
    # The file's last bytes, given the checksum of all before them. Without it, a sibling has that.
    ending: Callable[[str], bytes] | None = None
    mark: bytes = b""  # What its first lines hold, among kinds that end alike.
    # Knows a file as ours and unedited that has no checksum.
    is_known: Callable[[str], bool] = lambda path: False


def no_ending(checksum: str) -> bytes:
    """The ending of a kind that keeps no checksum, and is replaced only if it `is_known`."""
    return b""


class OutputFile:
    """A single file that the user named. Making one raises UsageError if it may not be written."""

    def __init__(self, path: str, kind: FileKind) -> None:
        self.path, self._kind = path, kind
        folder, name = posixpath.split(files.absolute(path))
        self._sibling = files.join(folder, f".{name}{CHECKSUMS_FILE}")
        self._require_replaceable()

    def write(self, chunks: Iterable[bytes]) -> None:
        """The file appears whole or not at all."""
        digest, ending = hashlib.sha256(), self._kind.ending
        with _naming_bad_place(self.path), files.create(self.path) as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
            checksum = digest.hexdigest()[:_CHECKSUM_DIGITS]
            self._require_replaceable()
            if ending:
                file.write(ending(checksum))
            else:  # With the old one, in case the file is not replaced after all.
                old = [_checksum_of(self.path)] if files.is_file(self.path) else []
                files.write(self._sibling, "\n".join([self._kind.noun, checksum, *old, ""]))

    def _require_replaceable(self) -> None:
        path = self.path
        is_special = os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path))
        require(
            not is_special and not files.is_folder(path),
            f"{path} is a folder, a link or a device; name a plain file.",
        )
        require(
            not files.is_file(path) or self._is_as_written(),
            f"{path} exists, and is not an unedited {self._kind.noun}, so it is left as it is; "
            "name another place, or delete it.",
        )

    def _is_as_written(self) -> bool:
        path, kind, size = self.path, self._kind, files.info(self.path).size
        if not size or kind.is_known(path):  # An empty file is such as `mktemp` makes.
            return True
        if kind.ending is None:
            noted = files.read(self._sibling).split(b"\n") if files.is_file(self._sibling) else []
            return noted[:1] == [kind.noun.encode()] and _checksum_of(path).encode() in noted
        length = len(kind.ending("0" * _CHECKSUM_DIGITS))
        return (
            size >= length > 0
            and kind.mark in files.read(path, _CHUNK_BYTES)
            and files.read_range(path, size - length, length)
            == kind.ending(_checksum_of(path, size - length))
        )


@contextlib.contextmanager
def _naming_bad_place(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (*BAD_PLACE, errno.EEXIST):
            raise
        raise UsageError(f"{path} cannot be written ({error.strerror}); name another.") from None


def _checksum_of(path: str, size: int | None = None) -> str:
    """The checksum of a file, or of its first `size` bytes."""
    digest, size = hashlib.sha256(), files.info(path).size if size is None else size
    with files.open_file(path) as file:
        for start in range(0, size, _CHUNK_BYTES):
            digest.update(file.read(min(_CHUNK_BYTES, size - start)))
    return digest.hexdigest()[:_CHECKSUM_DIGITS]
