"""Reads cells that hold a list, or a yes or no."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection

from pixelgate.sources.targets import labels

# The ends of whole numbers that were saved as floats, up to NumPy's 1.000000000000000000e+00.
_ENDS = ["", ",0", *(f".{'0' * n}{exponent}" for n in range(1, 19) for exponent in ("", "e+00"))]
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "+1", *(f"1{end}" for end in _ENDS)), True),
    **dict.fromkeys(("false", "no", *(no + end for no in ("0", "-1") for end in _ENDS)), False),
}
_BRACKETS = ("[]", "()", "{}")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def truth_of(cell: str) -> bool | None:
    return _TRUTHS.get(cell.lower())


def as_lists(cells: Collection[str], are_labels: bool = False) -> dict[str, tuple[str, ...]]:
    """The names in each of a column's distinct cells, if it is a column of lists of names.

    Lists of numbers may be boxes or points instead, unless they surely `are_labels`.
    """
    lists = {cell: items for cell in cells if (items := _items(cell)) is not None}
    bare = [cell for cell in cells if cell not in lists]
    if not lists or any(cell[0] + cell[-1] in _BRACKETS for cell in bare):
        return {}
    if bare and not any(map(_QUOTED.search, lists)) and all(len(v) == 1 for v in lists.values()):
        return {}  # A class such as "[unknown]".
    lengths = set(map(len, lists.values()))
    every = {item for each in lists.values() for item in each}
    if not bare and len(lengths) == 1 and min(lengths) > 1 and every <= _TRUTHS.keys():
        return {cell: _places_of_ones(each) for cell, each in lists.items()}
    if every and not are_labels and all(map(labels.is_number, every)):
        are_fours = all(length % 4 == 0 for length in lengths)
        if are_fours or any(float(item) % 1 for item in every):
            return {}
    names = {cell: tuple(sorted(set(filter(None, each)))) for cell, each in lists.items()}
    return names | {cell: (cell,) for cell in bare}


def _places_of_ones(vector: list[str]) -> tuple[str, ...]:
    return tuple(sorted(str(place) for place, item in enumerate(vector) if truth_of(item)))


def _items(cell: str) -> list[str] | None:
    """Of a flat list as JSON, Python, NumPy or a person writes it."""
    if cell[0] + cell[-1] not in _BRACKETS:
        return None
    with contextlib.suppress(ValueError, RecursionError):
        values = json.loads(cell)
        if isinstance(values, dict) or any(isinstance(each, list | dict) for each in values):
            return None
        return [str(each).strip() for each in values if each is not None]
    inside = cell[1:-1]
    unquoted = _QUOTED.sub("", inside)
    if re.search(r"[][{}:]", unquoted):
        return None
    if not unquoted.strip(", \n"):
        return [(single or double).strip() for single, double in _QUOTED.findall(inside)]
    are_numbers = all(map(labels.is_number, inside.split()))
    return [each.strip(" '\"") for each in inside.split(None if are_numbers else ",")]
