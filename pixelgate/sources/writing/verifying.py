"""The first pass of a conversion: verifies each picture, and re-encodes those that need it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pixelgate.core import files, progress
from pixelgate.core.threads import map_by_size
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.sources.example import Example, Part, Target
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.frame import Frame
from pixelgate.sources.pictures.kinds import Picture, Prepared, Unusable
from pixelgate.sources.targets.annotation import Annotation, place
from pixelgate.sources.writing.catalog import Catalog, Item, Stored
from pixelgate.sources.writing.spool import digest_of, left_in_place, spool_at


class _Task(NamedTuple):
    part: Part[Picture]
    spool: str
    options: ConvertOptions


def fill(catalog: Catalog, parts: Iterable[Part[Picture]], job: Job) -> None:
    if job.dry_run:
        catalog.add(_taken_on_trust(example) for part in parts for example in part())
        return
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
        try:
            prepared = example.picture.prepare(options)
            target = _placed(example, prepared, options)
        except DamagedImageError as error:
            return _rejected(example, str(error)), None
        verified: Example[Stored | None] = example.with_picture(None)
        verified.target = target
        if prepared.own_file:
            verified.picture = left_in_place(prepared.own_file, prepared.payload, prepared.type)
        return Item(verified, digest_of(prepared.identity)), None if verified.picture else prepared

    items = []
    with spool_at(spool) as put:
        for item, fresh in map_by_size(examine, examples, lambda example: example.picture.size):
            if fresh:
                item.example.picture = put(fresh.payload, fresh.type)
            items.append(item)
            progress.advance()
    return items


def _placed(
    example: Example[Picture], prepared: Prepared, options: ConvertOptions
) -> Target | None:
    if not (isinstance(example.target, Annotation) and prepared.type):
        return example.target
    height, width, _ = prepared.type.shape
    frame = Frame(*example.picture.as_stored(prepared), final=(height, width))
    return place(example.target, frame, options)


def _rejected(example: Example[Picture], reason: str) -> Item:
    problem = f"The {example.picture.noun} {reason}."
    return Item(Example(example.name, None, example.split), problem=problem)


def _taken_on_trust(example: Example[Picture]) -> Item:
    """For a dry run, in which names stand in for the images."""
    if isinstance(example.picture, Unusable):
        return _rejected(example, example.picture.reason)
    digest = digest_of(ascii((example.name, example.split)).encode())
    return Item(example.with_picture(Stored("", 0, 0, None)), digest)
