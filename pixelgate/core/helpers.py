"""Forked processes that take on some of a local job, for work that the GIL would keep on one core.

They are forked, since a fresh interpreter would spend longer on imports than most jobs take.
"""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from pixelgate.core import progress, threads
from pixelgate.core.processor import CORES


def can_fork() -> bool:
    """Only Linux's libraries survive a fork, and a daemon may have no children."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


@contextlib.contextmanager
def working(count: int, work: Callable[[], None]) -> Iterator[None]:
    """Runs `work` in `count` processes, and waits for them unless the block fails.

    None outlives this process, even if it is killed.
    """
    lifeline, held_end = os.pipe()
    with progress.shared(count) as report_as:

        def helper(number: int) -> None:
            gc.freeze()  # The parent's garbage may own files, which only the parent may close.
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer.
            os.close(held_end)
            threading.Thread(target=_end_with, args=[lifeline], daemon=True).start()
            report_as(number)
            work()

        context = multiprocessing.get_context("fork")
        helpers = [context.Process(target=helper, args=[number]) for number in range(count)]
        try:
            with threads.at_most(max(2, CORES // (count + 1))):
                for each in helpers:
                    each.start()
                yield
            for each in helpers:
                each.join()
        finally:
            for each in filter(lambda each: each.is_alive(), helpers):
                each.kill()
                each.join()
            os.close(lifeline)
            os.close(held_end)


def _end_with(lifeline: int) -> None:
    os.read(lifeline, 1)  # Nothing is ever written, so this returns when the parent is gone.
    os._exit(1)
