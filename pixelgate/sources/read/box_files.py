"""Finds and reads the files that hold boxes, within the limits on their size."""

from __future__ import annotations

import collections
import contextlib
import heapq
import math
import posixpath
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.core.threads import map_reads
from pixelgate.schemas.pixels.turns import Size
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.text import decode, tidy

SPLIT_NAMES = {"train": "train", "eval": "val", "test": "test"}  # As detectors call them.
MAX_DEPTH = 100  # Of JSON and XML. COCO's own has five levels.
_MAX_MB_FOR_ONE_IMAGE = 16  # Some 50,000 of VOC's objects.
_SAMPLES = 4
_Result = TypeVar("_Result")


class BadFileError(Exception):
    """An image's own file cannot be used. The message completes "The file, which ..."."""


def ends_in(*suffixes: str) -> Callable[[str], bool]:
    return lambda name: name.lower().endswith(suffixes)


def by_folder(entries: Iterable[SurveyEntry]) -> dict[str, list[SurveyEntry]]:
    folders = collections.defaultdict(list)
    for entry in entries:
        folders[posixpath.dirname(entry.name)].append(entry)
    return folders


def has_any(entries: list[SurveyEntry], is_wanted: Callable[[SurveyEntry], object]) -> bool:
    """Tries only the largest few files and a few spread among the rest."""
    largest = heapq.nlargest(_SAMPLES, entries, key=lambda entry: entry.size)
    spread = entries[:: len(entries) // _SAMPLES + 1]
    return any(map(is_wanted, dict.fromkeys(largest + spread)))


def head(survey: Survey, entry: SurveyEntry, size: int = 4096) -> str:
    """The ASCII among a file's first bytes, which is alike in UTF-8, UTF-16 and older encodings."""
    try:
        content = files.read(survey.path(entry.name), size) if entry.size > 0 else b""
    except (PermissionError, FileNotFoundError):
        return ""
    return content.replace(b"\0", b"").decode("ascii", "ignore")


def map_files(
    read: Callable[[SurveyEntry], _Result], root: str, entries: Iterable[SurveyEntry]
) -> Iterator[_Result]:
    """Maps in order, in threads if the files must be downloaded."""
    return map_reads(read, entries, lambda entry: entry.size, lambda _: files.is_url(root))


def read_small(root: str, entry: SurveyEntry) -> bytes:
    """Reads the file of one image. Raises BadFileError."""
    if entry.size == files.UNREADABLE:
        raise BadFileError("is a link to nothing, or not a plain file")
    if entry.size > _MAX_MB_FOR_ONE_IMAGE << 20:
        raise BadFileError(f"is larger than the {_MAX_MB_FOR_ONE_IMAGE} MB allowed for one image")
    try:
        return files.read(files.join(root, entry.name))
    except (PermissionError, FileNotFoundError) as error:
        raise BadFileError(f"cannot be read ({error.strerror})") from None


def require_small_annotations(entry: SurveyEntry, options: ConvertOptions) -> None:
    if entry.size > options.max_annotation_mb << 20:
        raise DataError(
            f"{tidy(entry.name)} holds {entry.size / 2**20:,.1f} MB, and a file of annotations may "
            f"hold {options.max_annotation_mb:,}; raise --max-annotation-mb if there is memory "
            "for it."
        )


def read_list(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> str:
    require_small_annotations(entry, options)
    return decode(files.read(survey.path(entry.name)), entry.name, options.encoding).content


def split_of(file: str, images: Iterable[str]) -> str | None:
    """The split that a file's path gives its images, unless they lie in the folders of several."""
    is_named = len(splits.all_mentioned_in(posixpath.basename(file))) == 1
    present = set(map(splits.mentioned_in, {posixpath.dirname(image) for image in images}))
    return splits.mentioned_in(file) if is_named or len(present - {None}) < 2 else None


def as_number(value: object) -> float:
    """A value as a number, or NaN if it is none. Some tools write a decimal comma."""
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return math.nan


def as_numbers(values: Any) -> array[float]:
    """A list of numbers as an array, which is far smaller."""
    with contextlib.suppress(TypeError, OverflowError):
        return array("d", values)
    return array("d", map(as_number, values))


def is_set(mark: object) -> bool:
    return bool(mark) and str(mark).strip().lower() in ("1", "1.0", "true")


def as_size(stated_height: object, stated_width: object) -> Size | None:
    """The stated size, or None for the zero of a tool that could not open the image."""
    height, width = as_number(stated_height), as_number(stated_width)
    is_stated = 1 <= height < math.inf and 1 <= width < math.inf
    return (round(height), round(width)) if is_stated else None
