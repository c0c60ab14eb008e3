"""What is known of a dataset besides its examples, before and after they are written."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from pixelgate.core.errors import Finding
from pixelgate.schemas.datasets.shard_list import ShardContent
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.writer import PayloadType


@dataclasses.dataclass(frozen=True)
class Outline:
    """A layout states it, and planning completes it."""

    source_kind: str
    classes: Sequence[str]  # In the order of their ids.
    origins: dict[str, str]  # What in the source became each split.
    warnings: Sequence[Finding] = ()
    source_range: ValueRange | None = None  # What deep images are, or once were, scaled from.
    curated_describes_source: bool = False  # Otherwise a curated schema describes the result.
    kept_schema: ImageSchema | None = None  # Of records that are copied as they are.
    skipped: int = 0
    rejected: Sequence[dict[str, str]] = ()


class WrittenShard(NamedTuple):
    path: str
    split: str
    content: ShardContent
    types: set[PayloadType]
    counts: collections.Counter[str | None]  # By class; None is unlabelled.


class Written(NamedTuple):
    outline: Outline
    shards: Sequence[WrittenShard]

    def with_warnings(self, warnings: Sequence[Finding]) -> Written:
        return Written(dataclasses.replace(self.outline, warnings=warnings), self.shards)
