"""Says what to install when an optional part is missing."""

from __future__ import annotations

import importlib.util

from pixelgate.core.errors import PixelgateError


class MissingExtraError(PixelgateError, ImportError):
    def __init__(self, message: str, *_: object) -> None:
        super().__init__(message)


def require_module(module: str, purpose: str, advice: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise MissingExtraError(f"{purpose} needs {module}, which is not installed. {advice}")


def require_tfx() -> None:
    require_module(
        "tfx",
        "Running or compiling a pipeline",
        'Install the extra pixelgate[tfx] (in a clone: pip install ".[tfx]") on Python 3.10, or on '
        "a later Python with glibc 2.39. `convert`, `train` and `evaluate` work without it.",
    )
