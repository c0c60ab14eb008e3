"""An image's boxes as one float32 array, in which form a detector trains and is scored.

A row has the relative ymin, xmin, ymax and xmax, then the class's id, and last a labelled box's
kind or a detection's score. Rows of labelled boxes are padded with -1, and detections with 0.
"""

from __future__ import annotations

import numpy as np

EDGES, LABEL, KIND, SCORE = slice(4), 4, 5, 5
# Only a plain box must be found. A detection of another is no mistake either.
PLAIN, DIFFICULT, CROWD = range(3)
LEAST_VISIBLE = 0.3  # A box of which a crop shows less is neither object nor background: difficult.


def labelled(rows: np.ndarray) -> np.ndarray:
    return rows[rows[:, LABEL] >= 0]


def plain_boxes(rows: np.ndarray) -> np.ndarray:
    return rows[rows[:, KIND] == PLAIN]


def detected(rows: np.ndarray) -> np.ndarray:
    return rows[rows[:, SCORE] > 0]


def class_counts(rows: np.ndarray, class_count: int) -> np.ndarray:
    return np.bincount(rows[:, LABEL].astype(int), minlength=class_count)


def as_corner_and_size(rows: np.ndarray) -> np.ndarray:
    """The x, y, width and height, as COCO has them."""
    top, left, bottom, right = rows[:, EDGES].astype(float).T
    return np.stack([left, top, right - left, bottom - top], axis=1)
