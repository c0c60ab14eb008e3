"""Opens TFRecord files for the input functions."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import tensorflow as tf

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.inventory import Inventory
from pixelgate.schemas.datasets.shard_list import ShardContent
from pixelgate.schemas.gate.misreading import judge_reading
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.gate.tally import Tally
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.schema import ImageSchema

Normalization = tuple[Sequence[float], Sequence[float]]  # Mean and standard deviation by channel.

_FIRST_RECORDS = 8
_OPEN_FILES = 16
_RECORD_OVERHEAD_BYTES = 400  # What TensorFlow spends on a buffered record, beyond its bytes.


class RecordFiles:
    """Some files, whose first records are checked at once, so that a wrong schema fails early."""

    def __init__(self, records: files.Paths, schema: ImageSchema) -> None:
        self._inventory = Inventory(records)
        self._inventory.review().raise_if_incomplete()
        self.paths = self._inventory.paths
        first, last = (
            list(itertools.islice(tfrecord.read_records(self.paths[at]), _FIRST_RECORDS))
            for at in (0, -1)
        )
        _require_fit(self.paths[0], first, schema)
        # An eval split is ordered by size, so its first records alone would mislead.
        typical = max(sum(map(len, records)) // len(records) for records in (first, last))
        self._record_bytes = typical + _RECORD_OVERHEAD_BYTES
        kinds = [tfrecord.compression_of(path) or "none" for path in self.paths]
        self._compressions = ["" if kind == "none" else kind.upper() for kind in kinds]

    def records_in(self, size: int) -> int:
        """About how many records fit in `size` bytes of memory."""
        return max(1, size // self._record_bytes)

    def count(self) -> int:
        """Reads every record, so that a damaged or foreign shard fails now and with its cause."""
        contents = {path: ShardContent.of(path) for path in self.paths}
        self._inventory.review(contents).raise_if_incomplete()
        return sum(content.records for content in contents.values())

    def in_order(self) -> tf.data.Dataset:
        return self._files().flat_map(_open)

    def mixed(self, seed: int) -> tf.data.Dataset:
        shuffled = self._files().shuffle(len(self.paths), seed)
        return shuffled.interleave(_open, min(_OPEN_FILES, len(self.paths)))

    def _files(self) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensor_slices((self.paths, self._compressions))


@without_autograph
def _open(path: tf.Tensor, compression: tf.Tensor) -> tf.data.Dataset:
    return tf.data.TFRecordDataset(path, compression)


def normalize(images: tf.Tensor, normalization: Normalization | None) -> tf.Tensor:
    if normalization is None:
        return images
    mean, deviation = (tf.constant(each, tf.float32) for each in normalization)
    return (images - mean) / deviation


def _require_fit(path: str, records: Sequence[bytes], schema: ImageSchema) -> None:
    checker, tally = RecordChecker(schema, decode=False), Tally()
    examined = list(map(checker.examine, records))
    for index, (_, breaches) in enumerate(examined):
        tally.add(breaches, path, index)
    if not tally and (
        whole_file := judge_reading(schema, [features for features, _ in examined]).breach
    ):
        tally.add([whole_file], path, 0, len(records))
    if tally:
        findings = tally.findings(schema, len(records))
        raise DataError("The first records do not fit the schema.", findings)
