"""Writes a plan's text, and keeps what the user added to the plan that it replaces."""

from __future__ import annotations

import collections
import hashlib
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from pixelgate.core.escaping import one_line
from pixelgate.core.options import as_json_value
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.sources.plan.parsing import SECTIONS, VERSION, PlanFile
from pixelgate.sources.rules import NONE

_HEADER = (
    "# How pixelgate reads a source. Correct any value, or delete a key to have it drafted again.",
    "# Use it with --plan FILE; flags override it. In an output folder, `source` applies unasked.",
)
_GUESS, _COUNT, _CHECKSUM = _OWN_COMMENTS = ("# Guess: ", "# | ", "# pixelgate checksum ")
_WIDTH = 100
_MOST_COUNTED = 1000  # Classes. dataset.json has the counts of all.
_PLAIN = re.compile(r"[^\W\d][\w./-]*( [\w./-]+)*")
_SPECIAL_WORDS = ("none", "null", "true", "false", "yes", "no", "on", "off", "y", "n")


class Setting(NamedTuple):
    section: str
    value: Any
    reason: str | None = None  # For a guess.


class CarriedOver(NamedTuple):
    """What passes from an earlier file to the new one."""

    file: PlanFile
    entries: Sequence[str]  # Keys of sections that this command does not use, which stay as typed.
    unapplied: Sequence[str]  # Keys that stay as comments.


def render(
    settings: Mapping[str, Setting], manifest: Manifest, carried: CarriedOver | None = None
) -> str:
    comments = _users_comments(carried) if carried else {}
    bodies: dict[str, list[str]] = collections.defaultdict(list)
    for name, (section, value, reason) in settings.items():
        bodies[section] += [*comments.pop(name, ()), *_reason(reason), *_entry(name, value)]
    if carried:
        for name in carried.entries:
            section = carried.file.entries[name].section
            bodies[section] += [*comments.pop(name, ()), _as_typed(carried.file, name)]
    lines = [*_HEADER, f"version: {VERSION}"]
    for section in filter(bodies.get, SECTIONS):
        lines += [f"{section}:", *(f"  {line}" for line in bodies[section])]
    lines += [line for rest in comments.values() for line in rest]
    body = "\n".join([*lines, "", *_counts(manifest), ""])
    # A file that holds the user's edits stays theirs, and so gets no checksum.
    return body if carried and not is_unedited(carried.file.text) else body + _ending(body)


def is_unedited(text: str) -> bool:
    body = text.rpartition(_CHECKSUM)[0]
    return text == body + _ending(body)


def _ending(body: str) -> str:
    return f"{_CHECKSUM}{hashlib.sha256(body.encode(errors='replace')).hexdigest()[:16]}\n"


def _users_comments(carried: CarriedOver) -> dict[str, list[str]]:
    by_key = collections.defaultdict(list)
    for name, comment in carried.file.comments():
        if comment.rstrip() not in _HEADER and not comment.startswith(_OWN_COMMENTS):
            by_key[name].append(one_line(comment.rstrip()))
    for name in carried.unapplied:
        section = carried.file.entries[name].section
        by_key[name].append(
            one_line(f"# Not applied, under `{section}:` {_as_typed(carried.file, name)}")
        )
    return by_key


def _as_typed(file: PlanFile, name: str) -> str:
    """An entry on one line. Its type is not known here, so what had no quotes gets none."""
    node = file.entries[name].value
    is_bare = isinstance(node, yaml.ScalarNode) and not node.style and node.value.isprintable()
    return f"{_scalar(name)}: {node.value if is_bare else _in_brackets(node)}"


def _in_brackets(node: yaml.Node) -> str:
    if isinstance(node, yaml.MappingNode):
        return "{" + ", ".join(": ".join(map(_in_brackets, pair)) for pair in node.value) + "}"
    if isinstance(node, yaml.SequenceNode):
        return f"[{', '.join(map(_in_brackets, node.value))}]"
    return _scalar(node.value)


def _reason(reason: str | None) -> list[str]:
    lines = textwrap.wrap(_comment(reason or ""), _WIDTH - 15, break_on_hyphens=False)
    return [_GUESS + line for line in lines]


def _entry(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, tuple) and any(hasattr(each, "reason") for each in value):
        yield f"{name}:"
        for rule in value:
            yield from (f"  {line}" for line in _reason(rule.reason))
            fields = {key: x for key, x in as_json_value(rule).items() if key != "reason"}
            first, *rest = (line for key, x in fields.items() for line in _entry(key, x))
            yield from [f"  - {first}", *(f"    {line}" for line in rest)]
    elif isinstance(value, Mapping):
        items = [f"{_scalar(key)}: {_scalar(each)}" for key, each in value.items()]
        yield from _collection(name, items, "{}")
    elif isinstance(value, tuple | list):
        yield from _collection(name, list(map(_scalar, value)), "[]")
    elif value == NONE or (name, value) == ("annotations", "none"):
        yield f"{name}: none"
    else:
        yield f"{name}: {_scalar(value)}"


def _collection(name: str, items: Sequence[str], brackets: str) -> Iterator[str]:
    """A list or a mapping, on as few lines as hold it."""
    line = f"{name}: {brackets[0]}"
    for number, item in enumerate(items):
        if number and len(line) + len(item) > _WIDTH - 8:
            yield f"{line},"
            line = f"  {item}"
        else:
            line += f", {item}" if number else item
    yield line + brackets[1]


def _scalar(value: Any) -> str:
    """A value as YAML, with quotes wherever any reader might take text for something else."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _SPECIAL_WORDS:
        return value
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _comment(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def count_rows(manifest: Manifest) -> list[list[str]]:
    """A table of each class's images in each split. Counts that need decoding are left out."""
    counts = manifest.class_counts
    is_counted = any(any(by_class.values()) for by_class in counts.values())
    names = manifest.classes[:_MOST_COUNTED] if is_counted else ()
    return [
        ["images", *manifest.splits],
        *([name, *(f"{counts[split][name]:,}" for split in manifest.splits)] for name in names),
        ["(all)", *(f"{size:,}" for size in manifest.splits.values())],
    ]


def _counts(manifest: Manifest) -> Iterator[str]:
    rows = [list(map(_comment, row)) for row in count_rows(manifest)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield _COUNT + "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
