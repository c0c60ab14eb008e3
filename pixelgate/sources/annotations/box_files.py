"""Finds and reads the files that hold boxes, within the limits on their size."""

from __future__ import annotations

import collections
import heapq
import math
import posixpath
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.pixels.turns import Size
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames, is_class_list, read_class_names
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.text import decode, tidy

MAX_DEPTH = 100  # Of JSON and XML. COCO's own has five levels.
_MAX_MB_FOR_ONE_IMAGE = 16  # Some 50,000 of VOC's objects.
_SAMPLES = 4
_MAX_FRACTION = 1.5  # A box whose centre was given for its corner reaches this far.


class BadFileError(Exception):
    """An image's own file cannot be used. The message completes "The file, which ..."."""


def by_folder(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    folders = collections.defaultdict(list)
    for entry in entries:
        folders[posixpath.dirname(entry.name)].append(entry)
    return folders


def has_any(entries: list[Entry], is_wanted: Callable[[Entry], object]) -> bool:
    """Tries only the largest few files and a few spread among the rest."""
    largest = heapq.nlargest(_SAMPLES, entries, key=lambda entry: entry.size)
    spread = entries[:: len(entries) // _SAMPLES + 1]
    return any(map(is_wanted, dict.fromkeys(largest + spread)))


def head(survey: Survey, entry: Entry, size: int = 4096) -> str:
    """The ASCII among a file's first bytes, which is alike in UTF-8, UTF-16 and older encodings."""
    try:
        content = files.read(survey.path(entry.name), size) if entry.size > 0 else b""
    except (PermissionError, FileNotFoundError):
        return ""
    return content.replace(b"\0", b"").decode("ascii", "ignore")


def read_small(survey: Survey, entry: Entry) -> bytes:
    """Reads the file of one image. Raises BadFileError."""
    if entry.size == files.UNREADABLE:
        raise BadFileError("is a link to nothing, or not a plain file")
    if entry.size > _MAX_MB_FOR_ONE_IMAGE << 20:
        raise BadFileError(f"is larger than the {_MAX_MB_FOR_ONE_IMAGE} MB allowed for one image")
    try:
        return files.read(survey.path(entry.name))
    except (PermissionError, FileNotFoundError) as error:
        raise BadFileError(f"cannot be read ({error.strerror})") from None


def require_small(entry: Entry, options: ConvertOptions) -> None:
    if entry.size > options.max_annotation_mb << 20:
        raise DataError(
            f"{tidy(entry.name)} holds {entry.size / 2**20:,.1f} MB, and a file of annotations may "
            f"hold {options.max_annotation_mb:,}; raise --max-annotation-mb if there is memory "
            "for it."
        )


def read_list(survey: Survey, entry: Entry, options: ConvertOptions) -> str:
    require_small(entry, options)
    return decode(files.read(survey.path(entry.name)), entry.name, options.encoding).content


def class_lists(survey: Survey, options: ConvertOptions) -> Iterator[ClassNames]:
    for entry in survey.others():
        is_likely = entry.size > 0 and is_class_list(entry.name)
        if is_likely and (names := read_class_names(survey.root, entry.name, options.encoding)):
            yield names


def split_of(file: str, images: Iterable[str]) -> str | None:
    """The split that a file's path gives its images, unless they lie in the folders of several."""
    is_named = len(splits.all_mentioned_in(posixpath.basename(file))) == 1
    present = set(map(splits.mentioned_in, {posixpath.dirname(image) for image in images}))
    return splits.mentioned_in(file) if is_named or len(present - {None}) < 2 else None


def origin_of(names: Iterable[str]) -> str:
    """Some files or folders, for a message."""
    shown = [tidy(name) for name in names]
    return ", ".join(shown[:3]) + (f" and {len(shown) - 3:,} more" if len(shown) > 3 else "")


def as_number(value: object) -> float:
    """NaN for what is no number. Some tools write a decimal comma."""
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return math.nan


def is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"


def without_background(classes: Iterable[str], used: Container[str]) -> list[str]:
    """Lists of classes often start with the background, which is no class of boxes."""
    return [name for name in classes if name in used or not is_background(name)]


def as_size(height: float, width: float) -> Size | None:
    """Tools that could not open an image state its size as zero."""
    is_stated = 1 <= height < math.inf and 1 <= width < math.inf
    return (round(height), round(width)) if is_stated else None


def extent(points: Sequence[float]) -> tuple[float, float, float, float]:
    """The top, left, bottom and right of x, y, x, y and so on."""
    xs, ys = points[::2], points[1::2]
    return min(ys), min(xs), max(ys), max(xs)


def are_fractions(coordinates: Iterable[float]) -> bool:
    """Whether all of a source's coordinates are too small to be the pixels that they should be."""
    return 0 < max(filter(math.isfinite, coordinates), default=0) <= _MAX_FRACTION


def relative_boxes(origin: str) -> Finding:
    return Finding(
        Code.RELATIVE_BOXES,
        "No box reaches past the first pixel or so, so all coordinates were read as fractions of "
        "the images' sides.",
        "look at them with `pixelgate inspect --html`, or give them in pixels.",
        file=origin,
    )
