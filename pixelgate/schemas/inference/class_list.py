"""Makes a target's class list from the ids and names that all records hold."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Mapping

from pixelgate.schemas.fields import LabelField, TargetField
from pixelgate.schemas.fields.class_lists import ClassListsField
from pixelgate.schemas.fields.label import MAX_CLASSES, sorted_classes
from pixelgate.schemas.identification.stored_classes import StoredClass, are_one_to_one


def with_classes(target: TargetField, stored: Collection[StoredClass]) -> TargetField:
    """The target with its classes. An id that no record has is one too, named by its number."""
    if target.classes:
        return target
    ids = {id_ for id_, _ in stored if id_ is not None and target.first_id <= id_ < MAX_CLASSES}
    names = {id_: _text(name) for id_, name in stored if name is not None}
    if not any(id_ is not None for id_, _ in stored):
        return target.with_classes(
            sorted_classes(_text(name) for _, name in stored if name is not None)
        )
    numbers = range(target.first_id, max(ids, default=-1) + 1)
    classes = [names.get(id_, str(id_)) for id_ in numbers]
    names_hold = are_one_to_one(stored) and len(set(classes)) == len(classes)
    if isinstance(target, LabelField | ClassListsField) and not names_hold:
        target, classes = dataclasses.replace(target, name_key=None), list(map(str, numbers))
    return target.with_classes(classes)


def class_counts(target: TargetField, stored: Mapping[StoredClass, int]) -> dict[str, int]:
    """How many images have each class of the list."""
    by_id = dict(enumerate(target.classes, target.first_id))
    counts: collections.Counter[str | None] = collections.Counter()
    for (id_, name), count in stored.items():
        counts[_text(name or b"") if id_ is None else by_id.get(id_)] += count
    return {name: counts[name] for name in target.classes}


def _text(name: bytes) -> str:
    return name.decode(errors="replace")
