"""Divides records among workers, so that each record goes to exactly one."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from pixelgate.core.errors import require

_TO_THE_END = -1  # As `Dataset.take` has it.


class RecordRange(NamedTuple):
    """Of the `length` records from `start` in a file, every `step`th, beginning at `offset`."""

    path: str
    start: int = 0
    length: int = _TO_THE_END
    step: int = 1
    offset: int = 0


class Worker(NamedTuple):
    """One of the input pipelines that read the same records."""

    number: int = 0
    among: int = 1

    @classmethod
    def of(cls, context: tf.distribute.InputContext | None) -> Worker:
        if context is None:
            return cls()
        require(
            isinstance(context, tf.distribute.InputContext),
            f"input_context must be a tf.distribute.InputContext, not {context!r}.",
        )
        number, among = context.input_pipeline_id, context.num_input_pipelines
        require(
            0 <= number < among,
            f"input_context is for pipeline {number} of {among}, but they are numbered from 0 to "
            "one less than their count.",
        )
        return cls(number, among)

    def run_in(self, total: int) -> range:
        """Its records, where their number is known. The workers' runs differ by one at most."""
        return range(self.number * total // self.among, (self.number + 1) * total // self.among)

    def parts_of_counted(self, counts: Mapping[str, int]) -> list[RecordRange]:
        """One run of records, so that it opens only the files in which that lies."""
        paths = sorted(counts)  # Workers may have listed the files in different orders.
        run = self.run_in(sum(counts.values()))
        edges = itertools.pairwise([0, *itertools.accumulate(counts[path] for path in paths)])
        parts = []
        for path, (first, end) in zip(paths, edges, strict=True):
            if own := range(max(first, run.start), min(end, run.stop)):
                parts.append(RecordRange(path, own.start - first, len(own)))
        return parts or [RecordRange(paths[0], length=0)]

    def parts_of_uncounted(self, paths: Sequence[str]) -> list[RecordRange]:
        """This worker's records, taken in turn, since whole files may be too few or too uneven.

        Each file's turns begin with another worker, so that none gets every odd record.
        """
        return [
            RecordRange(path, step=self.among, offset=(self.number - place) % self.among)
            for place, path in enumerate(sorted(paths))
        ]

    def options(self) -> tf.data.Options:
        """Says how tf.distribute may divide the batches among workers.

        A share that was divided again would lose records. And its first choice, whole files, would
        repeat the records of a small file more often than those of a large one.
        """
        policies, options = tf.data.experimental.AutoShardPolicy, tf.data.Options()
        policy = policies.OFF if self.among > 1 else policies.DATA
        options.experimental_distribute.auto_shard_policy = policy
        return options


ONLY_WORKER = Worker()
