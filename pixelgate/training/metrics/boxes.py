"""COCO's metrics of detected boxes.

pycocotools matches the boxes of each image. Its averaging is done here, since slices and the
resamples of a comparison need it hundreds of times over the same matches.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pixelgate.training import box_rows
from pixelgate.training.metrics.base import Figures, Metric, Tally, mean
from pixelgate.training.metrics.box_matching import IOU_LEVELS, BoxMatches
from pixelgate.training.metrics.class_counts import ClassCounts

MATCH_COLUMNS = 2 + IOU_LEVELS
_RECALLS = np.linspace(0, 1, 101)
_THRESHOLDS = np.arange(5, 96) / 100


class BoxTally(Tally):
    """Precision and recall are of the detections that reach `threshold`, at an IoU of 0.5."""

    metrics: ClassVar = {
        "map": Metric("mAP"),
        "map50": Metric("mAP50"),
        "precision": Metric("precision"),
        "recall": Metric("recall"),
        "min_recall": Metric("worst recall"),
    }

    def __init__(self, classes: Sequence[str], threshold: float) -> None:
        self._classes, self._threshold = classes, threshold
        self._images: list[BoxMatches] = []

    def add(self, targets: np.ndarray, answers: np.ndarray) -> None:
        self._images += map(BoxMatches, targets, answers)
        vars(self).pop("_guessed", None)

    @property
    def count(self) -> int:
        return len(self._images)

    def figures(self) -> Figures:
        match_rows, actual = self._columns()
        counts = _counts(match_rows, actual, self._threshold)
        precisions = average_precisions(match_rows, actual)
        return {
            "map": mean(precisions),
            "map50": mean(precisions[:, 0]),
            "precision": mean(counts.precision[counts.occurs]),
            "recall": mean(counts.recall[counts.occurs]),
            "min_recall": counts.min_recall,
        }

    def constant_guess(self) -> Figures:
        return self._guessed.figures()

    def details(self) -> dict[str, Any]:
        match_rows, actual = self._columns()
        counts, labels = _counts(match_rows, actual, self._threshold), np.flatnonzero(actual)
        outcomes = [each.outcomes(self._threshold) for each in self._images]
        mistakes = {
            name: box_rows.class_counts(
                np.vstack([getattr(x, field) for x in outcomes]), len(actual)
            )
            for name, field in [("missed",) * 2, ("false",) * 2, ("confused", "confused_with")]
        }
        per_class = {
            self._classes[label]: {
                "boxes": int(actual[label]),
                "ap": float(by_level.mean()),
                "ap50": float(by_level[0]),
                **counts.ratios(label, "precision", "recall"),
                **{name: int(each[label]) for name, each in mistakes.items()},
            }
            for label, by_level in zip(labels, average_precisions(match_rows, actual), strict=True)
        }
        totals = {name: int(np.sum(each)) for name, each in mistakes.items()}
        return {"score_threshold": self._threshold, **totals, "per_class": per_class}

    def never_predicted(self) -> list[str]:
        return _counts(*self._columns(), self._threshold).never_predicted(self._classes)

    def best_threshold(self) -> float:
        """The threshold with the best mean F1. Of several that tie, the middle one is safest."""
        match_rows, actual = self._columns()
        f1 = np.array([_counts(match_rows, actual, each).f1.sum() for each in _THRESHOLDS])
        best = _THRESHOLDS[f1 == f1.max()]
        return float(best[len(best) // 2]) if f1.any() else self._threshold

    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        counts = [each.counts(len(self._classes)) for each in self._images]
        return np.concatenate([each.match_rows() for each in self._images]), np.sum(counts, 0)

    @functools.cached_property
    def _guessed(self) -> BoxTally:
        """The tally, had each class's median box been the answer for every image."""
        rows = box_rows.plain_boxes(np.concatenate([each.labelled for each in self._images]))
        labels = rows[:, box_rows.LABEL]
        guess = np.reshape([np.median(rows[labels == x], 0) for x in np.unique(labels)], (-1, 6))
        guess[:, box_rows.SCORE] = 1
        tally = BoxTally(self._classes, self._threshold)
        tally._images = [BoxMatches(each.labelled, guess) for each in self._images]
        return tally


def average_precisions(match_rows: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The AP of each class that has `actual` boxes, at each level of IoU."""
    ranked = match_rows[np.lexsort((-match_rows[:, 1], match_rows[:, 0]))]
    by_class = np.split(ranked[:, 2:], np.searchsorted(ranked[:, 0], range(1, len(actual))))
    precisions = [
        _average_precision(level[level >= 0], count)
        for levels, count in zip(by_class, actual, strict=True)
        for level in (levels.T if count else ())
    ]
    return np.reshape(precisions, (-1, IOU_LEVELS))


def _average_precision(is_right: np.ndarray, actual: int) -> float:
    """The mean, over 101 recalls, of the best precision at that recall or a higher one."""
    hits = np.cumsum(is_right, dtype=float)
    best = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.r_[best, 0][np.searchsorted(hits / actual, _RECALLS)].mean())


def _counts(match_rows: np.ndarray, actual: np.ndarray, threshold: float) -> ClassCounts:
    labels, _, at_half = match_rows[match_rows[:, 1] >= threshold, :3].astype(int).T
    predicted, hits = (np.bincount(labels[at_half >= x], minlength=len(actual)) for x in (0, 1))
    return ClassCounts(actual, predicted, hits)
