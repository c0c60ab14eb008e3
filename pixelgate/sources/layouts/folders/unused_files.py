"""Names the files that no reader used, where they may bear on labels or splits."""

from __future__ import annotations

import collections
import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.sources import splits, unread_formats
from pixelgate.sources.class_names import IMAGE_NAME
from pixelgate.sources.layouts.folders import names
from pixelgate.sources.survey import Survey
from pixelgate.sources.text import tidy

_MOST_LISTED, _MOST_SHOWN = 1000, 3
_HEAD_BYTES = 4096
_HARMLESS = re.compile(
    r"readme|licen[cs]e|copying|citation|changelog|requirements|submission|checksum|md5|sha\d+|\.pdf$"
)
_TELLING = re.compile(r"label|class|categor|annot|split|list|fold|attr|partition|truth|caption|box")
_COMPANION_SUFFIXES = (
    ".txt", ".json", ".xml", ".caption", ".cls", ".class", ".label", ".labels", ".tags", ".pts",
)  # fmt: skip
_ALONE = "they are read only as a source of their own, so name one as the source"
_AS_TABLE = "if they hold labels or splits, write those to a CSV table with the images' names"


class _Kind(NamedTuple):
    what: str
    fix: str


class Unused(NamedTuple):
    names: list[str]  # The first so many, of any kind.
    warnings: list[Finding]


_CLASS_LIST = _Kind(
    "Lists of classes",
    "a list names the numbers in a table of labels, if they fit it without doubt. Class folders "
    "keep their names, so rename them; to set the classes' order, give --schema",
)
_COMPANION = _Kind(
    "Captions or annotations named after images",
    f"of such files, only Pascal VOC's and YOLO's are read; {_AS_TABLE}. A caption in a table is "
    "kept with --keep-column",
)
_TABLE = _Kind(
    "Tables or lists",
    "a table is read if one of its columns names the images; then give --label-column, "
    "--split-column or --keep-column",
)
_BY_SUFFIX = {
    r"csv|tsv|jsonl|ndjson|xlsx?|ods": _TABLE,
    r"json|xml|ya?ml|pbtxt": _Kind("JSON, XML or YAML files in no form that is read", _AS_TABLE),
    r"np[yz]|pkl|pickle|p|parquet|idx\d-ubyte": _Kind(
        "Arrays, pickles or Parquet files", f"{_ALONE}; {_AS_TABLE}"
    ),
    r"tfrec(ords?)?|records?": _Kind("TFRecords", _ALONE),
    r"zip|tar|tgz|gz|bz2|xz": _Kind(
        "Archives or compressed files", "unpack them, to have them read"
    ),
}


def find_companions(survey: Survey) -> set[str]:
    """The files, in any folder, that are named as a.txt or a.jpg.json is after a.jpg."""
    by_stem = collections.defaultdict(list)
    for file in survey.others(*_COMPANION_SUFFIXES):
        stem = posixpath.splitext(file.base_name)[0]
        if not (names.is_plain_split(stem) or _HARMLESS.fullmatch(stem.lower())):
            by_stem[stem].append(file.name)
    return {
        name
        for image in (survey.images() if by_stem else ())
        for stem in (image.base_name, posixpath.splitext(image.base_name)[0])
        for name in by_stem.pop(stem, ())
    }


def find_unused(
    survey: Survey, used: Collection[str], companions: Collection[str], class_lists: Collection[str]
) -> Unused:
    """There is one warning for each kind of file."""
    listed: list[str] = []
    counts: collections.Counter[_Kind] = collections.Counter()
    first: dict[_Kind, list[str]] = collections.defaultdict(list)
    for _, name, size in survey.others():
        if name in used:
            continue
        kind = (
            _CLASS_LIST
            if name in class_lists
            else _COMPANION
            if name in companions
            else _kind(name)
        )
        if len(listed) < _MOST_LISTED:
            listed.append(tidy(name))
            if not kind and size > 0 and _lists_images(survey.path(name)):
                kind = _TABLE
        if kind:
            counts[kind] += 1
            if counts[kind] <= _MOST_SHOWN:
                first[kind].append(tidy(name))
    return Unused(listed, [_warning(kind, first[kind], count) for kind, count in counts.items()])


def _kind(name: str) -> _Kind | None:
    base = posixpath.basename(name).lower()
    if _HARMLESS.search(base):
        return None
    if unread := unread_formats.by_name(base):
        return _Kind(
            f"Files in a format that is not read ({unread.name.partition(' ')[2]})",
            f"{_AS_TABLE}; if they hold images, {unread.fix}",
        )
    for suffixes, kind in _BY_SUFFIX.items():
        if re.search(rf"[.-]({suffixes})(-\d+-of-\d+)?$", base):
            return kind
    is_text = base.endswith((".txt", ".lst", ".list", ".dat", ".data")) or "." not in base
    is_telling = _TELLING.search(base) or splits.mentioned_in(base)
    return _TABLE if is_text and is_telling else None


def _lists_images(path: str) -> bool:
    """Whether most of a file's first lines name an image, whatever the file is called."""
    if _HARMLESS.search(posixpath.basename(path).lower()):
        return False
    lines = files.read(path, _HEAD_BYTES).decode("ascii", "replace").splitlines()
    naming = sum(1 for line in lines if IMAGE_NAME.search(line))
    return naming > max(1, len(lines) / 2)


def _warning(kind: _Kind, first: list[str], count: int) -> Finding:
    more = f" and {count - len(first):,} more" if count > len(first) else ""
    message = f"{kind.what} were not used: {', '.join(map(repr, first))}{more}."
    return Finding(Code.UNUSED_FILES, message, f"{kind.fix}.", count, first[0])
