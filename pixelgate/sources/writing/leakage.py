"""Keeps an image and its copies out of different splits."""

from __future__ import annotations

import collections
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import xxhash

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.core.lazy import lazy_module
from pixelgate.core.threads import map_decodes
from pixelgate.sources.example import Batch
from pixelgate.sources.splits import TRAIN_ONLY
from pixelgate.sources.text import as_name, tidy
from pixelgate.sources.writing import copies, spool
from pixelgate.sources.writing.catalog import Catalog, PayloadLocation
from pixelgate.sources.writing.fingerprints import sketch_of_payload
from pixelgate.sources.writing.outline import Outline
from pixelgate.sources.writing.verified import EarlierImages

sparse, graphs = lazy_module("scipy.sparse"), lazy_module("scipy.sparse.csgraph")

_Key = TypeVar("_Key")

# More images than the first are merely alike. So are more than the second, if most of a class is.
_MOST_COPIES, _FEW_COPIES = 32, 3
_LIST = "(SELECT value FROM json_each(?))"
_DUPLICATES = (
    ("split", Code.DUPLICATE_ACROSS_SPLITS, "in two splits", "so that test is independent of eval"),
    ("label", Code.DUPLICATE_ACROSS_LABELS, "under two labels", "the one with the wrong label"),
)


class PartDigests(NamedTuple):
    """The images of a part that is written with no catalog."""

    names: list[str]
    digests: bytearray

    def noted(self, batch: Batch) -> Batch:
        self.names.extend(batch.names)
        self.digests.extend(b"".join(map(xxhash.xxh3_128_digest, batch.payloads)))
        return batch

    def each_digest(self) -> list[bytes]:
        return np.frombuffer(self.digests, "V16").tolist()


ImagesByPart = Mapping[tuple[str, int], PartDigests]


class Copy(NamedTuple):
    """One of several images that show the same."""

    key: int
    name: bytes
    split: str
    label: str | bytes | None
    area: int
    holdout_key: bytes


def find_copies(catalog: Catalog, earlier: EarlierImages) -> list[list[int]]:
    """Gives the keys of each set of near-duplicates.

    It also makes the view `identical` of the images whose pixels are another's. For those, their
    `content` is equal.
    """
    catalog.db.executescript(
        """
        CREATE VIEW seen AS
            SELECT sound.*, coalesce(sound.pixels, decoded.pixels, digest) AS content
            FROM sound LEFT JOIN decoded USING (digest);
        """
    )
    thumbnails = catalog.db.execute(
        """SELECT min(id), height, width, thumbnail FROM sound WHERE thumbnail NOTNULL
        GROUP BY brightness, digest, split ORDER BY brightness, digest, split"""
    )
    unhashed = f"SELECT digest, stored FROM seen WHERE content = digest AND id IN {_LIST}"
    pairs = [np.empty((0, 2), int)]
    for found in copies.search((key, (h, w), each) for key, h, w, each in thumbnails):
        pairs.append(found.copies)
        rows = catalog.db.execute(unhashed, [json.dumps(found.may_be_identical.tolist())])
        unknown = [(digest, PayloadLocation.unpacked(stored)) for digest, stored in rows]
        hashed = map_decodes(
            functools.partial(_pixels, earlier), unknown, lambda each: each[1].size
        )
        catalog.db.executemany("INSERT OR IGNORE INTO decoded VALUES (?, ?)", hashed)
    catalog.db.executescript(
        """
        CREATE TABLE repeated AS SELECT id, content FROM seen
            WHERE content IN (SELECT content FROM seen GROUP BY 1 HAVING count(*) > 1);
        CREATE VIEW identical AS SELECT * FROM repeated CROSS JOIN sound USING (id);
        """
    )
    return list(_connected(np.concatenate(pairs)))


def _pixels(
    earlier: EarlierImages, image: tuple[bytes, PayloadLocation]
) -> tuple[bytes, bytes | None]:
    digest, stored = image
    if known := earlier.whole_pixels(digest):
        return digest, known
    assert stored.type
    return digest, sketch_of_payload(spool.read_back(stored), stored.type).pixels


def sets_of_copies(
    catalog: Catalog, near_duplicates: Sequence[list[int]], by_class: bool, among: str
) -> list[list[Copy]]:
    """The copies among the images that meet a condition in SQL.

    Where many images are alike, only identical ones count, since else none could be held out.
    """
    sizes = dict(catalog.db.execute(f"SELECT label, count(*) FROM sound WHERE {among} GROUP BY 1"))
    everything = sum(sizes.values())

    def images_of(sets: Sequence[list[int]]) -> Iterator[list[Copy]]:
        query = f"""SELECT id, name, split, label, height * width, holdout_key FROM sound
            WHERE {among} AND id IN {_LIST}"""
        rows = catalog.db.execute(query, [json.dumps([key for keys in sets for key in keys])])
        by_key = {image.key: image for image in map(Copy._make, rows)}
        return filter(None, ([by_key[key] for key in keys if key in by_key] for keys in sets))

    def are_copies(images: Sequence[Copy]) -> bool:
        whole = sizes[images[0].label] if by_class else everything
        return len(images) <= min(_MOST_COPIES, max(_FEW_COPIES, whole // 2))

    identical = catalog.db.execute(
        f"""SELECT json_group_array(id) FROM identical WHERE {among}
        GROUP BY content HAVING min(holdout_key) != max(holdout_key)"""
    )
    near = filter(are_copies, images_of(near_duplicates))
    return [*near, *images_of([json.loads(keys) for (keys,) in identical])]


def linked_keys(sets: Sequence[Sequence[Copy]]) -> list[list[bytes]]:
    """The holdout keys that copies link. That of the likeliest original comes first."""
    images = sorted((image for each in sets for image in each), key=_likeliest_original)
    keys = list(dict.fromkeys(image.holdout_key for image in images))
    numbers = {key: number for number, key in enumerate(keys)}
    links = [
        (numbers[each[0].holdout_key], numbers[image.holdout_key])
        for each in sets
        for image in each
    ]
    return [[keys[number] for number in each] for each in _connected(np.array(links))]


def _likeliest_original(image: Copy) -> tuple[int, int, bytes]:
    """The largest, with the shortest name. A key's first bytes would favour one split."""
    return -image.area, len(image.name), image.holdout_key[::-1]


def _connected(pairs: np.ndarray) -> Iterator[list[int]]:
    """The sets that pairs of numbers link, each in rising order."""
    if not len(pairs):
        return
    numbers, places = np.unique(pairs, return_inverse=True)
    links = np.ones(len(pairs), bool), tuple(places.reshape(-1, 2).T)
    labels = graphs.connected_components(sparse.coo_matrix(links, (len(numbers),) * 2), False)[1]
    members = collections.defaultdict(list)
    for label, number in zip(labels.tolist(), numbers.tolist(), strict=True):
        members[label].append(number)
    yield from members.values()


def without_repeats(catalog: Catalog, outline: Outline) -> Outline:
    """Leaves out one side of identical pixels that are in train and in another split."""
    rows = catalog.db.execute(
        """SELECT id, name, split FROM identical WHERE NOT is_train_only AND content IN (
            SELECT content FROM identical WHERE NOT is_train_only
            GROUP BY 1 HAVING count(DISTINCT split = 'train') > 1
        ) ORDER BY id"""
    )
    if not (repeats := [(key, as_name(name), split) for key, name, split in rows]):
        return outline
    keys, outline = _left_out(repeats, catalog.sound("split = 'train'"), outline)
    catalog.correct((key, None) for key in keys)
    return outline


def without_train_only_leaks(
    catalog: Catalog, near_duplicates: Sequence[list[int]], by_class: bool, outline: Outline
) -> Outline:
    """Leaves out the train-only images that have a copy or a group-mate in eval or test."""
    scored = "split IN ('eval', 'test')"
    copied = [
        image.key
        for each in sets_of_copies(catalog, near_duplicates, by_class, "TRUE")
        if any(image.split not in ("train", TRAIN_ONLY) for image in each)
        for image in each
    ]
    leaks = catalog.db.execute(
        f"""SELECT id, name FROM sound WHERE is_train_only AND (
            id IN {_LIST}
            OR digest IN (SELECT digest FROM sound WHERE {scored})
            OR grouping IN (SELECT grouping FROM sound WHERE {scored})
        )""",
        [json.dumps(copied)],
    )
    why = "having a copy or a group-mate in eval or test, though meant for training only"
    return without(catalog, dict(leaks), why, outline)


def without(catalog: Catalog, names: Mapping[int, bytes], why: str, outline: Outline) -> Outline:
    """Leaves out the images of these keys. `why` completes "left out for ..."."""
    if not names:
        return outline
    catalog.correct((key, None) for key in names)
    return _skipped(list(map(as_name, names.values())), f"for {why}", outline)


def duplicates(catalog: Catalog) -> Iterator[Finding]:
    for column, code, where, which in _DUPLICATES:
        count, content = catalog.db.execute(
            f"""SELECT count(*), min(content) FROM (
                SELECT content FROM identical GROUP BY 1 HAVING count(DISTINCT {column}) > 1)"""
        ).fetchone()
        if count:
            query = f"SELECT min(name) FROM identical WHERE content = ? GROUP BY {column} LIMIT 2"
            first, second = (as_name(name) for (name,) in catalog.db.execute(query, [content]))
            message = (
                f"Identical images lie {where} ({count:,} in all), such as {first!r} and "
                f"{second!r}."
            )
            yield Finding(code, message, f"leave out one copy with --exclude, {which}.", count)


def repeated_rows(
    images: ImagesByPart, outline: Outline
) -> tuple[list[tuple[str, int, int]], Outline]:
    """As `without_repeats`, for a source with no catalog. Gives each split, part and row."""
    trained, held = (
        [
            digest
            for (split, _), rows in images.items()
            if (split == "train") == side
            for digest in rows.each_digest()
        ]
        for side in (True, False)
    )
    shared = set(held).intersection(trained)
    if shared and shared.issuperset([*trained, *held]):
        raise DataError(
            "The training and test batches hold the same images, so no score would mean anything; "
            "put other images in the test batch."
        )
    repeats = [
        ((split, number, row), name, split)
        for (split, number), rows in (images.items() if shared else ())
        for row, (name, digest) in enumerate(zip(rows.names, rows.each_digest(), strict=True))
        if digest in shared
    ]
    return _left_out(repeats, len(trained), outline)


def _left_out(
    repeats: Sequence[tuple[_Key, str, str]], trained: int, outline: Outline
) -> tuple[list[_Key], Outline]:
    """The training copies go, unless those are all of train. Each has a key, a name and a split."""
    in_train = [each for each in repeats if each[2] == "train"]
    lost = in_train if len(in_train) < trained else [x for x in repeats if x[2] != "train"]
    if not lost:
        return [], outline
    keys, names, splits = zip(*lost, strict=True)
    where = " and ".join(sorted(set(splits)))
    what = f"of {where} for being both in train and in another split"
    return list(keys), _skipped(names, what, outline)


def _skipped(names: Sequence[str], what: str, outline: Outline) -> Outline:
    warning = Finding(
        Code.DUPLICATE_ACROSS_SPLITS,
        f"{counted(len(names), 'image was', 'images were')} left out {what}: "
        f"{listed(map(tidy, names), 3)}.",
        "none is needed, unless the splits were not meant to overlap.",
        len(names),
    )
    return outline.skipping(len(names), warning)
