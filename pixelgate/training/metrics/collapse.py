"""Finds the classes that one model knows and another has lost."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pixelgate.core.lazy import lazy_module

stats = lazy_module("scipy.stats")

_KEPT_SHARE = 0.5  # An image that keeps no more of its score is lost.
_FALSE_ALARM_RATE = 0.05  # Of all classes together, by Bonferroni's rule.


def collapses(
    classes: np.ndarray, new: np.ndarray, old: np.ndarray
) -> Iterator[tuple[int, float, float]]:
    """Each collapsed class's id, with its mean score under the new model and under the old.

    The arrays have an entry for each image of each class: the class's id, and two scores from 0 to
    1. A large fall counts if the class lost more images than it gained, beyond chance, or lost more
    than its share of all that were lost. The second test sees a class of two or three images.
    """
    was_known = old > 0
    is_lost = was_known & (new <= _KEPT_SHARE * old)
    is_gained = (new > 0) & (old <= _KEPT_SHARE * new)
    present, ids, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    known, lost, gained, new_sums, old_sums = (
        np.bincount(ids, each) for each in (was_known, is_lost, is_gained, new, old)
    )
    after, before = new_sums / sizes, old_sums / sizes
    # From 1 to 0.5, from 0.7 to 0.3 or from 0.25 to 0. A weak class can halve with the seed alone.
    has_fallen = (1.5 * after <= before - 0.25) & (lost > 1)
    for at in np.flatnonzero(has_fallen):
        chance = min(
            stats.binom.sf(lost[at] - 1, lost[at] + gained[at], 0.5),
            stats.hypergeom.sf(lost[at] - 1, known.sum(), lost.sum(), known[at]),
        )
        if chance * len(present) < _FALSE_ALARM_RATE:
            yield int(present[at]), float(after[at]), float(before[at])
