"""Learns from the old images which way round their red and blue are."""

from __future__ import annotations

import numpy as np

from pixelgate.drift.measures import HUES
from pixelgate.drift.profile import Profile
from pixelgate.drift.shifts import Shift

_RIDGE = 0.01  # As a share of the mean of the hues' sums of squares.
_LEAST_SHARE = 0.05


def naturalness(old: Profile, new: Profile) -> tuple[np.ndarray, np.ndarray]:
    """A score for each measured image, which a swap negates. Most old images score above 0.

    It is a linear discriminant between the old images and their swapped selves. Each old image is
    scored as if it had been left out, or they would all seem more natural than any new one.
    """
    before, after = (
        np.stack([each.column(name) for name in HUES], axis=1).astype(float) for each in (old, new)
    )
    known = before[~np.isnan(before).any(axis=1)]
    gram = known.T @ known
    inverse = np.linalg.pinv(gram + _RIDGE * np.trace(gram) / len(gram) * np.eye(len(gram)))
    direction = inverse @ known.sum(axis=0)
    leverage = np.einsum("ij,jk,ik->i", before, inverse, before)
    return (before @ direction - leverage) / (1 - leverage), after @ direction


def swapped_share(old: np.ndarray, weights: np.ndarray, new: np.ndarray, shift: Shift) -> float:
    """How many of the new images a swap explains. It is 0 for a shift that is no swap.

    A colour cast may lower the scores too, but only a swap takes some of them far below zero.
    """
    has_colour = ~np.isnan(old) & (weights > 0)
    usual = np.average(old[has_colour], weights=weights[has_colour])
    wrong_before = np.average(old[has_colour] < 0, weights=weights[has_colour])
    if shift.is_higher or usual <= 0 or wrong_before >= 0.5:
        return 0
    coloured = new[~np.isnan(new)]
    by_signs = (np.mean(coloured < 0) - wrong_before) / (1 - 2 * wrong_before)
    by_mean = (1 - coloured.mean() / usual) / 2
    share = min((by_signs + by_mean) / 2, 1) * len(coloured) / len(new)
    return float(share) if by_signs >= _LEAST_SHARE else 0
