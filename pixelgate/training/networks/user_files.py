"""The user's own code and weights, which the options name but do not describe."""

from __future__ import annotations

import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import UsageError
from pixelgate.training.options import TrainOptions
from pixelgate.training.saved.model_card import WEIGHTS_FILE, find_model
from pixelgate.training.saved.model_files import digests


def import_model_fn(name: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's code.
        raise UsageError(
            f"--model-fn {name!r} cannot be imported ({error}); give module:function."
        ) from None


def weights_file(path: str) -> str:
    """`path` is a Keras weights file, or a model that pixelgate exported."""
    return files.join(find_model(path), WEIGHTS_FILE) if files.is_folder(path) else path


def fingerprint(options: TrainOptions) -> str:
    """Changes with their content, so that neither a checkpoint nor a cache outlives an edit."""
    paths = _source_files(options.model_fn) if options.model_fn else []
    if options.init_weights:
        paths.append(weights_file(options.init_weights))
    if options.pretrained and not files.is_url(options.pretrained):  # A URL names a hub.
        paths.append(options.pretrained)
    return hashlib.sha256(ascii([digests(path) for path in paths]).encode()).hexdigest()


def _source_files(model_fn: str) -> list[str]:
    """Of the module that is named, and of the one that defines the function."""
    defining = inspect.getmodule(inspect.unwrap(import_model_fn(model_fn)))
    named = model_fn.partition(":")[0]
    while named and named not in sys.modules:  # Dots may also stand for the colon.
        named = named.rpartition(".")[0]
    paths = (getattr(module, "__file__", None) for module in (sys.modules.get(named), defining))
    return [path for path in paths if path]
