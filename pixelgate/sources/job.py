"""What each kind of source is given to do, and what it reports back."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.datasets.shard_list import ShardContent
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.options import ConvertOptions


@dataclasses.dataclass(frozen=True)
class Job:
    out: str
    options: ConvertOptions
    curated: ImageSchema | None
    workers: Workers
    # For records that `curated` describes: split and shard them, but leave each as it is.
    keep_records: bool = False


@dataclasses.dataclass(frozen=True)
class Written:
    schema: ImageSchema
    shards: dict[str, ShardContent]  # By path.
    counts: dict[str, collections.Counter[str | None]]  # By split, then class; None is unlabelled.
    split_origins: dict[str, str]
    skipped: int = 0
    rejected: Sequence[dict[str, str]] = ()
    warnings: Sequence[Finding] = ()


def class_order(found: Sequence[str], curated: ImageSchema | None) -> list[str]:
    """A curated schema's order wins, so that ids survive the arrival of a new class."""
    if curated is None or not curated.classes:
        return list(found)
    known = set(curated.classes)
    if new := [name for name in found if name not in known]:
        finding = Finding(
            Code.UNKNOWN_CLASS,
            f"The schema does not list {listed(new)}.",
            "append each to the schema's class list, so that the other ids stay as they are.",
            count=len(new),
        )
        raise DataError("The source has classes that the schema does not.", [finding])
    return list(curated.classes)
