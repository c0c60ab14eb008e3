"""Keeps an image and its copies out of different splits."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence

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

# More images than the first are merely alike. So are more than the second, if most of a class is.
_MOST_COPIES, _FEW_COPIES = 32, 3


def find_copies(catalog: Catalog, will_hold_out: bool) -> np.ndarray:
    """Gives the keys of near-duplicates in pairs, and completes the catalog's hashes of pixels."""
    pairs = [np.empty((0, 2), int)]
    if will_hold_out or catalog.lacks_pixels():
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


def without_training_copies(catalog: Catalog, outline: Outline) -> Outline:
    """Leaves out each training image whose pixels are also in eval or test."""
    names = catalog.remove_training_copies()
    return after_leaving_out(names, "train" in catalog.splits(), outline)


def after_leaving_out(names: Sequence[str], is_any_left: bool, outline: Outline) -> Outline:
    if not names:
        return outline
    if not is_any_left:
        raise DataError(
            f"Every training image is also in eval or test, such as {listed(map(tidy, names), 2)}, "
            "so no score would mean anything. Convert the training images alone, and some are held "
            "out."
        )
    warning = Finding(
        Code.DUPLICATE_ACROSS_SPLITS,
        f"{len(names):,} training images are also in eval or test, and were left out of train: "
        f"{listed(map(tidy, names), 3)}.",
        "none is needed, unless the splits were not meant to overlap.",
        len(names),
    )
    return dataclasses.replace(outline.warned(warning), skipped=outline.skipped + len(names))
