"""Brings the labels of all tables to one spelling, and drops those that stand for none."""

from __future__ import annotations

import collections
import re
from collections.abc import Collection, Iterator, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.spelling import as_plain_numbers, respell
from pixelgate.sources.targets import labels as kinds
from pixelgate.sources.targets.labels import Label

_QUANTITIES = {"age", "count", "price", "score", "weight", "year", "years", "months"}
_PLURALS = {"labels", "tags", "classes", "categories", "genres", "attributes", "ids"}
_MANY_IMAGES = 10


def names_in(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


def drop_placeholders(labels: dict[int, Label], tests: Sequence[int]) -> None:
    """A test split whose every label is -1, "?" or an empty list has no labels."""
    given = {labels[key] for key in tests if key in labels}
    if len(given) == 1 and all(
        name in ("-1", "-1.0") or kinds.means_missing(name) for name in names_in(*given)
    ):
        for key in tests:
            labels.pop(key, None)


def doubt_of_test_labels(labels: dict[int, Label], tests: Sequence[int]) -> Iterator[Finding]:
    """Some tools want a label for every image, so people give a test split a dummy."""
    given = [labels[key] for key in tests if key in labels]
    if len(given) >= _MANY_IMAGES and len(set(given)) == 1 < len(set(labels.values())):
        yield Finding(
            Code.DOUBTFUL_CLASSES,
            f"All {len(given):,} test images have the label {given[0]!r}.",
            "if that only holds the place of a label, empty those cells.",
            len(given),
        )


def standardise(
    labels: dict[int, Label],
    headings: Sequence[str],
    known: Collection[str],
    options: ConvertOptions,
) -> tuple[tuple[str, ...], list[Finding]]:
    """Respells `labels` in place. Gives the classes of the one-hot `headings`, and warnings."""
    names = {name for label in labels.values() for name in names_in(label)}.union(headings)
    names -= _gaps(names).difference(headings, known)
    points, warnings = _decimal_points(names, options.task)
    spellings, merged = respell({points.get(name, name) for name in names}, known)
    final = {name: spellings[points.get(name, name)] for name in names}
    for key, label in list(labels.items()):
        if isinstance(label, tuple):
            labels[key] = tuple(sorted({final[name] for name in label if name in final}))
        elif label in final:
            labels[key] = final[label]
        elif options.task == TaskName.MULTILABEL:
            labels[key] = ()
        else:
            del labels[key]
    classes = tuple(dict.fromkeys(final[name] for name in headings if name in final))
    return classes, warnings if options.task == TaskName.REGRESS else [*warnings, *merged]


def _gaps(names: set[str]) -> set[str]:
    """Among numbers, "NaN" stands for no label. Among words, "none" may be a class."""
    gaps = set(filter(kinds.means_missing, names))
    are_numbers = gaps and all(map(kinds.is_number, names - gaps - as_plain_numbers(names).keys()))
    return gaps if are_numbers else set()


def _decimal_points(names: set[str], task: str | None) -> tuple[dict[str, str], list[Finding]]:
    """A label such as "1,2" is a fraction, unless 1 and 2 are labels too, as all such parts are."""
    points = as_plain_numbers(names) if task in (None, TaskName.REGRESS) else {}
    pairs = [name.split(",") for name in points if re.fullmatch(r"\d+,\d*[1-9]\d*", name)]
    if task or not pairs:
        return points, []
    if all(part in names for pair in pairs for part in pair):
        return {}, []
    parts = {part for pair in pairs for part in pair}
    are_ids = all(re.fullmatch(r"0|[1-9]\d{0,8}", part) for part in parts)
    may_be_lists = are_ids and all(int(first) < int(second) for first, second in pairs)
    warning = Finding(
        Code.GUESSED_COLUMN,
        f"Labels such as {listed(sorted(map(','.join, pairs)), 3)} were read as fractions.",
        "if they are lists, give --task multilabel. If they are fractions, give --task regress.",
    )
    return points, [warning] if may_be_lists else []


def doubts_from_heading(heading: str, labels: dict[int, Label]) -> Iterator[Finding]:
    """What a heading such as "age" or "tags" tells, where the labels alone raise no doubt."""
    words = set(splits.words_of(heading))
    if not words & (_QUANTITIES | _PLURALS):
        return
    texts = collections.Counter(label for label in labels.values() if isinstance(label, str))
    if not texts or kinds.task_of(texts) != TaskName.CLASSIFY or any(kinds.doubts(texts)):
        return
    if words & _QUANTITIES and len(texts) > 2 and all(map(kinds.is_number, texts)):
        yield kinds.doubt(texts, "quantities", "give --task regress")
    separator = kinds.separator_in(texts)
    parts = {text: kinds.as_tuple(text, separator) for text in texts}
    lists = [text for text, each in parts.items() if len(each) > 1 and texts.keys() & each]
    if words & _PLURALS and lists:
        yield kinds.doubt(lists, "lists", "give --task multilabel")
