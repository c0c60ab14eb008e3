"""Keeps an image and its copies out of different splits."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.lazy import lazy_module
from pixelgate.core.threads import map_decodes
from pixelgate.sources.text import tidy
from pixelgate.sources.writing import copies, spool
from pixelgate.sources.writing.catalog import Catalog, Member, Stored
from pixelgate.sources.writing.fingerprints import of_payload
from pixelgate.sources.writing.outline import Outline

sparse, graphs = lazy_module("scipy.sparse"), lazy_module("scipy.sparse.csgraph")

ImagesByPart = Mapping[tuple[str, int], Sequence[tuple[str, bytes]]]  # Each name and digest.
_Key = TypeVar("_Key")

# More images than the first are merely alike. So are more than the second, if most of a class is.
_MOST_COPIES, _FEW_COPIES = 32, 3


def find_copies(catalog: Catalog) -> np.ndarray:
    """Gives the keys of near-duplicates in pairs, and completes the catalog's hashes of pixels."""
    pairs = [np.empty((0, 2), int)]
    for found in copies.search(catalog.thumbnails()):
        pairs.append(found.copies)
        unknown = catalog.without_pixels(found.may_be_identical.tolist())
        catalog.note_pixels(map_decodes(_pixels, unknown, lambda each: each[1].size))
    return np.concatenate(pairs)


def _pixels(image: tuple[bytes, Stored]) -> tuple[bytes, bytes | None]:
    digest, stored = image
    assert stored.type
    return digest, of_payload(spool.read_back(stored), stored.type).pixels


def share_draws(catalog: Catalog, near_duplicates: np.ndarray, by_class: bool) -> None:
    """Gives the copies of an image, and their groups, the draw of the likeliest original.

    Where many images are alike, only identical ones count, since else none could be held out.
    """
    sizes = catalog.training_class_sizes()
    everything = sum(sizes.values())

    def are_copies(images: Sequence[Member]) -> bool:
        whole = sizes[images[0].label] if by_class else everything
        return len(images) <= min(_MOST_COPIES, max(_FEW_COPIES, whole // 2))

    near = (catalog.training_members(keys) for keys in _connected(near_duplicates))
    sets = [*filter(are_copies, filter(None, near)), *catalog.identical_training_images()]
    originals: dict[bytes, Member] = {}
    for image in sorted((image for each in sets for image in each), key=_likeliest_original):
        originals.setdefault(image.lot, image)
    lots = list(originals)
    numbers = {lot: number for number, lot in enumerate(lots)}
    links = [(numbers[each[0].lot], numbers[image.lot]) for each in sets for image in each]
    joined = [[lots[number] for number in each] for each in _connected(np.array(links))]
    # One blank image that most groups have must not make one group of them.
    group_sizes = catalog.training_group_sizes()
    catalog.change_lots(
        (lot, first)
        for first, *others in joined
        if 2 * sum(group_sizes.get(lot, 0) for lot in [first, *others]) <= everything
        for lot in others
    )


def _likeliest_original(image: Member) -> tuple[int, int, bytes]:
    """The largest, with the shortest name. A draw's first bytes would favour one split."""
    return -image.area, len(image.name), image.lot[::-1]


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
    """Of identical pixels in train and in another split, leaves out one side."""
    if not (repeats := catalog.across_splits()):
        return outline
    trained = sum(catalog.training_class_sizes().values())
    keys, outline = _left_out(repeats, trained, outline)
    catalog.correct((key, None) for key in keys)
    present = catalog.splits()
    origins = {split: each for split, each in outline.origins.items() if split in present}
    return dataclasses.replace(outline, origins=origins)


def repeated_rows(
    images: ImagesByPart, outline: Outline
) -> tuple[list[tuple[str, int, int]], Outline]:
    """As `without_repeats`, for a source with no catalog. Gives each split, part and row."""
    trained, held = (
        [
            digest
            for (split, _), rows in images.items()
            if (split == "train") == side
            for _, digest in rows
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
        for row, (name, digest) in enumerate(rows)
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
    warning = Finding(
        Code.DUPLICATE_ACROSS_SPLITS,
        f"{len(names):,} images are both in train and in another split, and were left out of "
        f"{' and '.join(sorted(set(splits)))}: {listed(map(tidy, names), 3)}.",
        "none is needed, unless the splits were not meant to overlap.",
        len(names),
    )
    skipped = outline.skipped + len(names)
    return list(keys), dataclasses.replace(outline.warned(warning), skipped=skipped)
