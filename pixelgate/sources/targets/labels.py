"""Labels as sources give them, and the task and targets that they stand for."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.text import as_name, tidy

# A class's name, a number as text, or a list of names. Which it is, all labels decide together.
Label = str | tuple[str, ...]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SEPARATORS = ("|", ";", ",", " ")  # A list's own separator outranks those inside its names.
_LARGEST_TARGET = float(np.finfo(np.float32).max)


def as_label(value: Any) -> Label | None:
    """Of a Python or NumPy value. None for an empty one, and ValueError for what is no label."""
    if isinstance(value, np.ndarray):
        value = list(value) if value.ndim else value[()]
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(sorted(set(filter(None, map(_as_text, value)))))
    return _as_text(value)


def _as_text(value: Any) -> str | None:
    if isinstance(value, float | np.floating):
        if math.isnan(value):  # The empty cell of pandas.
            return None
        return str(int(value) if float(value).is_integer() else value)
    if isinstance(value, bytes):
        value = as_name(value)
    if isinstance(value, str | int | np.integer | np.bool_):
        return tidy(str(value)) or None
    if value is None:
        return None
    raise ValueError(f"{reprlib.repr(value)} is not a name or a number")


def task_of(labels: Iterable[Label]) -> TaskName:
    """Lists mean multilabel, fractions mean regress, and all else is a class."""
    are_numbers, has_fraction = True, False
    for label in labels:
        if isinstance(label, tuple) and len(label) != 1:
            return TaskName.MULTILABEL
        text = as_class(label)
        if are_numbers := are_numbers and bool(_NUMBER.fullmatch(text)):
            has_fraction = has_fraction or bool(float(text) % 1)
    return TaskName.REGRESS if are_numbers and has_fraction else TaskName.CLASSIFY


def as_class(label: Label) -> str:
    """Raises ValueError, whose message completes "The image ...", as `as_number` does."""
    if isinstance(label, str):
        return label
    if len(label) != 1:
        raise ValueError(f"has {len(label)} labels, not one, which needs --task multilabel")
    return label[0]


def as_number(label: Label) -> float:
    text = as_class(label)
    if not _NUMBER.fullmatch(text) or abs(float(text)) > _LARGEST_TARGET:
        raise ValueError(f"has the label {text!r}, which is no number that float32 holds")
    return float(text)


def separator_in(labels: Iterable[Label]) -> str | None:
    """What joins the names of a list that is written as one text."""
    texts = (label for label in labels if isinstance(label, str))
    found = {each for text in texts for each in _SEPARATORS if each in text}
    return next((each for each in _SEPARATORS if each in found), None)


def as_tuple(label: Label, separator: str | None) -> tuple[str, ...]:
    if isinstance(label, tuple):
        return label
    names = label.split(separator) if separator else [label]
    return tuple(sorted(set(filter(None, map(str.strip, names)))))


def doubts(classes: Mapping[str, int]) -> Iterator[Finding]:
    """Warns of classes that may be something else. `classes` holds the images of each."""
    separator = separator_in(classes)
    joined = [
        name
        for name in classes
        if len(parts := as_tuple(name, separator)) > 1 and all(each in classes for each in parts)
    ]
    if joined:
        yield Finding(
            Code.DOUBTFUL_CLASSES,
            f"Labels such as {listed(joined, 3)} look like lists, but each became one class.",
            "if an image can have several labels, give --task multilabel.",
            len(joined),
        )
