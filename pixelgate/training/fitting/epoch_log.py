"""Tells TensorBoard and the terminal of each epoch."""

from __future__ import annotations

import contextlib
import math
import tempfile
from collections.abc import Callable, Iterator

import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.training.saved.epoch import Epoch

_MOST_LINES = 20


@contextlib.contextmanager
def epoch_log(folder: str, last: int) -> Iterator[Callable[[Epoch, int], None]]:
    """Yields a function of an epoch and its number, from 1 to `last`."""
    # TensorFlow writes to few kinds of store, so events for a URL are copied from a local folder.
    is_remote = files.is_url(folder)
    with (
        tempfile.TemporaryDirectory() as local,
        contextlib.closing(tf.summary.create_file_writer(local if is_remote else folder)) as writer,
    ):

        def log(epoch: Epoch, number: int) -> None:
            known = {name: value for name, value in epoch.figures.items() if value is not None}
            with writer.as_default(number):
                for name, value in known.items():
                    tf.summary.scalar(name, value)
            writer.flush()
            for file in files.walk(local):
                files.write(files.join(folder, file.name), files.read(files.join(local, file.name)))
            if number % math.ceil(last / _MOST_LINES) == 0 or number == last:
                figures = ", ".join(f"{name} {value:.3f}" for name, value in known.items())
                progress.say(f"  Epoch {number}/{last}: {figures}")

        yield log
