"""Opens TFRecord files for the input functions."""

from __future__ import annotations

import functools
import itertools
import statistics
from collections.abc import Callable, Sequence

import tensorflow as tf

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.shard_list import ShardContent
from pixelgate.schemas.gate.misreading import judge_reading
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.gate.tally import BreachTally
from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.shares import ONLY_WORKER, RecordRange, Worker

Normalization = tuple[Sequence[float], Sequence[float]]  # Mean and standard deviation by channel.

_FIRST_RECORDS = 8
_OPEN_FILES = 16
_RECORD_OVERHEAD_BYTES = 400  # What TensorFlow spends on a buffered record, beyond its bytes.


class RecordFiles:
    """Some files, whose first records are checked at once, so that a wrong schema fails early.

    Its datasets hold only the share of one `worker`.
    """

    def __init__(
        self, records: files.Paths, schema: ImageSchema, worker: Worker = ONLY_WORKER
    ) -> None:
        self.schema, self.worker = schema, worker
        self._inventory = Inventory(records)
        self._inventory.review().raise_if_incomplete()
        self.paths = self._inventory.paths
        first, last = (
            list(itertools.islice(tfrecord.read_records(self.paths[at]), _FIRST_RECORDS))
            for at in (0, -1)
        )
        self._first_features = _require_fit(self.paths[0], first, schema)
        # An eval split is ordered by size, so its first records alone would mislead.
        typical = max(sum(map(len, records)) // len(records) for records in (first, last))
        self._record_bytes = typical + _RECORD_OVERHEAD_BYTES
        kinds = {path: tfrecord.compression_of(path) or "none" for path in self.paths}
        self._compressions = {
            path: "" if kind == "none" else kind.upper() for path, kind in kinds.items()
        }

    @functools.cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.schema)

    @property
    def is_divided(self) -> bool:
        return self.worker.among > 1

    @property
    def first_short_side(self) -> int | None:
        """The median of the first few images."""
        sizes = list(filter(None, map(self.schema.image.size, self._first_features)))
        return statistics.median_low(map(min, sizes)) if sizes else None

    @property
    def known_count(self) -> int | None:
        """The records of the worker's share, where that is sure without reading them."""
        counts = self._written_counts
        return None if counts is None else len(self.worker.run_in(sum(counts.values())))

    @functools.cached_property
    def _written_counts(self) -> dict[str, int] | None:
        return self._inventory.written_counts()

    def records_in(self, size: int) -> int:
        """About how many records fit in `size` bytes of memory."""
        return max(1, size // self._record_bytes)

    def count(self) -> int:
        """Reads every record, so that a damaged or foreign shard fails now and with its cause."""
        return self._count

    @functools.cached_property
    def _count(self) -> int:
        contents = {path: ShardContent.of(path) for path in self.paths}
        self._inventory.review(contents).raise_if_incomplete()
        return sum(content.records for content in contents.values())

    def in_order(self) -> tf.data.Dataset:
        return self.counted(self._parts().flat_map(self._opener()))

    def mixed(self, seed: int) -> tf.data.Dataset:
        parts = self._parts()
        count = int(parts.cardinality())
        return parts.shuffle(count, seed).interleave(self._opener(), min(_OPEN_FILES, count))

    def counted(self, records: tf.data.Dataset) -> tf.data.Dataset:
        """Gives one pass over the share its cardinality, which tf.data carries on to batches."""
        if (count := self.known_count) is None:
            return records
        return records.apply(tf.data.experimental.assert_cardinality(count))

    def _parts(self) -> tf.data.Dataset:
        if not self.is_divided:
            parts = list(map(RecordRange, self.paths))
        elif self._written_counts is None:
            parts = self.worker.parts_of_uncounted(self.paths)
        else:
            parts = self.worker.parts_of_counted(self._written_counts)
        paths, *numbers = map(list, zip(*parts, strict=True))
        compressions = [self._compressions[path] for path in paths]
        numbers = [tf.constant(each, tf.int64) for each in numbers]
        return tf.data.Dataset.from_tensor_slices((compressions, paths, *numbers))

    def _opener(self) -> Callable[..., tf.data.Dataset]:
        @without_autograph
        def open_part(compression: tf.Tensor, *fields: tf.Tensor) -> tf.data.Dataset:
            part = RecordRange(*fields)
            records = tf.data.TFRecordDataset(part.path, compression)
            if not self.is_divided:  # Each further step would cost time for every record.
                return records
            return records.skip(part.start).take(part.length).shard(part.step, part.offset)

        return open_part


def normalize(images: tf.Tensor, normalization: Normalization | None) -> tf.Tensor:
    if normalization is None:
        return images
    mean, deviation = (tf.constant(each, tf.float32) for each in normalization)
    return (images - mean) / deviation


def _require_fit(path: str, records: Sequence[bytes], schema: ImageSchema) -> list[Features]:
    """Gives the records' features."""
    checker, tally = RecordChecker(schema, decode=False), BreachTally()
    examined = list(map(checker.examine, records))
    for index, (_, breaches) in enumerate(examined):
        tally.add(breaches, path, index)
    all_features = [features for features, _ in examined]
    if not tally and (whole_file := judge_reading(schema, all_features).breach):
        tally.add([whole_file], path, 0, len(records))
    if tally:
        findings = tally.findings(schema, len(records))
        raise DataError("The first records do not fit the schema.", findings)
    return all_features


def kept_columns(decoder: Decoder, records: tf.Tensor) -> dict[str, tf.Tensor]:
    """Each column by its name, from one serialized record or from a batch."""
    columns = decoder.schema.meta_fields
    parsed = decoder.parse(records, *columns.values())
    return {
        name: tf.ensure_shape(decoder.value(field, parsed), records.shape)
        for name, field in columns.items()
    }
