"""The metrics of a class for each pixel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.training.metrics.base import Figures, Metric, Tally, mean
from pixelgate.training.metrics.class_counts import ClassCounts

_PIXELS_AT_ONCE = 1 << 20  # NumPy counts in int64, at eight times a mask's size.


class PixelTally(Tally):
    """Counts over the pixels of all images together, but for those that a mask ignores."""

    metrics: ClassVar = {
        "miou": Metric("mIoU"),
        "pixel_accuracy": Metric("pixel accuracy"),
        "min_iou": Metric("worst IoU"),
        "min_recall": Metric("worst recall"),
    }

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._counts = ClassCounts.none(len(classes))
        self._images = 0

    def add(self, targets: np.ndarray, answers: np.ndarray) -> None:
        self._images += len(targets)
        targets, answers = targets.ravel(), answers.ravel()
        for start in range(0, len(targets), _PIXELS_AT_ONCE):
            actual, predicted = (
                each[start : start + _PIXELS_AT_ONCE] for each in (targets, answers)
            )
            is_scored = actual != IGNORE
            self._counts += ClassCounts.of(
                actual[is_scored], predicted[is_scored], len(self._classes)
            )

    @property
    def count(self) -> int:
        return self._images

    def figures(self) -> Figures:
        return _figures(self._counts)

    def constant_guess(self) -> Figures:
        return _figures(self._counts.of_constant_guess())

    def details(self) -> dict[str, Any]:
        counts = self._counts
        per_class = {
            self._classes[label]: {
                "pixels": int(counts.actual[label]),
                **counts.ratios(label, "iou", "precision", "recall"),
            }
            for label in np.flatnonzero(counts.occurs_or_is_predicted)
        }
        return {"per_class": per_class}

    def never_predicted(self) -> list[str]:
        return self._counts.never_predicted(self._classes)


def mean_iou(counts: ClassCounts) -> float | None:
    return mean(counts.iou[counts.occurs_or_is_predicted])


def _figures(counts: ClassCounts) -> Figures:
    return {
        "miou": mean_iou(counts),
        "pixel_accuracy": counts.accuracy,
        "min_iou": min(counts.iou[counts.occurs].tolist(), default=None),
        "min_recall": counts.min_recall,
    }
