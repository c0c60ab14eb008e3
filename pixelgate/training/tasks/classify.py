"""Classification: one class an image."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pixelgate.core.errors import DataError, listed
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.base import Gallery, Layer, Specimen, Tally, Task, Tensor, pooled_head
from pixelgate.training.tasks.intervals import wilson_interval

keras, tf = lazy_module("keras"), lazy_module("tensorflow")

_RIDGE_LOGIT = 8  # Of the true class, where the others have 0.
_MISTAKES_KEPT, _HEAT_MAPS_KEPT = 18, 6
_UNKNOWN = -1


@dataclasses.dataclass(frozen=True)
class Classify(Task):
    """Targets are class ids, and scores are probabilities that add up to 1."""

    name = "classify"
    output_noun = "classes"
    running_metric_name = "top1"

    classes: Sequence[str]

    @classmethod
    def for_dataset(cls, schema: ImageSchema) -> Classify:
        _require_class_list(schema)
        count = len(schema.classes) if schema.has_labels else 0
        if count < 2:
            raise DataError(
                f"Training needs two classes or more, and the dataset has {count}; "
                "sort the images into class folders, or add a CSV file of labels."
            )
        return cls(schema.classes)

    @classmethod
    def for_model(cls, card: ModelCard) -> Classify:
        return cls(card.classes)

    def card_fields(self) -> dict[str, Any]:
        return {"classes": self.classes}

    @property
    def output_count(self) -> int:
        return len(self.classes)

    def head(self, features: Tensor, pooling: Layer, projection: Layer) -> Tensor:
        return pooled_head(features, pooling, projection)

    def logits(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        return tf.math.log(outputs + 1e-12) if are_probabilities else outputs

    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        one_hot = tf.one_hot(targets, self.output_count)
        return keras.losses.categorical_crossentropy(
            one_hot, logits, from_logits=True, label_smoothing=smoothing
        )

    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        return tf.cast(tf.argmax(logits, 1) == targets, tf.float32)

    def ridge_targets(self, targets: np.ndarray) -> np.ndarray:
        return _RIDGE_LOGIT * np.eye(self.output_count)[targets]

    def scores(self, logits: Tensor) -> Tensor:
        return tf.nn.softmax(logits)

    def served_specs(self) -> dict[str, Any]:
        return {
            "probabilities": tf.TensorSpec([self.output_count]),
            "label": tf.TensorSpec([], tf.int64),
            "class_name": tf.TensorSpec([], tf.string),
        }

    def serve(self, scores: Tensor) -> dict[str, Tensor]:
        label = tf.argmax(scores)
        class_name = tf.gather(list(self.classes), label)
        return {"probabilities": scores, "label": label, "class_name": class_name}

    def prediction(self, served: Mapping[str, np.ndarray]) -> dict[str, Any]:
        label = int(served["label"])
        score = float(served["probabilities"][label])
        return {"label": label, "class_name": self.classes[label], "score": score}

    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        return prediction["class_name"], f"{prediction['score']:.3f}"

    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        """Matches classes by name. One that the model lacks does no harm until a record has it."""
        _require_class_list(schema)
        if not schema.has_labels:
            raise DataError("The dataset has no labels to score against; use `pixelgate predict`.")
        ids_by_name = {name: number for number, name in enumerate(self.classes)}
        model_ids = np.array([ids_by_name.get(name, _UNKNOWN) for name in schema.classes])

        def to_model_ids(dataset_ids: np.ndarray) -> np.ndarray:
            ids = model_ids[dataset_ids]
            if _UNKNOWN in ids:
                unknown = listed(name for name in schema.classes if name not in ids_by_name)
                raise DataError(
                    f"The dataset has classes that the model does not know ({unknown}; the model "
                    f"has {listed(self.classes)}). Classes are matched by name, so rename or "
                    "remove them."
                )
            return ids

        return to_model_ids

    def new_tally(self) -> Score:
        return Score(self.classes)

    def new_gallery(self) -> Gallery:
        return _MostConfident(self.classes)


def _require_class_list(schema: ImageSchema) -> None:
    if schema.label.feature_kinds and not schema.classes:
        raise DataError(
            f"The schema takes labels from {listed(schema.label.feature_kinds)}, but lists no "
            'classes; add a string_domain named "classes" with their names in the order of their '
            "ids, or have `pixelgate inspect --write-schema` list them."
        )


@dataclasses.dataclass
class Score(Tally):
    """Counts each pair of true and predicted class. Classes are the model's."""

    main_title = "top-1"

    classes: Sequence[str]
    confusion: collections.Counter[tuple[int, int]] = dataclasses.field(
        default_factory=collections.Counter
    )
    top5_hits: int = 0
    seconds: float = 0.0

    def add(self, targets: np.ndarray, scores: np.ndarray, seconds: float) -> None:
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, :5]
        self.confusion.update(zip(targets.tolist(), ranked[:, 0].tolist(), strict=True))
        self.top5_hits += int((ranked == targets[:, None]).sum())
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

    @property
    def main(self) -> float:
        return self.top1

    def beats(self, rival: Tally) -> bool:
        return self.main > rival.main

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


class _MostConfident(Gallery):
    """The most confident mistakes, and the most confident hit of each of a few classes."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._mistakes: list[Specimen] = []
        self._hits: dict[str, Specimen] = {}

    def add(
        self, names: Sequence[str], images: np.ndarray, targets: np.ndarray, scores: np.ndarray
    ) -> None:
        for name, image, target, probabilities in zip(names, images, targets, scores, strict=True):
            label, predicted = self._classes[target], self._classes[probabilities.argmax()]
            # A copy, since a view would keep its whole batch alive.
            specimen = Specimen(name, image.copy(), label, predicted, float(probabilities.max()))
            if predicted != label:
                self._mistakes.append(specimen)
            elif label in self._hits or len(self._hits) < _HEAT_MAPS_KEPT:
                self._hits[label] = min(self._hits.get(label, specimen), specimen, key=_rank)
        self._mistakes = sorted(self._mistakes, key=_rank)[:_MISTAKES_KEPT]

    def mistakes(self) -> list[Specimen]:
        return self._mistakes

    def heat_maps(self, outputs_by_position: Callable[[np.ndarray], np.ndarray]) -> list[Specimen]:
        """The heat is the predicted class's lead over the mean of all."""
        specimens = []
        for hit in self._hits.values():
            outputs = outputs_by_position(hit.image)
            lead = outputs[..., self._classes.index(hit.predicted)] - outputs.mean(axis=-1)
            specimens.append(dataclasses.replace(hit, heat=lead))
        return specimens


def _rank(specimen: Specimen) -> tuple[float, str]:
    return -specimen.confidence, specimen.name
