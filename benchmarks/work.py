"""The work that every contender of an input job must do."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Crops(NamedTuple):
    """Shuffled batches of float32 crops in [0, 1], each placed and mirrored at random."""

    images: int  # In one pass. The batch size divides it.
    batch_size: int
    side: int
    short_side: int | None = None  # To which an image is rescaled first.


CIFAR = Crops(60_000, 120, 32)  # After a padding of CIFAR_PADDING.
PHOTOS = Crops(3000, 30, 160, short_side=192)
SMALL_PHOTOS = Crops(3000, 30, 160)
MASKS = Crops(3670, 10, 224)
BOXES = Crops(3640, 10, 320)
CIFAR_PADDING = 2
SMALL_SIZE = (192, 256)


class Seen(NamedTuple):
    """What a pass leaves to be checked, once the clock has stopped."""

    first_images: Any
    targets: list[Any]


def reader(work: Crops) -> Callable[..., Callable[[str, str], Seen]]:
    """Makes a contender of a function from a source to endless batches, which is called once."""

    def contender(batches_of: Callable[[str, Crops], Any]) -> Callable[[str, str], Seen]:
        @functools.cache
        def opened(source: str) -> Iterator[Any]:
            return iter(batches_of(source, work))

        def one_pass(source: str, _: str) -> Seen:
            batches = itertools.islice(opened(source), work.images // work.batch_size)
            images, targets = next(batches)
            # Masks are large, so only the first are kept.
            rest = [each if work is not MASKS else None for _, each in batches]
            return Seen(images, [targets, *rest])

        return one_pass

    return contender
