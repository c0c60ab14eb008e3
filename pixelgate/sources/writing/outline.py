"""What is known of a dataset besides its examples, before and after they are written."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from pixelgate.core.errors import Finding
from pixelgate.schemas.datasets.shard_list import ShardContent
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.guesses import Guess, Guesses
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.writing.encoders import Encoder


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outline:
    """A layout states it, and planning completes it."""

    source_kind: str
    layout: str  # For people, such as "class folders" or "COCO boxes".
    origins: dict[str, str]  # What in the source became each split.
    warnings: Sequence[Finding] = ()
    guesses: Guesses = dataclasses.field(default_factory=dict)  # With the options, they are a plan.
    task: TaskName | None = None  # Where the source says so. --task outranks it.
    classes: Sequence[str] = ()  # In the order of their ids, where the source has one.
    legend: Legend = dataclasses.field(default_factory=Legend)
    source_range: ValueRange | None = None  # What deep images are, or once were, scaled from.
    curated_describes_source: bool = False  # Otherwise a curated schema describes the result.
    kept_schema: ImageSchema | None = None  # Of records that are copied as they are.
    skipped: int = 0  # Files that are no examples.
    unused_files: Sequence[str] = ()  # Those of them that no reader used, for a dry run to list.

    # Verifying and planning alone give these.
    reused: int = 0
    value_range: ValueRange | None = None  # For the deep images that are yet to be scaled.
    rejected: Sequence[dict[str, str]] = ()
    left_out_boxes: Sequence[dict[str, str]] = ()
    corrections: Sequence[dict[str, Any]] = ()

    def warned(self, *warnings: Finding) -> Outline:
        return dataclasses.replace(self, warnings=[*self.warnings, *warnings])

    def skipping(self, count: int, *warnings: Finding) -> Outline:
        """The outline with `count` more files left out."""
        return dataclasses.replace(self.warned(*warnings), skipped=self.skipped + count)

    def guessed(self, name: str, value: Any, reason: str) -> Outline:
        return dataclasses.replace(self, guesses={**self.guesses, name: Guess(value, reason)})


Resolved = tuple[Outline, Encoder]


class WrittenShard(NamedTuple):
    path: str
    split: str
    content: ShardContent
    types: set[PayloadType]
    counts: collections.Counter[str]  # The images that have each class.
    verified: Sequence[bytes] = ()  # Its rows of `verified.bin`, until the catalog has them.


class Written(NamedTuple):
    outline: Outline
    encoder: Encoder
    shards: Sequence[WrittenShard]

    def with_warnings(self, warnings: Sequence[Finding]) -> Written:
        return self._replace(outline=dataclasses.replace(self.outline, warnings=warnings))
