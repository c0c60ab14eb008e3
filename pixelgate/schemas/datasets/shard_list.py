"""`shards.json`: the shards that a dataset was written with, and what each holds."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.schemas.records import tfrecord

SHARD_LIST_FILE = "shards.json"


class ShardContent(NamedTuple):
    """Tells one shard from another, whatever the order of its records."""

    records: int = 0
    size: int = 0  # Of the file, in bytes.
    checksum_sum: int = 0

    @classmethod
    def of(cls, shard: str) -> ShardContent:
        return functools.reduce(cls.plus, tfrecord.read_groups(shard), cls())

    def plus(self, group: tfrecord.RecordBatch) -> ShardContent:
        records, checksums = group
        return ShardContent(
            self.records + len(records),
            self.size + sum(map(len, records)) + tfrecord.FRAME_BYTES * len(records),
            self.checksum_sum + int(checksums.sum(dtype="u8")),
        )


def write_shard(path: str, scratch: str, batches: Iterable[Sequence[bytes]]) -> ShardContent:
    content = ShardContent()
    with files.create(path, scratch) as shard:
        for group in map(tfrecord.RecordBatch.of, batches):
            shard.write(group.framed())
            content = content.plus(group)
            progress.advance(len(group.records))
    return content


def save_shard_list(dataset: str, contents: Mapping[str, ShardContent]) -> None:
    """Writes the list of shards. `contents` is by the shards' whole paths."""
    by_name = {
        files.relative(path, dataset): content._asdict()
        for path, content in sorted(contents.items())
    }
    files.write(files.join(dataset, SHARD_LIST_FILE), json.dumps(by_name, indent=1) + "\n")


def load_shard_list(dataset: str) -> dict[str, ShardContent] | None:
    """The shards by their names within the dataset, or None, as release 1 wrote no list."""
    path = files.join(dataset, SHARD_LIST_FILE)
    if not files.is_file(path):
        return None
    try:
        return {name: ShardContent(**each) for name, each in json.loads(files.read(path)).items()}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({error}); convert the source again.") from None
