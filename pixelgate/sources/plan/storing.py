"""Makes the plan of a finished conversion, and stores it in a dataset or a run folder."""

from __future__ import annotations

import dataclasses
import json
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import listed
from pixelgate.core.options import Options, as_json_value, options_of, typed
from pixelgate.schemas.datasets.manifest import (
    CORRECTIONS_FILE,
    PLAN_FILE,
    PLAN_FOLDER,
    UNLABELLED_FILE,
    Manifest,
)
from pixelgate.schemas.schema import SCHEMA_FILE
from pixelgate.sources.corrections.unlabelled import SOURCE_FILE
from pixelgate.sources.draft.layout import Layout
from pixelgate.sources.guesses import Guess
from pixelgate.sources.options import FORMATS, SOURCE, ConvertOptions
from pixelgate.sources.plan import record as records
from pixelgate.sources.plan.memory import OUTSIDE_FILES, StartingPlan, say
from pixelgate.sources.plan.parsing import PlanFile, copy_name
from pixelgate.sources.plan.record import OPTIONS, READING
from pixelgate.sources.plan.rendering import CarriedOver, Setting, is_unedited, render
from pixelgate.sources.writing.outline import Written
from pixelgate.sources.writing.summary import describe, save_schema_and_shard_list

_UNREAD = f"{PLAN_FOLDER}/unread.yaml"


def summarised(out: str, written: Written, start: StartingPlan) -> Manifest:
    """Makes a dataset of written shards, whose manifest records its plan's reading."""
    save_schema_and_shard_list(out, written)
    manifest = manifest_with_reading(written, start)
    manifest.save(out)
    return manifest


def manifest_with_reading(written: Written, start: StartingPlan) -> Manifest:
    """The manifest with its plan's reading: what was stated, remembered and now guessed."""
    manifest, guesses = describe(written), {**start.lasting, **written.outline.guesses}
    if manifest.source_kind in FORMATS:
        guesses.setdefault("format", Guess(manifest.source_kind, "As the source's files are."))
    if manifest.classes:
        guesses["classes"] = Guess(manifest.classes, "In the order of their ids.")
    names = [name for name in READING if name not in OUTSIDE_FILES]
    reading = {name: entry for name in names if (entry := _entry(name, start, guesses.get(name)))}
    return dataclasses.replace(manifest, reading=_with_named(reading, start))


def _entry(name: str, start: StartingPlan, guess: Guess | None) -> dict[str, Any]:
    option, stated = OPTIONS[name], getattr(start.stated, name)
    if name == "masks" and stated and os.path.isabs(stated) and isinstance(start.source, Layout):
        stated = _relative(stated, start.source.path)
    if guess is None or (guessed := typed(option, guess.value)) in (stated, option.default):
        return {} if stated == option.default else {"value": as_json_value(stated)}
    if stated == option.default:
        return {"value": as_json_value(guessed), "reason": guess.reason}
    if name == "exclude":  # The last glob that matches decides, so the stated ones come last.
        added = [each for each in guessed if each not in stated]
        return {"value": [*added, *stated], "guessed": added, "reason": guess.reason}
    # Drafts complete what is stated of tables and of lists, such as by a new class.
    if isinstance(stated, Mapping):
        return {"value": {**guessed, **stated}}
    return {"value": as_json_value(guessed if option.item_type else stated)}


def _with_named(reading: records.Record, start: StartingPlan) -> dict[str, dict[str, Any]]:
    marked = {x: {**reading.get(x, {}), "named": True} for x in READING if x in start.from_named}
    return {name: dict(entry) for name, entry in {**reading, **marked}.items()}


def store(
    start: StartingPlan,
    manifest: Manifest,
    folder: str,
    staging: str | None = None,
    others: Sequence[Options] = (),
) -> None:
    """Writes a run folder's plan, or a dataset's into the `staging` that will take its place."""
    path, target = files.join(folder, PLAN_FILE), staging or folder
    outside = {name: own for name in OUTSIDE_FILES if (own := getattr(start.stated, name))}
    contents = {copy_name(name, own): _content_of(own) for name, own in outside.items()}
    if isinstance(start.source, Layout) and files.is_file(files.join(target, UNLABELLED_FILE)):
        contents[SOURCE_FILE] = json.dumps(_relative(start.source.path, folder)).encode()
    if not staging:
        record = _with_named(manifest.reading, start)
        contents[records.RECORD_FILE] = json.dumps(record, indent=1).encode()
    contents[PLAN_FILE] = plan_text(start, manifest, folder, others).encode()
    present = files.read(path) if files.is_file(path) else None
    if present and present not in (contents[PLAN_FILE], start.stored and start.stored.content):
        kept = PLAN_FILE if start.stored else _UNREAD
        contents[kept] = present
        say(f"{path} was edited meanwhile or could not be read, and is kept as {kept}.")
    copies = files.join(target, PLAN_FOLDER)
    earlier = (
        [f"{PLAN_FOLDER}/{x.name}" for x in files.walk(copies)] if files.is_folder(copies) else []
    )
    for name, content in contents.items():
        files.write(files.join(target, name), content)
    for name in set(earlier).difference(contents):
        files.remove(files.join(target, name))


def name_corrections(plan: PlanFile, path: str) -> None:
    """Edits a stored plan as its user would, so that the next conversion applies this file."""
    relative = _relative(path, posixpath.dirname(plan.path))
    line = f"corrections: {json.dumps(relative, ensure_ascii=False)}"
    if entry := plan.entries.get("corrections"):
        start, end = entry.key.start_mark.index, entry.value.end_mark.index
        files.write(plan.path, plan.text[:start] + line + plan.text[end:])
    else:
        files.write(plan.path, f"{plan.text.rstrip()}\n{line}\n")


def _content_of(path: str) -> bytes:
    """A file's content, or that of the schema in a dataset's folder."""
    return files.read(files.join(path, SCHEMA_FILE) if files.is_folder(path) else path)


def plan_text(
    start: StartingPlan, manifest: Manifest, folder: str, others: Sequence[Options] = ()
) -> str:
    """The plan, for a file in `folder`. `others` are the settings of training and pushing."""
    used = [start.stated, *others]
    settings = dict(_settings(used, manifest.reading, folder))
    carried = _carried_over(start, start.stored, used, settings, folder) if start.stored else None
    return render(settings, manifest, carried)


def _settings(
    used: Sequence[Options], record: records.Record, folder: str
) -> Iterator[tuple[str, Setting]]:
    reading = records.written_in(record)
    for options in used:
        for name, option in options_of(type(options)).items():
            section, value = option.declared.section, getattr(options, name)
            if name in reading:
                yield name, Setting(SOURCE, reading[name], record[name].get("reason"))
            elif name == "corrections" and value == files.join(folder, CORRECTIONS_FILE):
                # That file is written anew, without the rows whose images are away just now.
                yield name, Setting(SOURCE, copy_name(name, value))
            elif section and value != option.default:
                is_local = option.declared.is_path and os.path.exists(value)
                yield name, Setting(section, _relative(value, folder) if is_local else value)


def _carried_over(
    start: StartingPlan,
    stored: PlanFile,
    used: Sequence[Options],
    settings: Mapping[str, Setting],
    folder: str,
) -> CarriedOver:
    """Says which of the stored plan's settings were not applied. An edited file keeps them."""
    known = {name for options in used for name in options_of(type(options))}
    unapplied = []
    if not start.is_stored_named:
        unapplied = [
            name
            for name, entry in stored.entries.items()
            if name in known and entry.section != SOURCE and name not in settings
        ]
    if unapplied:
        say(f"{stored.path} had {listed(unapplied, 20)}, which apply only with --plan.")
    if not start.resumed and not start.is_stored_named:
        written = records.written_in(records.load(folder))
        values = stored.values(ConvertOptions).items()
        unapplied += [x for x, value in values if x in READING and value != written.get(x)]
    unused = [name for name in stored.entries if name not in known]
    return CarriedOver(stored, unused, [] if is_unedited(stored.text) else unapplied)


def _relative(path: str, folder: str) -> str:
    if files.is_url(folder) or files.is_url(path):
        return files.absolute(path)
    return os.path.relpath(files.resolved(path), files.resolved(folder))
