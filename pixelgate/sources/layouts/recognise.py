"""Tells by its content what a source is."""

from __future__ import annotations

import dataclasses
import hashlib
import posixpath

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.sources.job import Job
from pixelgate.sources.layouts import archives, cifar, folders, foreign
from pixelgate.sources.layouts.base import Contents, Layout, NoSourceError, Source
from pixelgate.sources.pictures import image_files
from pixelgate.sources.tables.facts import may_be_table
from pixelgate.sources.writing.outline import Written

__all__ = ["NoSourceError", "fingerprint", "recognise"]

# The first to recognise a source reads it, so the most particular come first.
LAYOUTS: tuple[type[Layout], ...] = (
    cifar.Cifar,
    foreign.Records,
    folders.ImageFolder,
)
# So many images settle the matter, without listing a million more.
_ENOUGH_IMAGES = 2000


class Archive(Source):
    """A zip or tar file of a source in any layout."""

    kind = "archive"

    def write(self, job: Job) -> Written:
        unpacked = files.join(job.workers.scratch, "unpacked")
        warnings = archives.unpack(self.path, unpacked, job.options)
        try:
            written = _recognise_folder(unpacked, shown=self.path).write(job)
        except DataError as error:
            raise self._naming_archive(error, unpacked) from None
        return written.with_warnings([*warnings, *written.outline.warnings])

    def _naming_archive(self, error: DataError, unpacked: str) -> DataError:
        """Errors name the user's archive, not the scratch folder that is about to vanish."""
        findings = [
            dataclasses.replace(each, file=each.file and each.file.replace(unpacked, self.path))
            for each in error.findings
        ]
        return type(error)(error.message.replace(unpacked, self.path), findings, error.details)


def recognise(path: str) -> Source:
    if files.is_folder(path):
        return _recognise_folder(path, shown=path)
    if files.is_file(path):
        return _recognise_file(path)
    if any(character in path for character in "*?["):
        return foreign.Records.matching(path)
    raise NoSourceError(f"The source {path} does not exist.")


def _recognise_file(path: str) -> Source:
    if layout := _layout_of(Contents(posixpath.dirname(path), path, 0, [path], is_one_file=True)):
        return layout
    if archives.is_archive(path):
        return Archive(path)
    if cifar.is_batch(path) or image_files.is_image(path, files.info(path).size):
        raise NoSourceError(
            f"The source {path} is a single batch or image; name its folder instead."
        )
    raise NoSourceError(
        f"The source {path} is not a folder, a zip or tar archive, or a TFRecord file."
    )


def _recognise_folder(folder: str, shown: str) -> Source:
    """`shown` is the folder, or the archive that it was unpacked from."""
    contents = _look_into(folder, shown)
    if layout := _layout_of(contents):
        return layout
    packed = list(filter(archives.is_archive, contents.others))
    is_unpacked = folder != shown  # An archive inside another would escape the limit on size.
    if len(packed) == 1 and not is_unpacked:
        return Archive(packed[0])
    if packed:
        raise NoSourceError(f"The source {shown} holds only archives; name one, or unpack them.")
    raise NoSourceError(f"The source {shown} holds no images, CIFAR batches or TFRecords.")


def _layout_of(contents: Contents) -> Layout | None:
    return next(filter(None, (layout.recognise(contents) for layout in LAYOUTS)), None)


def _look_into(folder: str, shown: str) -> Contents:
    images, others, is_empty = 0, [], True
    # An empty archive unpacks to no folder at all.
    for file in files.walk(folder) if files.is_folder(folder) else ():
        is_empty = False
        path = files.join(folder, file.name)
        if files.is_junk(file.name):
            continue
        if image_files.is_image(path, file.size):
            images += 1
        elif file.size != files.UNREADABLE and not may_be_table(file.name):
            others.append(path)
        if images >= _ENOUGH_IMAGES:
            break
    if is_empty:
        raise NoSourceError(f"The source {shown} is empty.")
    return Contents(folder, shown, images, others)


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
