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
from pixelgate.sources.pictures.kinds import Loaded, Picture, Prepared, Unusable
from pixelgate.sources.targets.annotation import Annotation, place
from pixelgate.sources.writing import verified
from pixelgate.sources.writing.catalog import Catalog, Item, Stored
from pixelgate.sources.writing.spool import digest_of, left_in_place, spool_at


class _Task(NamedTuple):
    part: Part[Picture]
    spool: str
    options: ConvertOptions
    earlier: str | None


def fill(catalog: Catalog, parts: Iterable[Part[Picture]], job: Job) -> int:
    """Gives the number of images that did not have to be decoded."""
    if job.dry_run:
        catalog.add(_taken_on_trust(example) for part in parts for example in part())
        return 0
    earlier = job.earlier if verified.Verified(job.earlier).was_made_with(job.options) else None
    tasks = (
        _Task(part, files.join(job.workers.scratch, f"spool-{number}"), job.options, earlier)
        for number, part in enumerate(parts)
    )
    reused = 0
    with progress.bar("Verifying", None, "images"):
        for items in job.workers.map("VerifyImages", _verify_part, tasks):
            catalog.add(items)
            reused += sum(item.is_reused for item in items)
    return reused


def _verify_part(task: _Task) -> list[Item]:
    return verify(task.part(), task.spool, task.options, task.earlier)


def verify(
    examples: Iterable[Example[Picture]],
    spool: str,
    options: ConvertOptions,
    earlier: str | None = None,
) -> list[Item]:
    """Gives each example's entry for the catalog. New payloads wait in the file `spool`."""
    known = verified.Verified(earlier)

    def examine(example: Example[Picture]) -> tuple[Item, Prepared | None, bytes]:
        """Runs in threads, so it leaves the writing of the spool to its caller."""
        try:
            picture = example.picture.load(options)
            digest = digest_of(identity := picture.identity)
            recalled = known.recall(digest, identity) if picture.is_reusable else None
            prepared = recalled or picture.prepare(options)
            target = _placed(example.target, picture, prepared, options)
        except DamagedImageError as error:
            return _rejected(example, str(error)), None, b""
        row = verified.describe(digest, identity, prepared, picture.is_reusable)
        sound: Example[Stored | None] = example.with_picture(None)
        sound.target = target
        item = Item(sound, digest, is_reused=recalled is not None)
        if own_file := picture.file_of(prepared.payload):
            sound.picture = left_in_place(own_file, *prepared, row)
            return item, None, b""
        return item, prepared, row

    items = []
    with spool_at(spool) as put:
        for item, fresh, row in map_by_size(examine, examples, lambda each: each.picture.size):
            if fresh:
                item.example.picture = put(*fresh, row)
            items.append(item)
            progress.advance()
    return items


def _placed(
    target: Target | None, picture: Loaded, prepared: Prepared, options: ConvertOptions
) -> Target | None:
    if not (isinstance(target, Annotation) and prepared.type):
        return target
    height, width, _ = prepared.type.shape
    return place(target, Frame(*picture.as_stored(), final=(height, width)), options)


def _rejected(example: Example[Picture], reason: str) -> Item:
    problem = f"The {example.picture.noun} {reason}."
    return Item(Example(example.name, None, example.split), problem=problem)


def _taken_on_trust(example: Example[Picture]) -> Item:
    """For a dry run, in which names stand in for the images."""
    if isinstance(example.picture, Unusable):
        return _rejected(example, example.picture.reason)
    digest = digest_of(ascii((example.name, example.split)).encode())
    return Item(example.with_picture(Stored("", 0, 0, None)), digest)
