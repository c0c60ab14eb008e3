"""Tells by its content what a source is."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import posixpath
from collections.abc import Sequence

from pixelgate.core import files
from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.records import tfrecord
from pixelgate.sources.layouts import archives, cifar
from pixelgate.sources.pictures import image_files
from pixelgate.sources.tables import label_files

# So many images settle the matter, without listing a million more.
_ENOUGH_IMAGES = 2000


class NoSourceError(DataError):
    """The source is missing, empty or of no known kind."""


@dataclasses.dataclass(frozen=True)
class Source:
    kind: str  # "cifar", "images", "records" or "archive".
    path: str  # A folder, but for an archive.
    record_files: Sequence[str] = ()


def recognise(path: str, shown_as: str | None = None) -> Source:
    """`shown_as` names the archive that `path` was unpacked from."""
    shown = shown_as or path
    if files.is_folder(path):
        return _recognise_folder(path, shown)
    if shown_as:
        raise NoSourceError(f"The source {shown} is empty.")
    if not files.is_file(path):
        if not any(character in path for character in "*?["):
            raise NoSourceError(f"The source {shown} does not exist.")
        found = tfrecord.find_shards(path)
        records = [*found.paths, *found.empty]
        return Source("records", posixpath.dirname(posixpath.commonprefix(records)), records)
    if tfrecord.is_record_file(path):
        return Source("records", posixpath.dirname(path), [path])
    if archives.is_archive(path):
        return Source("archive", path)
    if cifar.is_batch(path) or image_files.is_image(path, files.info(path).size):
        raise NoSourceError(
            f"The source {shown} is a single batch or image; name its folder instead."
        )
    raise NoSourceError(
        f"The source {shown} is not a folder, a zip or tar archive, or a TFRecord file."
    )


def _recognise_folder(folder: str, shown: str) -> Source:
    batches, records, packed = [], [], []
    images = seen = 0
    for file in files.walk(folder):
        seen += 1
        path = files.join(folder, file.name)
        if files.is_junk(file.name):
            continue
        if image_files.is_image(path, file.size):
            images += 1
        elif file.size == files.UNREADABLE or label_files.may_hold_labels(file.name):
            continue
        elif cifar.is_batch(path):
            batches.append(path)
        elif tfrecord.is_record_file(path):
            records.append(path)
        elif archives.is_archive(path):
            packed.append(path)
        if images >= _ENOUGH_IMAGES:
            break
    # One stray test.bin does not make CIFAR of an image folder.
    cifar_folders = set(map(posixpath.dirname, batches if len(batches) > 1 or not images else []))
    if len(cifar_folders) > 1:
        names = listed(sorted(os.path.basename(each) for each in cifar_folders))
        raise NoSourceError(
            f"The source {shown} holds several CIFAR sets ({names}); name one of them."
        )
    if cifar_folders:
        return Source("cifar", cifar_folders.pop())
    # A few previews beside the shards do not make an image folder.
    if records and images <= len(records) + 2:
        return Source("records", folder, records)
    if images:
        return Source("images", folder)
    if len(packed) == 1 and folder == shown:
        return Source("archive", packed[0])
    if packed:
        raise NoSourceError(f"The source {shown} holds only archives; name one, or unpack them.")
    if not seen:
        raise NoSourceError(f"The source {shown} is empty.")
    raise NoSourceError(f"The source {shown} holds no images, CIFAR batches or TFRecords.")


def fingerprint(path: str) -> str:
    """Changes when any file of a source is added, removed, renamed or rewritten."""
    digest = hashlib.sha256()
    listing = (
        files.walk(path)
        if files.is_folder(path)
        else (files.info(each) for each, _ in files.expand(path))
    )
    for file in listing:
        if not files.is_junk(file.name):
            digest.update(ascii(tuple(file)).encode())
    return digest.hexdigest()
