"""Uses all cores for work that releases the GIL, such as decoding."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from pixelgate.core.processor import CORES

Item = TypeVar("Item")
Result = TypeVar("Result")

_GROUP_ITEMS, _GROUP_BYTES = 64, 1 << 20


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = CORES
) -> Iterator[Result]:
    """Like `map`, in order, but reading only a few items ahead so that memory stays flat."""
    with ThreadPoolExecutor(threads) as pool:
        pending: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_by_size(
    function: Callable[[Item], Result], items: Iterable[Item], size_of: Callable[[Item], int]
) -> Iterator[Result]:
    """As `map_in_threads`, handing small items over in groups, as each handover costs the GIL."""
    groups = in_groups(items, size_of, _GROUP_ITEMS, _GROUP_BYTES)
    for results in map_in_threads(lambda group: list(map(function, group)), groups):
        yield from results


def map_reads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    size_of: Callable[[Item], int],
    is_slow: Callable[[Item], bool],
) -> Iterator[Result]:
    """In threads only if the first item `is_slow`, as a download is.

    Reading from a local disk is so quick that threads would lose more in handing over the GIL.
    """
    rest = iter(items)
    first = list(itertools.islice(rest, 1))
    whole = itertools.chain(first, rest)
    return (
        map_by_size(function, whole, size_of) if any(map(is_slow, first)) else map(function, whole)
    )


def in_groups(
    items: Iterable[Item], size_of: Callable[[Item], int], most_items: int, most_bytes: int
) -> Iterator[list[Item]]:
    """Cuts a stream into lists, each ending as soon as it reaches either bound."""
    group: list[Item] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if len(group) >= most_items or size >= most_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group
