"""What every task knows.

Three words are used throughout. A network's *outputs* become *logits*, from which the loss is
computed. Logits become *scores*, such as probabilities, which can be averaged over the views of
an image, and which are tallied and served.
"""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.saved.model_card import ModelCard

Tensor = Any  # TensorFlow's or Keras's, neither of which may be imported here.
Layer = Callable[[Tensor], Tensor]
Head = Callable[[Tensor, Layer, Layer], Tensor]


class Task(abc.ABC):
    """One kind of target. Whatever trains, scores or serves a model asks this about it."""

    name: ClassVar[str]  # A `TaskName`, as a schema gives it and a model's card records it.
    output_noun: ClassVar[str]  # What a message calls the network's outputs, in the plural.
    running_metric_name: ClassVar[str]

    # Where a task comes from.

    @classmethod
    @abc.abstractmethod
    def for_dataset(cls, schema: ImageSchema) -> Task:
        """Raises DataError where no model can be trained on such records."""

    @classmethod
    @abc.abstractmethod
    def for_model(cls, card: ModelCard) -> Task: ...

    @abc.abstractmethod
    def card_fields(self) -> dict[str, Any]:
        """What `for_model` needs to find in the card."""

    # The network.

    @property
    @abc.abstractmethod
    def output_count(self) -> int: ...

    @abc.abstractmethod
    def head(self, features: Tensor, pooling: Layer, projection: Layer) -> Tensor:
        """Joins a network's own pooling and last layer to its feature map."""

    @abc.abstractmethod
    def logits(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        """A user's network may end in an activation, which this undoes."""

    # Training.

    @abc.abstractmethod
    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        """Of each example."""

    @abc.abstractmethod
    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        """Of each example, as float32. Its mean is logged for every epoch."""

    @abc.abstractmethod
    def ridge_targets(self, targets: np.ndarray) -> np.ndarray:
        """The logits that a least-squares fit of the head aims at."""

    # Serving.

    @abc.abstractmethod
    def scores(self, logits: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def served_specs(self) -> dict[str, Any]:
        """A `tf.TensorSpec` for each output that `serve` gives."""

    @abc.abstractmethod
    def serve(self, scores: Tensor) -> dict[str, Tensor]:
        """The answer to one request, inside the exported graph."""

    @abc.abstractmethod
    def prediction(self, served: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """One answer, as the JSON that `predict` gives."""

    @abc.abstractmethod
    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        """The same, as a row of its table."""

    # Evaluation.

    @abc.abstractmethod
    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        """From a dataset's targets to the model's. Either step may raise DataError."""

    @abc.abstractmethod
    def new_tally(self) -> Tally: ...

    @abc.abstractmethod
    def new_gallery(self) -> Gallery: ...


def pooled_head(features: Tensor, pooling: Layer, projection: Layer) -> Tensor:
    """The head of a task that has one answer for a whole image."""
    return projection(pooling(features))


class Tally(abc.ABC):
    """The running metrics of one mode of evaluation."""

    main_title: ClassVar[str]  # What a sentence calls the main metric.

    @abc.abstractmethod
    def add(self, targets: np.ndarray, scores: np.ndarray, seconds: float) -> None: ...

    @property
    @abc.abstractmethod
    def count(self) -> int: ...

    @property
    @abc.abstractmethod
    def main(self) -> float:
        """The metric that decides a blessing."""

    @abc.abstractmethod
    def beats(self, rival: Tally) -> bool: ...

    @abc.abstractmethod
    def to_json(self) -> dict[str, Any]: ...


@dataclasses.dataclass(frozen=True)
class Specimen:
    """One evaluated image, for the report."""

    name: str
    image: np.ndarray  # HWC floats, nominally in [0, 1].
    label: str
    predicted: str
    confidence: float
    heat: np.ndarray | None = None  # How far each position speaks for the prediction.


class Gallery(abc.ABC):
    """Keeps the few evaluated images that the report shows."""

    @abc.abstractmethod
    def add(
        self, names: Sequence[str], images: np.ndarray, targets: np.ndarray, scores: np.ndarray
    ) -> None: ...

    @abc.abstractmethod
    def mistakes(self) -> list[Specimen]:
        """The worst first."""

    @abc.abstractmethod
    def heat_maps(self, outputs_by_position: Callable[[np.ndarray], np.ndarray]) -> list[Specimen]:
        """Images that the model got right, each with its `heat`."""
