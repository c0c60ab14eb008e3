"""What the tasks that have classes share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from pixelgate.core.errors import DataError, listed
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.records.graph import Tensor
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.base import Task

keras, tf = lazy_module("keras"), lazy_module("tensorflow")

_Task = TypeVar("_Task", bound="TaskWithClasses")

UNKNOWN = -1
LEAST_PROBABILITY = 1e-12
_SOFTMAX_ROUNDING = 0.04  # In bfloat16, a thousand probabilities can add up to 1.02.


@dataclasses.dataclass(frozen=True)
class TaskWithClasses(Task):
    """Its network has an output for each class. Unless a task says otherwise, they compete."""

    classes: Sequence[str]
    weights: Any = None  # What each class counts for in the loss, where they differ.

    @classmethod
    def for_dataset(cls: type[_Task], schema: ImageSchema) -> _Task:
        require_class_list(schema)
        return cls(schema.classes)

    @classmethod
    def for_model(cls, card: ModelCard) -> TaskWithClasses:
        return cls(card.classes)

    def card_fields(self) -> dict[str, Any]:
        return {"classes": self.classes}

    @property
    def output_count(self) -> int:
        return len(self.classes)

    def are_probabilities(self, outputs: np.ndarray, last_operation: Callable[[], str]) -> bool:
        adds_up = np.allclose(outputs.sum(axis=-1), 1, atol=_SOFTMAX_ROUNDING)
        return bool(adds_up and (outputs >= 0).all())

    def logits(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        return tf.math.log(outputs + LEAST_PROBABILITY) if are_probabilities else outputs

    def scores(self, logits: Tensor) -> Tensor:
        return keras.ops.softmax(logits)

    def model_ids(self, schema: ImageSchema) -> np.ndarray:
        """For each of a dataset's classes, the model's of that name, or UNKNOWN."""
        require_class_list(schema)
        return self.ids_of(schema.classes)

    def shared_with(self, baseline: Any) -> TaskWithClasses | None:
        known = set(baseline.classes)
        shared = [name for name in self.classes if name in known]
        return type(self)(shared) if shared else None

    def ids_of(self, classes: Sequence[str]) -> np.ndarray:
        """The model's id for each name, or UNKNOWN."""
        ids_by_name = {name: number for number, name in enumerate(self.classes)}
        return np.array([ids_by_name.get(name, UNKNOWN) for name in classes], np.int32)

    def known_ids(self, ids: np.ndarray, schema: ImageSchema) -> np.ndarray:
        """The same ids. Raises DataError if one is UNKNOWN."""
        if UNKNOWN in ids:
            raise self.unknown_classes(schema)
        return ids

    def unknown_classes(self, schema: ImageSchema) -> DataError:
        """A class that the model lacks does no harm until a record has it."""
        unknown = listed(name for name in schema.classes if name not in self.classes)
        return DataError(
            f"The dataset has classes that the model does not know ({unknown}; the model has "
            f"{listed(self.classes)}). Classes are matched by name, so rename or remove them."
        )


def require_class_list(schema: ImageSchema) -> None:
    if schema.target.feature_kinds and not schema.classes:
        raise DataError(
            f"The schema takes labels from {listed(schema.target.feature_kinds)}, but lists no "
            'classes; add a string_domain named "classes" with their names in the order of their '
            "ids, or have `pixelgate inspect --write-schema` list them."
        )


def balancing_weights(counts: np.ndarray, strength: float = 1) -> np.ndarray:
    """Weights for the classes along the last axis, under which the mean example weighs 1.

    At a strength of 1, every class that occurs weighs the same in all. At 0, nothing changes.
    """
    weights = (counts > 0) / counts.clip(1) ** strength
    scale = counts.sum(axis=-1, keepdims=True) / (weights * counts).sum(axis=-1, keepdims=True)
    return (weights * scale).astype(np.float32)
