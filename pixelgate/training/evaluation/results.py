"""The outcome of an evaluation, as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pixelgate.core.errors import Finding, listed
from pixelgate.training.metrics.base import Metric, Tally
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks import TASKS
from pixelgate.training.tasks.galleries import Specimen

_JSON_KEYS = {"baseline": "rival", "baseline_model": "rival_model"}  # Released keys never change.


@dataclasses.dataclass(frozen=True)
class Evaluation:
    card: ModelCard
    scores: dict[str, Tally]  # By mode.
    mistakes: Sequence[Specimen]  # The worst first.
    heat_maps: Sequence[Specimen]
    warnings: Sequence[Finding] = ()
    best: Sequence[Specimen] = ()
    # Of the served mode, by kept column and then by its value.
    sliced: Mapping[str, Mapping[str, Tally]] = dataclasses.field(default_factory=dict)
    by_image: Sequence[Mapping[str, Any]] = ()  # Only where it was asked for.
    # Of the served mode, where its weights have learnt from some of the records: the others.
    unseen: Tally | None = None

    @property
    def served_mode(self) -> str:
        return self.card.served_mode

    @property
    def served(self) -> Tally:
        return self.scores[self.served_mode]

    @property
    def eval_examples(self) -> int:
        return self.served.count

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return {mode: score.to_json() for mode, score in self.scores.items()}

    @property
    def slices(self) -> dict[str, dict[str, dict[str, Any]]]:
        return {
            column: {
                value: {"examples": each.count, **each.to_json()} for value, each in by.items()
            }
            for column, by in self.sliced.items()
        }


@dataclasses.dataclass(frozen=True)
class Collapse:
    name: str  # The class's.
    measure: str
    new: float
    baseline: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pairing:
    """A new model's main metric beside a baseline's, on the same records and shared classes."""

    task: str
    baseline_model: str
    examples: int
    left_out: int  # The images that do not count, since one of the models has learnt from them.
    unshared_classes: Sequence[str]
    dropped_classes: Sequence[str]  # Only the baseline had training images of them.
    collapsed: Sequence[Collapse]
    new: float
    baseline: float
    interval: tuple[float, float]  # The 95% interval of `new` less `baseline`.

    @property
    def metric(self) -> Metric:
        return TASKS[self.task].tally.main_metric()

    @property
    def is_better(self) -> bool:
        return self.metric.is_better(self.new, self.baseline)

    @property
    def is_worse(self) -> bool:
        return not self.is_better and self.new != self.baseline

    @property
    def may_be_chance(self) -> bool:
        return self.interval[0] <= 0 <= self.interval[1]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(
            self, dict_factory=lambda fields: {_JSON_KEYS.get(k, k): v for k, v in fields}
        )

    def sentence(self, baseline_name: str) -> str:
        metric, (low, high) = self.metric, self.interval
        without = f" without {listed(self.unshared_classes)}" if self.unshared_classes else ""
        doubt = ", so it may be chance" if self.may_be_chance and self.new != self.baseline else ""
        seen = f" {self.left_out:,} more do not count, since a model was trained on them."
        new, baseline = map(metric.text, (self.new, self.baseline))
        return (
            f"On the same {self.examples:,} images{without}, the new model's {metric.title} is "
            f"{new}, and that of {baseline_name} is {baseline}. "
            f"The difference has a 95% interval of {low:+.4g} to {high:+.4g}{doubt}."
            f"{seen if self.left_out else ''}"
        )
