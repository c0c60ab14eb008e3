"""The first pass of a conversion: verifies each picture, and re-encodes those that need it."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.core.threads import in_groups, map_decodes, map_reads
from pixelgate.schemas.formats.encoded import AmbiguousImageError, DamagedImageError
from pixelgate.schemas.records.tfrecord import GROUP_BYTES, GROUP_RECORDS
from pixelgate.sources.example import Example, Part, Target
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.frame import Frame
from pixelgate.sources.pictures.kinds import Picture, Prepared, Unusable
from pixelgate.sources.pictures.value_ranges import Depth, extremes_if_unscaled
from pixelgate.sources.targets.annotation import Annotation, place
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.text import tidy
from pixelgate.sources.writing import verified
from pixelgate.sources.writing.catalog import Catalog, CatalogRow, Item, PayloadLocation
from pixelgate.sources.writing.fingerprints import Fingerprint, Sketch, fingerprints, sketch
from pixelgate.sources.writing.spool import Put, digest_of, left_in_place, spool_at


def fill(catalog: Catalog, parts: Iterable[Part[Picture]], job: Job) -> None:
    if job.dry_run:
        catalog.add(_unverified(example).row() for part in parts for example in part())
        return
    verify_part = functools.partial(_verify_part, job.workers.scratch, job.options, reusable(job))
    with progress.bar("Verifying", None, "images"):
        for rows in job.workers.map("VerifyImages", verify_part, enumerate(parts)):
            catalog.add(rows)


def reusable(job: Job) -> str | None:
    """The earlier dataset, if its images were stored as this job would store them."""
    return job.earlier if verified.EarlierImages(job.earlier).was_made_with(job.options) else None


def _verify_part(
    scratch: str, options: ConvertOptions, earlier: str | None, task: tuple[int, Part[Picture]]
) -> list[CatalogRow]:
    number, part = task
    return verify(part(), files.join(scratch, f"spool-{number}"), options, earlier)


def verify(
    examples: Iterable[Example[Picture]],
    spool: str,
    options: ConvertOptions,
    earlier: str | None = None,
) -> list[CatalogRow]:
    """Gives each example's row for the catalog. New payloads wait in the file `spool`."""
    load = functools.partial(_load, verified.EarlierImages(earlier), options)
    loaded = map_reads(load, examples, _size, lambda example: example.picture.is_remote)
    examine = functools.partial(_examine, options)
    examined = map_decodes(examine, loaded, lambda each: _size(each.example))
    rows = []
    with spool_at(spool) as put:
        for batch in in_groups(examined, _held_bytes, GROUP_RECORDS, GROUP_BYTES):
            looks = fingerprints(
                [each.look if isinstance(each, _Verified) else None for each in batch]
            )
            for each, look in zip(batch, looks, strict=True):
                rows.append((each.stored(put, look) if isinstance(each, _Verified) else each).row())
            progress.advance(len(batch))
    return rows


class _Verified(NamedTuple):
    """An example that has passed, and awaits its fingerprint and a place for its payload."""

    example: Example[Picture]
    digest: bytes
    prepared: Prepared
    look: Sketch | Fingerprint | None  # The second, if it is recalled from the earlier dataset.
    depth: Depth | None
    loses_frames: bool

    def stored(self, put: Put, look: Fingerprint | None) -> Item:
        picture, (payload, kind, _) = self.example.picture, self.prepared
        row = verified.describe(self.digest, picture, self.prepared, look)
        own_file = picture.file_of(payload)
        place = left_in_place(own_file, payload, kind, row) if own_file else put(payload, kind, row)
        is_reused = isinstance(self.look, Fingerprint)
        example = self.example.with_picture(place)
        return Item(example, self.digest, None, is_reused, look, self.depth, self.loses_frames)


def _held_bytes(examined: _Verified | Item) -> int:
    if isinstance(examined, Item):
        return 0
    return len(examined.prepared.payload) + examined.example.picture.size


class _Loaded(NamedTuple):
    example: Example[Picture]
    picture: Picture | DamagedImageError
    digest: bytes = b""
    recalled: tuple[Prepared, Fingerprint] | None = None


def _size(example: Example[Picture]) -> int:
    return example.picture.size


def _load(
    known: verified.EarlierImages, options: ConvertOptions, example: Example[Picture]
) -> _Loaded:
    try:
        picture = example.picture.load(options)
    except DamagedImageError as error:
        return _Loaded(example, error)
    digest = digest_of(identity := picture.identity)
    recalled = known.recall(digest, identity) if picture.is_reusable else None
    return _Loaded(example, picture, digest, recalled)


def _examine(options: ConvertOptions, found: _Loaded) -> _Verified | Item:
    """Gives an item only for a rejected example."""
    example, picture, digest, recalled = found
    try:
        if isinstance(picture, DamagedImageError):
            raise picture
        prepared, look = recalled or _prepared(picture, options)
        depth = picture.depth(options)  # Also of a recalled one, as all are judged together.
        if recalled and depth and options.value_range:  # It was scaled from its type's own range.
            prepared, look = _prepared(picture, options)
        if depth and (extremes := extremes_if_unscaled(prepared.type)):
            depth = depth._replace(extremes=extremes)  # Without the pixels that are transparent.
        target = _placed(example.target, picture, prepared, options)
    except DamagedImageError as error:
        if isinstance(error, AmbiguousImageError) and options.max_rejected is None:
            raise DataError(f"The {example.picture.noun} {tidy(example.name)!r} {error}.") from None
        return _rejected(example, str(error))
    sound = Example(example.name, picture, example.split, target, example.group, example.kept)
    return _Verified(sound, digest, prepared, look, depth, picture.loses_frames(options))


def _prepared(picture: Picture, options: ConvertOptions) -> tuple[Prepared, Sketch | None]:
    prepared = picture.prepare(options)
    return Prepared(prepared.payload, prepared.type), sketch(prepared)


def _placed(
    target: Target | None, picture: Picture, prepared: Prepared, options: ConvertOptions
) -> Target | None:
    if not (isinstance(target, Annotation) and prepared.type):
        return target
    height, width, _ = prepared.type.shape
    return place(target, Frame(*picture.as_stored(options), final=(height, width)), options)


def _rejected(example: Example[Picture], reason: str) -> Item:
    problem = f"The {example.picture.noun} {reason}."
    is_named = isinstance(example.target, str | tuple | Boxes)  # A mask's classes need decoding.
    target = example.target if is_named else None
    return Item(Example(example.name, None, example.split, target), problem=problem)


def _unverified(example: Example[Picture]) -> Item:
    """An unverified item for a dry run, in which names stand in for the images."""
    if isinstance(example.picture, Unusable):
        return _rejected(example, example.picture.reason)
    digest = digest_of(ascii((example.name, example.split)).encode())
    return Item(example.with_picture(PayloadLocation("", 0, 0, None)), digest)
