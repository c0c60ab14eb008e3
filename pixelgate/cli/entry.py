"""Runs one command, and turns whatever happens into output and an exit code."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from pixelgate import __version__
from pixelgate.cli import arguments, data_commands, model_commands, pipeline_commands
from pixelgate.cli.terminal import Outcome, Terminal
from pixelgate.core import progress
from pixelgate.core.environment import prepare_tensorflow
from pixelgate.core.errors import DataError, PixelgateError
from pixelgate.reports.text import printable

_COMMANDS = {
    "run": pipeline_commands.run,
    "compile": pipeline_commands.compile_spec,
    "convert": data_commands.convert,
    "inspect": data_commands.inspect,
    "check": data_commands.check,
    "train": model_commands.train,
    "evaluate": model_commands.evaluate,
    "predict": model_commands.predict,
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        outcome = _execute(arguments.parse(argv))
        code = DataError.exit_code if outcome.failure else 0
    except PixelgateError as error:
        findings = (
            {"findings": [each.to_json() for each in error.findings]} if error.findings else {}
        )
        outcome, code = Outcome({**error.details, **findings}, "", str(error)), error.exit_code
    except KeyboardInterrupt:
        outcome, code = Outcome({}, "", "Interrupted."), _INTERRUPTED

    with contextlib.suppress(BrokenPipeError):
        if "--json" in argv:
            failure: dict[str, Any] = {"error": outcome.failure} if outcome.failure else {}
            print(
                json.dumps({"version": __version__, "ok": not code, **failure, **outcome.fields}),
                flush=True,
            )
        elif outcome.text:
            text = printable(outcome.text).encode(sys.stdout.encoding, "backslashreplace")
            print(text.decode(sys.stdout.encoding), flush=True)
    if outcome.failure:
        print(f"pixelgate: {printable(outcome.failure)}", file=sys.stderr)
    return code


def _execute(parsed: argparse.Namespace) -> Outcome:
    prepare_tensorflow()
    if getattr(parsed, "model_fn", None):
        sys.path.append(os.getcwd())  # As `python -m` would find it.
    terminal = Terminal(parsed.verbose)
    with terminal.captured(), progress.shown_on(terminal.err):
        try:
            return _COMMANDS[parsed.command](parsed, terminal)
        except PixelgateError:
            raise
        except Exception as error:
            # Beam wraps whatever is raised inside a step, even Ctrl-C.
            wrapped = error.__context__ if "[while running" in str(error) else None
            if isinstance(wrapped, KeyboardInterrupt):
                raise wrapped from None
            raise _explained(wrapped or error, terminal) from None


def _explained(error: BaseException, terminal: Terminal) -> PixelgateError:
    """Gives a foreign exception our form, with its traceback in the log."""
    if breach := re.search(r"assertion failed: \[([a-z-]+: .* Fix: .*)\]", str(error)):
        return DataError(breach[1].replace("\\'", "'") + " `pixelgate check` finds the record.")
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError):
        kind = DataError if isinstance(error, FileNotFoundError) else PixelgateError
        return kind(
            f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
        )
    is_input_error = type(error).__name__ in ("DataLossError", "InvalidArgumentError")
    if is_input_error and "Iterator" in str(error):
        return DataError(
            "A record cannot be read; `pixelgate check` names its file, cause and fix."
        )
    traceback.print_exc()
    terminal.keep_log()
    cause = " ".join(str(error).split())[:400]
    return PixelgateError(
        f"{type(error).__name__}: {cause}"
        + (f"\nThe details are in {terminal.log}." if terminal.log else "")
    )
