"""Times one call in a forked process: imports are done, and nothing else is warm. Linux only."""

from __future__ import annotations

import gc
import os
import re
import shutil
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # Peak anonymous memory, above that after the imports.


def measure(contender: Callable[[str, str], object], source: str, work: Path) -> Measurement:
    scratch = tempfile.mkdtemp(dir=work)
    os.sync()  # So that nobody pays for another's writes.
    gc.freeze()  # Else a collection in the child copies every page of the imports.
    baseline = peak = _megabytes(os.getpid())
    timing = Path(scratch, "seconds")
    if not (child := os.fork()):
        log = os.open(work / "benchmark.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        try:
            started = time.perf_counter()
            contender(source, f"{scratch}/out")
            timing.write_text(str(time.perf_counter() - started))
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    while not os.waitpid(child, os.WNOHANG)[0]:
        peak = max(peak, _megabytes(child))
        time.sleep(0.02)
    if not timing.exists():
        raise RuntimeError(f"{contender} failed; see {work / 'benchmark.log'}.")
    seconds = float(timing.read_text())
    shutil.rmtree(scratch)
    return Measurement(seconds, peak - baseline)


def summarise(runs: Sequence[Measurement]) -> Measurement:
    """The best time, since a shared machine's other guests only ever add to it."""
    return Measurement(min(run.seconds for run in runs), max(run.megabytes for run in runs))


def process_seconds(*command: object) -> float:
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started


def _megabytes(process: int) -> float:
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0
