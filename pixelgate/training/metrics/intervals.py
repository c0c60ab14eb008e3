"""How far a measured share may be from the true one."""

from __future__ import annotations

import math

_Z_95 = 1.959964


def wilson_interval(hits: int, count: int) -> tuple[float, float]:
    """The 95% confidence interval of a share, which stays sound near 0 and 1."""
    if not count:
        return 0.0, 1.0
    centre = (hits + _Z_95**2 / 2) / (count + _Z_95**2)
    reach = _Z_95 * math.sqrt(hits * (count - hits) / count + _Z_95**2 / 4) / (count + _Z_95**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)
