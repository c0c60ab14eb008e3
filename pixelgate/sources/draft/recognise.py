"""Tells by its content what a source is."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import posixpath
from collections.abc import Sequence

from pixelgate.core import files
from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.records import tfrecord
from pixelgate.sources import unread_formats
from pixelgate.sources.draft import cifar, folders, records
from pixelgate.sources.draft.arrays.layout import Arrays
from pixelgate.sources.draft.layout import Contents, Layout, NoSourceError, Source
from pixelgate.sources.draft.parquet import Parquet
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import is_image
from pixelgate.sources.read import archives
from pixelgate.sources.read.arrays import is_named_as_arrays
from pixelgate.sources.read.parquet import is_parquet
from pixelgate.sources.rules import matcher
from pixelgate.sources.tables.files import may_be_table
from pixelgate.sources.writing.outline import Written

__all__ = ["NoSourceError", "fingerprint", "recognise"]

# The first to recognise a source reads it, so the most particular come first.
LAYOUTS: tuple[type[Layout], ...] = (
    cifar.Cifar,
    records.Records,
    Parquet,
    Arrays,
    folders.ImageFolder,
)
# So many images settle the matter, without listing a million more.
_ENOUGH_IMAGES = 2000
_MOST_IDENTIFIED = 200  # Of the files of a source that cannot be read.
_IMAGELESS_PARQUET = unread_formats.UnreadFormat(
    "a Parquet table without image files in it",
    "name the folder that holds it and its images, or save its pixels with numpy.savez",
)


class Archive(Source):
    """A zip or tar file of a source in any layout."""

    kind = "archive"

    def write(self, job: Job) -> Written:
        unpacked, warnings = archives.unpack(self.path, job.workers.scratch, job.options)
        try:
            written = _recognise_folder(unpacked, self.path, job.options).write(job)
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


def recognise(path: str, options: ConvertOptions | None = None) -> Source:
    """The source at `path`. The options may state the format, and exclude files."""
    options = options or ConvertOptions()
    if files.is_folder(path):
        return _recognise_folder(path, path, options)
    if files.is_file(path):
        return _recognise_file(path)
    if any(character in path for character in "*?["):
        return _recognise_pattern(path, options)
    raise NoSourceError(f"The source {path} does not exist.")


def _recognise_file(path: str) -> Source:
    if layout := _layout_of(Contents(posixpath.dirname(path), path, 0, [path], is_picked=True)):
        return layout
    if found := _unread_format(path):
        raise NoSourceError(f"The source {path} is not read, as it is {found.name}; {found.fix}.")
    if archives.is_archive(path):
        return Archive(path)
    if cifar.is_batch(path) or is_image(path, files.info(path).size):
        raise NoSourceError(
            f"The source {path} is a single batch or image; name its folder instead."
        )
    raise NoSourceError(
        f"The source {path} is not a folder, a zip or tar archive, or a file of arrays, Parquet "
        "or TFRecords."
    )


def _recognise_pattern(pattern: str, options: ConvertOptions) -> Source:
    paths = [path for path, _ in files.expand(pattern)]
    folder = posixpath.dirname(posixpath.commonprefix(paths))
    contents = Contents(folder, pattern, 0, (), is_picked=True)
    is_excluded = matcher(options.exclude)

    def kept(some: Sequence[str]) -> list[str]:
        if left := [path for path in some if not is_excluded(contents.name_of(path))]:
            return left
        raise NoSourceError(f"--exclude leaves no file of the source {pattern}.")

    if paths and not any(map(tfrecord.is_record_file, paths)):
        contents = dataclasses.replace(contents, others=kept(paths))
        if layout := Parquet.recognise(contents) or Arrays.recognise(contents):
            return layout
    found = records.Records.matching(pattern)
    return dataclasses.replace(found, record_files=kept(found.record_files))


def _recognise_folder(folder: str, shown: str, options: ConvertOptions) -> Source:
    """A folder's source. `shown` is the folder, or the archive that it was unpacked from."""
    contents = _look_into(folder, shown, options)
    if layout := _layout_of(contents, options.format):
        return layout
    packed = [path for path in contents.others if _is_packed_source(path)]
    is_unpacked = folder != shown  # An archive inside another would escape the limit on size.
    if len(packed) == 1 and not is_unpacked:
        return Archive(packed[0])
    if options.format and not packed:
        raise NoSourceError(
            f"The source {shown} is not in the format {options.format!r}; correct the plan."
        )
    if packed:
        raise NoSourceError(f"The source {shown} holds only archives; name one, or unpack them.")
    raise _nothing_readable(contents)


def _is_packed_source(path: str) -> bool:
    """Whether it is an archive, and no file of NumPy or PyTorch, which are zip files too."""
    is_data = unread_formats.by_name(path) or is_named_as_arrays(path)
    return not is_data and archives.is_archive(path)


def _unread_format(path: str) -> unread_formats.UnreadFormat | None:
    if found := unread_formats.identify(path, archives.unpacked_head):
        return found
    return _IMAGELESS_PARQUET if is_parquet(path) else None


def _nothing_readable(contents: Contents) -> NoSourceError:
    """Names the format that most of the source's bytes are in, where that is a known one."""
    paths = contents.all_files[:_MOST_IDENTIFIED]
    by_format = collections.defaultdict(list)
    for path in paths:
        if found := _unread_format(path):
            by_format[found].append(path)
    if by_format:
        found = max(by_format, key=lambda each: _total_size(by_format[each]))
        return NoSourceError(
            f"The source {contents.shown} holds nothing that is read. "
            f"{contents.name_of(by_format[found][0])!r} is {found.name}; {found.fix}."
        )
    names = listed(map(contents.name_of, contents.all_files), 3)
    return NoSourceError(
        f"The source {contents.shown} holds no images, arrays, Parquet, CIFAR batches or TFRecords"
        + (f", only {names}." if names else ".")
    )


def _total_size(paths: Sequence[str]) -> int:
    return sum(files.info(path).size for path in paths)


def _layout_of(contents: Contents, kind: str | None = None) -> Layout | None:
    """Where the format is stated, no number of images outweighs its files."""
    if kind not in (None, folders.ImageFolder.kind):
        contents = dataclasses.replace(contents, images=0)
    layouts = (layout for layout in LAYOUTS if kind in (None, layout.kind))
    return next(filter(None, (layout.recognise(contents) for layout in layouts)), None)


def _look_into(folder: str, shown: str, options: ConvertOptions) -> Contents:
    is_excluded = matcher(options.exclude)
    images, image_folders, is_empty = 0, set(), True
    others: list[str] = []
    tables: list[str] = []
    # An empty archive unpacks to no folder at all.
    for file in files.walk(folder) if files.is_folder(folder) else ():
        is_empty = False
        path = files.join(folder, file.name)
        if files.is_junk(file.name) or is_excluded(file.name):
            continue
        if is_image(path, file.size):
            images += 1
            image_folders.add(posixpath.dirname(file.name))
        elif file.size != files.UNREADABLE:
            (tables if may_be_table(file.name) else others).append(path)
        if images >= _ENOUGH_IMAGES and options.format in (None, folders.ImageFolder.kind):
            break
    if is_empty:
        raise NoSourceError(f"The source {shown} is empty.")
    return Contents(folder, shown, images, others, tables, len(image_folders))


def fingerprint(path: str) -> str:
    """Changes when any file of a source is added, removed, renamed or rewritten."""
    digest = hashlib.sha256()
    listing = (
        files.walk(path)
        if files.is_folder(path)
        else (files.info(each) for each, _ in files.expand(recognise(path).inputs))
    )
    for file in listing:
        if not files.is_junk(file.name):
            digest.update(ascii(tuple(file)).encode())
    return digest.hexdigest()
