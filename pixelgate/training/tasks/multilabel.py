"""Multi-label classification: any number of labels an image."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pixelgate.core.errors import require
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.records.graph import Tensor
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.metrics.labels import THRESHOLD, LabelTally, mean_average_precision
from pixelgate.training.tasks import ranking
from pixelgate.training.tasks.base import Asked, ClassScores, PairingRows, Prediction
from pixelgate.training.tasks.galleries import Specimen
from pixelgate.training.tasks.with_classes import (
    LEAST_PROBABILITY,
    UNKNOWN,
    TaskWithClasses,
    balancing_weights,
)

keras, tf = lazy_module("keras"), lazy_module("tensorflow")

_RIDGE_LOGIT = 4  # Of a label that an image has. One that it lacks has the negative.


class Multilabel(TaskWithClasses):
    """Targets are 0 or 1 for each label, and scores are probabilities that do not compete.

    Its `weights` have a row for each label: of the images without it, and of those with it.
    """

    name = "multilabel"
    output_noun = "labels"
    predict_flags = ("top", "min_score")
    tally = LabelTally
    running_metric_name = "f1"

    def fitted_to(self, targets: Iterable[np.ndarray], balance: bool) -> Multilabel:
        if not balance:
            return self
        counts = np.zeros((self.output_count, 2))
        for target in targets:
            counts += np.stack([1 - target, target], axis=1)
        return dataclasses.replace(self, weights=balancing_weights(counts))

    def are_probabilities(self, outputs: np.ndarray, last_operation: Callable[[], str]) -> bool:
        """Whether the model ends in a sigmoid.

        Its values cannot tell, as logits may be in [0, 1].
        """
        ending = last_operation()
        require(
            ending != "Softmax",
            "The model ends in a softmax, which allows one label an image; end it in a sigmoid, "
            "or in no activation.",
        )
        return ending == "Sigmoid"

    def logits(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        if not are_probabilities:
            return outputs
        return tf.math.log((outputs + LEAST_PROBABILITY) / (1 - outputs + LEAST_PROBABILITY))

    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
        if self.weights is not None:
            losses *= tf.where(targets > 0, self.weights[:, 1], self.weights[:, 0])
        # Under a mean, each of many labels would learn too slowly; under a sum, the layers that
        # they share would take too large steps.
        return tf.reduce_sum(losses, 1) / self.output_count**0.5

    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        predicted = tf.cast(self.scores(logits) > THRESHOLD, tf.float32)
        return tf.reduce_sum([2 * targets * predicted, targets + predicted], [1, 2])

    def ridge_problem(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ridge targets and weights. Each label is centred where its weights even it out."""
        centre = 0.5 if self.weights is None else targets.mean(axis=0)
        logits = 2 * _RIDGE_LOGIT * (targets - centre)
        return np.where(targets.any(axis=0), logits, -_RIDGE_LOGIT), np.ones(len(targets))

    def scores(self, logits: Tensor) -> Tensor:
        return keras.ops.sigmoid(logits)

    def served_specs(self) -> dict[str, Any]:
        return {"probabilities": tf.TensorSpec([self.output_count])}

    def serve(self, answer: Tensor) -> dict[str, Tensor]:
        return {"probabilities": answer}

    def prediction(self, served: Mapping[str, np.ndarray], size: Sequence[int]) -> Prediction:
        probabilities = served["probabilities"]
        return {"probabilities": probabilities.tolist(), "class_names": self._names(probabilities)}

    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        return [_text(prediction["class_names"]), *ranking.top_cells(prediction)]

    def as_asked(self, prediction: Prediction, asked: Asked) -> Prediction:
        if asked.min_score is not None:
            scores = np.array(prediction["probabilities"])
            names = self._likeliest_first(scores, scores >= asked.min_score)
            prediction = {**prediction, "class_names": names}
        return ranking.with_top(prediction, self.classes, asked)

    def prediction_columns(self, asked: Asked) -> Sequence[str]:
        return ["class_names", *ranking.top_columns(self.classes, asked)]

    def prediction_rows(self, prediction: Prediction) -> Sequence[Sequence[object]]:
        return [[prediction["class_names"], *ranking.top_values(prediction)]]

    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        """A function to the model's labels. No image has one that the dataset does not list."""
        model_ids = self.model_ids(schema)

        def to_model_columns(targets: np.ndarray) -> np.ndarray:
            if targets[:, model_ids == UNKNOWN].any():
                raise self.unknown_classes(schema)
            return self._in_own_columns(targets, model_ids)

        return to_model_columns

    def pairing_rows(self, shared: Multilabel, schema: ImageSchema) -> PairingRows:
        """The targets and then the probabilities of the shared labels."""
        shared_ids, columns = shared.model_ids(schema), self.ids_of(shared.classes)
        return lambda targets, answers: np.hstack(
            [shared._in_own_columns(targets, shared_ids), answers[:, columns]]
        )

    def main_figure(self, rows: np.ndarray) -> float | None:
        targets, probabilities = np.hsplit(rows, 2)
        return mean_average_precision(targets > 0, probabilities)

    def class_scores(self, rows: np.ndarray) -> ClassScores:
        """Each label's scores on both sides, as it is as useless on every image as on none."""
        targets, probabilities = np.hsplit(rows, 2)
        is_right = (probabilities > THRESHOLD) == (targets > 0)
        sides = {"recall": targets > 0, "specificity": targets == 0}
        return {name: (np.nonzero(side)[1], is_right[side]) for name, side in sides.items()}

    def csv_row(self, target: np.ndarray, answer: np.ndarray) -> dict[str, Any]:
        labelled, predicted = self._names(target), self._names(answer)
        is_correct = set(labelled) == set(predicted)
        return {"labelled": labelled, "predicted": predicted, "correct": int(is_correct)}

    def new_tally(self) -> LabelTally:
        return LabelTally(self.classes)

    def specimen(self, target: np.ndarray | None, answer: np.ndarray) -> Specimen:
        return Specimen(
            predicted=_text(self._names(answer)),
            label="" if target is None else _text(self._names(target)),
            as_label=tuple(self._names(answer)),
            confidence=float(np.maximum(answer, 1 - answer).min()),  # Of the most doubtful label.
            error=None if target is None else float(np.abs(answer - target).sum()),
        )

    def _in_own_columns(self, targets: np.ndarray, model_ids: np.ndarray) -> np.ndarray:
        """A dataset's targets with a column for each of the model's labels, and for no other."""
        is_known = model_ids != UNKNOWN
        columns = np.zeros((len(targets), self.output_count), np.float32)
        columns[:, model_ids[is_known]] = targets[:, is_known]
        return columns

    def _names(self, probabilities: np.ndarray) -> list[str]:
        """The names of the predicted labels."""
        return self._likeliest_first(probabilities, probabilities > THRESHOLD)

    def _likeliest_first(self, probabilities: np.ndarray, is_chosen: np.ndarray) -> list[str]:
        ranked = np.argsort(-probabilities, kind="stable")
        return [self.classes[each] for each in ranked if is_chosen[each]]


def _text(names: Sequence[str]) -> str:
    return ", ".join(names) or "no label"
