"""The classes in records of which no class list is known yet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pixelgate.schemas.fields import LabelField, MaskField, MultiHotField, TargetField
from pixelgate.schemas.fields.class_lists import ClassListsField
from pixelgate.schemas.records.protos import Features

StoredClass = tuple[int | None, bytes | None]  # An id and a name, as far as a record has them.


def stored_classes(target: TargetField, features: Features) -> Sequence[StoredClass]:
    """The classes that any record shows, however its target stores them."""
    if isinstance(target, LabelField):
        pair = target.stored(features)
        return () if pair == (None, None) else (pair,)
    if isinstance(target, ClassListsField):
        return target.stored(features)
    if isinstance(target, MaskField | MultiHotField):
        return [(each, None) for each in target.stored_ids(features) or ()]
    return ()


def are_one_to_one(pairs: Iterable[StoredClass]) -> bool:
    """Whether some ids have names, each one name of its own."""
    named = {
        (id_, name) for id_, name in pairs if id_ is not None and id_ >= 0 and name is not None
    }
    return 0 < len(named) == len(dict(named)) == len({name for _, name in named})
