"""Labels as sources give them, and the task and targets that they stand for."""

from __future__ import annotations

import collections
import itertools
import math
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.text import as_name, tidy

# A class's name, a number as text, or a list of names. Which it is, all labels decide together.
Label = str | tuple[str, ...]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SEPARATORS = ("|", ";", ",", " ")  # A list's own separator outranks those inside its names.
_MISSING = {"nan", "na", "n/a", "#n/a", "<na>", "null", "none", "nil", "-", "?"}
# Among words, only as programs write an empty cell: "none" and "na" may be classes.
_EMPTY_CELLS = {"", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL"}
# Joiners shape some scripts and emoji, and so count within a word.
_INVISIBLE = re.compile(
    r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]|(?<!\S)[\u200c\u200d]+|[\u200c\u200d]+(?!\S)"
)
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_FRACTIONS_PER_WORD = 3  # With this many, the words are typos in a column of numbers.
_FEW_IMAGES = 10  # So few may well have a class each.
_MANY_NUMBERS = 16
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|INR|CHF|Rs\.?|kr\.?|zł)"
_AMOUNT = r"\d[\d.,' \xa0]*"
SHAPES = "boxes, points or run lengths"
_LOOKALIKES = {
    "prices": re.compile(rf"-?({_CURRENCY}\s?{_AMOUNT}|{_AMOUNT}{_CURRENCY})"),
    "percentages": re.compile(rf"-?{_AMOUNT}%"),
    "dates": re.compile(
        r"(\d{4}([-/.:])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d)([ T]\d.*)?"
    ),
    "numbers with separators of thousands": THOUSANDS,
    SHAPES: re.compile(
        r"[\[(]*-?[\d.]+([][(),;\s]+-?[\d.]+){3,}[\])\s]*|\[?\{.*:.*\}\]?|\[\[.*\]\]"
    ),
}
_SMALL_WORDS = {"a", "an", "the", "of", "in", "on", "at", "with", "is", "are", "and"}
_LARGEST_TARGET = float(np.finfo(np.float32).max)


def as_label(value: Any) -> Label | None:
    """A Python or NumPy value as a label, or None if empty. Raises ValueError if it is none."""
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


def names_in(label: Label | None) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label or ()


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def means_missing(text: str) -> bool:
    """Whether a text stands for no value, if it is found among numbers."""
    return text.casefold() in _MISSING


def is_placeholder(text: str) -> bool:
    """Whether a text stands for no label, if a whole split has it."""
    return text in ("-1", "-1.0") or means_missing(text)


def renamed(label: Label, new_names: Mapping[str, str]) -> Label:
    if isinstance(label, str):
        return new_names.get(label, label)
    return tuple(sorted({new_names.get(name, name) for name in label}))


def is_empty_cell(text: str) -> bool:
    """Whether a text stands for no value even among words."""
    return _visible(text) in _EMPTY_CELLS


def _visible(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", tidy(text)).split())


def one_spelling(labels: Iterable[Label], known: Collection[str]) -> Callable[[Label], Label]:
    """Gives the names that differ only invisibly one spelling. The `known` classes keep theirs."""
    alike = collections.defaultdict(set)
    for label in itertools.chain(labels, known):
        for name in names_in(label):
            alike[_visible(name)].add(name)
    new = {
        name: min(names.intersection(known), default=visible)
        for visible, names in alike.items()
        for name in (names.difference(known) if len(names) > 1 else ())
    }
    return lambda label: renamed(label, new)


def task_of(labels: Iterable[Label]) -> TaskName:
    """Lists mean multilabel, fractions mean regress, and all else is a class."""
    fractions = words = 0
    for label in labels:
        if isinstance(label, tuple) and len(label) != 1:
            return TaskName.MULTILABEL
        text = as_class(label)
        if is_number(text):
            fractions += bool(float(text) % 1)
        else:
            words += not means_missing(text)
    return TaskName.REGRESS if fractions > _FRACTIONS_PER_WORD * words else TaskName.CLASSIFY


def as_class(label: Label) -> str:
    """A label as one class. A ValueError's message completes "The image ..."."""
    if isinstance(label, str):
        return label
    if len(label) != 1:
        raise ValueError(f"has {len(label)} labels, not one, which needs --task multilabel")
    return label[0]


def as_unlisted_class(label: Label) -> str:
    """A label as one class, for a source that does not say which classes it has."""
    if is_empty_cell(text := as_class(label)):
        raise ValueError(
            f"has {text!r} in place of a label; if that is a class, give --task classify"
        )
    return text


def as_number(label: Label) -> float:
    text = as_class(label)
    if THOUSANDS.fullmatch(text):
        raise ValueError(f"has the label {text!r}, whose comma may mark thousands or decimals")
    if not is_number(text) or abs(float(text)) > _LARGEST_TARGET:
        raise ValueError(f"has the label {text!r}, which is no number that float32 holds")
    return float(text)


def refuse_codes(counts: Mapping[Label, int]) -> None:
    """Raises DataError for labels that recur, and that only as text are distinct: 1.1 and 1.10."""
    if len(counts) > sum(counts.values()) / 2:
        return
    first: dict[float, str] = {}
    for text in (each for each in counts if isinstance(each, str) and is_number(each)):
        if float(text) % 1 and first.setdefault(float(text), text) != text:
            raise unclear([first[float(text)], text], "numbers", TaskName.REGRESS)


def unclear(
    names: Iterable[str], kind: str, task: TaskName, other: TaskName = TaskName.CLASSIFY
) -> DataError:
    """The error for labels that suit two tasks. For `task` they are `kind`, such as "lists"."""
    return DataError(
        f"Labels such as {listed(names, 3)} may be {kind}. If they are, give --task {task}; if "
        f"not, give --task {other}."
    )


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


def lookalike(texts: Mapping[str, int]) -> str | None:
    """What most texts are, if not classes, such as "prices". `texts` holds the count of each."""
    for kind, pattern in _LOOKALIKES.items():
        if sum(1 for text in texts if pattern.fullmatch(text)) > len(texts) / 2:
            return kind
    return "captions" if _are_captions(texts) else None


def are_unique(texts: Mapping[str, int]) -> bool:
    """Whether nearly every image has a text of its own."""
    images = sum(texts.values())
    return images > _FEW_IMAGES and len(texts) > 0.9 * images


def doubts(classes: Mapping[str, int]) -> Iterator[Finding]:
    """Refuses labels that may be no classes. `classes` holds the count of each.

    Names whose words merely recur, as in "Apple scab" and "Apple healthy", are sound classes even
    if they could be lists, and get a warning.
    """
    names: Collection[str] = classes
    if kind := lookalike(classes) or (are_unique(classes) and "ids"):
        raise DataError(
            f"Labels such as {listed((name[:60] for name in names), 3)} look like {kind}. If they "
            "are classes, give --task classify; plain numbers suit --task regress, and lists "
            "--task multilabel. Otherwise name another --label-column, or none with "
            "--label-column '', and keep this one with --keep-column."
        )
    if names := _joined_lists(classes):
        separator = separator_in(classes)
        of_classes = [x for x in names if set(as_tuple(x, separator)) <= classes.keys()]
        if separator == "|" or len(of_classes) > sum(str(separator) in x for x in classes) / 2:
            raise unclear(names, "lists", TaskName.MULTILABEL)
        yield Finding(
            Code.DOUBTFUL_CLASSES,
            f"Labels such as {listed(names, 3)} look like lists, but each became one class.",
            "if they are, give --task multilabel. If not, say so with --task classify.",
            len(names),
        )
    elif are_quantities(classes):
        raise unclear(classes, "quantities", TaskName.REGRESS)


def _are_captions(texts: Mapping[str, int]) -> bool:
    """Whether texts are captions. Long names of classes repeat, and tags draw on few words."""
    sentences = [text for text in texts if text.count(" ") >= 3]
    if len(sentences) <= len(texts) / 2:
        return False
    sample = [set(text.lower().split()) for text in sentences[:1000]]
    are_prose = sum(1 for words in sample if words & _SMALL_WORDS) > len(sample) / 2
    are_varied = len(set().union(*sample)) > 2 * len(sample)
    seldom_repeat = len(texts) > sum(texts.values()) / 2
    are_long = sum(map(len, sample)) >= 7 * len(sample)
    return (are_prose and are_long) or (seldom_repeat and (are_prose or are_varied))


def _joined_lists(classes: Collection[str]) -> list[str]:
    """Names hold spaces and commas too, so those count only if their parts combine freely."""
    separator = separator_in(classes)
    parts = {name: as_tuple(name, separator) for name in classes}
    joined = [name for name in classes if len(parts[name]) > 1]
    are_ids = all(part.isdecimal() for each in parts.values() for part in each)
    if separator in ("|", ";") or are_ids:
        return joined
    uses = collections.Counter(part for each in parts.values() for part in each)
    recurring = [name for name in joined if all(uses[part] > 1 for part in parts[name])]
    vary_in_length = len({len(each) for each in parts.values()}) > 1
    if (vary_in_length or len(uses) <= len(joined)) and len(recurring) >= len(joined) / 3:
        return recurring
    return [name for name in recurring if all(part in classes for part in parts[name])]


def are_quantities(classes: Collection[str]) -> bool:
    """The ids of classes count up from 0 or 1, or are padded with zeros."""
    are_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes)
    return are_whole and _MANY_NUMBERS <= len(classes) < 0.9 * max(map(int, classes))
