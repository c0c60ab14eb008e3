"""The one place where a target becomes a label id, and an example a record of a shard."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.shard_list import write_shard
from pixelgate.schemas.writer import PayloadType, encode_record
from pixelgate.sources.example import Example
from pixelgate.sources.writing.outline import WrittenShard


@dataclasses.dataclass(frozen=True)
class Shard:
    """A shard that is yet to be written."""

    path: str
    split: str
    classes: Sequence[str]
    scratch: str

    def write(self, examples: Iterable[Example[tuple[bytes, PayloadType | None]]]) -> WrittenShard:
        """A payload without a type is a whole record already."""
        labels: dict[str | None, tuple[int, str]] = {
            name: (number, name) for number, name in enumerate(self.classes)
        }
        types: set[PayloadType] = set()
        targets: list[str | None] = []

        def records() -> Iterator[bytes]:
            last_type = None
            for example in examples:
                payload, payload_type = example.picture
                targets.append(example.target)
                if payload_type is None:
                    yield payload
                    continue
                label = labels.get(example.target)
                if label is None and labels:
                    raise DataError(f"{example.name!r} has no class, unlike others; give it one.")
                if payload_type is not last_type:  # Hashing each would cost a tiny image dearly.
                    types.add(last_type := payload_type)
                yield encode_record(payload, payload_type, example.name, label)

        content = write_shard(self.path, self.scratch, records())
        return WrittenShard(self.path, self.split, content, types, collections.Counter(targets))
