"""Finds images that lie far from all but a few others."""

from __future__ import annotations

import numpy as np
from scipy import special

from pixelgate.audit.description import Description
from pixelgate.audit.images import AuditedImages
from pixelgate.audit.neighbours import NO_NEIGHBOUR, NeighbourIndex

_NEIGHBOURS = 16  # Fewer images than this may be foreign together.
_QUARTILES_APART = 1.349  # In deviations of a normal distribution.


def outlier_scores(images: AuditedImages, described: Description) -> np.ndarray:
    """By how much farther than usual an image lies from its neighbours."""
    subject, outlying = described.subject, described.outlying
    distinct = np.unique(images.keys, return_index=True)[1]
    rows, similarities = NeighbourIndex(subject, distinct).nearest(subject, _NEIGHBOURS)
    distances = np.sqrt((2 - 2 * np.where(rows == NO_NEIGHBOUR, 1, similarities)).clip(0))
    ranks = (np.minimum(_rarest_class_sizes(images), len(distinct) // 2) // 2).clip(1, _NEIGHBOURS)
    is_counted = np.arange(_NEIGHBOURS) < ranks[:, None]
    remoteness = (distances * is_counted).max(axis=1)
    low, usual, high = np.quantile(remoteness[distinct], [0.25, 0.5, 0.75])
    deviations = (remoteness - usual) / ((high - low) / _QUARTILES_APART or 1)
    return special.expit(deviations.astype(float) / outlying - 1)


def _rarest_class_sizes(images: AuditedImages) -> np.ndarray:
    """The size of each image's rarest class. A rare class has few neighbours, but no outliers."""
    targets, count = images.targets, len(images)
    if targets is None:
        return np.full(count, count)
    if targets.ndim == 1:
        return np.bincount(targets)[targets]
    return np.where(targets, targets.sum(axis=0), count).min(axis=1)
