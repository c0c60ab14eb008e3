"""Loads the pickles that datasets come in, without letting them run code.

No name in a pickle is ever imported. NumPy's few are answered by inert stand-ins, since even
NumPy's own constructors can be made to treat bytes as pointers.
"""

from __future__ import annotations

import pickle
from typing import IO, Any

import numpy as np


class ForbiddenPickleError(pickle.UnpicklingError):
    """The pickle asks for something other than plain data."""


def load(file: IO[bytes]) -> Any:
    """Gives plain containers and arrays. Python 2's strings come as bytes."""
    return _resolved(_Unpickler(file, encoding="bytes").load())


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.dtype = np.dtype(_text(code))
        if self.dtype.kind not in "biufSUO":
            raise ForbiddenPickleError(f"an array of {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(_text(state[1]))  # type: ignore[arg-type]


class _Array:
    value: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        is_objects = dtype.dtype.kind == "O"
        self.value = (
            list(content) if is_objects else _from_buffer(content, dtype, shape, "CF"[is_fortran])
        )


def _from_buffer(content: bytes, dtype: _Dtype, shape: Any, order: Any) -> np.ndarray:
    return np.frombuffer(content, dtype.dtype).reshape(shape, order=order)


# The pure Python unpickler, since the C one sizes its memo by a number in the file.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.partition(".")[0], name:
            case "numpy", "_reconstruct" | "ndarray":
                return _Array
            case "numpy", "dtype":
                return _Dtype
            case "numpy", "_frombuffer":
                return lambda *arguments: _from_buffer(*arguments[:4])
            case "numpy", "scalar":
                return lambda dtype, content: np.frombuffer(content, dtype.dtype).item()
            case "_codecs", "encode":  # How Python 3 writes bytes for Python 2.
                return lambda text, _: text.encode("latin-1")
            case "builtins" | "__builtin__", "bytes":
                return lambda: b""
        raise ForbiddenPickleError(f"{module}.{name}")


def _resolved(value: Any, depth: int = 2) -> Any:
    if isinstance(value, _Array):
        value = value.value
    if depth and isinstance(value, dict):
        return {key: _resolved(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple) and value and isinstance(value[0], _Array):
        return [_resolved(item, depth - 1) for item in value]
    return value
