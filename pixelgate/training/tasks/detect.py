"""Detection: a class and a box for each object."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pixelgate.core.errors import DataError, require
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.records.graph import Tensor
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training import box_rows
from pixelgate.training.box_rows import EDGES, LABEL, SCORE
from pixelgate.training.metrics.base import mean
from pixelgate.training.metrics.box_matching import BoxMatches
from pixelgate.training.metrics.boxes import MATCH_COLUMNS, BoxTally, average_precisions
from pixelgate.training.options import RESNET, TrainOptions
from pixelgate.training.recipe import BoxSizes, DataFacts, NetworkFacts, Recipe, Usual, for_boxes
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.tasks.base import (
    AnsweredBatches,
    Asked,
    ClassScores,
    PairingRows,
    Prediction,
)
from pixelgate.training.tasks.galleries import NamedBox, Specimen
from pixelgate.training.tasks.with_classes import (
    UNKNOWN,
    TaskWithClasses,
    balancing_weights,
)

if TYPE_CHECKING:
    from pixelgate.training.inputs.record_files import RecordFiles
    from pixelgate.training.inputs.thumbnails import Thumbnails
    from pixelgate.training.networks.heads.base import Head
    from pixelgate.training.viewers.base import Viewer

keras, tf = lazy_module("keras"), lazy_module("tensorflow")
box_loss = lazy_module("pixelgate.training.tasks.box_loss")

_MEASURED_IMAGES = 5000  # Shards are written in a mixed order, so the first are a fair sample.
_SMALL, _LARGE = 0.1, 0.95  # As quantiles of the boxes' sizes.
_FEWEST_DETECTIONS, _MOST_DETECTIONS = 100, 1000
_USUAL_BALANCING = 0.5  # Rare classes count as much as common ones in mAP.
_FIRST_DISTANCE, _LARGEST_EXPONENT = 4, 8
_WHOLE_IMAGES = BoxSizes(1, 1)
_OUTCOMES = ("found", "missed", "false", "confused")


@dataclasses.dataclass(frozen=True)
class Detect(TaskWithClasses):
    """Targets and answers are `box_rows`. Scores are those of the cells of a grid."""

    name = "detect"
    scores_name = "cell_scores"
    default_backbone = RESNET
    modes = ("dense",)
    predict_flags = ("min_score", "coco")
    tally = BoxTally
    running_metric_name = "recall"

    threshold: float = 0.3  # The least score of a prediction, until an eval split gives a better.
    max_detections: int = _FEWEST_DETECTIONS
    box_sizes: BoxSizes = _WHOLE_IMAGES

    def each_target(self, source: RecordFiles) -> Iterable[Any]:
        from pixelgate.training.inputs.feed import each_box_list

        return each_box_list(source)

    def fitted_to(self, targets: Iterable[Any], balance: bool) -> Detect:
        by_image = [
            (box_rows.plain_boxes(rows), size / size.min())
            for size, rows in itertools.islice(targets, _MEASURED_IMAGES)
        ]
        rows = np.concatenate([rows for rows, _ in by_image])
        if not len(rows):
            raise DataError(
                "The training images have no box, or only crowds and difficult ones; check the "
                "annotations with `pixelgate inspect --html`."
            )
        sides = np.concatenate([(x[:, 2:4] - x[:, :2]) * shape for x, shape in by_image])
        counts = box_rows.class_counts(rows, self.output_count)
        counts = counts.clip(counts[counts > 0].min())
        shares = 1 / counts[rows[:, LABEL].astype(int)]  # So that a rare class is not overlooked.
        sizes = (
            _quantile(sides.prod(1) ** 0.5, _SMALL, shares),
            _quantile(sides.max(1), _LARGE, shares),
        )
        most_boxes = max(len(rows) for rows, _ in by_image)
        return dataclasses.replace(
            self,
            weights=balancing_weights(counts, 1 if balance else _USUAL_BALANCING),
            max_detections=int(np.clip(2 * most_boxes, _FEWEST_DETECTIONS, _MOST_DETECTIONS)),
            box_sizes=BoxSizes(*sizes),
        )

    def calibrated(self, held_out: AnsweredBatches) -> Detect:
        tally = self.new_tally()
        for targets, answers in held_out:
            tally.add(targets, answers)
        return dataclasses.replace(self, threshold=tally.best_threshold()) if tally.count else self

    @classmethod
    def for_model(cls, card: ModelCard) -> Detect:
        return cls(
            card.classes,
            threshold=card.score_threshold or cls.threshold,
            max_detections=card.max_detections or cls.max_detections,
        )

    def card_fields(self) -> dict[str, Any]:
        own = {"score_threshold": self.threshold, "max_detections": self.max_detections}
        return {**super().card_fields(), **own}

    def head(self) -> Head:
        from pixelgate.training.networks.heads.boxes import BoxHead

        return BoxHead(self.output_count)

    def viewer(self, recipe: Recipe, takes_any_size: bool, max_pixels: int) -> Viewer:
        from pixelgate.training.viewers.boxes import BoxViewer

        return BoxViewer(recipe, takes_any_size, max_pixels, self.output_count, self.max_detections)

    def usual_recipe(self, options: TrainOptions, facts: DataFacts, network: NetworkFacts) -> Usual:
        return for_boxes(options, facts, self.box_sizes)

    def mirror_sample(self, source: RecordFiles, facts: DataFacts) -> Thumbnails:
        from pixelgate.training.inputs import thumbnails

        return thumbnails.of_boxes(source, facts)

    def are_probabilities(self, outputs: np.ndarray, last_operation: Callable[[], str]) -> bool:
        ending = last_operation()
        require(
            ending not in ("Relu", "Sigmoid", "Softmax"),
            f"The model ends in a {ending}, but a detector gives logits; end it in no activation.",
        )
        return False

    def loss(self, targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
        return box_loss.loss(targets, logits, self.scores(logits), self.weights)

    def running_metric(self, targets: Tensor, logits: Tensor) -> Tensor:
        return box_loss.recall(targets, self.scores(logits), self.threshold)

    def scores(self, logits: Tensor) -> Tensor:
        """Scores and distances, which may be -1, as a tiny box need not hold its cell's centre."""
        ops = keras.ops
        distances = _FIRST_DISTANCE * ops.exp(ops.minimum(logits[..., -4:], _LARGEST_EXPONENT)) - 1
        return ops.concatenate([ops.sigmoid(logits[..., :-4]), distances], -1)

    def portable_outputs(self, scores: Tensor) -> dict[str, Tensor]:
        from pixelgate.training.viewers.boxes import detections

        served = self.serve(detections(scores, self.max_detections))
        return {**super().portable_outputs(scores), **served}

    def served_specs(self) -> dict[str, Any]:
        return {
            "detection_boxes": tf.TensorSpec([self.max_detections, 4]),
            "detection_scores": tf.TensorSpec([self.max_detections]),
            "detection_classes": tf.TensorSpec([self.max_detections]),
            "num_detections": tf.TensorSpec([]),
        }

    def serve(self, answer: Tensor) -> dict[str, Tensor]:
        is_detection = keras.ops.sign(answer[..., SCORE])
        return {
            "detection_boxes": answer[..., EDGES],
            "detection_scores": answer[..., SCORE],
            "detection_classes": answer[..., LABEL] + is_detection,
            "num_detections": keras.ops.sum(is_detection, -1),
        }

    def prediction(self, served: Mapping[str, np.ndarray], size: Sequence[int]) -> Prediction:
        height, width = size
        boxes = served["detection_boxes"][:, [1, 0, 3, 2]].astype(float) * ([width, height] * 2)
        detections = [
            {
                "class_name": self.classes[int(served["detection_classes"][row]) - 1],
                "score": float(served["detection_scores"][row]),
                "box": boxes[row].round(2).tolist(),
            }
            for row in range(int(served["num_detections"]))
        ]
        return {"width": width, "height": height, "detections": detections}

    def as_asked(self, prediction: Prediction, asked: Asked) -> Prediction:
        least = self.threshold if asked.min_score is None else asked.min_score
        kept = [each for each in prediction["detections"] if each["score"] >= least]
        return {**prediction, "detections": kept}

    def prediction_cells(self, prediction: Mapping[str, Any]) -> Sequence[str]:
        counts = collections.Counter(each["class_name"] for each in prediction["detections"])
        return [", ".join(f"{count} {name}" for name, count in counts.most_common()) or "no box"]

    def prediction_columns(self, asked: Asked) -> Sequence[str]:
        return ["class_name", "score", "xmin", "ymin", "xmax", "ymax"]

    def prediction_rows(self, prediction: Prediction) -> Sequence[Sequence[object]]:
        """A row for each box, and one empty row for an image with none."""
        rows = [[x["class_name"], x["score"], *x["box"]] for x in prediction["detections"]]
        return rows or [[None] * 6]

    def target_mapping(self, schema: ImageSchema) -> Callable[[np.ndarray], np.ndarray]:
        model_ids = self.model_ids(schema)

        def to_model_ids(targets: np.ndarray) -> np.ndarray:
            mapped = _relabelled(targets, model_ids)
            if (mapped[..., LABEL] == UNKNOWN)[targets[..., LABEL] >= 0].any():
                raise self.unknown_classes(schema)
            return mapped

        return to_model_ids

    def pairing_rows(self, shared: Detect, schema: ImageSchema) -> PairingRows:
        """The boxes of each shared class, those of them that are found, and then `match_rows`."""
        count, of_target = shared.output_count, shared.model_ids(schema)
        of_answer = np.full(self.output_count, UNKNOWN)
        of_answer[self.ids_of(shared.classes)] = range(count)

        def row(target: np.ndarray, answer: np.ndarray) -> np.ndarray:
            answer = box_rows.labelled(_relabelled(answer, of_answer))
            matches = BoxMatches(_relabelled(target, of_target), answer)
            found = box_rows.class_counts(matches.outcomes(self.threshold).found, count)
            match_rows = matches.match_rows()
            match_rows = np.pad(match_rows, [(0, self.max_detections - len(match_rows)), (0, 0)])
            return np.r_[matches.counts(count), found, match_rows.ravel()].astype(np.float32)

        return lambda targets, answers: np.array(list(map(row, targets, answers)))

    def main_figure(self, rows: np.ndarray) -> float | None:
        actual, _, match_rows = np.hsplit(rows, [self.output_count, 2 * self.output_count])
        match_rows = match_rows.reshape(-1, MATCH_COLUMNS)
        return mean(average_precisions(match_rows[match_rows[:, 1] > 0], actual.sum(0)))

    def class_scores(self, rows: np.ndarray) -> ClassScores:
        actual, found, _ = np.hsplit(rows, [self.output_count, 2 * self.output_count])
        return {"recall": (np.nonzero(actual)[1], found[actual > 0] / actual[actual > 0])}

    def csv_row(self, target: np.ndarray, answer: np.ndarray) -> dict[str, Any]:
        outcomes = BoxMatches(target, answer).outcomes(self.threshold)
        return {f"{name}_boxes": len(getattr(outcomes, name)) for name in _OUTCOMES}

    def new_tally(self) -> BoxTally:
        return BoxTally(self.classes, self.threshold)

    def specimen(self, target: np.ndarray | None, answer: np.ndarray) -> Specimen:
        labelled = answer[:0] if target is None else target
        outcomes = BoxMatches(labelled, answer).outcomes(self.threshold)
        boxes = {each: self._named(getattr(outcomes, each)) for each in _OUTCOMES}
        boxes["confused"] = [
            (f"{truth} as {guess}", edges)
            for (truth, _), (guess, edges) in zip(
                self._named(outcomes.confused_with), boxes["confused"], strict=True
            )
        ]
        counts = {outcome: len(each) for outcome, each in boxes.items() if each}
        said = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        found, scores = len(outcomes.found), answer[answer[:, SCORE] >= self.threshold, SCORE]
        error = sum(counts.values()) - found - found / (found + 1)  # Ties go by what was found.
        return Specimen(
            predicted=said or "no box",
            confidence=float(scores.min()) if len(scores) else None,  # Of the most doubtful box.
            error=error if counts else None,
            boxes=boxes,
        )

    def _named(self, rows: np.ndarray) -> list[NamedBox]:
        return [(self.classes[int(row[LABEL])], row[EDGES].tolist()) for row in rows]


def _quantile(values: np.ndarray, share: float, weights: np.ndarray) -> float:
    order = np.argsort(values)
    return float(np.interp(share * weights.sum(), weights[order].cumsum(), values[order]))


def _relabelled(rows: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    """The rows with new ids. Padding keeps its -1, and a box of an UNKNOWN class joins it."""
    rows = rows.copy()
    rows[..., LABEL] = np.r_[new_ids, UNKNOWN][rows[..., LABEL].astype(int)]
    return rows
