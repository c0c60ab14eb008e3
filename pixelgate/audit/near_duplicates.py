"""Finds pairs of images that come from one original.

A search proposes the nearest neighbours by features and by pixels. Each pair is then laid one over
the other, and is scored by how far both its details and its features are from agreeing.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pixelgate.audit import alignment
from pixelgate.audit.images import AuditedImages
from pixelgate.audit.neighbours import NO_NEIGHBOUR, NeighbourIndex, Neighbours
from pixelgate.audit.results import LIMIT
from pixelgate.audit.vectors import in_steps, unit, whitened
from pixelgate.core import progress
from pixelgate.core.threads import map_in_threads

_PIXEL_AXES, _PIXEL_SIDE = 64, 16
_FEWEST_AXES = 32  # In fewer, features agree by chance, and pixels alone decide.
# For each image, from each of the two searches. A small dataset has time for more.
_CANDIDATES, _MANY_CANDIDATES, _SMALL_DATASET = 2, 8, 2000
_STRANGER_RANK = 32  # The neighbour at this rank is no near-duplicate, however alike it is.
_STANDING_OUT = 0.15  # Of the way from that stranger's similarity to 1.
_MOST_CROWDED = 0.95  # Past this quantile, an image's neighbours may all be its near-duplicates.
_MOST_DISTANCE = 0.35  # Lookalikes start here, such as two birds in one pose on white.
_RESAMPLING = 0.1  # True copies disagree in detail by about this much, so less says little more.
_USUAL_DISAGREEMENT = 0.65  # In the details of a photo and its stranger.
_UNKNOWN_REMOTENESS = 0.45  # Taken for every pair where there are no features.
_CHANCE_REMOTENESS = 2.4  # Over the root of the number of axes. Features alone prove no more.
_LEAST_POWER, _SAMPLE_IMAGES = 0.05, 256
_PAIRS_AT_ONCE = 256
_ROUNDING = 1e-3


class Pairs(NamedTuple):
    rows: np.ndarray  # Two for each pair.
    scores: np.ndarray


class _CandidatePairs(NamedTuple):
    pairs: np.ndarray
    strangers: np.ndarray  # The row of each image's stranger,
    crowding: np.ndarray  # and how similar that is.


def find_near_duplicates(images: AuditedImages, likeness: np.ndarray | None) -> Pairs:
    """Gives every pair that was tried. `likeness` is as a `Description` has it."""
    originals = _originals(images)
    searches = [_search(images, originals, *_pixel_vectors(images))]
    vectors = likeness if likeness is not None and likeness.shape[1] >= _FEWEST_AXES else None
    if vectors is not None:
        searches.append(_search(images, originals, vectors))
    pairs = np.concatenate([_exact_pairs(images, originals), *(each.pairs for each in searches)])
    pairs = np.unique(np.sort(pairs), axis=0)
    # An exact copy is paired with its original, which stands for it in all other pairs.
    is_exact = images.keys[pairs[:, 0]] == images.keys[pairs[:, 1]]
    is_needed = is_exact | _may_stand_alone(images, originals, pairs)
    pairs, is_exact = pairs[is_needed], is_exact[is_needed]

    with progress.bar("Comparing", len(pairs), "pairs"):
        in_detail = _disagreement(images, pairs)
    in_features = np.full(len(pairs), _UNKNOWN_REMOTENESS)
    if vectors is not None:
        in_features = _remoteness(vectors, pairs, searches[-1].crowding)
    is_close = _scores(in_detail, in_features) > LIMIT
    in_detail[is_close] /= _telling_power(images, pairs[is_close], searches[0].strangers)
    return Pairs(pairs, np.where(is_exact, 1, _scores(in_detail, in_features)))


def with_best_originals(images: AuditedImages, pairs: Pairs, worth: np.ndarray) -> Pairs:
    """The pairs, with the one of most `worth` among identical images as their original."""
    originals, rising = _originals(images), np.argsort(worth)
    best = dict(zip(originals[rising].tolist(), rising.tolist(), strict=True))
    exchanged = np.arange(len(images))
    exchanged[list(best)], exchanged[list(best.values())] = list(best.values()), list(best)
    return Pairs(exchanged[pairs.rows], pairs.scores)


def _scores(in_detail: np.ndarray, in_features: np.ndarray) -> np.ndarray:
    """Scores by a geometric mean, so that closely agreeing details make up for another colour."""
    distance = np.sqrt((in_detail + _RESAMPLING) * in_features)
    return _MOST_DISTANCE / (_MOST_DISTANCE + distance)


def _originals(images: AuditedImages) -> np.ndarray:
    """For each image, the first of its split that has the same pixels."""
    first: dict[tuple[str, bytes], int] = {}
    places = zip(images.splits.tolist(), images.keys.tolist(), strict=True)
    return np.array([first.setdefault(place, row) for row, place in enumerate(places)])


def _exact_pairs(images: AuditedImages, originals: np.ndarray) -> np.ndarray:
    """Each image with the original of its pixels in every split, which no search may miss."""
    by_key: dict[bytes, list[int]] = {}
    for row in np.unique(originals).tolist():
        by_key.setdefault(images.keys[row], []).append(row)
    pairs = [(row, other) for row, key in enumerate(images.keys) for other in by_key[key]]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], int).reshape(-1, 2)


def _may_stand_alone(images: AuditedImages, originals: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Whether each pair is listed. One across splits always is, to count each leaked image."""
    is_across = images.splits[pairs[:, 0]] != images.splits[pairs[:, 1]]
    return is_across | (originals[pairs] == pairs).all(axis=1)


def _pixel_vectors(images: AuditedImages) -> tuple[np.ndarray, np.ndarray]:
    """A vector of pixels for each image, and one for its mirror image."""
    both = np.empty((2, len(images), _PIXEL_SIDE**2), np.float16)
    for rows in in_steps(len(images)):
        small = alignment.shrunk(images.grey(rows), _PIXEL_SIDE)
        small -= small.mean(axis=(1, 2), keepdims=True)
        both[:, rows] = [unit(each.reshape(len(each), -1)) for each in (small, small[..., ::-1])]
    plain, mirrored = np.split(unit(whitened(np.concatenate(both), _PIXEL_AXES)), 2)
    return plain, mirrored


def _search(images: AuditedImages, originals: np.ndarray, *views: np.ndarray) -> _CandidatePairs:
    """Likely pairs. Each split has its own index, so that its copies cannot hide a leak."""
    distinct = np.unique(originals)
    members = [distinct[images.splits[distinct] == split] for split in np.unique(images.splits)]
    by_split = [
        Neighbours.merged([index.nearest(view, _STRANGER_RANK) for view in views])
        for index in map_in_threads(lambda rows: NeighbourIndex(views[0], rows), members)
    ]
    overall = Neighbours.merged([each.first(_STRANGER_RANK) for each in by_split])
    rank = min(_STRANGER_RANK, max(len(distinct) // 2, 1)) - 1
    crowding = overall.similarities[:, rank].clip(0, 1 - _ROUNDING)
    crowding = crowding.clip(max=np.quantile(crowding, _MOST_CROWDED))
    tried = _MANY_CANDIDATES if len(images) <= _SMALL_DATASET else _CANDIDATES
    candidates = [overall.rows[:, :tried]]
    for rows, similarities in (each.first(_CANDIDATES) for each in by_split):
        stands_out = similarities > (crowding + _STANDING_OUT * (1 - crowding))[:, None]
        candidates.append(np.where(stands_out, rows, NO_NEIGHBOUR))
    table = np.hstack(candidates)
    own, column = np.nonzero(table != NO_NEIGHBOUR)
    return _CandidatePairs(
        np.stack([own, table[own, column]], 1), overall.rows[:, rank].copy(), crowding
    )


def _disagreement(images: AuditedImages, pairs: np.ndarray) -> np.ndarray:
    def of_part(part: slice) -> np.ndarray:
        return 1 - alignment.agreement(*map(images.grey, pairs[part].T))

    found = [np.zeros(0)]
    for each in map_in_threads(of_part, in_steps(len(pairs), _PAIRS_AT_ONCE)):
        found.append(each)
        progress.advance(len(each))
    return np.concatenate(found)


def _remoteness(vectors: np.ndarray, pairs: np.ndarray, crowding: np.ndarray) -> np.ndarray:
    """Each pair's distance: near 0 for equal features, and 1 for those of strangers."""
    similarities = np.empty(len(pairs))
    for part in in_steps(len(pairs)):
        similarities[part] = np.einsum("nd,nd->n", *vectors[pairs[part].T])
    least = _CHANCE_REMOTENESS / vectors.shape[1] ** 0.5
    return ((1 - similarities) / (1 - crowding[pairs].mean(axis=1))).clip(least)


def _telling_power(images: AuditedImages, pairs: np.ndarray, strangers: np.ndarray) -> np.ndarray:
    """Each pair's weight: below 1 for images so simple that a stranger fits them too."""

    def from_strangers(rows: np.ndarray) -> np.ndarray:
        return _disagreement(images, np.stack([rows, strangers[rows]], 1))

    sample = np.arange(0, len(images), math.ceil(len(images) / _SAMPLE_IMAGES))
    least = np.quantile(from_strangers(sample), 1 - _MOST_CROWDED)
    rows, places = np.unique(pairs, return_inverse=True)
    of_pairs = from_strangers(rows)[places.reshape(pairs.shape)].mean(axis=1)
    return np.square(of_pairs.clip(least) / _USUAL_DISAGREEMENT).clip(_LEAST_POWER, 1)
