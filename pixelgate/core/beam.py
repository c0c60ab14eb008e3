"""Runs a function over coarse tasks on any Beam runner.

An element is a whole shard's worth of work, not an image: Beam's cost per element is what makes
per-image pipelines slow. Tasks and results travel as files in a scratch folder that all workers
can reach, so neither the job graph nor the launcher's memory grows with the dataset.

The default runner has one worker, and its own processes take seconds to start. So beside it, forked
helpers take whichever tasks it has not reached, beginning while Beam is still being imported.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import functools
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import pixelgate
from pixelgate.core import files, helpers
from pixelgate.core.errors import PixelgateError
from pixelgate.core.files.stores import StoreError, has_reached_a_store
from pixelgate.core.processor import CORES

Task = TypeVar("Task")
Result = TypeVar("Result")

# In recent releases, Beam's DirectRunner would try to download Prism.
LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
COUNTER_NAMESPACE = "pixelgate"
_MOST_UNAIDED_TASKS = 3  # A small dataset has one for each split.


def require_version(launchers: str) -> None:
    """Runs on a worker, before anything that the launcher pickled is put to use."""
    if pixelgate.__version__ != launchers:
        raise PixelgateError(
            f"A Beam worker has pixelgate {pixelgate.__version__}, but the job was started with "
            f"{launchers}; install that version where the workers run, or send its wheel with "
            "--extra_package."
        )


def new_pipeline(beam_args: Sequence[str], *, suits_prism: bool = True) -> Any:
    """A job that Prism cannot run gets the default runner, which is as local, in its place."""
    import apache_beam as beam

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--runner", default=LOCAL_RUNNER)
    chosen, others = parser.parse_known_args(beam_args)
    if not suits_prism and chosen.runner.lower().removesuffix("runner").endswith("prism"):
        chosen.runner, others = LOCAL_RUNNER, []
    # Apart from the other options, all of which Dask's runner hands to a client that rejects it.
    return beam.Pipeline(chosen.runner, beam.pipeline.PipelineOptions(others))


@dataclasses.dataclass(frozen=True)
class Workers:
    """A Beam runner, and the scratch folder shared with its workers."""

    scratch: str
    beam_args: Sequence[str] = ()
    uses_beam: bool = True  # Without it, this process works through the tasks itself.

    def map(
        self, name: str, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """Runs one Beam job and yields its results in the order of `tasks`.

        `function` must be importable, and safe to run twice on a task: runners retry.
        """
        folder = files.join(self.scratch, f"{name}-{uuid.uuid4().hex}")
        paths = []
        for number, task in enumerate(tasks):
            paths.append(files.join(folder, str(number)))
            files.write(paths[-1], pickle.dumps((function, task)))
        if self._suits_helpers(len(paths)):
            self._run_with_helpers(name, paths)
        elif paths:
            step = functools.partial(_run_task, self.beam_args, version=pixelgate.__version__)
            self._run(name, step, paths)
        for path in paths:
            result = pickle.loads(files.read(f"{path}.result"))
            if isinstance(result, Exception):
                raise result
            yield result
        files.remove(folder)

    def _suits_helpers(self, tasks: int) -> bool:
        """An object store's connections and cache cannot be shared with a forked process."""
        is_local = not self.beam_args and not has_reached_a_store()
        return is_local and tasks > _MOST_UNAIDED_TASKS and CORES > 1 and helpers.can_fork()

    def _run_with_helpers(self, name: str, paths: Sequence[str]) -> None:
        def help_out() -> None:
            with contextlib.suppress(Exception):
                for path in paths:
                    _run_unclaimed(os.fsencode(path))

        with helpers.working(min(CORES, len(paths)) - 1, help_out):
            self._run(name, _run_unclaimed, paths)
        # A helper that failed or was killed left its task undone. Here any error is seen.
        for path in paths:
            if not files.is_file(f"{path}.result"):
                _run_task((), os.fsencode(path), version=pixelgate.__version__)

    def _run(self, name: str, step: Callable[[bytes], None], paths: Sequence[str]) -> None:
        # Paths travel as bytes, because Beam takes only text that is valid UTF-8.
        encoded_paths = list(map(os.fsencode, paths))
        if not self.uses_beam:
            for path in encoded_paths:
                step(path)
            return
        import apache_beam as beam

        # The default runner has one worker, and shuffling for it would double a job's start-up.
        tasks = beam.Create(encoded_paths, reshuffle=bool(self.beam_args))
        try:
            with new_pipeline(self.beam_args) as pipeline:
                _ = pipeline | "Tasks" >> tasks | name >> beam.Map(step)
        except Exception as error:  # A worker's failure arrives as text.
            if "No module named 'pixelgate'" not in str(error):
                raise
            raise PixelgateError(
                f"Beam's workers do not have pixelgate {pixelgate.__version__}; send its wheel "
                "with --extra_package, or install it where they run."
            ) from None


def _run_unclaimed(encoded_path: bytes) -> None:
    try:
        os.mkdir(encoded_path + b".claimed")  # Only one process can make it.
    except FileExistsError:
        return
    _run_task((), encoded_path, version=pixelgate.__version__)


def _run_task(beam_args: Sequence[str], encoded_path: bytes, *, version: str) -> None:
    """Its name and arguments must stay, so that any later worker can refuse any launcher."""
    path = os.fsdecode(encoded_path)
    files.use_beam_options(beam_args)
    result: Any
    try:
        require_version(version)
        function, task = pickle.loads(files.read(path))
        result = function(task)
    except StoreError:
        raise  # The runner's retry may well succeed.
    except PixelgateError as error:
        # A retry cannot mend bad data, and Beam would bury the message in its own traceback.
        result = error
    files.write(f"{path}.result", pickle.dumps(result))
