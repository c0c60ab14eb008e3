"""What a conversion starts from: flags, a named plan, and the plan that its output folder holds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Collection, Iterator
from typing import Any

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError, UsageError, listed
from pixelgate.core.escaping import one_line
from pixelgate.schemas.datasets.manifest import (
    CORRECTIONS_FILE,
    PLAN_FILE,
    PLAN_FOLDER,
    Manifest,
    dataset_schema,
)
from pixelgate.sources.draft.layout import Layout, Source
from pixelgate.sources.draft.recognise import recognise
from pixelgate.sources.exported import EXPORT_FILE
from pixelgate.sources.guesses import Guess, Guesses, guessed_values
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.plan import record as records
from pixelgate.sources.plan.overriding import Values, built, overridden, without_outdated
from pixelgate.sources.plan.parsing import PlanFile
from pixelgate.sources.plan.record import OPTIONS, READING
from pixelgate.sources.precedent import Precedent
from pixelgate.sources.rules import TableRule

OUTSIDE_FILES = ("corrections", "schema")  # The options that name a file outside the source.
# Guesses that describe the files as they are now. All others hold until the user changes them.
_DRAFTED_AGAIN = (
    "format", "task", "exclude", "label_pattern", "split_pattern", "group_pattern",
    "annotation_files", "masks", "classes", "axes", "image_shape",
)  # fmt: skip


@dataclasses.dataclass(frozen=True, kw_only=True)
class StartingPlan:
    source: Source
    stated: ConvertOptions  # All that the user has said, now or before.
    remembered: Guesses  # The earlier guesses that still hold.
    precedent: Precedent  # The earlier dataset's class ids and splits.
    stored: PlanFile | None  # The plan that the new one will replace.
    is_stored_named: bool  # Then all of it applies, and not only its reading.
    from_named: Collection[str]  # The keys that a named plan states, and no flag.
    resumed: str | None  # What the reading goes on from, in the output folder.

    @property
    def lasting(self) -> Guesses:
        """The remembered guesses that are not drafted again."""
        return {name: each for name, each in self.remembered.items() if name not in _DRAFTED_AGAIN}

    def applied_to(self, job: Job) -> Job:
        """The job with lasting guesses as stated options, and the others as precedent."""
        again = guessed_values(self.remembered)
        # A curated schema may have given a value since.
        lasting = {name: getattr(job.options, name) or again[name] for name in self.lasting}
        guesses = {name: value for name, value in again.items() if name not in lasting}
        return dataclasses.replace(
            job,
            options=dataclasses.replace(job.options, **lasting),
            precedent=dataclasses.replace(job.precedent, guesses=guesses),
        )

    def blamed(self, error: DataError) -> DataError:
        """The error, naming any stored setting behind it that the command line does not show."""
        return _blamed(error, self.resumed)

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise self.blamed(error).with_traceback(error.__traceback__) from None


@dataclasses.dataclass(frozen=True)
class _StoredReading:
    """What an output folder holds of its last reading."""

    stated: Values = dataclasses.field(default_factory=dict)  # With the user's edits.
    guesses: Guesses = dataclasses.field(default_factory=dict)  # Those that were not edited.
    from_named: Collection[str] = ()
    path: str | None = None


def start(
    options: ConvertOptions,
    source: str | Source,
    folder: str | None = None,
    earlier: str | None = None,
) -> StartingPlan:
    """Flags override a named plan, which overrides the reading that `folder` holds.

    `earlier` is the dataset that was last written for the folder.
    """
    root = source if isinstance(source, str) and files.is_folder(source) else None
    stored = _stored_plan(folder, may_be_unreadable=options.replan)
    named = PlanFile(options.plan) if options.plan else None
    is_own = bool(named and stored and files.resolved(named.path) == files.resolved(stored.path))
    manifest = None if options.replan else manifest_of(earlier)
    old = _StoredReading()
    if stored and not options.replan:
        old = _stored_reading(stored, root, with_storage=is_own)
    elif manifest and earlier:
        old = _reading_without_plan(manifest, earlier)

    plans = [] if is_own and old.path else [*_plan_of_export(root), *filter(None, [named])]
    of_plans = [_anchored(each.values(ConvertOptions), root) for each in plans]
    flags = _anchored(options.stated(), root, is_flag=True)
    later: Values = functools.reduce(overridden, [*of_plans, flags])
    whole = {**_anchored(guessed_values(old.guesses), root), **old.stated}
    # What has left a named plan must not live on in the stored one.
    kept = {x: value for x, value in old.stated.items() if not (plans and x in old.from_named)}
    values = overridden(kept, later, whole)
    stated = built(ConvertOptions, values, named or stored)

    try:
        found = recognise(source, stated) if isinstance(source, str) else source
    except DataError as error:
        raise _blamed(error, old.path if kept.keys() & {"format", "exclude"} else None) from None
    if manifest and not is_own and "format" not in kept and _is_of_another_format(found, manifest):
        say(f"The source was {manifest.source_kind} and is {found.kind}, so it is planned afresh.")
        return start(options.stating(replan=True), source, folder, earlier)
    changes = {**_withdrawn(old.stated, kept), **later}
    guesses = _without_lost_files(_still_holding(old.guesses, whole, changes), found)
    if "tables" not in later:
        stated = dataclasses.replace(stated, tables=_present(stated.tables, found))

    from_plans = {name for each in of_plans for name in each}
    if plans or old.path:
        _tell(old.path, sorted({*kept, *from_plans}.difference(values)), stated)
    is_retargeted = stored is not None and "classes" not in guesses
    return StartingPlan(
        source=found,
        stated=stated,
        remembered=guesses,
        precedent=Precedent(manifest.classes, [earlier], is_retargeted=is_retargeted)
        if manifest and earlier
        else Precedent(),
        stored=stored,
        is_stored_named=is_own,
        from_named=set(from_plans if plans else old.from_named).difference(flags),
        resumed=old.path,
    )


def with_named_plan(options: ConvertOptions, source: object = None) -> ConvertOptions:
    """The options with their plan's content, for a step that runs later and in another folder."""
    plan = PlanFile(options.plan) if options.plan else None
    flags = _anchored(options.stated(), None, is_flag=True)
    flags |= {name: files.absolute(flags[name]) for name in OUTSIDE_FILES if flags.get(name)}
    is_here = isinstance(source, str | os.PathLike) and os.path.isdir(source)
    planned = plan.values(ConvertOptions) if plan else {}
    values = overridden(_anchored(planned, str(source) if is_here else None), flags)
    return built(ConvertOptions, values, plan)


def _blamed(error: DataError, resumed: str | None) -> DataError:
    if not resumed:
        return error
    hint = f"The reading came from {resumed}; edit it, or start afresh with --replan."
    return type(error)(f"{error.message} {hint}", error.findings, error.details)


def _tell(resumed: str | None, outdated: Collection[str], stated: ConvertOptions) -> None:
    if resumed:
        say(f"Going on from the reading in {resumed}; --replan starts afresh.")
    if outdated:
        say(f"The plan's {listed(outdated, 20)} went with what was overridden, and do not apply.")
    for name in OUTSIDE_FILES:
        if f"/{PLAN_FOLDER}/" in (path := getattr(stated, name) or ""):
            say(f"The original {name} file is not at hand, so the plan's copy is used: {path}")


def say(line: str) -> None:
    """Tells the user, on a line that no path in it can break."""
    progress.say(one_line(line))


def _stored_plan(folder: str | None, may_be_unreadable: bool) -> PlanFile | None:
    if not (folder and files.is_file(path := files.join(folder, PLAN_FILE))):
        return None
    try:
        plan = PlanFile(path)
        plan.values(ConvertOptions)
    except UsageError as error:
        if may_be_unreadable:
            return None
        raise UsageError(f"{error.message} To start afresh instead, give --replan.") from None
    return plan


def _plan_of_export(root: str | None) -> list[PlanFile]:
    """What `export` wrote says how it is read back."""
    if root and all(files.is_file(files.join(root, name)) for name in (EXPORT_FILE, PLAN_FILE)):
        return [PlanFile(files.join(root, PLAN_FILE))]
    return []


def manifest_of(dataset: str | None) -> Manifest | None:
    with contextlib.suppress(DataError):  # Converting again is the cure for a damaged manifest.
        return Manifest.find(dataset) if dataset else None
    return None


def _is_of_another_format(source: Source, earlier: Manifest) -> bool:
    """Whether the source's format has changed. An archive shows it only once it is unpacked."""
    is_known = isinstance(source, Layout) or not source.inputs
    return is_known and source.kind != earlier.source_kind


def _stored_reading(plan: PlanFile, root: str | None, with_storage: bool) -> _StoredReading:
    record = records.load(plan.path.removesuffix(PLAN_FILE))
    values = plan.values(ConvertOptions)
    stated = {name: value for name, value in values.items() if with_storage or name in READING}
    written = records.written_in(record)
    edits = {name: value for name, value in stated.items() if value != written.get(name)}
    edits |= _withdrawn(written, stated)
    guesses = {}
    for name, guess in records.guesses_in(record).items():
        if name == "exclude":  # Its guesses add to the stated globs.
            globs = stated.pop(name, ())
            if own := tuple(each for each in globs if each not in guess.value):
                stated[name] = own
            guesses[name] = guess._replace(value=tuple(x for x in globs if x in guess.value))
        elif stated.get(name) == guess.value:
            guesses[name] = guess
            del stated[name]
    # An edit makes a key the folder's own, wherever it came from.
    from_named = {x for x in stated if record.get(x, {}).get("named")} - (written.keys() & edits)
    return _StoredReading(
        _anchored(stated, root), _still_holding(guesses, written, edits), from_named, plan.path
    )


def _reading_without_plan(manifest: Manifest, dataset: str) -> _StoredReading:
    """Releases 1 and 2 wrote none, but their datasets show corrections and a value range."""
    stated = {"corrections": files.join(dataset, CORRECTIONS_FILE)} if manifest.corrections else {}
    guesses = {}
    with contextlib.suppress(DataError):
        if manifest.source_kind != "records" and (used := dataset_schema(dataset).source_range):
            guesses["value_range"] = Guess(used, "The earlier dataset was scaled from it.")
    return _StoredReading(stated, guesses, path=dataset if stated or guesses else None)


def _withdrawn(earlier: Values, later: Values) -> Values:
    """The defaults of the keys that are no longer there."""
    return {name: OPTIONS[name].default for name in earlier if name not in later}


def _still_holding(guesses: Guesses, earlier: Values, later: Values) -> Guesses:
    held = without_outdated(guessed_values(guesses), earlier, later)
    return {
        name: guesses[name]._replace(value=value)
        for name, value in held.items()
        if name == "exclude" or name not in later
    }


def _without_lost_files(guesses: Guesses, source: Source) -> Guesses:
    kept = dict(guesses)
    if tables := kept.get("tables"):
        kept["tables"] = tables._replace(value=_present(tables.value, source))
    if (named := kept.get("class_list")) and named.value and _is_lost(named.value, source):
        kept = {name: x for name, x in kept.items() if name not in ("class_list", "first_id")}
    return kept


def _present(tables: tuple[TableRule, ...], source: Source) -> tuple[TableRule, ...]:
    return tuple(rule for rule in tables if not _is_lost(rule.path, source))


def _is_lost(name: str, source: Source) -> bool:
    return isinstance(source, Layout) and not files.is_file(files.join(source.path, name))


def _anchored(values: Values, root: str | None, is_flag: bool = False) -> dict[str, Any]:
    """The values with the masks' folder anchored: at the source for a plan, here for a flag."""
    if masks := values.get("masks"):
        places = [masks if is_flag else None, root and files.join(root, masks)]
        if place := next((each for each in places if each and files.is_folder(each)), None):
            return {**values, "masks": files.absolute(place)}
    return dict(values)
