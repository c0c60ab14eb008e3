"""Times one run of a contender, in a process of its own. Linux only."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

_SAMPLING_SECONDS = 0.25


class Measurement(NamedTuple):
    whole_seconds: float  # From the start of Python to its exit, for one pass.
    cpu_seconds: float  # Of the same, with its finished child processes.
    steady_seconds: float | None  # The mean of the later passes.
    megabytes: float  # The peak anonymous memory of all its processes, imports included.


def measure(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], log: Path
) -> Measurement:
    os.sync()  # So that nobody pays for another's writes.
    peaks, has_ended = [0.0], threading.Event()
    with log.open("ab") as file:
        started = time.perf_counter()
        process = psutil.Popen(command, stdout=file, stderr=file, env=environment, cwd=folder)

    def sample() -> None:
        while not has_ended.wait(_SAMPLING_SECONDS):
            peaks.append(_megabytes(process))

    threading.Thread(target=sample, daemon=True).start()
    _, status = os.waitpid(process.pid, 0)
    seconds = time.perf_counter() - started
    has_ended.set()
    if status:
        raise subprocess.SubprocessError(f"{' '.join(command)} failed; see {log}.")
    timing = json.loads((folder / "timing").read_text())
    passes = timing["passes"]
    steady = sum(passes) / len(passes) if passes else None
    whole = seconds - timing["after_first_pass"]
    return Measurement(whole, timing["cpu_seconds"], steady, max(peaks))


def _megabytes(process: psutil.Process) -> float:
    """A page that processes share counts once."""
    kilobytes = 0
    with contextlib.suppress(psutil.Error, OSError):
        for each in [process, *process.children(recursive=True)]:
            summary = Path(f"/proc/{each.pid}/smaps_rollup").read_text()
            kilobytes += sum(map(int, re.findall(r"Pss_(?:Anon|Shmem):\s+(\d+)", summary)))
    return kilobytes / 1024
