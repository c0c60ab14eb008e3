"""Options that are declared once. Their flags, their checks and their keys in a plan follow."""

from __future__ import annotations

import dataclasses
import functools
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pixelgate.core.errors import listed, require

_Options = TypeVar("_Options", bound="Options")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Declaration:
    help: str = ""
    section: str | None = None  # Of a plan.
    metavar: str | None = None
    has_flag: bool = True
    is_path: bool = False  # A plan gives it from its own folder.
    words: Sequence[str] = ()  # What may stand in place of a path.
    choices: Sequence[str] = ()  # Of a mapping, those of its values.
    least: float | None = None
    most: float | None = None
    check: Callable[[Any], str | None] | None = None  # Gives what else is wrong with a value.
    parse: Callable[[str], Any] | None = None  # For text that the type alone cannot read.

    def problem_with(self, value: Any) -> str | None:
        """The end of a sentence that starts with the option's name, or None for a good value."""
        if value is None:
            return None
        chosen = value.values() if isinstance(value, Mapping) else [value]
        if self.choices and (wrong := [each for each in chosen if each not in self.choices]):
            return f"must be one of {', '.join(self.choices)}, and not {wrong[0]!r}."
        if self.most is not None and not self.least <= value <= self.most:
            return f"must be from {self.least} to {self.most}."
        if self.least is not None and not value >= self.least:
            return f"must be {self.least} or more."
        return self.check(value) if self.check else None


def option(section: str | None, default: Any, help: str, **declared: Any) -> Any:
    """A dataclass field with its `Declaration`."""
    metadata = {Declaration: Declaration(section=section, help=help, **declared)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, hash=False, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class Option(typing.NamedTuple):
    type: Any  # Without `| None`.
    default: Any
    declared: Declaration

    @property
    def item_type(self) -> Any:
        """That of a list's entries, or None if it is no list."""
        arguments = typing.get_args(self.type)
        return arguments[0] if arguments[-1:] == (...,) else None


def options_of(kind: Any) -> Mapping[str, Option]:
    """The fields of a dataclass by name, but for those that take no part in comparing two."""
    return _declared_in(kind)


@functools.cache
def _declared_in(kind: Any) -> Mapping[str, Option]:
    hints, found = typing.get_type_hints(kind), {}
    for field in dataclasses.fields(kind):
        hint = hints[field.name]
        if typing.get_origin(hint) in (types.UnionType, typing.Union):
            hint = typing.get_args(hint)[0]
        default = field.default_factory() if callable(field.default_factory) else field.default
        if field.compare:
            found[field.name] = Option(
                hint, default, field.metadata.get(Declaration, Declaration())
            )
    return found


class Options:
    """The base of a frozen dataclass whose fields are made by `option`."""

    _named: frozenset[str]

    def __new__(cls, **values: Any) -> Any:
        self = super().__new__(cls)
        is_copy = values.keys() == options_of(cls).keys()  # As `dataclasses.replace` makes.
        object.__setattr__(self, "_named", frozenset(() if is_copy else values))
        return self

    def __post_init__(self) -> None:
        for name, each in options_of(type(self)).items():
            object.__setattr__(self, name, value := typed(each, getattr(self, name)))
            problem = each.declared.problem_with(value)
            require(not problem, f"{flag(name) if each.declared.has_flag else name} {problem}")

    @classmethod
    def from_values(cls: type[_Options], values: Mapping[str, Any]) -> _Options:
        """The options for names and values from JSON, which no parser has checked."""
        known = options_of(cls)
        for name, value in values.items():
            require(name in known, f"{name!r} is no option; they are {listed(known, len(known))}.")
            kind = known[name].type
            if value is not None and kind in (int, float, bool):
                fits = type(value) is kind or (kind is float and type(value) is int)
                require(fits, f"{name} must be of the type {kind.__name__}, and not {value!r}.")
        return cls(**values)

    def stated(self) -> dict[str, Any]:
        """The values that are not the default, and those that were given although they are."""
        return {
            name: value
            for name, each in options_of(type(self)).items()
            if (value := getattr(self, name)) != each.default
            or (name in self._named and value not in (None, (), {}))
        }

    def stating(self: _Options, **values: Any) -> _Options:
        """A copy with these values. Unlike `dataclasses.replace`, it still knows what was given."""
        return type(self)(**self.stated() | values)


def typed(each: Option, value: Any) -> Any:
    """A value from JSON or from a program as its option holds it, such as a list as a tuple."""
    if value is None:
        return None
    if each.item_type:
        items = [value] if isinstance(value, str | os.PathLike) else value
        item = Option(each.item_type, None, each.declared)
        return tuple(typed(item, one) for one in items)
    if each.type is str:
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if typing.get_origin(each.type) is tuple:
        return tuple(map(float, value))
    if typing.get_origin(each.type) is Mapping:
        return {str(key): str(text) for key, text in value.items()}
    if dataclasses.is_dataclass(each.type) and isinstance(value, Mapping):
        inner = options_of(each.type)
        fields = {key: typed(inner[key], x) if key in inner else x for key, x in value.items()}
        return each.type(**fields)  # type: ignore[operator]
    return value


def as_json_value(value: Any) -> Any:
    """A value as JSON holds it. A nested rule leaves out its defaults."""
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        value = {x.name: own for x in fields if (own := getattr(value, x.name)) != x.default}
    if isinstance(value, Mapping):
        return {key: as_json_value(each) for key, each in value.items()}
    return list(map(as_json_value, value)) if isinstance(value, tuple | list) else value


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
