"""Finds nearest neighbours with FAISS, at a cost for each that hardly grows with the dataset."""

from __future__ import annotations

from typing import NamedTuple

import faiss
import numpy as np

from pixelgate.audit.vectors import in_steps
from pixelgate.core.threads import map_in_threads

NO_NEIGHBOUR = -1  # The row of a neighbour that there is not.
_LINKS, _BUILDING_EFFORT, _SEARCH_EFFORT = 16, 40, 32  # They find 99% of close neighbours.


class Neighbours(NamedTuple):
    """A line for each query, with the nearest first."""

    rows: np.ndarray
    similarities: np.ndarray  # 1 less half the squared distance: for unit vectors, the cosine.

    @classmethod
    def merged(cls, parts: list[Neighbours]) -> Neighbours:
        rows, similarities = map(np.hstack, zip(*parts, strict=True))
        order = np.argsort(-similarities, axis=1, kind="stable")
        return cls(*(np.take_along_axis(each, order, 1) for each in (rows, similarities)))

    def first(self, count: int) -> Neighbours:
        return Neighbours(self.rows[:, :count].copy(), self.similarities[:, :count].copy())


class NeighbourIndex:
    """A graph of some `rows` of the vectors."""

    def __init__(self, vectors: np.ndarray, rows: np.ndarray) -> None:
        self._rows = np.append(rows, NO_NEIGHBOUR)  # FAISS, too, gives -1 where it finds too few.
        # A large graph's speed is that of memory, so each number is held in a byte.
        in_bytes = faiss.ScalarQuantizer.QT_8bit_uniform
        self._graph = faiss.IndexHNSWSQ(vectors.shape[1], in_bytes, _LINKS)  # type: ignore[arg-type]
        self._graph.hnsw.efConstruction, self._graph.hnsw.efSearch = (
            _BUILDING_EFFORT,
            _SEARCH_EFFORT,
        )
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # On several, the graph would differ from run to run.
        try:
            self._graph.train(vectors)
            self._graph.add(vectors[rows])
        finally:
            faiss.omp_set_num_threads(threads)

    def nearest(self, queries: np.ndarray, count: int) -> Neighbours:
        """The neighbours of each row's query, which never include that row itself."""

        def search(part: slice) -> Neighbours:
            faiss.omp_set_num_threads(1)  # For this thread alone. OpenMP's own would spin.
            squared_distances, places = self._graph.search(queries[part], count + 1)
            rows = self._rows[places]
            rows[rows == np.arange(len(queries))[part, None]] = NO_NEIGHBOUR
            found = Neighbours(
                rows, np.where(rows == NO_NEIGHBOUR, -np.inf, 1 - squared_distances / 2)
            )
            return Neighbours.merged([found]).first(count)

        parts = map_in_threads(search, in_steps(len(queries), 1024))
        return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))
