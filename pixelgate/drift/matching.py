"""Finds each image of one dataset in another."""

from __future__ import annotations

import dataclasses

import numpy as np

from pixelgate.drift.profile import EVAL, TRAIN, Profile

_UNMATCHED = -1


@dataclasses.dataclass(frozen=True)
class Changes:
    """An image that was only renamed counts as none of these."""

    added: int
    removed: int
    relabelled: int
    changed: int  # It has its name still, but other pixels.
    moved_to_eval: int  # From train.
    is_new: np.ndarray  # For each image of the newer dataset: whether it was added or changed.

    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("added", "removed", "relabelled", "changed")}


def match_profiles(old: Profile, new: Profile) -> Changes:
    """The changes, matched first by content, since a move to another class renames a file."""
    partners = np.full(len(new), _UNMATCHED)
    for keys in (("name", "content"), ("content", "target"), ("content",), ("name",)):
        old_rows = np.setdiff1d(np.arange(len(old)), partners)
        new_rows = np.flatnonzero(partners == _UNMATCHED)
        in_old, in_new = _pairs(_joined(old, old_rows, keys), _joined(new, new_rows, keys))
        partners[new_rows[in_new]] = old_rows[in_old]
    is_matched = partners != _UNMATCHED
    before, after = old.images[partners[is_matched]], new.images[is_matched]
    is_new = ~is_matched
    is_new[is_matched] = is_changed = before["content"] != after["content"]
    return Changes(
        added=len(new) - len(after),
        removed=len(old) - len(before),
        relabelled=int((before["target"] != after["target"]).sum()),
        changed=int(is_changed.sum()),
        moved_to_eval=int(((before["split"] == TRAIN) & (after["split"] == EVAL)).sum()),
        is_new=is_new,
    )


def _joined(profile: Profile, rows: np.ndarray, keys: tuple[str, ...]) -> np.ndarray:
    """Hashes stay hashes under a sum that wraps round."""
    return np.sum([profile.images[key][rows] for key in keys], axis=0, dtype=np.uint64)


def _pairs(old_keys: np.ndarray, new_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of equal keys. Copies pair off one with one."""
    _, in_old, in_new = np.intersect1d(
        _numbered(old_keys), _numbered(new_keys), return_indices=True
    )
    return in_old, in_new


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Adds to each key the number of equal ones before it."""
    order = np.argsort(keys, kind="stable")
    copies_before = np.empty_like(keys)
    copies_before[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return keys + copies_before
