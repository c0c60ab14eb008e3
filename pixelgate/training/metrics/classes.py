"""The metrics of one class an image."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pixelgate.training.metrics.base import Figures, Metric, Tally, mean
from pixelgate.training.metrics.class_counts import ClassCounts
from pixelgate.training.metrics.intervals import wilson_interval


@dataclasses.dataclass
class ClassTally(Tally):
    """Counts each pair of true and predicted class. Classes are the model's."""

    metrics: ClassVar = {
        "top1": Metric("top-1"),
        "top5": Metric("top-5", fewest_classes=6),
        "balanced_top1": Metric("balanced top-1"),
        "min_recall": Metric("worst recall"),
        "precision": Metric("precision"),
        "f1": Metric("F1"),
    }

    classes: Sequence[str]
    confusion: collections.Counter[tuple[int, int]] = dataclasses.field(
        default_factory=collections.Counter
    )
    top5_hits: int = 0

    def add(self, targets: np.ndarray, answers: np.ndarray) -> None:
        ranked = np.argsort(-answers, axis=1, kind="stable")[:, :5]
        self.confusion.update(zip(targets.tolist(), ranked[:, 0].tolist(), strict=True))
        self.top5_hits += int((ranked == targets[:, None]).sum())

    @property
    def count(self) -> int:
        return self.confusion.total()

    @property
    def hits(self) -> int:
        return sum(self.confusion[label, label] for label in range(len(self.classes)))

    @property
    def top1(self) -> float:
        return self.hits / self.count

    def figures(self) -> Figures:
        return _figures(self._counts(), self.top5_hits)

    def constant_guess(self) -> Figures:
        counts = self._counts()
        return _figures(counts.of_constant_guess(), int(np.sort(counts.actual)[-5:].sum()))

    def details(self) -> dict[str, Any]:
        return {
            "top1_interval": wilson_interval(self.hits, self.count),
            "top5_interval": wilson_interval(self.top5_hits, self.count),
            "class_count": len(self.classes),
            "per_class": self.per_class(),
        }

    def per_class(self) -> dict[str, dict[str, Any]]:
        """The figures of each class that has examples."""
        counts = self._counts()
        return {
            self.classes[label]: {
                "examples": int(counts.actual[label]),
                "top1": float(counts.recall[label]),
                "top1_interval": wilson_interval(
                    int(counts.hits[label]), int(counts.actual[label])
                ),
                **counts.ratios(label, "precision", "recall", "f1"),
            }
            for label in np.flatnonzero(counts.occurs)
        }

    def never_predicted(self) -> list[str]:
        return self._counts().never_predicted(self.classes)

    def _counts(self) -> ClassCounts:
        labels, predictions = np.array(list(self.confusion.elements())).T
        return ClassCounts.of(labels, predictions, len(self.classes))


def _figures(counts: ClassCounts, top5_hits: int) -> Figures:
    return {
        "top1": counts.accuracy,
        "top5": top5_hits / int(counts.actual.sum()),
        "balanced_top1": mean(counts.recall[counts.occurs]),
        "min_recall": counts.min_recall,
        "precision": mean(counts.precision[counts.occurs_or_is_predicted]),
        "f1": mean(counts.f1[counts.occurs_or_is_predicted]),
    }
