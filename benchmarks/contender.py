"""One run of one contender: python -m benchmarks.contender MODULE:FUNCTION SOURCE FOLDER SECONDS.

A contender is a function of its source and of a new output path, and makes one pass over the data.
The first pass writes to FOLDER/out. More follow until they have taken SECONDS.
"""

from __future__ import annotations

import json
import os
import pickle
import pkgutil
import shutil
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.work import Seen


def run(name: str, source: str, folder: Path, least_seconds: float) -> None:
    one_pass = pkgutil.resolve_name(f"benchmarks.contenders.{name}")
    result = one_pass(source, str(folder / "out"))
    first_ended, cpu_seconds = time.perf_counter(), sum(os.times()[:4])

    passes: list[float] = []
    while sum(passes) < least_seconds:
        started = time.perf_counter()
        result = one_pass(source, str(folder / "again"))
        passes.append(time.perf_counter() - started)
        shutil.rmtree(folder / "again", ignore_errors=True)

    (folder / "result").write_bytes(pickle.dumps(_in_numpy(result)))
    later = time.perf_counter() - first_ended
    timing = {"passes": passes, "after_first_pass": later, "cpu_seconds": cpu_seconds}
    (folder / "timing").write_text(json.dumps(timing))


def _in_numpy(result: object) -> object:
    if not isinstance(result, Seen):
        return result
    targets = [each["labels"] if isinstance(each, dict) else each for each in result.targets]
    return Seen(np.asarray(result.first_images), [np.asarray(each) for each in targets])


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2], Path(sys.argv[3]), float(sys.argv[4]))
