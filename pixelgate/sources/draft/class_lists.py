"""Fits a list of class names to the ids that a source's labels, masks or boxes use."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pixelgate.core.errors import DataError, listed
from pixelgate.sources.class_names import (
    ClassNames,
    is_background,
    is_class_list,
    is_machine_id,
    read_class_names,
)
from pixelgate.sources.guesses import Draft, prefer, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.text import tidy


class _Fit(NamedTuple):
    names: ClassNames
    first_id: int
    by_id: dict[int, str]


def class_lists_among(
    root: str, names: Iterable[str], options: ConvertOptions, embedded: Sequence[ClassNames] = ()
) -> list[ClassNames]:
    """The stated list alone, or else the `embedded` and the files that are named as lists."""
    if options.class_list is not None:
        return list(filter(None, [ClassNames.stated(root, options, embedded)]))
    found: list[ClassNames | None] = [*embedded]
    for name in filter(is_class_list, names):
        with contextlib.suppress(DataError):  # One that is no text is among the unused files.
            found.append(read_class_names(root, name, options.encoding))
    return list(filter(None, found))


def fit_class_list(
    draft: Draft, lists: Sequence[ClassNames], ids: Collection[int], usual_first: int | None = None
) -> list[str]:
    """Drafts `class_list` and `first_id`, and gives the files that agree with that reading.

    `usual_first` is where the format's ids start, if it has a rule. Raises DataError where two
    readings fit and name an id differently.
    """
    fits = [fit for each in lists if ids for fit in _fits(each, ids, draft.options, usual_first)]
    if not fits:
        return [each.file for each in lists if draft.options.class_list]
    candidates = prefer(fits, lambda fit: not all(map(is_machine_id, fit.by_id.values())))
    # Fine and coarse names may lie side by side.
    if len({fit.names.file for fit in candidates}) > 1:
        candidates = prefer(candidates, lambda fit: max(fit.by_id) == max(ids))
    best = candidates[0]
    for other in candidates:
        if differing := [id_ for id_ in sorted(ids) if other.by_id[id_] != best.by_id[id_]]:
            raise _two_readings(best, other, differing[0])
    draft.guess("class_list", best.names.file, "It has a name for every id that occurs.")
    if not best.names.is_numbered or best.first_id != min(best.names.by_id):
        reason = f"The list's first name has this id, as the ids run {min(ids)} to {max(ids)}."
        draft.guess("first_id", best.first_id, reason)
    return [fit.names.file for fit in fits if fit.by_id == best.by_id]


def _fits(
    names: ClassNames, ids: Collection[int], options: ConvertOptions, usual_first: int | None
) -> list[_Fit]:
    """The ways to fit a list. Its first name may be 0 or 1, unless it is the background."""
    own_first, first_name = next(iter(names.by_id.items()))
    if options.first_id is not None:
        firsts = [options.first_id]
    elif names.is_numbered or is_background(first_name):
        firsts = [own_first]
    else:
        firsts = [own_first, own_first + 1]
    found = [_Fit(names, first, names.starting_at(first)) for first in firsts]
    found = [fit for fit in found if all(id_ in fit.by_id for id_ in ids)]
    return prefer(found, lambda fit: fit.first_id - own_first == usual_first)


def _two_readings(one: _Fit, other: _Fit, id_: int) -> Exception:
    is_one_file = one.names is other.names
    files = listed(dict.fromkeys(tidy(fit.names.file) for fit in (one, other)))
    return undecided(
        f"The labels' ids fit {files} in two ways, and nothing shows which is meant.",
        {
            f"If {id_} is {fit.by_id[id_]!r}": ("first_id", fit.first_id)
            if is_one_file
            else ("class_list", fit.names.file)
            for fit in (one, other)
        },
    )
