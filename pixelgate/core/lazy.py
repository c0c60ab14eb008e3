"""Re-exports that wait for first use, because importing TensorFlow or TFX takes seconds."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any


def lazy_exports(package: str, **homes: str) -> Callable[[str], Any]:
    """Makes a module `__getattr__` that finds each name in the submodule given for it."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return load
