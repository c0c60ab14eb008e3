"""The outcome of an evaluation, as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from pixelgate.core.errors import Finding
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.base import Specimen, Tally


@dataclasses.dataclass(frozen=True)
class Evaluation:
    card: ModelCard
    scores: dict[str, Tally]  # By mode: center_crop, ten_crop and, if the model allows, dense.
    mistakes: Sequence[Specimen]  # The worst first.
    heat_maps: Sequence[Specimen]
    warnings: Sequence[Finding] = ()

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


def judge(
    evaluation: Evaluation, threshold: float, baseline: Evaluation | None
) -> tuple[bool, str]:
    """Whether a model is blessed, and why."""
    served = evaluation.served
    claim = f"{evaluation.served_mode} {served.main_title} {served.main:.4f}"
    if served.main < threshold:
        return False, f"{claim} is below the threshold of {threshold:g}"
    passes = f"{claim} meets the threshold of {threshold:g}"
    if baseline is None:
        return True, passes
    rival = f"the baseline's {baseline.served.main:.4f}"
    if served.beats(baseline.served):
        return True, f"{passes} and beats {rival}"
    return False, f"{claim} does not beat {rival}"
