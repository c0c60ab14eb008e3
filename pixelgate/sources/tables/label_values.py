"""Brings the labels of all tables to one spelling, and drops those that stand for none."""

from __future__ import annotations

import collections
import re
from collections.abc import Collection, Iterator, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.spelling import as_plain_numbers, respell
from pixelgate.sources.targets import labels as kinds
from pixelgate.sources.targets.labels import Label, names_in

_QUANTITIES = {"age", "count", "price", "score", "weight", "year", "years", "months"}
_PLURALS = {"labels", "tags", "classes", "categories", "genres", "attributes", "ids"}
_KINDS = {"class", "category", "diagnosis", "code"}
_MANY_IMAGES = 10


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
    # Elsewhere, planning rejects an empty cell such as "NaN", and says why.
    are_lists = TaskName.MULTILABEL in (options.task, kinds.task_of(set(labels.values())))
    names -= _gaps(names, are_lists or bool(known)).difference(headings, known)
    points = _decimal_points(names, options.task)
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
    return classes, [] if options.task == TaskName.REGRESS else merged


def _gaps(names: set[str], drops_empty_cells: bool) -> set[str]:
    """Among numbers, "none" stands for no label. Among words it may be a class."""
    gaps = set(filter(kinds.means_missing, names))
    if gaps and all(map(kinds.is_number, names - gaps - as_plain_numbers(names).keys())):
        return gaps
    return set(filter(kinds.is_empty_cell, names)) if drops_empty_cells else set()


def _decimal_points(names: set[str], task: str | None) -> dict[str, str]:
    """A label such as "1,2" is a fraction, unless 1 and 2 are labels too, as all such parts are."""
    points = as_plain_numbers(names) if task in (None, TaskName.REGRESS) else {}
    pairs = [name.split(",") for name in points if re.fullmatch(r"\d+,\d*[1-9]\d*", name)]
    are_whole = points and all(map(str.isdecimal, points.values()))
    if are_whole and not task and all(map(kinds.THOUSANDS.fullmatch, points)):
        raise kinds.unclear(sorted(points), "numbers", TaskName.REGRESS)
    if task or not pairs:
        return points
    if all(part in names for pair in pairs for part in pair):
        return {}
    parts = {part for pair in pairs for part in pair}
    are_ids = all(re.fullmatch(r"0|[1-9]\d{0,8}", part) for part in parts)
    are_halves = {second for _, second in pairs} == {"5"}
    if are_ids and not are_halves and all(int(first) < int(second) for first, second in pairs):
        examples = sorted(map(",".join, pairs))
        raise kinds.unclear(examples, "lists", TaskName.MULTILABEL, TaskName.REGRESS)
    return points


def doubts_from_heading(heading: str, labels: dict[int, Label]) -> Iterator[Finding]:
    """What a heading such as "age" or "tags" tells. Raises DataError if the task is unclear."""
    words = set(splits.words_of(heading)) or {heading}
    if not words & (_QUANTITIES | _PLURALS) and not words <= _KINDS:
        return
    texts = collections.Counter(label for label in labels.values() if isinstance(label, str))
    task = kinds.task_of(texts)
    if task == TaskName.REGRESS and words <= _KINDS:
        raise kinds.unclear(sorted(texts), "numbers", task)
    if not texts or task != TaskName.CLASSIFY:
        return
    are_numbers = len(texts) > 2 and all(map(kinds.is_number, texts))
    if words & _QUANTITIES and are_numbers and not any(kinds.doubts(texts)):
        yield kinds.doubt(texts, "quantities", "give --task regress")
    separator = kinds.separator_in(texts)
    parts = {text: kinds.as_tuple(text, separator) for text in texts}
    lists = [text for text, each in parts.items() if len(each) > 1 and texts.keys() & each]
    if words & _PLURALS and lists:
        raise kinds.unclear(lists, "lists", TaskName.MULTILABEL)
