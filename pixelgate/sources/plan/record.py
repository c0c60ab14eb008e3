"""What a stored plan's reading was written with. It tells a guess from the user's edit."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.core.options import as_json_value, options_of, typed
from pixelgate.schemas.datasets.manifest import PLAN_FOLDER, Manifest
from pixelgate.sources.guesses import Guess, Guesses, guessed_values
from pixelgate.sources.options import SOURCE, ConvertOptions

# By key: the `value` that was written, the `reason` for a guess, the `guessed` part of a value
# that was partly stated, and whether it came from a `named` plan.
Record = Mapping[str, Mapping[str, Any]]

RECORD_FILE = f"{PLAN_FOLDER}/reading.json"  # In a run folder. A dataset's manifest holds its own.
OPTIONS = options_of(ConvertOptions)
READING = [name for name, each in OPTIONS.items() if each.declared.section == SOURCE]


def load(folder: str) -> Record:
    """Gives an empty record for a lost or damaged one, so that all in the plan counts as stated."""
    with contextlib.suppress(DataError, ValueError, TypeError, KeyError, AttributeError):
        if files.is_file(path := files.join(folder, RECORD_FILE)):
            stored = json.loads(files.read(path))
        else:
            stored = manifest.reading if (manifest := Manifest.find(folder)) else {}
        record = {name: dict(entry) for name, entry in stored.items() if name in OPTIONS}
        ConvertOptions(**written_in(record) | guessed_values(guesses_in(record)))
        return record
    return {}


def written_in(record: Record) -> dict[str, Any]:
    return {x: typed(OPTIONS[x], entry["value"]) for x, entry in record.items() if "value" in entry}


def guesses_in(record: Record) -> Guesses:
    return {
        name: Guess(typed(OPTIONS[name], entry.get("guessed", entry["value"])), entry["reason"])
        for name, entry in record.items()
        if "reason" in entry
    }


def of_guesses(guesses: Guesses) -> Record:
    return {
        x: {"value": as_json_value(value), "reason": reason}
        for x, (value, reason) in guesses.items()
    }
