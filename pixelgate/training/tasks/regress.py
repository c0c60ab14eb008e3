"""Regression: a number an image."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pixelgate.core.errors import DataError, require
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.records.graph import Tensor
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.metrics.values import ValueTally
from pixelgate.training.options import TrainOptions
from pixelgate.training.recipe import DataFacts, NetworkFacts, Usual, for_numbers
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.base import Asked, PairingRows, Prediction, Task
from pixelgate.training.tasks.galleries import Specimen

if TYPE_CHECKING:
    from pixelgate.training.networks.heads.base import Head

keras, tf = lazy_module("keras"), lazy_module("tensorflow")

_BOUNDED_ACTIVATIONS = ("Relu", "Sigmoid", "Softmax", "Softplus", "Tanh")


@dataclasses.dataclass(frozen=True)
class Regress(Task):
    """The one logit is the standardised target, and the score is in the target's own units."""

    name = "regress"
    output_noun = "numbers to predict"
    scores_name = "value"
    can_balance = False
    tally = ValueTally
    running_metric_name = "mae"

    mean: float = 0
    deviation: float = 1

    @classmethod
    def for_dataset(cls, schema: ImageSchema) -> Regress:
        return cls()

    def fitted_to(self, targets: Iterable[np.ndarray], balance: bool) -> Regress:
        values = np.fromiter(targets, float)
        if not np.ptp(values):
            raise DataError(
                f"Every training image has the target {values[0]:g}, so there is nothing to "
                "learn; convert with another --label-column."
            )
        return Regress(float(values.mean()), float(values.std()))

    @classmethod
    def for_model(cls, card: ModelCard) -> Regress:
        return cls(*card.target_moments or ())

    def card_fields(self) -> dict[str, Any]:
        return {"classes": [], "target_moments": (self.mean, self.deviation)}

    @property
    def output_count(self) -> int:
        return 1

    def head(self) -> Head:
        from pixelgate.training.networks.heads.pooled import PooledHead

        return PooledHead(self.output_count, averages=True)

    def usual_recipe(self, options: TrainOptions, facts: DataFacts, network: NetworkFacts) -> Usual:
        return for_numbers(options, facts, network)

    def are_probabilities(self, outputs: np.ndarray, last_operation: Callable[[], str]) -> bool:
        ending, standardises = last_operation(), self != Regress()
        require(
            not (standardises and ending in _BOUNDED_ACTIVATIONS),
            f"The model ends in a {ending}, but must give the standardised target, which is "
            "unbounded and negative below the mean; end it in no activation.",
        )
        return False

    def logits(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        return outputs

    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        """Huber's loss, which is linear past one deviation, so that an outlier wrecks no step."""
        return keras.losses.huber(self._standardised(targets), logits)

    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        errors = tf.abs(self.scores(logits) - targets)
        return tf.reduce_sum([errors, tf.ones_like(errors)], 1)

    def ridge_problem(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._standardised(targets), np.ones(len(targets))

    def scores(self, logits: Tensor) -> Tensor:
        return self.mean + self.deviation * logits[:, 0]

    def served_specs(self) -> dict[str, Any]:
        return {"value": tf.TensorSpec([])}

    def serve(self, answer: Tensor) -> dict[str, Tensor]:
        return {"value": answer}

    def prediction(self, served: Mapping[str, np.ndarray], size: Sequence[int]) -> Prediction:
        return {"value": float(served["value"])}

    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        return [f"{prediction['value']:g}"]

    def prediction_columns(self, asked: Asked) -> Sequence[str]:
        return ["value"]

    def prediction_rows(self, prediction: Prediction) -> Sequence[Sequence[object]]:
        return [[prediction["value"]]]

    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        return lambda targets: targets

    def pairing_rows(self, shared: Regress, schema: ImageSchema) -> PairingRows:
        return lambda targets, answers: np.abs(answers - targets.astype(float))[:, None]

    def main_figure(self, rows: np.ndarray) -> float | None:
        return float(rows.mean())

    def csv_row(self, target: np.ndarray, answer: np.ndarray) -> dict[str, Any]:
        return {
            "labelled": float(target),
            "predicted": float(answer),
            "error": float(answer - target),
        }

    def new_tally(self) -> ValueTally:
        return ValueTally()

    def specimen(self, target: np.ndarray | None, answer: np.ndarray) -> Specimen:
        return Specimen(
            predicted=f"{answer:g}",
            label="" if target is None else f"{target:g}",
            as_label=f"{answer:g}",
            error=None if target is None else float(abs(answer - target)),
        )

    def _standardised(self, targets: Tensor) -> Tensor:
        return (targets[:, None] - self.mean) / self.deviation
