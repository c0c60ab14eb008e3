"""Times pixelgate beside its peers, and prints the tables of docs/benchmarks.md."""

from __future__ import annotations

import argparse
import collections
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from pixelgate.core.environment import prepare_tensorflow

os.environ.update(NO_GCE_CHECK="true", TF_CPP_MIN_LOG_LEVEL="3")
prepare_tensorflow()

from benchmarks import jobs  # noqa: E402
from benchmarks.chart import chart  # noqa: E402
from benchmarks.data import Data  # noqa: E402
from benchmarks.measure import Measurement, measure, process_seconds, summarise  # noqa: E402
from pixelgate.training.saved.model_card import ModelCard, find_model  # noqa: E402

PIXELGATE = (sys.executable, "-m", "pixelgate")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def timed(job: jobs.Job, data: Data, repeats: int) -> dict[str, Measurement]:
    runs = collections.defaultdict(list)
    for _ in range(repeats):
        for name, (contender, source) in job.contenders.items():
            runs[name].append(measure(contender, data / source, data.work))
    return {name: summarise(each) for name, each in runs.items()}


def compare(chosen: Sequence[jobs.Job], data: Data, repeats: int) -> None:
    heading("job", "contender", "images a second", "peak MB", "pixelgate's ratio", "target")
    rates = {}
    for job in chosen:
        results = timed(job, data, repeats)
        rates[job.name] = {name: job.images / each.seconds for name, each in results.items()}
        for name, each in results.items():
            ratio = each.seconds / results[jobs.OURS].seconds
            target = job.targets.get(name)
            verdict = f"{target:g}×, {'met' if ratio >= target else 'missed'}" if target else ""
            is_ours = name == jobs.OURS
            row(
                job.name * is_ours,
                name,
                f"{rates[job.name][name]:,.0f}",
                f"{each.megabytes:,.0f}",
                f"{ratio:.2f}×" * (not is_ours),
                verdict,
            )
    (data.work / "benchmarks.svg").write_text(chart(rates))


def scale(chosen: Sequence[jobs.Job], data: Data, repeats: int) -> None:
    heading("job", "peak MB", "at 10× the data", "memory ratio", "time ratio")
    for job in chosen:
        one, ten = timed(job, data, repeats).values()
        row(
            job.name,
            f"{one.megabytes:.0f}",
            f"{ten.megabytes:.0f}",
            f"{ten.megabytes / one.megabytes:.2f}",
            f"{ten.seconds / one.seconds:.1f}",
        )


def first_run(data: Data) -> None:
    """A two-epoch CIFAR run, which later jobs use as a model and as a cache."""
    if not (data.work / "run.txt").exists():
        started = time.perf_counter()
        ran = subprocess.run(run_command(data), check=True, capture_output=True, text=True)
        (data.work / "run.txt").write_text(
            f"{ran.stderr}{ran.stdout}\nTotal {time.perf_counter() - started:.1f} s\n"
        )


def run_command(data: Data) -> list[str]:
    return [*PIXELGATE, "run", str(data.cifar), "--out", data / "run", "--epochs=2"]


def whole_processes(data: Data, repeats: int) -> None:
    python = sys.executable
    commands = {
        "`pixelgate --help`": [*PIXELGATE, "--help"],
        "`pixelgate convert`, CIFAR": [*PIXELGATE, "convert", data / "cifar", data / "converted"],
        "the tutorial script, CIFAR": [
            python,
            Path(__file__).with_name("tutorial.py"),
            data / "cifar",
            data / "tutorial",
        ],
        "`pixelgate inspect`, CIFAR": [*PIXELGATE, "inspect", data / "cifar_records"],
        "importing TensorFlow": [python, "-c", "import tensorflow"],
        "a cached `pixelgate run`": run_command(data),
        "importing TFX": [python, "-c", "import tfx.components"],
    }
    rounds = [[process_seconds(*command) for command in commands.values()] for _ in range(repeats)]
    heading("whole process", "seconds")
    for name, seconds in zip(commands, zip(*rounds, strict=True), strict=True):
        row(name, f"{min(seconds):.1f}")
    steps = dict(
        re.findall(r"^(\w+) +([\d.]+) s$", (data.work / "run.txt").read_text(), re.MULTILINE)
    )
    history = ModelCard.load(find_model(data / "run")).history
    waiting = sum(epoch.input_wait_seconds for epoch in history) / sum(
        epoch.seconds for epoch in history
    )
    print(
        f"\nTransform takes {float(steps['Transform']) / float(steps['Total']):.1%} of a "
        "two-epoch CIFAR run"
    )
    print(f"of {steps['Total']} s, and the Trainer waits on input for {waiting:.1%} of its time.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cifar", type=Path, help="cifar-10-batches-py")
    parser.add_argument("flowers", type=Path, help="class folders of JPEGs")
    parser.add_argument("--work", type=Path, default=Path("scratch/benchmark"), help="needs 12 GB")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="a pattern of job names, or 'processes'")
    arguments = parser.parse_args()
    data = Data(arguments.cifar.resolve(), arguments.flowers.resolve(), arguments.work.resolve())
    data.prepare()
    first_run(data)

    def chosen(offered: Sequence[jobs.Job]) -> list[jobs.Job]:
        return [job for job in offered if re.search(arguments.only, job.name)]

    compare(chosen(jobs.comparisons(data)), data, arguments.repeats)
    scale(chosen(jobs.scalings()), data, min(2, arguments.repeats))
    if re.search(arguments.only, "processes"):
        whole_processes(data, arguments.repeats)


main()
