"""Runs one command, and turns whatever happens into output and an exit code."""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from pixelgate import __version__
from pixelgate.cli import arguments
from pixelgate.cli.terminal import Outcome, Terminal, reserve_standard_streams, write
from pixelgate.core import progress
from pixelgate.core.environment import prepare_tensorflow
from pixelgate.core.errors import DataError, PixelgateError, UsageError, cause_of
from pixelgate.core.escaping import one_line, printable
from pixelgate.core.files import object_cache

# Each is imported only when it runs, which keeps help instant.
_COMMANDS = {
    "run": "pipeline_commands:run",
    "compile": "pipeline_commands:compile_spec",
    "convert": "data_commands:convert",
    "plan": "data_commands:plan",
    "inspect": "data_commands:inspect",
    "check": "data_commands:check",
    "audit": "audit_command:audit",
    "view": "server_commands:view",
    "train": "model_commands:train",
    "evaluate": "model_commands:evaluate",
    "predict": "predict_command:predict",
    "serve": "server_commands:serve",
    "export": "export_command:export",
    "diff": "change_commands:diff",
    "history": "change_commands:history",
    "rollback": "change_commands:rollback",
}
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    reserve_standard_streams()
    try:
        outcome = _execute(_parse(argv))
        code = DataError.exit_code if outcome.failure else 0
    except PixelgateError as error:
        findings = (
            {"findings": [each.to_json() for each in error.findings]} if error.findings else {}
        )
        outcome, code = Outcome({**error.details, **findings}, "", str(error)), error.exit_code
    except KeyboardInterrupt:
        outcome, code = Outcome({}, "", "Interrupted."), INTERRUPTED

    paths = [*argv, *(each["path"] for each in outcome.fields.get("rejected", ()))]
    is_printed = True
    if "--json" in argv:
        failure: dict[str, Any] = {"error": outcome.failure} if outcome.failure else {}
        fields = {"version": __version__, "ok": not code, **failure, **outcome.fields}
        is_printed = _print(json.dumps(fields))
    elif outcome.text:
        is_printed = _print(_escaped(outcome.text, paths))
    if outcome.failure:
        _complain(_escaped(outcome.failure, paths))
    return code or (0 if is_printed else UsageError.exit_code)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    """The parsed arguments. It prints the help itself, as argparse ignores a failure to."""
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            return arguments.parse(argv)
    except SystemExit:
        if not _print(printed.getvalue().rstrip("\n")):
            raise SystemExit(UsageError.exit_code) from None
        raise


def _print(text: str) -> bool:
    """Says whether all is well. It is if the reader stops early, as `head` does."""
    error = write(sys.stdout, text + "\n")
    if error is None or isinstance(error, BrokenPipeError):
        return True
    _complain(f"The result cannot be written to stdout ({error.strerror}); send it elsewhere.")
    return False


def _complain(text: str) -> None:
    write(sys.stderr, f"pixelgate: {text}\n")


def _escaped(text: str, paths: Sequence[str]) -> str:
    """Keeps the newlines of `text`, but for those inside the paths that commands echo."""
    text = printable(text)
    for path in paths:
        if "\n" in path.strip():
            indented = "\n *".join(map(re.escape, printable(path).split("\n")))
            text = re.sub(indented, lambda match: one_line(match[0]), text)
    return text


def _execute(parsed: argparse.Namespace) -> Outcome:
    prepare_tensorflow()
    if getattr(parsed, "model_fn", None) or getattr(parsed, "plan", None):
        sys.path.append(os.getcwd())  # For the user's model function, as `python -m` would find it.
    terminal = Terminal(parsed.verbose)
    with terminal.captured(), progress.shown_on(terminal.err), object_cache.enabled():
        try:
            command = pkgutil.resolve_name(f"{__package__}.{_COMMANDS[parsed.command]}")
            return command(parsed, terminal)
        except Exception as error:
            # Beam wraps whatever is raised inside a step, even Ctrl-C.
            wrapped = error.__context__ if "[while running" in str(error) else None
            if isinstance(wrapped, KeyboardInterrupt | PixelgateError):
                raise wrapped from None
            if isinstance(error, PixelgateError):
                raise
            raise _explained(wrapped or error, terminal) from None


def _explained(error: BaseException, terminal: Terminal) -> PixelgateError:
    """Gives a foreign exception our form, with its traceback in the log."""
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError):
        is_about_a_file = isinstance(error, FileNotFoundError | PermissionError)
        kind = DataError if is_about_a_file else PixelgateError
        return kind(
            f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
        )
    traceback.print_exc()
    terminal.keep_log()
    return PixelgateError(
        f"{type(error).__name__}: {cause_of(error)}."
        + (f" The details are in {terminal.log}." if terminal.log else "")
    )
