"""Finds out which of the user's files a model function imports and opens."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pixelgate
from pixelgate.core import files
from pixelgate.training.saved.model_files import file_digest

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_NOT_THE_USERS = (sysconfig.get_path("stdlib"), *pixelgate.__path__, "/proc", "/sys", "/dev")

# Python runs a module only once, so what that read is kept for the whole process.
_read: dict[str, dict[str, str]] = {}  # For each model function, the content of each file.
_imported: set[str] = set()  # The user's modules that a recording was the first to import.
_opened: list[set[str]] = []  # One set of paths for each recording in progress.
_written: set[str] = set()  # What was written during one, such as a temporary file, is no input.


def content_of(path: str) -> str:
    """A file's hash, or "" if there is none."""
    return file_digest(path) if files.is_file(path) else ""


def forget_if_edited() -> None:
    """Has the user's modules imported afresh, after an edit to any recorded file."""
    if all(content_of(path) == old for each in _read.values() for path, old in each.items()):
        return
    while _imported:
        parent, _, child = (name := _imported.pop()).rpartition(".")
        sys.modules.pop(name, None)
        getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)
    _read.clear()
    importlib.invalidate_caches()


@contextlib.contextmanager
def recording(model_fn: str) -> Iterator[None]:
    """Notes the user's files that the block opens or imports."""
    _watch_opens()
    before = set(sys.modules)
    _opened.append(set())
    try:
        yield
    finally:
        opened = _opened.pop() - _written
        _imported.update(name for name in set(sys.modules) - before if file_of(name) in opened)
        _note(model_fn, opened)


def files_read(model_fn: str) -> dict[str, str]:
    """The content that each file had when it was first seen, by its path.

    Import statements are followed too, to the modules that were imported outside any recording.
    The function's own package counts even if it is installed.
    """
    pending, paths = [module_of(model_fn)], set()
    package = pending[0].partition(".")[0]
    while pending:
        name = pending.pop()
        path = file_of(name)
        if path and path not in paths and (_is_users(path) or name.partition(".")[0] == package):
            paths.add(path)
            pending += [name.rpartition(".")[0], *_imports_in(path, sys.modules[name].__package__)]
    _note(model_fn, paths)
    return dict(_read[model_fn])


def module_of(model_fn: str) -> str:
    named = model_fn.partition(":")[0]
    while named and named not in sys.modules:  # Dots may also stand for the colon.
        named = named.rpartition(".")[0]
    return named


def file_of(module: str) -> str | None:
    path = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return os.path.abspath(path) if isinstance(path, str) else None


def _note(model_fn: str, paths: set[str]) -> None:
    known = _read.setdefault(model_fn, {})
    known.update({path: content_of(path) for path in paths - known.keys()})


def _imports_in(path: str, package: str | None) -> Iterator[str]:
    """The names of what may be modules, at any depth of a file."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, ImportError):  # Not plain Python.
        for node in ast.walk(ast.parse(files.read(path))):
            if isinstance(node, ast.Import):
                yield from (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{each.name}" for each in node.names))


def _is_users(path: str) -> bool:
    is_installed = not _LIBRARY_FOLDERS.isdisjoint(Path(path).parts)
    return not is_installed and not any(files.contains(each, path) for each in _NOT_THE_USERS)


@functools.cache  # A hook cannot be removed.
def _watch_opens() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not _opened or isinstance(arguments[0], int):
            return
        path, flags = os.path.abspath(os.fsdecode(arguments[0])), arguments[2]
        if flags & (os.O_WRONLY | os.O_CREAT):
            _written.add(path)
        elif _is_users(path):
            if "__pycache__" in Path(path).parts and path.endswith(".pyc"):
                # Python trusts bytecode by its source's size and time. Now it reads the source.
                raise FileNotFoundError(path)
            _opened[-1].add(path)

    sys.addaudithook(hook)
