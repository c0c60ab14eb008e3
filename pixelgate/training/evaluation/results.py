"""The outcome of an evaluation, as plain data."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.core.errors import Finding
from pixelgate.training.saved.model_card import ModelCard

_Z_95 = 1.959964


def wilson_interval(hits: int, count: int) -> tuple[float, float]:
    """The 95% confidence interval of a share, which stays sound near 0 and 1."""
    if not count:
        return 0.0, 1.0
    centre = (hits + _Z_95**2 / 2) / (count + _Z_95**2)
    reach = _Z_95 * math.sqrt(hits * (count - hits) / count + _Z_95**2 / 4) / (count + _Z_95**2)
    return max(0.0, centre - reach), min(1.0, centre + reach)


@dataclasses.dataclass
class Score:
    """One mode's running tally. Classes are the model's."""

    classes: Sequence[str]
    confusion: collections.Counter[tuple[int, int]] = dataclasses.field(
        default_factory=collections.Counter
    )
    top5_hits: int = 0
    seconds: float = 0.0

    def add(self, labels: np.ndarray, probabilities: np.ndarray, seconds: float) -> None:
        ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, :5]
        self.confusion.update(zip(labels.tolist(), ranked[:, 0].tolist(), strict=True))
        self.top5_hits += int((ranked == labels[:, None]).sum())
        self.seconds += seconds

    @property
    def count(self) -> int:
        return self.confusion.total()

    @property
    def hits(self) -> int:
        return sum(self.confusion[label, label] for label in range(len(self.classes)))

    @property
    def top1(self) -> float:
        return self.hits / self.count

    def per_class(self) -> dict[str, dict[str, Any]]:
        """For each class that has examples."""
        counts: collections.Counter[int] = collections.Counter()
        for (label, _), count in self.confusion.items():
            counts[label] += count
        return {
            self.classes[label]: {
                "examples": count,
                "top1": self.confusion[label, label] / count,
                "top1_interval": wilson_interval(self.confusion[label, label], count),
            }
            for label, count in sorted(counts.items())
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "top1": self.top1,
            "top1_interval": wilson_interval(self.hits, self.count),
            "top5": self.top5_hits / self.count,
            "top5_interval": wilson_interval(self.top5_hits, self.count),
            "seconds": self.seconds,
            "per_class": self.per_class(),
        }


@dataclasses.dataclass(frozen=True)
class Specimen:
    """One evaluated image, for the report."""

    name: str
    image: np.ndarray  # HWC floats, nominally in [0, 1].
    label: str
    predicted: str
    confidence: float
    heat: np.ndarray | None = None  # The predicted class's score by position.


@dataclasses.dataclass(frozen=True)
class Evaluation:
    card: ModelCard
    scores: dict[str, Score]  # By mode: center_crop, ten_crop and, if the model allows, dense.
    mistakes: Sequence[Specimen]  # The most confident first.
    heat_maps: Sequence[Specimen]
    warnings: Sequence[Finding] = ()

    @property
    def served_mode(self) -> str:
        return self.card.served_mode

    @property
    def served(self) -> Score:
        return self.scores[self.served_mode]

    @property
    def eval_examples(self) -> int:
        return self.served.count

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return {mode: score.to_json() for mode, score in self.scores.items()}


def judge(evaluation: Evaluation, min_top1: float, baseline: Evaluation | None) -> tuple[bool, str]:
    """Whether a model is blessed, and why."""
    top1 = evaluation.served.top1
    claim = f"{evaluation.served_mode} top-1 {top1:.4f}"
    if top1 < min_top1:
        return False, f"{claim} is below the threshold of {min_top1:g}"
    if baseline is None:
        return True, f"{claim} meets the threshold of {min_top1:g}"
    if top1 <= baseline.served.top1:
        return False, f"{claim} does not beat the baseline's {baseline.served.top1:.4f}"
    return (
        True,
        f"{claim} meets the threshold of {min_top1:g} and beats the baseline's "
        f"{baseline.served.top1:.4f}",
    )
