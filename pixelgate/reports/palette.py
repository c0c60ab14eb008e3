"""The colours in which classes are drawn."""

from __future__ import annotations

import functools
import itertools

import numpy as np

OUTCOME_COLOURS = {
    "found": "#00b86b",
    "missed": "#ff2d2d",
    "false": "#ffc400",
    "confused": "#2e9bff",
}
_COLOURS, _LEVELS = 256, 12
_TO_XYZ = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])


def css_colour(number: int) -> str:
    return f"#{palette()[number % _COLOURS].tobytes().hex()}"


@functools.cache
def palette() -> np.ndarray:
    """Colours as RGB bytes. Each is the one that looks least like all those before it."""
    levels = np.linspace(0, 255, _LEVELS).round()
    candidates = np.array(list(itertools.product(levels, repeat=3)))
    looks = _lab(candidates / 255)
    shows_on_photos = (looks[:, 0] > 30) & (np.hypot(looks[:, 1], looks[:, 2]) > 20)
    candidates, looks = candidates[shows_on_photos], looks[shows_on_photos]
    looks[:, 1:] *= 0.6  # The eye parts vivid colours less well than CIELAB says.
    chosen, distances = [int(np.argmax(looks[:, 1] + looks[:, 2]))], np.full(len(looks), np.inf)
    while len(chosen) < _COLOURS:
        distances = np.minimum(distances, np.linalg.norm(looks - looks[chosen[-1]], axis=1))
        chosen.append(int(distances.argmax()))
    return candidates[chosen].astype(np.uint8)


def _lab(rgb: np.ndarray) -> np.ndarray:
    """The colours in CIELAB, but for its straight part near black."""
    x, y, z = np.cbrt(rgb**2.2 @ _TO_XYZ.T).T
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=1)
