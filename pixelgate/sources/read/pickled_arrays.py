"""Finds the arrays among the containers of a pickle."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pixelgate.sources.text import as_name

_MOST_PARTS = 6  # Images and labels for each of three splits.


def arrays_of(value: Any, key: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each comes with its path of keys and places, such as "train/images" or "0/1"."""
    if isinstance(value, np.ndarray):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from arrays_of(item, _below(key, name))
    elif isinstance(value, list | tuple) and value:
        array = _as_array(value)
        if array.dtype != object:
            yield key, array
        elif len(value) <= _MOST_PARTS and all(map(_is_container, value)):
            for place, item in enumerate(value):
                yield from arrays_of(item, _below(key, place) if value[1:] else key)
        elif all(map(_is_labelled_image, value)):
            for place, column in enumerate(zip(*value, strict=True)):
                yield _below(key, place), _as_array(column)
        else:
            yield key, array


def _below(key: str, name: Any) -> str:
    text = as_name(name)
    return f"{key}/{text}" if key else text


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list | tuple | np.ndarray)


def _is_labelled_image(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], np.ndarray)


def _as_array(items: Sequence[Any]) -> np.ndarray:
    """The items as an array, which is one of objects if they differ in shape."""
    try:
        return np.array(items)
    except ValueError:
        return np.fromiter(items, object, len(items))
