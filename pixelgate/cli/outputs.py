"""The single files that commands write: pages, schemas and corrections."""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import re
from collections.abc import Iterator

from pixelgate.core import atomic, files
from pixelgate.core.errors import UsageError, require
from pixelgate.reports.seals import PAGE_SEAL, SCHEMA_SEAL
from pixelgate.schemas.datasets.manifest import DATASET_FOLDER
from pixelgate.schemas.records.tfrecord import is_record_file

_MOST_BYTES = 1 << 28  # More than any page or schema.
_PAGE_KIND = re.compile(
    r'<!doctype html>\n(?:.*\n){1,8}?<meta name="pixelgate-page" content="(.+)">'
)
_SCHEMA_TAG = 'tag: "pixelgate.format_version='

# The pages of release 0.1.0 have no checksum, so their first and last lines have to do.
_UNSEALED_PAGE = re.compile(
    r'<!doctype html>\n<html lang="en">\n<head>\n(?:<meta .*>\n){3}'
    r'<meta name="generator" content="pixelgate 0\.1\.0">\n<title>(.*)</title>\n'
    r"(?s:.*)<footer>pixelgate 0\.1\.0</footer>\n</body>\n</html>"
)
_UNSEALED_KINDS = {"What these records hold": "inspection.html", "Model report": "model.html"}


def write_output(path: str, content: str) -> None:
    """Writes a page or schema. It replaces only pixelgate's own, unedited file of that kind."""
    is_schema = not _PAGE_KIND.match(content) and _SCHEMA_TAG in content
    require_plain(path)
    if files.is_file(path):
        require(
            not _belongs_to_dataset(path),
            f"{path} is part of a dataset, so it is left as it is; name another file.",
        )
        require(
            _is_replaceable(path, content, is_schema),
            f"{path} exists, and is not an unedited {'schema' if is_schema else 'page'} that this "
            "command wrote, so it is left as it is; name another file, or delete it.",
        )
    _write(path, SCHEMA_SEAL.apply(content) if is_schema else content)


def write_corrections(path: str, content: str) -> None:
    """Replaces no other corrections, since a row that a reviewer deleted leaves no trace."""
    require_plain(path)
    if files.is_file(path):
        is_blank = not (files.info(path).size or is_record_file(path) or _belongs_to_dataset(path))
        require(
            is_blank or files.read(path, _MOST_BYTES) == content.encode(),
            f"{path} exists and may have been reviewed, so it is left as it is; name another file, "
            "or delete it.",
        )
    _write(path, content)


def require_plain(path: str) -> None:
    is_special = os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path))
    require(
        not is_special and not files.is_folder(path),
        f"{path} is a folder, a link or a device; name a plain file.",
    )


@contextlib.contextmanager
def naming_bad_place(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (*atomic.BAD_PLACE, errno.EEXIST):
            raise
        raise UsageError(f"{path} cannot be written ({error.strerror}); name another.") from None


def _write(path: str, content: str) -> None:
    with naming_bad_place(path):
        files.write(path, content)


def _belongs_to_dataset(path: str) -> bool:
    """`convert --schema` copies a schema with its checksum, so that proves nothing here."""
    folder, name = posixpath.split(files.absolute(path))
    return name in DATASET_FOLDER.patterns and files.is_file(
        files.join(folder, DATASET_FOLDER.marker)
    )


def _is_replaceable(path: str, content: str, is_schema: bool) -> bool:
    size = files.info(path).size
    if not size:  # Such as `mktemp` makes. But an empty shard belongs to its dataset.
        return not is_record_file(path)
    if size > _MOST_BYTES:
        return False
    old = files.read(path).decode(errors="replace")
    if old == content:
        return True
    if is_schema:
        return SCHEMA_SEAL.is_intact(old)
    kind = _PAGE_KIND.match(content)
    return kind is not None and kind[1] == _kind_of_unedited_page(old)


def _kind_of_unedited_page(text: str) -> str | None:
    if kind := _PAGE_KIND.match(text):
        return kind[1] if PAGE_SEAL.is_intact(text) else None
    unsealed = _UNSEALED_PAGE.fullmatch(text)
    return _UNSEALED_KINDS.get(unsealed[1]) if unsealed else None
