"""How much an array looks like a picture. A wrong reading scrambles it, and so roughens it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import numpy as np

NOISE_ROUGHNESS = 1.7  # Independent values score 2.3 or more on `roughness`, and photos under 1.
_ROUGHNESS_SIDE = 192  # Of the square that is measured.
CLEARLY_SMOOTHER = 0.9  # One reading's roughness over another's.
_MEASURED_IMAGES = 32


def roughness(image: np.ndarray) -> float:
    """How unlike its neighbours an HWC image's pixel is, in standard deviations."""
    top, left = (max(0, side // 2 - _ROUGHNESS_SIDE // 2) for side in image.shape[:2])
    middle = finite(image[top : top + _ROUGHNESS_SIDE, left : left + _ROUGHNESS_SIDE])
    if min(middle.shape[:2]) < 2 or not (spread := middle.std()):
        return math.nan
    # Colour counts by its differences, which only the right reading makes small.
    middle[..., 1:3] = np.diff(middle[..., :3], axis=2)
    return float(sum(np.abs(np.diff(middle, axis=axis)).mean() for axis in (0, 1)) / spread)


def finite(values: np.ndarray) -> np.ndarray:
    """The values as float32, tamed so that sums and squares of them stay finite."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0).clip(-1e9, 1e9)


def mean_roughness(images: Iterable[np.ndarray]) -> float:
    """A reading that gives no picture to measure counts as noise."""
    scores = map(roughness, itertools.islice(images, _MEASURED_IMAGES))
    known = [score for score in scores if not math.isnan(score)]
    return float(np.mean(known)) if known else NOISE_ROUGHNESS


def is_smoother(images: Iterable[np.ndarray], others: Iterable[np.ndarray]) -> bool:
    return mean_roughness(images) < CLEARLY_SMOOTHER * mean_roughness(others)
