"""The statistical test behind every finding of drift.

Each asks whether some event, such as "darker than 0.2", is more common among the new images. Events
in the tails find a change that touches only a part of the images, which a mean would hide.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from pixelgate.core.lazy import lazy_module

stats = lazy_module("scipy.stats")

_LOWER_QUANTILES = (0.005, 0.015, 0.04, 0.1, 0.25)
_QUANTILES = np.array([*_LOWER_QUANTILES, 0.5, *(1 - each for each in _LOWER_QUANTILES)])
# As Cohen's h, such as 50% against 62%, or 1% against 5%. Enough images prove any difference.
_LEAST_EFFECT = 0.25


@dataclasses.dataclass(frozen=True)
class Shift:
    """More of the new images lie at `cut` or beyond."""

    is_higher: bool
    cut: float
    old_share: float
    new_share: float


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """How far values may move without that being drift."""

    share: float = 0  # Of the value.
    amount: float = 0

    def at(self, value: float) -> float:
        return self.share * abs(value) + self.amount


def find_shift(
    old: np.ndarray,
    weights: np.ndarray,
    new: np.ndarray,
    alarm_rate: float,
    tolerance: Tolerance = Tolerance(),
) -> Shift | None:
    """The largest shift that chance explains less often than `alarm_rate`. NaN is left out."""
    is_counted = ~np.isnan(old) & (weights > 0)
    old, weights, new = old[is_counted], weights[is_counted], new[~np.isnan(new)]
    if not (len(old) and len(new)):
        return None
    cuts = np.quantile(np.concatenate([old, new]), _QUANTILES, method="nearest")
    events = [(is_higher, cut) for cut in np.unique(cuts) for is_higher in (False, True)]

    def old_share(is_higher: bool, cut: float, slack: float = 0) -> float:
        moved = old + slack if is_higher else old - slack
        return float(np.average(_beyond(moved, is_higher, cut), weights=weights))

    tolerated = np.array(
        [old_share(is_higher, cut, tolerance.at(cut)) for is_higher, cut in events]
    )
    new_shares = np.array([_beyond(new, *event).mean() for event in events])
    old_count = weights.sum() ** 2 / np.square(weights).sum()  # What uneven weights leave of them.
    effects = proven_rises(tolerated, old_count, new_shares, len(new), alarm_rate / len(events))
    best = int(effects.argmax())
    return (
        Shift(*events[best], old_share(*events[best]), new_shares[best]) if effects[best] else None
    )


def proven_rises(
    old_shares: np.ndarray,
    old_count: float,
    new_shares: np.ndarray,
    new_count: int,
    alarm_rate: float,
) -> np.ndarray:
    """The size of each rise that is large and passes Fisher's exact test, and 0 for the others."""
    effects = 2 * (np.arcsin(np.sqrt(new_shares)) - np.arcsin(np.sqrt(old_shares.clip(0, 1))))
    is_proven = effects >= _LEAST_EFFECT
    if is_proven.any():
        old_hits = np.rint(old_shares[is_proven] * round(old_count))
        new_hits = np.rint(new_shares[is_proven] * new_count)
        total = round(old_count) + new_count
        chance = stats.hypergeom.sf(new_hits - 1, total, old_hits + new_hits, new_count)
        is_proven[is_proven] = chance < alarm_rate
    return np.where(is_proven, effects, 0)


def matching_weights(
    old: Sequence[str] | None, new: Sequence[str] | None, count: int
) -> np.ndarray:
    """Weighs `count` old images to the new mix of classes: more sunflowers are no yellow cast."""
    if not old or not new or set(old).isdisjoint(new):
        return np.ones(count)
    names, ids = np.unique([*old, *new], return_inverse=True)
    in_old, in_new = (np.bincount(each, minlength=len(names)) for each in np.split(ids, [count]))
    return in_new[ids[:count]] / in_old[ids[:count]]


def _beyond(values: np.ndarray, is_higher: bool, cut: float) -> np.ndarray:
    return values >= cut if is_higher else values <= cut
