"""Which detections of one image find which of its labelled boxes. All arrays are `box_rows`."""

from __future__ import annotations

import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pixelgate.training import box_rows
from pixelgate.training.box_rows import KIND, LABEL, PLAIN, SCORE

IOU_LEVELS = 10  # COCO's, from 0.5 to 0.95.
_UNMATCHED = -1


def matched_boxes(labelled: np.ndarray, detected: np.ndarray) -> np.ndarray:
    """For each detection and level of IoU, the labelled row that it matches, or -1."""
    found = np.full((len(detected), IOU_LEVELS), _UNMATCHED)
    if not (len(labelled) and len(detected)):
        return found
    # COCO ignores a box whose area is out of range, and knows no other way to be difficult.
    truths = [
        {"iscrowd": int(kind == box_rows.CROWD), "area": 1 if kind == PLAIN else -1}
        for kind in labelled[:, KIND]
    ]
    guesses = [{"score": score, "area": 1} for score in detected[:, SCORE]]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCOeval(_as_coco(labelled, truths), _as_coco(detected, guesses), "bbox")
        coco.params.areaRng, coco.params.maxDets = [[0, 1]], [len(detected)]
        coco.evaluate()
    for of_class in filter(None, coco.evalImgs):
        found[np.array(of_class["dtIds"], int) - 1] = of_class["dtMatches"].T - 1
    return found


def _as_coco(rows: np.ndarray, details: list[dict[str, Any]]) -> COCO:
    """The rows as a COCO dataset. An IoU is the same in relative units as in pixels."""
    labels, boxes = rows[:, LABEL].astype(int).tolist(), box_rows.as_corner_and_size(rows).tolist()
    annotations = [
        {"id": number, "image_id": 0, "category_id": label, "bbox": box, **own}
        for number, (label, box, own) in enumerate(zip(labels, boxes, details, strict=True), 1)
    ]
    coco, classes = COCO(), [{"id": each} for each in set(labels)]
    coco.dataset = {"images": [{"id": 0}], "categories": classes, "annotations": annotations}
    coco.createIndex()
    return coco


class Outcomes(NamedTuple):
    """At an IoU of 0.5. What matches a crowd or a difficult box is in none of these."""

    found: np.ndarray  # Detections of a labelled box.
    missed: np.ndarray  # Labelled boxes that no detection covers.
    false: np.ndarray  # Detections that cover no labelled box, or only one that is found already.
    confused: np.ndarray  # Detections of a labelled box, under another class.
    confused_with: np.ndarray  # The labelled box of each of those.


class BoxMatches:
    def __init__(self, targets: np.ndarray, answer: np.ndarray) -> None:
        self.labelled, self.detected = box_rows.labelled(targets), box_rows.detected(answer)
        self._matched = matched_boxes(self.labelled, self.detected)

    def counts(self, class_count: int) -> np.ndarray:
        """How many boxes of each class must be found."""
        return box_rows.class_counts(box_rows.plain_boxes(self.labelled), class_count)

    def match_rows(self) -> np.ndarray:
        """Each detection's class and score, and for each level 1 (right), 0 or -1 (ignored)."""
        by_box = np.r_[np.where(self.labelled[:, KIND] == PLAIN, 1, -1), 0]
        return np.c_[self.detected[:, [LABEL, SCORE]], by_box[self._matched]].astype("f4")

    def outcomes(self, least_score: float) -> Outcomes:
        is_kept = self.detected[:, SCORE] >= least_score
        detected, matched = self.detected[is_kept], self._matched[is_kept, 0]
        is_plain = self.labelled[:, KIND] == PLAIN
        unfound = self.labelled[is_plain & ~np.isin(range(len(is_plain)), matched)]
        wrong = detected[matched == _UNMATCHED]
        as_one_class = np.arange(wrong.shape[1]) != LABEL
        other = matched_boxes(unfound * as_one_class, wrong * as_one_class)[:, 0]
        is_confused = other != _UNMATCHED
        return Outcomes(
            found=detected[np.r_[is_plain, False][matched]],
            missed=np.delete(unfound, other[is_confused], 0),
            false=wrong[~is_confused],
            confused=wrong[is_confused],
            confused_with=unfound[other[is_confused]],
        )
