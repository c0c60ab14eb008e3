"""Gives the ids in records their names, and the classes their order."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.fields import TargetField
from pixelgate.schemas.identification.stored_classes import StoredClass, are_one_to_one, first_id
from pixelgate.sources.class_names import ClassNames

_DIGITS = re.compile(rb"0|[1-9]\d{0,8}")
NO_LABEL = (b"", b"-1")
_NO_CLASS = re.compile(r"_*((unused[ _])?background|bg|none)_*", re.IGNORECASE)


Names = Mapping[Any, str]  # By the id that a record stores, or else by the bytes of its text.


class Naming(NamedTuple):
    names: Names
    classes: Sequence[str] = ()  # Empty where the source has no order for them.
    files: Sequence[str] = ()  # The class lists that agree with it.
    warnings: Sequence[Finding] = ()


class _Fit(NamedTuple):
    """One way to lay a class list on the records' ids."""

    source: ClassNames
    by_id: dict[int, str]
    is_sure: bool


def as_listed(target: TargetField) -> Naming:
    """By a schema's own class list."""
    by_id: Names = dict(enumerate(target.classes, first_id(target)))
    by_text: Names = {name.encode(): name for name in target.classes}
    return Naming({**by_id, **by_text}, target.classes)


def as_found(stored: Collection[StoredClass], first: int, lists: Sequence[ClassNames]) -> Naming:
    """`first` is the id that the first class is going to have."""
    texts = {name for id_, name in stored if id_ is None and name and name not in NO_LABEL}
    ids = {id_ for id_, _ in stored if id_ is not None}
    are_digits = all(map(_DIGITS.fullmatch, texts))
    names = {text: text.decode(errors="replace") for text in texts}
    if ids or are_digits:
        numbers = {text: int(text) for text in texts if are_digits}
        by_id = _by_id(ids | set(numbers.values()), stored, first, lists)
        names |= {text: by_id.names[number] for text, number in numbers.items()}
        return by_id._replace(names={**by_id.names, **names})
    for each in lists:
        if set(names.values()) <= set(each.by_id.values()):
            classes = _without_background(each.by_id, set(names.values()))
            return Naming(names, list(classes.values()), [each.file], each.warnings)
    return Naming(names)


def _by_id(
    ids: set[int], stored: Collection[StoredClass], first: int, lists: Sequence[ClassNames]
) -> Naming:
    own = {}
    if are_one_to_one(stored):
        own = {
            id_: name.decode(errors="replace") for id_, name in stored if id_ is not None and name
        }
    fits = [fit for each in lists if ids and (fit := _fit(each, ids, own, first))]
    if not fits:
        names = {id_: own.get(id_, str(id_)) for id_ in (sorted(ids) if own else _run(ids, first))}
        return Naming(names, list(names.values()), (), list(_renumbered(names, first)))
    best = max(fits, key=lambda each: each.is_sure)
    _refuse_conflict(best, fits)
    names = _without_background(best.by_id, {best.by_id[each] for each in ids})
    agreeing = [each.source.file for each in fits if each.by_id == best.by_id]
    warnings = [*best.source.warnings, *_doubts(best, ids), *_renumbered(names, first)]
    return Naming(names, list(names.values()), agreeing, warnings)


def _run(ids: set[int], first: int) -> Sequence[int]:
    """A few gaps are classes that these records happen to lack, so the ids keep their places."""
    whole = range(first, max(ids, default=first) + 1)
    return whole if min(ids, default=None) == first and len(ids) > len(whole) / 2 else sorted(ids)


def _fit(source: ClassNames, ids: set[int], own: Mapping[int, str], first: int) -> _Fit | None:
    """A plain list's first line may be the id 0 or 1. Where both can be, only boxes have a rule."""
    starts_at_0 = source.is_numbered or _NO_CLASS.fullmatch(source.by_id.get(0, ""))
    shifts = [0] if starts_at_0 else [first, 1 - first]
    shifted = ({id_ + shift: name for id_, name in source.by_id.items()} for shift in shifts)
    possible = [each for each in shifted if ids <= each.keys() and own.items() <= each.items()]
    if not possible or (len(possible) > 1 and not first):
        return None
    is_used_to_its_end = len(possible) == 1 and max(ids) == max(possible[0])
    return _Fit(source, possible[0], bool(source.is_numbered or own or is_used_to_its_end))


def _refuse_conflict(best: _Fit, fits: Sequence[_Fit]) -> None:
    """Lists with other names altogether, such as synsets, do not contradict each other."""
    ids = {name: id_ for id_, name in best.by_id.items()}
    for other in fits:
        moved = [name for id_, name in other.by_id.items() if ids.get(name, id_) != id_]
        if moved and other.is_sure == best.is_sure:
            raise DataError(
                f"{best.source.file} and {other.source.file} both fit the records, but give "
                f"{listed(moved)} different ids; move the wrong one away, or name the classes in "
                "a --schema."
            )


def _without_background(by_id: Mapping[int, str], used: Collection[str]) -> dict[int, str]:
    """A name that only holds the place of the id 0 is no class."""
    return {
        id_: name
        for id_, name in by_id.items()
        if id_ or name in used or not _NO_CLASS.fullmatch(name)
    }


def _doubts(fit: _Fit, ids: set[int]) -> Iterator[Finding]:
    if not fit.is_sure:
        start, name = next(iter(fit.by_id.items()))
        yield Finding(
            Code.GUESSED_CLASS_NAMES,
            f"The file lists {len(fit.by_id):,} names without ids, and the records use only ids "
            f"from {min(ids):,} to {max(ids):,}. Its first name, {name!r}, was taken as {start}.",
            f"put each id before its name, as in '{start}:{name}', or move the file away if it is "
            "of other records.",
            file=fit.source.file,
        )


def _renumbered(names: Mapping[int, str], first: int) -> Iterator[Finding]:
    moved = [(old, new) for new, old in enumerate(names, first) if old != new]
    if moved:
        (old, new), start = moved[0], min(names)
        fault = f"begin at {start:,}" if start != first else "have gaps"
        yield Finding(
            Code.RENUMBERED_CLASSES,
            f"The records' class ids {fault}, so the {len(names):,} classes were numbered again "
            f"from {first}, and kept their names: {names[old]!r} was {old:,}, and is {new:,}.",
            "to keep the ids, give as --schema what `pixelgate inspect --write-schema` writes.",
            len(moved),
        )
