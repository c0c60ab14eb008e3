"""The first pass of a conversion: verifies each picture, and re-encodes those that need it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pixelgate.core import files, progress
from pixelgate.core.threads import map_by_size
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.sources.example import Example, Part
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import Picture, Prepared
from pixelgate.sources.writing.catalog import Catalog, Item
from pixelgate.sources.writing.spool import digest_of, left_in_place, spool_at


class _Task(NamedTuple):
    part: Part[Picture]
    spool: str
    options: ConvertOptions


def fill(catalog: Catalog, parts: Iterable[Part[Picture]], job: Job) -> None:
    tasks = (
        _Task(part, files.join(job.workers.scratch, f"spool-{number}"), job.options)
        for number, part in enumerate(parts)
    )
    with progress.bar("Verifying", None, "images"):
        for items in job.workers.map("VerifyImages", _verify_part, tasks):
            catalog.add(items)


def _verify_part(task: _Task) -> list[Item]:
    return verify(task.part(), task.spool, task.options)


def verify(examples: Iterable[Example[Picture]], spool: str, options: ConvertOptions) -> list[Item]:
    """Gives each example's entry for the catalog. New payloads wait in the file `spool`."""

    def examine(example: Example[Picture]) -> tuple[Item, Prepared | None]:
        """Runs in threads, so it leaves the writing of the spool to its caller."""
        item = Item(example.name, target=example.target, split=example.split)
        try:
            prepared = example.picture.prepare(options)
        except DamagedImageError as error:
            return item._replace(problem=f"The {example.picture.noun} {error}."), None
        if prepared is None:
            return item, None
        digest = digest_of(prepared.identity)
        if prepared.own_file:
            stored = left_in_place(prepared.own_file, prepared.payload, prepared.type)
            return item._replace(stored=stored, digest=digest), None
        return item._replace(digest=digest), prepared

    items = []
    with spool_at(spool) as put:
        for item, fresh in map_by_size(examine, examples, lambda example: example.picture.size):
            items.append(item._replace(stored=put(fresh.payload, fresh.type)) if fresh else item)
            progress.advance()
    return items
