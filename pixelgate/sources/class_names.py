"""Reads the files that name a dataset's classes, such as labels.txt and label_map.pbtxt."""

from __future__ import annotations

import collections
import dataclasses
import functools
import json
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, message_factory, text_format

from pixelgate.core import files
from pixelgate.core.errors import DataError, Finding
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.text import decode_unless_unicode, tidy
from pixelgate.sources.yaml_text import load_yaml

_MAX_BYTES = 4 << 20  # The names of ImageNet's 21,841 classes take 1 MB.
_MOST_REPEATED = 0.05  # ImageNet has two cranes. More repeats than this are images' labels.

_FILE_NAME = re.compile(
    r"""
    .*\.names
    | (.*[._ -])? (labels|classes|categories|synsets?(_words)?) \.(txt|json|ya?ml)
    | (.*[._ -])? (
        (class|label|category)[_ -]?(names?|list|map(ping)?|index|indices)
        | (id|idx|cat|class|label)_?(2|to)_?(id|idx|name|class|label)
    ) ([._ -].*)? \.(txt|pbtxt|json|ya?ml|csv)
    | (class|label)\w*_map\.json
    | data(set)?\.ya?ml
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED_LINES = [
    re.compile(r"(?P<id>\d{1,9}) *(?P<mark>[:,;=\t ])\s*(?P<name>.+)"),
    re.compile(r"(?P<name>.*[^:,;=\s]) *(?P<mark>[:,;=\t ])\s*(?P<id>\d{1,9})"),
]
IMAGE_NAME = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp|p[bgp]m)\b", re.IGNORECASE)
# LabelMe's __ignore__ has the id -1. A first "name" or "label" may be a class.
_HEADING = re.compile(r"class(es)?|(class|label)[ _]?names?|labels|.*\w:|__ignore__", re.IGNORECASE)
_MACHINE_ID = re.compile(r"/[mg]/\w+|n\d{8}|\d*")  # Of Freebase or WordNet, or a bare number.
_BACKGROUND = re.compile(r"_*((unused[ _])?background|bg)_*|__none__", re.IGNORECASE)
_PLACEHOLDERS = ("???", "N/A")  # These hold the place of an id that is not in use.
_LIST_KEYS = ("names", "id2label", "label2id", "class_names", "classes", "labels", "categories")
_LABEL_MAP = """
    name: "pixelgate_label_map.proto" package: "pixelgate"
    message_type {
      name: "LabelMap"
      field { name: "item" number: 1 label: LABEL_REPEATED type_name: ".pixelgate.Item" }
    }
    message_type {
      name: "Item"
      field { name: "name" number: 1 label: LABEL_OPTIONAL type: TYPE_STRING }
      field { name: "id" number: 2 label: LABEL_OPTIONAL type: TYPE_INT32 }
      field { name: "display_name" number: 3 label: LABEL_OPTIONAL type: TYPE_STRING }
    }
"""

# Each class's id, or None where the file leaves that to its place in the list, and its name.
_Entries = Sequence[tuple[int | None, str]]


@dataclasses.dataclass(frozen=True)
class ClassNames:
    file: str
    by_id: dict[int, str]  # In the order of the ids. No two names are alike.
    is_numbered: bool  # Whether the file states the ids. If not, they are places from 0.
    warnings: Sequence[Finding] = ()  # Due only if the names are put to use.

    @classmethod
    def stated(
        cls, root: str, options: ConvertOptions, embedded: Sequence[ClassNames] = ()
    ) -> ClassNames | None:
        """The plan's list: a file under `root`, or one `embedded` in others. Raises DataError."""
        if not (name := options.class_list):
            return None
        found = next((each for each in embedded if each.file == name), None)
        is_there = files.is_file(files.join(root, name))
        if not found and is_there:
            found = read_class_names(root, name, options.encoding)
        if not found:
            fault = "does not list distinct names of classes" if is_there else "is not there"
            raise DataError(f"--class-list {name!r} {fault}; give a file's path within the source.")
        return found.from_first(options.first_id)

    def from_first(self, first_id: int | None) -> ClassNames:
        by_id = self.by_id if first_id is None else self.starting_at(first_id)
        return dataclasses.replace(self, by_id=by_id, is_numbered=True)

    def classes(self, used: Collection[int]) -> list[str]:
        """The classes in the order of their ids, less a name that only holds the place of 0."""
        return [x for id_, x in self.by_id.items() if id_ or id_ in used or not is_background(x)]

    def starting_at(self, first_id: int) -> dict[int, str]:
        shift = first_id - min(self.by_id)
        return {id_ + shift: name for id_, name in self.by_id.items()}


def distinct_names(names: Sequence[str]) -> dict[int, str]:
    """The names by id. Two classes of one name stay two, told apart by their ids."""
    return _told_apart(dict(enumerate(map(tidy, names))))


def _told_apart(names: Mapping[int, str]) -> dict[int, str]:
    uses = collections.Counter(names.values())
    return {
        id_: name if name and uses[name] == 1 else f"{name} ({id_})".strip()
        for id_, name in names.items()
    }


def is_background(name: str) -> bool:
    """Whether a name only holds the place of the id 0."""
    return _BACKGROUND.fullmatch(name) is not None


def is_machine_id(name: str) -> bool:
    return _MACHINE_ID.fullmatch(name) is not None


def is_class_list(name: str) -> bool:
    """Whether a file is called as class lists are. Its content may still be something else."""
    return _FILE_NAME.fullmatch(posixpath.basename(name)) is not None


def read_class_names(root: str, name: str, encoding: str | None = None) -> ClassNames | None:
    """Gives None for a file that holds anything else, such as a label for each image."""
    content = files.read(files.join(root, name), _MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        return None
    text = decode_unless_unicode(content, name, encoding)
    entries = _entries(text.content, name.lower())
    by_id = _by_id(entries)
    if not by_id:
        return None
    return ClassNames(name, by_id, entries[0][0] is not None, text.warnings)


def _entries(text: str, name: str) -> _Entries:
    try:
        if name.endswith(".json"):
            return _in_document(json.loads(text))
        if name.endswith((".yaml", ".yml")) or text.lstrip().startswith(("{", "[")):
            return _in_document(load_yaml(text))
        if name.endswith(".pbtxt") or re.search(r"^\s*item\s*:?\s*\{", text, re.MULTILINE):
            return _in_label_map(text)
    except (ValueError, RecursionError, text_format.ParseError):
        return []
    return _in_lines(_without_remarks([line for line in map(str.strip, text.splitlines()) if line]))


def _without_remarks(lines: Sequence[str]) -> Sequence[str]:
    """The lines without comments or a heading. Where all names start with #, they are tags."""
    lines = [line for line in lines if not line.startswith(("# ", "##", "//"))]
    lines = [line for line in lines if line == "#" or line[0] != "#"] or lines
    return lines[1:] if lines and _HEADING.fullmatch(lines[0]) else lines


def _by_id(entries: _Entries) -> dict[int, str]:
    """The names by id, or nothing unless the entries are fit to be classes."""
    names = {at if id_ is None else id_: tidy(name) for at, (id_, name) in enumerate(entries)}
    if len(names) < len(entries) or any(map(IMAGE_NAME.search, names.values())):
        return {}
    names = {id_: name for id_, name in sorted(names.items()) if name not in ("", *_PLACEHOLDERS)}
    repeats = len(names) - len(set(names.values()))
    return {} if repeats > _MOST_REPEATED * len(names) else _told_apart(names)


def _in_lines(lines: Sequence[str]) -> _Entries:
    for pattern in _NUMBERED_LINES:
        found = [pattern.fullmatch(line) for line in lines]
        rows = [row for row in found if row]
        has_heading = len(rows) > 1 and not found[0] and rows[0]["mark"] != " "
        if rows and len(rows) + has_heading == len(lines) and not _are_whole_names(rows):
            return [(int(row["id"]), row["name"].strip("\"',")) for row in rows]
    return [(None, line) for line in lines]


def _are_whole_names(rows: Sequence[re.Match[str]]) -> bool:
    """Whether the numbers are parts of names, as in "Grade 1" or "50 cents", and not ids."""
    if any(row["mark"] != " " or IMAGE_NAME.search(row["name"]) for row in rows):
        return False
    return len({row["name"] for row in rows}) == 1 or min(int(row["id"]) for row in rows) > 1


def _in_document(document: Any) -> _Entries:
    if isinstance(document, list):
        if all(isinstance(each, dict) for each in document):
            return _in_pairs([(each.get("id"), each.get("name")) for each in document])
        is_flat = all(isinstance(each, str) for each in document)
        return [(None, each) for each in document] if is_flat else []
    if not isinstance(document, dict):
        return []
    for key in _LIST_KEYS:
        if isinstance(document.get(key), list | dict):
            return _in_document(document[key])
    pairs = list(document.items())
    return _in_pairs(pairs) or _in_pairs([(id_, name) for name, id_ in pairs])


def _in_pairs(pairs: Sequence[tuple[Any, Any]]) -> _Entries:
    entries = []
    for id_, name in pairs:
        if isinstance(name, list) and name:  # Keras gives a synset, and then its name.
            name = name[-1]
        if not (isinstance(name, str) and isinstance(id_, int | str) and str(id_).isdecimal()):
            return []
        entries.append((int(id_), name))
    return entries


def _in_label_map(text: str) -> _Entries:
    label_map = text_format.Parse(text, _label_map_type()(), allow_unknown_field=True)
    return [(item.id, _readable_name(item)) for item in label_map.item]


def _readable_name(item: Any) -> str:
    return str((_MACHINE_ID.fullmatch(item.name) and item.display_name) or item.name)


@functools.cache
def _label_map_type() -> Any:
    """The message type with as much of the Object Detection API's label map as names classes."""
    description = text_format.Parse(_LABEL_MAP, descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([description])["pixelgate.LabelMap"]
