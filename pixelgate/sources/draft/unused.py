"""The one report of the files, tables and columns from which a plan takes nothing."""

from __future__ import annotations

import collections
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core import files as storage
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits, unread_formats
from pixelgate.sources.class_names import IMAGE_NAME, is_class_list
from pixelgate.sources.draft.columns import Column, ColumnContent, ColumnProfile
from pixelgate.sources.guesses import Draft
from pixelgate.sources.rules import NONE
from pixelgate.sources.survey import Survey
from pixelgate.sources.text import tidy

_MOST_LISTED, _MOST_SHOWN, _MOST_COLUMNS = 1000, 3, 20
_HEAD_BYTES = 4096
_HARMLESS = re.compile(
    r"readme|licen[cs]e|copying|citation|changelog|requirements|submission|checksum|md5|sha\d+"
    r"|\.pdf$|^plan\.ya?ml$"
)
_OF_TABLES = re.compile(
    r"label|class|categor|annot|split|list|fold|attr|partition|truth|caption|box"
)
_OF_TARGETS = re.compile(r"label|annot|truth|box|mask|instances")
_COMPANION_SUFFIXES = (
    ".txt", ".json", ".xml", ".caption", ".cls", ".class", ".label", ".labels", ".tags", ".pts",
)  # fmt: skip
_ALONE = "they are read only as a source of their own, so name one as the source"
_AS_TABLE = "if they hold labels or splits, write those to a CSV table with the images' names"


class _UnusedKind(NamedTuple):
    what: str
    fix: str


_CLASS_LIST = _UnusedKind("Lists of classes", "to name numbered labels by one, give --class-list")
_COMPANION = _UnusedKind(
    "Captions or annotations named after images",
    f"name their format with --annotations; {_AS_TABLE}. A caption in a table is kept with "
    "--keep-column",
)
_TABLE = _UnusedKind(
    "Tables or lists",
    "a table is read if one of its columns names the images of a folder; then give --label-column, "
    "--split-column or --keep-column",
)
_BY_SUFFIX = {
    r"csv|tsv|jsonl|ndjson|xlsx?|ods": _TABLE,
    r"json|xml|ya?ml|pbtxt": _UnusedKind(
        "JSON, XML or YAML files in no form that is read", _AS_TABLE
    ),
    r"np[yz]|pkl|pickle|p|parquet|idx\d-ubyte": _UnusedKind(
        "Arrays, pickles or Parquet files", f"{_ALONE}; {_AS_TABLE}"
    ),
    r"tfrec(ords?)?|records?": _UnusedKind("TFRecords", _ALONE),
    r"zip|tar|tgz|gz|bz2|xz": _UnusedKind(
        "Archives or compressed files", "unpack them, to have them read"
    ),
}


class UnusedFiles(NamedTuple):
    names: list[str]  # The first so many, of any kind.
    warnings: list[Finding]  # One for each kind.
    may_hold_targets: list[str]  # The first few.


def find_companions(survey: Survey) -> set[str]:
    """The files, in any folder, that are named as a.txt or a.jpg.json is after a.jpg."""
    by_stem = collections.defaultdict(list)
    for file in survey.others(*_COMPANION_SUFFIXES):
        stem = posixpath.splitext(file.base_name)[0]
        if not (splits.is_plain_split(stem) or _HARMLESS.fullmatch(stem.lower())):
            by_stem[stem].append(file.name)
    return {
        name
        for image in (survey.images() if by_stem else ())
        for stem in (image.base_name, posixpath.splitext(image.base_name)[0])
        for name in by_stem.pop(stem, ())
    }


def files(root: str, names: Iterable[str], companions: Collection[str] = ()) -> UnusedFiles:
    found = UnusedFiles([], [], [])
    by_kind: dict[_UnusedKind, list[str]] = collections.defaultdict(list)
    counts: collections.Counter[_UnusedKind] = collections.Counter()
    for name in names:
        kind = _COMPANION if name in companions else _kind(name)
        if len(found.names) < _MOST_LISTED:
            found.names.append(tidy(name))
            is_of_images = kind is _COMPANION or _names_images(storage.join(root, name), kind)
            is_named_so = kind not in (None, _CLASS_LIST) and _OF_TARGETS.search(name.lower())
            if is_of_images or is_named_so:
                kind = kind or _TABLE
                found.may_hold_targets.append(tidy(name))
        if kind:
            counts[kind] += 1
            by_kind[kind] += [tidy(name)] * (counts[kind] <= _MOST_SHOWN)
    for kind, first in by_kind.items():
        more = f" and {counts[kind] - len(first):,} more" if counts[kind] > len(first) else ""
        message = f"{kind.what} were not used: {', '.join(map(repr, first))}{more}."
        found.warnings.append(
            Finding(Code.UNUSED_FILES, message, f"{kind.fix}.", counts[kind], first[0])
        )
    return found


def _kind(name: str) -> _UnusedKind | None:
    base = posixpath.basename(name).lower()
    if _HARMLESS.search(base):
        return None
    if is_class_list(name):
        return _CLASS_LIST
    if unread := unread_formats.by_name(base):
        return _UnusedKind(
            f"Files in a format that is not read ({unread.name.partition(' ')[2]})",
            f"{_AS_TABLE}; if they hold images, {unread.fix}",
        )
    for suffixes, kind in _BY_SUFFIX.items():
        if re.search(rf"[.-]({suffixes})(-\d+-of-\d+)?$", base):
            return kind
    is_text = base.endswith((".txt", ".lst", ".list", ".dat", ".data")) or "." not in base
    is_named_so = _OF_TABLES.search(base) or splits.mentioned_in(base)
    return _TABLE if is_text and is_named_so else None


def _names_images(path: str, kind: _UnusedKind | None) -> bool:
    """Whether a file starts as a document that names an image, or with lines that mostly do."""
    if _HARMLESS.search(posixpath.basename(path).lower()) or not storage.is_file(path):
        return False
    lines = storage.read(path, _HEAD_BYTES).decode("ascii", "replace").splitlines()
    naming = sum(1 for line in lines if IMAGE_NAME.search(line))
    is_document = kind and path.lower().endswith((".json", ".xml"))
    return naming > (0 if is_document else max(1, len(lines) / 2))


def require_none_with_targets(draft: Draft, names: Sequence[str]) -> None:
    """Refuses unused annotations where no target is left, unless the plan says there is none."""
    options = draft.stated
    has_no_labels = NONE in (options.label_column, options.label_pattern)
    if names and not (has_no_labels or options.annotations == "none"):
        raise DataError(
            f"The images have no targets, though {listed(names, 3)} may hold some that were not "
            "read. Name their format with --annotations, or a table's column with --label-column; "
            "to convert the images without targets, give --annotations none.",
            draft.warnings,
        )


def tables(reasons: Mapping[str, str]) -> Iterator[Finding]:
    """One warning for each reason, since a source may have a side file for every image."""
    by_reason = collections.defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(tidy(name))
    for reason, names in by_reason.items():
        yield Finding(
            Code.UNUSED_TABLE,
            f"No labels were taken from {listed(names, 3)}, since "
            f"{'it' if len(names) == 1 else 'each'} {reason}.",
            "if it holds labels, name their column with --label-column, and give each image's "
            "path. Other columns can be used with --keep-column, --group-column or --split-column.",
            len(names),
            names[0],
        )


def columns(
    profiles: Iterable[ColumnProfile], others: Sequence[str] = (), code: Code = Code.UNUSED_COLUMNS
) -> Iterator[Finding]:
    """Those that add something. `others` hold what no cell can, such as further pictures."""
    found: dict[str, Column] = {}
    file = None
    for profile in profiles:
        for column in profile.notable:
            varies = len(column.cells) > 1 or not profile.labels
            if varies and not profile.restates_labels(column):
                found.setdefault(column.title, column)
                file = file or profile.sheet.name
    titles = [
        f"{title!r} ({column.content})"
        if column.holds is ColumnContent.OTHER_FACTS
        else repr(title)
        for title, column in found.items()
    ] + list(map(repr, others))
    if not titles:
        return
    more = f" and {len(titles) - _MOST_COLUMNS:,} more" if len(titles) > _MOST_COLUMNS else ""
    message = f"These columns were not used: {', '.join(titles[:_MOST_COLUMNS])}{more}."
    fix = "store one with --keep-column, or take the labels from it with --label-column"
    if groups := [title for title, column in found.items() if column.may_group]:
        message += f" The values of {listed(groups)} repeat, as those of a group do."
        fix += f", or keep each group in one split with {shell_flag('--group-column', groups[0])}"
    yield Finding(code, message, f"{fix}.", len(titles), file)
