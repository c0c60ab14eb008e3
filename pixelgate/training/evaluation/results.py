"""The outcome of an evaluation, as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pixelgate.core.errors import Finding
from pixelgate.training.metrics.base import Tally
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.galleries import Specimen


@dataclasses.dataclass(frozen=True)
class Evaluation:
    card: ModelCard
    scores: dict[str, Tally]  # By each mode that the model has.
    mistakes: Sequence[Specimen]  # The worst first.
    heat_maps: Sequence[Specimen]
    warnings: Sequence[Finding] = ()
    best: Sequence[Specimen] = ()
    # Of the served mode, by kept column and then by its value.
    sliced: Mapping[str, Mapping[str, Tally]] = dataclasses.field(default_factory=dict)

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
