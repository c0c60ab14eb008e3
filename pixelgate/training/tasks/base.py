"""What every task knows.

Four words are used throughout. A network's *outputs* become *logits*, from which the loss is
computed. Logits become *scores*, such as probabilities, which can be averaged over the views of an
image. The *answer* for an image is what is tallied and served: its scores, a mask of ids, or a list
of boxes.
"""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pixelgate.core.errors import require
from pixelgate.schemas.records.graph import Tensor
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.metrics.base import Tally
from pixelgate.training.options import DINOV2, MODES, TrainOptions
from pixelgate.training.recipe import DataFacts, NetworkFacts, Recipe, Usual, for_classes
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.galleries import Gallery, Specimen, WorstAndBest

if TYPE_CHECKING:
    from pixelgate.training.inputs.record_files import RecordFiles
    from pixelgate.training.inputs.thumbnails import Thumbnails
    from pixelgate.training.networks.heads.base import Head
    from pixelgate.training.viewers.base import Viewer

PairingRows = Callable[[np.ndarray, np.ndarray], np.ndarray]
ClassScores = dict[str, tuple[np.ndarray, np.ndarray]]
Prediction = dict[str, Any]
AnsweredBatches = Iterable[tuple[np.ndarray, np.ndarray]]  # Each batch's targets and answers.


@dataclasses.dataclass(frozen=True)
class Asked:
    """The flags of `predict` that choose among ranked classes or boxes."""

    top: int | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        require(self.top is None or self.top > 0, "--top must be 1 or more.")
        require(0 <= (self.min_score or 0) <= 1, "--min-score must be from 0 to 1, such as 0.8.")


class Task(abc.ABC):
    """One kind of target. Whatever trains, scores or serves a model asks this about it.

    What needs TensorFlow is imported by the method that gives it.
    """

    name: ClassVar[str]  # A `TaskName`, as a schema gives it and a model's card records it.
    output_noun: ClassVar[str] = "classes"  # What a message calls the network's outputs.
    scores_name: ClassVar[str] = "probabilities"
    default_backbone: ClassVar[str] = DINOV2  # For photos.
    modes: ClassVar[Sequence[str]] = MODES
    can_balance: ClassVar[bool] = True
    predict_flags: ClassVar[Sequence[str]] = ()  # Those that only some tasks obey.
    tally: ClassVar[type[Tally]]
    running_metric_name: ClassVar[str]

    # Where a task comes from.

    @classmethod
    @abc.abstractmethod
    def for_dataset(cls, schema: ImageSchema) -> Task:
        """The task for some records. Raises DataError where no model can be trained on them."""

    def each_target(self, source: RecordFiles) -> Iterable[Any]:
        """The records' targets, as `fitted_to` takes them."""
        from pixelgate.training.inputs.feed import each_target

        return each_target(source)

    @abc.abstractmethod
    def fitted_to(self, targets: Iterable[Any], balance: bool) -> Task:
        """The task with what it needs of the training targets, which are read only on demand."""

    def calibrated(self, held_out: AnsweredBatches) -> Task:
        """The task with what it chooses by the trained model's answers, made only on demand."""
        return self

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

    def head(self) -> Head:
        from pixelgate.training.networks.heads.pooled import PooledHead

        return PooledHead(self.output_count)

    def viewer(self, recipe: Recipe, takes_any_size: bool, max_pixels: int) -> Viewer:
        from pixelgate.training.viewers.whole_images import WholeImageViewer

        return WholeImageViewer(recipe, takes_any_size, max_pixels)

    @abc.abstractmethod
    def are_probabilities(self, outputs: np.ndarray, last_operation: Callable[[], str]) -> bool:
        """Whether a user's network ends in an activation. Raises UsageError for a wrong one."""

    @abc.abstractmethod
    def logits(self, outputs: Tensor, are_probabilities: bool) -> Tensor:
        """The logits behind outputs that may be probabilities."""

    # Training.

    def usual_recipe(self, options: TrainOptions, facts: DataFacts, network: NetworkFacts) -> Usual:
        return for_classes(options, facts, network)

    def mirror_sample(self, source: RecordFiles, facts: DataFacts) -> Thumbnails:
        """The pictures from which to judge whether a mirror keeps the labels."""
        from pixelgate.training.inputs import thumbnails

        return thumbnails.of_images(source, facts)

    @abc.abstractmethod
    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        """The loss of each example."""

    @abc.abstractmethod
    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        """A sum and a count, as float32. Their ratio is logged for every epoch."""

    def ridge_problem(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits that a least-squares fit of a pooled head aims at, and each row's weight."""
        raise NotImplementedError

    # Serving.

    @abc.abstractmethod
    def scores(self, logits: Tensor) -> Tensor:
        """The scores, in operations of Keras, so that they can be part of a Keras model."""

    def portable_outputs(self, scores: Tensor) -> dict[str, Tensor]:
        """The outputs of a Keras, TFLite or ONNX file, by name and in operations of Keras."""
        return {self.scores_name: scores}

    @abc.abstractmethod
    def served_specs(self) -> dict[str, Any]:
        """A `tf.TensorSpec` for each output that `serve` gives."""

    @abc.abstractmethod
    def serve(self, answer: Tensor) -> dict[str, Tensor]:
        """The response to one request, inside the exported graph."""

    @abc.abstractmethod
    def prediction(self, served: Mapping[str, np.ndarray], size: Sequence[int]) -> Prediction:
        """One response, as `predict` gives it. `size` is the image's height and width."""

    @abc.abstractmethod
    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        """The same, as a row of its table."""

    def as_asked(self, prediction: Prediction, asked: Asked) -> Prediction:
        return prediction

    @abc.abstractmethod
    def prediction_columns(self, asked: Asked) -> Sequence[str]:
        """The headings of a CSV file."""

    @abc.abstractmethod
    def prediction_rows(self, prediction: Prediction) -> Sequence[Sequence[object]]:
        """The values under those headings, in one row or more."""

    # Evaluation.

    @abc.abstractmethod
    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        """A function from a dataset's targets to the model's. Either step may raise DataError."""

    def shared_with(self, baseline: Task) -> Task | None:
        """The part of this task on which both models can be scored, if there is one."""
        return self

    @abc.abstractmethod
    def pairing_rows(self, shared: Any, schema: ImageSchema) -> PairingRows:
        """What `main_figure` needs of each record, when only the `shared` task counts.

        It is made from the dataset's own targets and this model's answers. A record that does not
        count has NaN.
        """

    @abc.abstractmethod
    def main_figure(self, rows: np.ndarray) -> float | None:
        """The main metric of any selection of those rows."""

    def class_scores(self, rows: np.ndarray) -> ClassScores:
        """By measure: for each image of each class, the class's id and a score from 0 to 1."""
        return {}

    @abc.abstractmethod
    def csv_row(self, target: np.ndarray, answer: np.ndarray) -> dict[str, Any]:
        """One image's row of `evaluate --csv`, by heading."""

    @abc.abstractmethod
    def new_tally(self) -> Tally: ...

    @abc.abstractmethod
    def specimen(self, target: np.ndarray | None, answer: np.ndarray) -> Specimen:
        """An image's specimen. `target` is None if it has none in the model's terms."""

    def new_gallery(self) -> Gallery:
        return WorstAndBest()
