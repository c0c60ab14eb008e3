"""The metrics of several labels an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pixelgate.training.metrics.base import Figures, Metric, Tally, mean
from pixelgate.training.metrics.class_counts import ClassCounts

THRESHOLD = 0.5  # A label is predicted where its probability is above this.


class LabelTally(Tally):
    """Keeps every probability, since average precision ranks all images."""

    metrics: ClassVar = {
        "map": Metric("mAP"),
        "precision": Metric("precision"),
        "recall": Metric("recall"),
        "f1": Metric("F1"),
        "min_recall": Metric("worst recall"),
    }

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._targets: list[np.ndarray] = []
        self._probabilities: list[np.ndarray] = []

    def add(self, targets: np.ndarray, answers: np.ndarray) -> None:
        self._targets.append(targets > 0)
        self._probabilities.append(answers)

    @property
    def count(self) -> int:
        return sum(map(len, self._targets))

    def figures(self) -> Figures:
        return _figures(*self._columns())

    def constant_guess(self) -> Figures:
        targets, _ = self._columns()
        return _figures(targets, np.broadcast_to(targets.mean(axis=0), targets.shape))

    def details(self) -> dict[str, Any]:
        targets, probabilities = self._columns()
        counts = _counts(targets, probabilities)
        per_class = {
            self._classes[label]: {
                "examples": int(counts.actual[label]),
                "ap": _average_precision(targets[:, label], probabilities[:, label]),
                **counts.ratios(label, "precision", "recall", "f1"),
            }
            for label in np.flatnonzero(counts.occurs)
        }
        return {"per_class": per_class}

    def never_predicted(self) -> list[str]:
        return _counts(*self._columns()).never_predicted(self._classes)

    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate(self._targets), np.concatenate(self._probabilities)


def _counts(targets: np.ndarray, probabilities: np.ndarray) -> ClassCounts:
    predicted = probabilities > THRESHOLD
    return ClassCounts(*(each.sum(axis=0) for each in (targets, predicted, targets & predicted)))


def _figures(targets: np.ndarray, probabilities: np.ndarray) -> Figures:
    """Means over the labels that some image has: no other has a recall or an average precision."""
    counts = _counts(targets, probabilities)
    labels = np.flatnonzero(counts.occurs)
    return {
        "map": mean_average_precision(targets, probabilities),
        "precision": mean(counts.precision[labels]),
        "recall": mean(counts.recall[labels]),
        "f1": mean(counts.f1[labels]),
        "min_recall": counts.min_recall,
    }


def mean_average_precision(targets: np.ndarray, probabilities: np.ndarray) -> float | None:
    labels = np.flatnonzero(targets.any(axis=0))
    averages = [_average_precision(targets[:, each], probabilities[:, each]) for each in labels]
    return mean(np.array(averages))


def _average_precision(has_label: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean, over the images with the label, of the precision among all that score as high."""
    of_all, of_labelled = np.sort(probabilities), np.sort(probabilities[has_label])
    as_high = len(of_all) - np.searchsorted(of_all, of_labelled)
    labelled_as_high = len(of_labelled) - np.searchsorted(of_labelled, of_labelled)
    return float(np.mean(labelled_as_high / as_high))
