"""How far a measured figure may be from the true one."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

_Z_95 = 1.959964
_RESAMPLES = 400


def wilson_interval(hits: int, count: int) -> tuple[float, float]:
    """The 95% confidence interval of a share, which stays sound near 0 and 1."""
    if not count:
        return 0.0, 1.0
    centre = (hits + _Z_95**2 / 2) / (count + _Z_95**2)
    margin = _Z_95 * math.sqrt(hits * (count - hits) / count + _Z_95**2 / 4) / (count + _Z_95**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def paired_margin(
    metric: Callable[[np.ndarray], float | None],
    first: np.ndarray,
    second: np.ndarray,
    is_share: bool = False,
) -> float:
    """Half the 95% interval of the difference in a metric, from two models' rows for each record.

    Each resample takes the same records for both, so what makes an image hard cancels out.
    """
    chance, differences = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        drawn = chance.integers(len(first), size=len(first))
        one, other = metric(first[drawn]), metric(second[drawn])
        if one is not None and other is not None:
            differences.append(one - other)
    # Two models that agree on a few records may still differ, so a share is given one more
    # disagreement each way.
    unseen = 2 / (len(first) + 2) ** 2 if is_share else 0
    return _Z_95 * math.sqrt(float(np.var(differences)) + unseen)
