"""The ratios that follow from three counts for each class."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class ClassCounts:
    """Of images or of pixels. A ratio whose divisor is zero is 0, as in scikit-learn."""

    actual: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, predictions: np.ndarray, class_count: int) -> ClassCounts:
        ids = targets, predictions, targets[targets == predictions]
        return cls(*(np.bincount(each, minlength=class_count) for each in ids))

    @classmethod
    def none(cls, class_count: int) -> ClassCounts:
        return cls(*np.zeros((3, class_count), np.int64))

    def __add__(self, other: ClassCounts) -> ClassCounts:
        return ClassCounts(
            self.actual + other.actual, self.predicted + other.predicted, self.hits + other.hits
        )

    def of_constant_guess(self) -> ClassCounts:
        """The counts, had the most common class been predicted every time."""
        is_guess = np.arange(len(self.actual)) == self.actual.argmax()
        return ClassCounts(self.actual, is_guess * self.actual.sum(), is_guess * self.actual)

    def never_predicted(self, classes: Sequence[str]) -> list[str]:
        return [classes[each] for each in np.flatnonzero(self.occurs & (self.predicted == 0))]

    @property
    def occurs(self) -> np.ndarray:
        return self.actual > 0

    @property
    def occurs_or_is_predicted(self) -> np.ndarray:
        return self.actual + self.predicted > 0

    @property
    def accuracy(self) -> float | None:
        return float(self.hits.sum() / self.actual.sum()) if self.actual.any() else None

    @property
    def precision(self) -> np.ndarray:
        return self.hits / self.predicted.clip(1)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / self.actual.clip(1)

    @property
    def min_recall(self) -> float | None:
        return min(self.recall[self.occurs].tolist(), default=None)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits / (self.actual + self.predicted).clip(1)

    @property
    def iou(self) -> np.ndarray:
        return self.hits / (self.actual + self.predicted - self.hits).clip(1)

    def ratios(self, number: int, *names: str) -> dict[str, float]:
        """One class's ratios, by name."""
        return {name: float(getattr(self, name)[number]) for name in names}
