"""Reads a plan file. Each value is read by its option's type, so that a name stays text."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import os
import posixpath
import re
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from pixelgate.core import files
from pixelgate.core.errors import DataError, UsageError, cause_of, require
from pixelgate.core.options import Declaration, Option, options_of, typed
from pixelgate.schemas.datasets.manifest import PLAN_FOLDER
from pixelgate.sources.options import SOURCE, STORAGE, ConvertOptions
from pixelgate.sources.rules import NONE
from pixelgate.sources.text import decode

VERSION = 1
SECTIONS = (SOURCE, STORAGE, "train", "push")
_MOST_BYTES = 1 << 23  # Room for the names of 200,000 classes.
_MOST_DEPTH = 10
_NULLS = ("", "~", "null")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false"}
_QUOTE = "put single quotes round a glob, a pattern or a name with signs in it."
_Pairs = dict[str, tuple[yaml.Node, yaml.Node]]  # By name, a key and its value.


class PlanEntry(NamedTuple):
    section: str
    key: yaml.Node
    value: yaml.Node


class _Loader(yaml.BaseLoader):
    """Refuses aliases, with which a few lines stand for gigabytes, and tags.

    Either is mostly a glob that lacks its quotes, as in `*.png` or `!keep`.
    """

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if event.anchor or getattr(event, "tag", None):
            raise yaml.MarkedYAMLError("a plan has no aliases or tags", event.start_mark)
        if self._depth > _MOST_DEPTH:
            raise yaml.MarkedYAMLError("it is nested too deeply", event.start_mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class PlanFile:
    """A plan's text, and its entries by key. Every mistake in it raises UsageError."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = files.absolute(path)
        require(files.is_file(self.path), f"The plan {self.path} is not a file; check the path.")
        self.content = files.read(self.path, _MOST_BYTES + 1)
        require(len(self.content) <= _MOST_BYTES, f"{self.path} is too large to be a plan.")
        self.text = self._decoded()
        self.entries: dict[str, PlanEntry] = {}
        for name, entry in self._entries():
            if name in self.entries:
                raise self._mistake(entry.key, f"{name} is given twice; keep one.")
            self.entries[name] = entry

    def values(self, kind: type) -> dict[str, Any]:
        """What the file states of one class of options."""
        homes = {name: each.declared.section for name, each in options_of(kind).items()}
        found = {}
        for name, (section, key, node) in self.entries.items():
            if (home := homes.get(name)) and home != section:
                raise self._mistake(key, f"{name} belongs under `{home}:`.")
            if known := [each for each in homes if homes[each] == section]:
                self._require_known(key, name, known, f"under `{section}:`")
                found[name] = self._value(name, options_of(kind)[name], node)
        return {name: value for name, value in found.items() if value is not None}

    def comments(self) -> Iterator[tuple[str, str]]:
        """Each comment, with the key that it stands in, beside or above; "" after the last."""
        masked = list(self.text)
        for token in yaml.scan(self.text, yaml.BaseLoader):
            if isinstance(token, yaml.ScalarToken):
                start, end = token.start_mark.index, token.end_mark.index
                masked[start:end] = self.text[start:end].replace("#", " ")
        ends = [(_last_line(entry.value), name) for name, entry in self.entries.items()]
        for number, line in enumerate("".join(masked).split("\n")):
            if "#" in line:
                yield next((x for end, x in ends if end >= number), ""), line[line.index("#") :]

    def mistake_in(self, name: str, problem: str) -> UsageError:
        return self._mistake(self.entries[name].key, problem)

    def _mistake(self, at: yaml.Node, problem: str) -> UsageError:
        return UsageError(f"{self.path}, line {at.start_mark.line + 1}: {problem}")

    def _decoded(self) -> str:
        try:
            text = decode(self.content, self.path).content
        except DataError:
            raise UsageError(f"The plan {self.path} is not text; save it as UTF-8.") from None
        # YAML forbids the tabs of editors, and the no-break spaces of web pages.
        return re.sub("\r\n?", "\n", text).expandtabs(2).replace(":\xa0", ": ")

    def _document(self) -> yaml.Node | None:
        try:
            return yaml.compose(self.text, _Loader)
        except yaml.MarkedYAMLError as error:
            problem = ", ".join(filter(None, [error.context, error.problem]))
            marks = filter(None, [error.context_mark, error.problem_mark])
            lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
            raise UsageError(
                f"{self.path}, line {lines}: this cannot be read as YAML ({problem}). Indent "
                f"with spaces and no tabs, and {_QUOTE}"
            ) from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            problem = cause_of(error, first_line=True)
            raise UsageError(f"{self.path} is not YAML ({problem}); save it as UTF-8.") from None

    def _entries(self) -> Iterator[tuple[str, PlanEntry]]:
        """Each key with its entry. One of conversion may also stand outside its section."""
        document = self._document()
        require(document, f"The plan {self.path} is empty; write it again, or delete it.")
        top = self._pairs(document, _as_key)
        if "version" in top:
            key, value = top.pop("version")
            if self._value("version", Option(float, None, Declaration()), value) not in (None, 1):
                problem = f"this pixelgate reads `version: {VERSION}`; upgrade it for a newer plan."
                raise self._mistake(key, problem)
        homes = {x: each.declared.section for x, each in options_of(ConvertOptions).items()}
        for name, (key, body) in top.items():
            is_section = isinstance(body, yaml.MappingNode) or _word(body) in _NULLS
            if (home := homes.get(name)) and not (name in SECTIONS and is_section):
                yield name, PlanEntry(home, key, body)
                continue
            self._require_known(key, name, ["version", *SECTIONS], "at the top")
            for inner, pair in self._pairs(body, _as_key).items():
                yield inner, PlanEntry(name, *pair)

    def _pairs(self, node: yaml.Node | None, as_name: Callable[[str], str]) -> _Pairs:
        if node is None or _word(node) in (*_NULLS, "none"):
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise self._mistake(node, "expected `key: value`, with a space after the colon.")
        pairs = {}
        for key, value in node.value:
            if (name := as_name(self._text("a key", key))) in pairs:
                raise self._mistake(key, f"{name} is given twice; keep one.")
            pairs[name] = key, value
        return pairs

    def _require_known(self, key: yaml.Node, name: str, known: Collection[str], where: str) -> None:
        if name not in known:
            nearest = difflib.get_close_matches(name[:100], known, 1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            keys = f"The keys there are {', '.join(known)}."
            raise self._mistake(key, f"{key.value[:100]!r} is no key {where}.{hint} {keys}")

    def _value(self, name: str, option: Option, node: yaml.Node) -> Any:
        """A key's value, or None if it is left open."""
        declared, word = option.declared, _word(node)
        if word in _NULLS:
            return None
        if word in declared.words:
            return word
        if word == "none" and word not in declared.choices:
            return _nothing(option)
        value = typed(option, self._unchecked(name, option, node))
        if problem := declared.problem_with(value):
            raise self._mistake(node, f"{name} {problem}")
        return self._located(name, value, declared) if declared.is_path and value else value

    def _unchecked(self, name: str, option: Option, node: yaml.Node) -> Any:
        declared, is_list = option.declared, isinstance(node, yaml.SequenceNode)
        if option.item_type:
            if ", " in (_word(node) or ""):
                raise self._mistake(node, f"put the entries of {name} in brackets, as in [a, b].")
            items = node.value if is_list else [node]
            if option.item_type is str:
                return [self._text(f"an entry of {name}", each) for each in items]
            return [self._rule(name, option.item_type, each) for each in items]
        if typing.get_origin(option.type) is Mapping:
            pairs = self._pairs(node, str).items()
            texts = {key: self._text(f"{key!r} in {name}", value) for key, (_, value) in pairs}
            return {key: x.lower() for key, x in texts.items()} if declared.choices else texts
        # A flag gives a range, or several columns, with commas.
        is_joined = is_list and (declared.parse or name.endswith("_column"))
        text = ",".join(self._text(name, each) for each in (node.value if is_joined else [node]))
        with contextlib.suppress(ValueError, KeyError):
            if option.type is bool:
                return _SWITCHES[text.lower()]
            return (declared.parse or option.type)(text.lower() if declared.choices else text)
        noun = _NOUNS.get(option.type, "two rising numbers, such as [0, 1]")
        raise self._mistake(node, f"{name} must be {noun}, and not {text[:100]!r}.")

    def _rule(self, name: str, kind: type, node: yaml.Node) -> Any:
        """A rule. One value alone stands for its first field, such as a table's path."""
        options, fields = options_of(kind), {}
        is_bare = isinstance(node, yaml.ScalarNode)
        pairs = {next(iter(options)): (node, node)} if is_bare else self._pairs(node, _as_key)
        for field, (key, value) in pairs.items():
            self._require_known(key, field, options, f"in `{name}:`")
            fields[field] = self._value(field, options[field], value)
        for field, each in options.items():
            if each.default is dataclasses.MISSING and not fields.get(field):
                raise self._mistake(node, f"each entry of {name} needs its {field}.")
        return kind(**{field: value for field, value in fields.items() if value is not None})

    def _text(self, name: str, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._mistake(node, f"{name} must be one value; {_QUOTE}")
        return node.value

    def _located(self, name: str, path: str, declared: Declaration) -> str:
        """A path from the plan's folder. A file that is gone may have left its copy there."""
        folder = posixpath.dirname(self.path)
        try:
            place = path if files.is_url(path) else posixpath.join(folder, os.path.expanduser(path))
            place = files.resolved(place)
        except ValueError:
            raise self.mistake_in(name, f"{name} is no path.") from None
        if files.is_url(path) or files.is_file(place) or files.is_folder(place):
            return place
        if files.is_file(copy := files.join(folder, copy_name(name, path))):
            return copy
        return place if declared.section == SOURCE else path  # It may be a hub's name.


def copy_name(option: str, path: str) -> str:
    """Where a folder keeps its copy of the file that an option names."""
    return f"{PLAN_FOLDER}/{option}/{posixpath.basename(path.rstrip('/'))}"


def _as_key(text: str) -> str:
    """The key that a text means, which may be spelled as its flag is."""
    return re.sub(r"[-\s]", "_", text.strip().lstrip("-").lower())


def _word(node: yaml.Node) -> str | None:
    """A value that has no quotes, in lower case."""
    return node.value.lower() if isinstance(node, yaml.ScalarNode) and not node.style else None


def _nothing(option: Option) -> Any:
    """What `none` means: no entries, no such column or pattern, or else the default."""
    declared = option.declared
    if option.item_type:
        return ()
    is_of_reading = option.type is str and declared.section in (SOURCE, None)
    return NONE if is_of_reading and not (declared.is_path or declared.problem_with(NONE)) else None


def _last_line(node: yaml.Node) -> int:
    """An indented block's own end lies after the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return node.end_mark.line
