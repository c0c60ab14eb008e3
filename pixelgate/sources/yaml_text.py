"""Reads YAML from people's files."""

from __future__ import annotations

from typing import Any

from pixelgate.core.errors import cause_of
from pixelgate.core.lazy import lazy_module

yaml = lazy_module("yaml")

_MAX_EXPANSION = 100  # Aliases of aliases let a few lines stand for gigabytes.


def load_yaml(text: str) -> Any:
    """Makes nothing but strings, so that a class called "no" keeps its name. Raises ValueError."""
    try:
        document = yaml.load(text, yaml.BaseLoader)
        size = _size(document, {})
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except yaml.YAMLError as error:
        raise ValueError(cause_of(error)) from None
    if size > _MAX_EXPANSION * (len(text) + 1):
        raise ValueError(f"its aliases make it more than {_MAX_EXPANSION} times as long")
    return document


def _size(value: Any, known: dict[int, int]) -> int:
    """Roughly its length with every alias written out."""
    if not isinstance(value, list | dict):
        return len(value or "") + 1
    if id(value) not in known:
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(each, known) for each in parts)
    return known[id(value)]
