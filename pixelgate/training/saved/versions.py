"""A serving folder: numbered models, of which a server takes the highest."""

from __future__ import annotations

import hashlib
import os
import time
import uuid
from collections.abc import Callable

from pixelgate.core import files
from pixelgate.training.saved.model_card import CARD_FILE, served_models
from pixelgate.training.saved.model_files import copy_model, version_names

_WORK_SUFFIX = ".pixelgate-work"
_CHECKSUMS_FILE = "variables/variables.index"  # It holds one for each of the weights.


def identity(model: str) -> str:
    """Equal for the copies of a model, and for nothing else."""
    paths = (files.join(model, name) for name in (CARD_FILE, _CHECKSUMS_FILE))
    return hashlib.sha256(b"".join(map(files.read, filter(files.is_file, paths)))).hexdigest()[:16]


def live_before(folder: str, is_own: Callable[[str], bool]) -> str | None:
    """The live model, or the one that it replaced if it is the asking run's own.

    So a run that is repeated finds the same model to compare with, and its steps stay cached.
    """
    return next((each for each in reversed(served_models(folder)) if not is_own(each)), None)


def next_version(folder: str, above: int = 0) -> str:
    """The time, raised above all earlier versions."""
    return str(max(int(time.time()), max([above, *map(int, version_names(folder))]) + 1))


def publish(model: str, folder: str, version: str) -> None:
    """A local version appears whole or not at all. In an object store, its graph comes last."""
    destination = files.join(folder, version)
    if files.is_url(folder):
        copy_model(model, destination)
        return
    work = _work_folder(folder)
    try:
        copy_model(model, work)
        os.rename(work, destination)
    finally:
        files.remove(work)


def keep_newest(folder: str, count: int) -> None:
    for model in served_models(folder)[:-count]:
        discard(model)


def discard(path: str) -> None:
    """A local folder goes at once, so that a kill leaves no half of it for a server or a cache."""
    if not files.is_url(path):
        os.rename(path, work := _work_folder(os.path.dirname(path)))
        path = work
    files.remove(path)


def remove_leftovers(folder: str) -> None:
    """Of a `publish` or `discard` that was killed. Nothing else may be writing the local folder."""
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.endswith(_WORK_SUFFIX):
            files.remove(files.join(folder, name))


def _work_folder(folder: str) -> str:
    return files.join(folder, f".{uuid.uuid4().hex}{_WORK_SUFFIX}")
