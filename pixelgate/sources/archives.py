"""Unpacks a zip or tar file, within limits, into a scratch folder."""

from __future__ import annotations

import contextlib
import functools
import gzip
import io
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.sources.options import ConvertOptions

_ALWAYS_ALLOWED_BYTES = 1 << 28  # Small archives of plain drawings shrink without bound.
_BYTES_PER_MEMBER = 4096  # What even an empty file takes on disk.
_ZIP_UTF8_FLAG, _ZIP_PASSWORD_FLAG = 0x800, 0x1
_DAMAGE = (
    EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, gzip.BadGzipFile,
    NotImplementedError, UnicodeDecodeError,
)  # fmt: skip


class _Member(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]


def is_archive(path: str) -> bool:
    head = files.read(path, 512)
    return (
        head.startswith((b"PK\3\4", b"PK\5\6", b"\x1f\x8b", b"BZh", b"\xfd7zXZ"))
        or head[257:262] == b"ustar"
    )


def unpack(path: str, folder: str, options: ConvertOptions) -> None:
    """Writes only plain files, and only below `folder`."""
    allowed = max(_ALWAYS_ALLOWED_BYTES, options.max_expansion * files.info(path).size)
    read_members = _zip_members if files.read(path, 2) == b"PK" else _tar_members
    try:
        with files.open_file(path) as file, progress.bar("Unpacking", None, "files"):
            for member in read_members(file, _Budget(path, allowed)):
                destination = files.join(folder, _safe_name(path, member.name))
                with files.create(destination) as copy, member.open() as content:
                    shutil.copyfileobj(content, copy)
                progress.advance()
    except _DAMAGE as error:
        raise DataError(
            f"{path} is cut short, damaged, or no zip or tar file ({error}); fetch it again."
        ) from None
    except (IsADirectoryError, NotADirectoryError, FileExistsError):
        raise DataError(f"{path} has a file and a folder of the same name; rename one.") from None


class _Budget:
    def __init__(self, path: str, allowed: int) -> None:
        self.path, self._allowed, self._spent = path, allowed, 0

    def spend(self, size: int) -> None:
        self._spent += max(size, _BYTES_PER_MEMBER)
        if self._spent > self._allowed:
            raise DataError(
                f"{self.path} unpacks to more than {self._allowed:,} bytes; "
                "raise --max-expansion if that is expected."
            )


def _zip_members(file: IO[bytes], budget: _Budget) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as archive:
        entries = [
            entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))
        ]
        for entry in entries:  # zipfile never reads more than the size that an entry states.
            budget.spend(entry.file_size)
            if entry.flag_bits & _ZIP_PASSWORD_FLAG:
                raise DataError(f"{budget.path} needs a password; unpack it yourself first.")
        for entry in entries:
            name = entry.filename
            if not entry.flag_bits & _ZIP_UTF8_FLAG:
                with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                    name = name.encode("cp437").decode()
            is_link = stat.S_ISLNK(entry.external_attr >> 16)
            yield _Member(name, io.BytesIO if is_link else functools.partial(archive.open, entry))


def _tar_members(file: IO[bytes], budget: _Budget) -> Iterator[_Member]:
    with tarfile.open(fileobj=file) as archive:

        def content_of(entry: tarfile.TarInfo) -> IO[bytes]:
            # Links resolve within the archive. One that leads out of it becomes an empty file.
            try:
                content = archive.extractfile(entry)
            except (KeyError, RecursionError):
                content = None
            budget.spend(getattr(getattr(content, "raw", None), "size", 0))
            return content or io.BytesIO()

        for entry in archive:
            if not entry.isdir():
                yield _Member(entry.name, functools.partial(content_of, entry))
        # tarfile takes a cut or garbled header for the end, and never reaches gzip's checksum.
        stream: IO[bytes] = archive.fileobj  # type: ignore[assignment]
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it has no end marker")
        while padding := stream.read(1 << 20):
            budget.spend(len(padding))


def _safe_name(archive: str, name: str) -> str:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or "\0" in name:
        raise DataError(
            f"{archive} has a member, {name!r}, that leads outside it; remove that member."
        )
    return "/".join(parts)
