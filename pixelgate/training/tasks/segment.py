"""Segmentation: a class for each pixel."""

from __future__ import annotations

import dataclasses
import io
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from pixelgate.core.errors import DataError, require
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.records.graph import Tensor
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.metrics.class_counts import ClassCounts
from pixelgate.training.metrics.pixels import PixelTally, mean_iou
from pixelgate.training.options import RESNET, TrainOptions
from pixelgate.training.recipe import DataFacts, NetworkFacts, Recipe, Usual, for_masks
from pixelgate.training.tasks.base import Asked, ClassScores, PairingRows, Prediction
from pixelgate.training.tasks.galleries import SHOWN_SIDE, Specimen
from pixelgate.training.tasks.with_classes import (
    UNKNOWN,
    TaskWithClasses,
    balancing_weights,
    require_class_list,
)

if TYPE_CHECKING:
    from pixelgate.training.inputs.record_files import RecordFiles
    from pixelgate.training.inputs.thumbnails import Thumbnails
    from pixelgate.training.networks.heads.base import Head
    from pixelgate.training.viewers.base import Viewer

tf = lazy_module("tensorflow")

_COUNTED_MASKS = 2000  # Shards are written in a mixed order, so the first are a fair sample.
# Small classes count as much as large ones in mIoU, so the loss is evened out halfway by default.
_USUAL_BALANCING = 0.5


class Segment(TaskWithClasses):
    """Targets and answers are masks of class ids. Scores are probabilities at every pixel."""

    name = "segment"
    default_backbone = RESNET
    predict_flags = ("masks",)
    modes = ("dense",)
    tally = PixelTally
    running_metric_name = "pixel_accuracy"

    @classmethod
    def for_dataset(cls, schema: ImageSchema) -> Segment:
        require_class_list(schema)
        if len(schema.classes) < 2:
            raise DataError(
                "Training needs two classes or more, and the masks have one; give the background "
                "a class of its own, and do not name it in --ignore-label."
            )
        return cls(schema.classes)

    def fitted_to(self, targets: Iterable[np.ndarray], balance: bool) -> Segment:
        counts = np.zeros(self.output_count)
        for mask in itertools.islice(targets, _COUNTED_MASKS):
            counts += np.bincount(mask[mask != IGNORE], minlength=self.output_count)
        if not counts.any():
            raise DataError("The training masks ignore every pixel; check --ignore-label.")
        # A class that the sample missed is at least as rare as the rarest that it found.
        counts = counts.clip(counts[counts > 0].min())
        weights = balancing_weights(counts, 1 if balance else _USUAL_BALANCING)
        return dataclasses.replace(self, weights=weights)

    def head(self) -> Head:
        from pixelgate.training.networks.heads.masks import MaskHead

        return MaskHead(self.output_count)

    def viewer(self, recipe: Recipe, takes_any_size: bool, max_pixels: int) -> Viewer:
        from pixelgate.training.viewers.masks import MaskViewer

        return MaskViewer(recipe, takes_any_size, max_pixels)

    def usual_recipe(self, options: TrainOptions, facts: DataFacts, network: NetworkFacts) -> Usual:
        return for_masks(options, facts)

    def mirror_sample(self, source: RecordFiles, facts: DataFacts) -> Thumbnails:
        from pixelgate.training.inputs import thumbnails

        return thumbnails.of_masks(source, facts)

    def are_probabilities(self, outputs: np.ndarray, last_operation: Callable[[], str]) -> bool:
        require(
            last_operation() != "Sigmoid",
            "The model ends in a sigmoid, but each pixel has one class; end it in a softmax, or "
            "in no activation.",
        )
        return super().are_probabilities(outputs, last_operation)

    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        is_scored = targets != IGNORE
        ids = tf.where(is_scored, targets, 0)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits)
        return tf.reduce_mean(losses * tf.where(is_scored, tf.gather(self.weights, ids), 0), [1, 2])

    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        is_hit = tf.argmax(logits, -1, tf.int32) == targets
        return tf.reduce_sum(tf.cast([is_hit, targets != IGNORE], tf.float32), [1, 2, 3])

    def served_specs(self) -> dict[str, Any]:
        return {"mask_bytes": tf.TensorSpec([], tf.string)}

    def serve(self, answer: Tensor) -> dict[str, Tensor]:
        return {"mask_bytes": tf.io.encode_png(answer[..., None])}

    def prediction(self, served: Mapping[str, np.ndarray], size: Sequence[int]) -> Prediction:
        """A mask's prediction. `predict` exchanges its PNG for the path at which it saves it."""
        content: Any = served["mask_bytes"]
        counts = np.array(Image.open(io.BytesIO(content)).histogram())
        ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shares = {self.classes[each]: float(counts[each] / counts.sum()) for each in ranked}
        return {"mask": content, "shares": shares}

    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        shares = [f"{name} {share:.0%}" for name, share in prediction["shares"].items()]
        return ", ".join(shares[:3]), prediction["mask"] or ""

    def prediction_columns(self, asked: Asked) -> Sequence[str]:
        return ["mask", *(f"share of {name}" for name in self.classes)]

    def prediction_rows(self, prediction: Prediction) -> Sequence[Sequence[object]]:
        return [[prediction["mask"], *(prediction["shares"].get(name, 0) for name in self.classes)]]

    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        model_ids = np.full(IGNORE + 1, IGNORE, np.int16)
        model_ids[: len(schema.classes)] = self.model_ids(schema)
        return lambda masks: self.known_ids(model_ids[masks], schema)

    def pairing_rows(self, shared: Segment, schema: ImageSchema) -> PairingRows:
        """The counts of each shared class. A pixel of any other class is ignored."""
        count = shared.output_count
        shared_ids = np.full(IGNORE + 1, UNKNOWN, np.int16)
        shared_ids[: len(schema.classes)] = shared.model_ids(schema)
        of_answer = np.full(self.output_count, count, np.int16)  # One more id, for all others.
        of_answer[self.ids_of(shared.classes)] = range(count)

        def row(mask: np.ndarray, answer: np.ndarray) -> np.ndarray:
            is_scored = (actual := shared_ids[mask]) != UNKNOWN
            counts = ClassCounts.of(actual[is_scored], of_answer[answer[is_scored]], count + 1)
            return np.concatenate([each[:count] for each in dataclasses.astuple(counts)])

        return lambda masks, answers: np.array(list(map(row, masks, answers)), float)

    def main_figure(self, rows: np.ndarray) -> float | None:
        return mean_iou(ClassCounts(*np.split(rows.sum(axis=0), 3)))

    def class_scores(self, rows: np.ndarray) -> ClassScores:
        counts = ClassCounts(*np.hsplit(rows, 3))
        return {"IoU": (np.nonzero(counts.occurs)[1], counts.iou[counts.occurs])}

    def csv_row(self, target: np.ndarray, answer: np.ndarray) -> dict[str, Any]:
        tally = self.new_tally()
        tally.add(target[None], answer[None])
        figures = tally.figures()
        return {name: figures[name] for name in ("miou", "pixel_accuracy")}

    def new_tally(self) -> PixelTally:
        return PixelTally(self.classes)

    def specimen(self, target: np.ndarray | None, answer: np.ndarray) -> Specimen:
        step = max(1, max(answer.shape) // SHOWN_SIDE)
        actual = None if target is None else target[::step, ::step].astype(np.uint8)
        miou = None if target is None else self.csv_row(target, answer)["miou"]
        return Specimen(
            predicted="" if miou is None else f"mIoU {miou:.3f}",
            error=None if miou is None else 1 - miou,
            masks=(actual, answer[::step, ::step].astype(np.uint8)),
        )
