"""The work folder: it makes each input once, and runs and checks the contenders."""

from __future__ import annotations

import dataclasses
import json
import os
import pickle
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import data
from benchmarks.contenders.limits import s3_client
from benchmarks.jobs import Contender, Job
from benchmarks.measure import Measurement, measure

STEADY_SECONDS = 5
_ROOT = Path(__file__).parent.parent.resolve()


@dataclasses.dataclass(frozen=True)
class Bench:
    cifar: Path
    data: Path
    work: Path
    peers_python: str
    s3: str | None
    beam_args: Sequence[str]
    checkout: Path = _ROOT  # Of the pixelgate that is measured.

    def run(self, job: Job, contender: Contender, is_checked: bool) -> Measurement:
        source = self._input(job.source, contender.prepared_by)
        folder = self.work / "run"
        result = self._measure(contender.function, source, folder, STEADY_SECONDS * job.is_repeated)
        if is_checked:
            original = str(self._source(job.checked_against or job.source))
            returned = pickle.loads((folder / "result").read_bytes())
            (contender.check or job.check)(original, folder / "out", returned)
        shutil.rmtree(folder)
        return result

    def _measure(self, function: str, source: str, folder: Path, seconds: float) -> Measurement:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        python = self.peers_python if Contender(function).is_loader else sys.executable
        arguments = [function, source, str(folder), str(seconds)]
        environment = {
            **os.environ,
            "PYTHONPATH": f"{self.checkout}{os.pathsep}{_ROOT}",
            "BEAM_ARGS": json.dumps(list(self.beam_args) if source == self.s3 else []),
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        command = [python, "-m", "benchmarks.contender", *arguments]
        return measure(command, folder, environment, self.work / "benchmark.log")

    def _input(self, name: str, prepared_by: str | None) -> str:
        if name == "s3":
            return self._uploaded()
        if not prepared_by:
            return str(self._source(name))
        prepared = self.work / f"{name}-{prepared_by.replace(':', '-')}"
        if not prepared.exists():
            self._measure(prepared_by, str(self._source(name)), self.work / "preparing", 0)
            (self.work / "preparing/out").rename(prepared)
        return str(prepared)

    def _source(self, name: str) -> Path:
        path, unfinished = self.work / name, self.work / "unfinished" / name
        if not path.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.parent.mkdir(parents=True, exist_ok=True)
            data.makers(self.cifar, self.data, self._source)[name](unfinished)
            unfinished.rename(path)
        return path

    def _uploaded(self) -> str:
        assert self.s3
        bucket, _, prefix = self.s3.removeprefix("s3://").partition("/")
        client, folder = s3_client(self.beam_args), self._source("remote")
        if not client.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}/")["KeyCount"]:
            for path in folder.glob("*/*"):
                key = f"{prefix}/{path.relative_to(folder)}"
                client.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())
        return self.s3
