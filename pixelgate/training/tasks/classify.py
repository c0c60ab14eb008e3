"""Classification: one class an image."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.records.graph import Tensor
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.metrics.classes import ClassTally
from pixelgate.training.tasks import ranking
from pixelgate.training.tasks.base import Asked, ClassScores, PairingRows, Prediction
from pixelgate.training.tasks.galleries import Gallery, MostConfident, Specimen
from pixelgate.training.tasks.with_classes import (
    UNKNOWN,
    TaskWithClasses,
    balancing_weights,
    require_class_list,
)

keras, tf = lazy_module("keras"), lazy_module("tensorflow")

_RIDGE_LOGIT = 8  # Of the true class, where the others have 0.
_COLUMNS = ("label", "class_name", "score")


class Classify(TaskWithClasses):
    """Targets are class ids, and scores are probabilities that add up to 1."""

    name = "classify"
    predict_flags = ("top", "min_score")
    tally = ClassTally
    running_metric_name = "top1"

    @classmethod
    def for_dataset(cls, schema: ImageSchema) -> Classify:
        require_class_list(schema)
        count = len(schema.classes) if schema.has_labels else 0
        if count < 2:
            raise DataError(
                f"Training needs two classes or more, and the dataset has {count}; "
                "sort the images into class folders, or add a CSV file of labels."
            )
        return cls(schema.classes)

    def fitted_to(self, targets: Iterable[np.ndarray], balance: bool) -> Classify:
        if not balance:
            return self
        counts = np.bincount(np.fromiter(targets, np.int64), minlength=self.output_count)
        return dataclasses.replace(self, weights=balancing_weights(counts))

    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        one_hot = tf.one_hot(targets, self.output_count)
        losses = keras.losses.categorical_crossentropy(
            one_hot, logits, from_logits=True, label_smoothing=smoothing
        )
        return losses if self.weights is None else losses * tf.gather(self.weights, targets)

    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        hits = tf.math.count_nonzero(tf.argmax(logits, 1) == targets, dtype=tf.int32)
        return tf.cast([hits, tf.size(targets)], tf.float32)

    def ridge_problem(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = np.ones(len(targets)) if self.weights is None else self.weights[targets]
        return _RIDGE_LOGIT * (targets[:, None] == np.arange(self.output_count)), weights

    def served_specs(self) -> dict[str, Any]:
        return {
            "probabilities": tf.TensorSpec([self.output_count]),
            "label": tf.TensorSpec([], tf.int64),
            "class_name": tf.TensorSpec([], tf.string),
        }

    def serve(self, answer: Tensor) -> dict[str, Tensor]:
        label = tf.argmax(answer)
        class_name = tf.gather(list(self.classes), label)
        return {"probabilities": answer, "label": label, "class_name": class_name}

    def prediction(self, served: Mapping[str, np.ndarray], size: Sequence[int]) -> Prediction:
        label, probabilities = int(served["label"]), served["probabilities"].tolist()
        return {
            "label": label,
            "class_name": self.classes[label],
            "score": probabilities[label],
            "probabilities": probabilities,
        }

    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        name = "(abstained)" if prediction.get("abstained") else prediction["class_name"]
        return name, *(ranking.top_cells(prediction) or [f"{prediction['score']:.3f}"])

    def as_asked(self, prediction: Prediction, asked: Asked) -> Prediction:
        if asked.min_score is not None:
            abstains = prediction["score"] < asked.min_score
            withheld = {"label": None, "class_name": None} if abstains else {}
            prediction = {**prediction, **withheld, "abstained": abstains}
        return ranking.with_top(prediction, self.classes, asked)

    def prediction_columns(self, asked: Asked) -> Sequence[str]:
        return [*_COLUMNS, *ranking.top_columns(self.classes, asked)]

    def prediction_rows(self, prediction: Prediction) -> Sequence[Sequence[object]]:
        return [[*(prediction[name] for name in _COLUMNS), *ranking.top_values(prediction)]]

    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        model_ids = self.model_ids(schema)
        if not schema.has_labels:
            raise DataError("The dataset has no labels to score against; use `pixelgate predict`.")
        return lambda targets: self.known_ids(model_ids[targets], schema)

    def pairing_rows(self, shared: Classify, schema: ImageSchema) -> PairingRows:
        """The true class, and whether it is the served one, for which all classes compete."""
        shared_ids, own_ids = shared.model_ids(schema), self.model_ids(schema)

        def rows(targets: np.ndarray, answers: np.ndarray) -> np.ndarray:
            ids = np.where(shared_ids[targets] == UNKNOWN, np.nan, shared_ids[targets])
            return np.stack([ids, answers.argmax(axis=1) == own_ids[targets]], axis=1)

        return rows

    def main_figure(self, rows: np.ndarray) -> float | None:
        return float(rows[:, 1].mean())

    def class_scores(self, rows: np.ndarray) -> ClassScores:
        return {"recall": (rows[:, 0], rows[:, 1])}

    def csv_row(self, target: np.ndarray, answer: np.ndarray) -> dict[str, Any]:
        label, predicted = int(target), int(answer.argmax())
        return {
            "labelled": self.classes[label],
            "predicted": self.classes[predicted],
            "score": float(answer[predicted]),
            "correct": int(label == predicted),
        }

    def new_tally(self) -> ClassTally:
        return ClassTally(self.classes)

    def specimen(self, target: np.ndarray | None, answer: np.ndarray) -> Specimen:
        predicted, confidence = self.classes[int(answer.argmax())], float(answer.max())
        return Specimen(
            predicted=predicted,
            label="" if target is None else self.classes[int(target)],
            as_label=predicted,
            confidence=confidence,
            error=_error(int(target), answer) if target is not None else None,
        )

    def new_gallery(self) -> Gallery:
        return MostConfident(self.classes)


def _error(label: int, probabilities: np.ndarray) -> float:
    """How far the likeliest other class leads the label, which is above 0 for a mistake."""
    return float(np.delete(probabilities, label).max() - probabilities[label])
