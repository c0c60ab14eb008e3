"""`run` and `compile`. Each checks its arguments before importing TFX."""

from __future__ import annotations

import argparse
import dataclasses
import os
import tempfile
from typing import TYPE_CHECKING, Any

from pixelgate.cli.arguments import options_from
from pixelgate.cli.data_commands import dry_run
from pixelgate.cli.outputs import page_kind, write_page
from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files, progress
from pixelgate.core.atomic import OutputFile, locks
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, require
from pixelgate.core.extras import require_tfx
from pixelgate.history import telling
from pixelgate.history.folder import ENTRIES, LOG, REPORT, ROOT, SERVING, STORE, RunFolder
from pixelgate.history.pruning import prune, require_keep
from pixelgate.history.runs import read_history
from pixelgate.reports import pages, text
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.conversion import preview
from pixelgate.sources.layouts.recognise import NoSourceError, recognise
from pixelgate.sources.options import ConvertOptions
from pixelgate.training.evaluation import changed_options
from pixelgate.training.evaluation.blessing import (
    means_no_baseline,
    parse_requirements,
    require_fitting_metrics,
    with_min_top1,
)
from pixelgate.training.options import LATEST, TrainOptions, means_live_model
from pixelgate.training.saved.model_card import ModelCard, find_model, newest_model
from pixelgate.training.saved.model_files import require_utf8
from pixelgate.training.saved.versions import identity, remove_leftovers
from pixelgate.training.tasks import require_fitting_options, require_same_task

if TYPE_CHECKING:
    from pixelgate.pipeline.local import RunResult


def run(arguments: argparse.Namespace, terminal: Terminal) -> Outcome:
    if arguments.dry_run:
        return dry_run(arguments)
    files.use_beam_options(arguments.beam_args)
    settings = _settings(arguments)
    baseline = None
    if (given := arguments.baseline) and not (means_live_model(given) or means_no_baseline(given)):
        baseline = settings["baseline"] = files.absolute(find_model(given))
    source, out = files.absolute(arguments.source), files.absolute(arguments.out)
    require_utf8(*filter(None, [source, out, baseline]))
    recognise(source)
    _require_usable(out, source)
    OutputFile(files.join(out, REPORT), page_kind())  # Refuses an edited one before any work.
    require_tfx()
    _require_flags_for_the_task(source, settings, baseline)
    is_new, folder = not os.path.exists(out), RunFolder(out)
    os.makedirs(out, exist_ok=True)
    with locks.exclusive(out, out):
        terminal.log_to(folder.entry(LOG))
        remove_leftovers(folder.serving)
        live = newest_model(folder.serving)
        try:
            result = _run_in(folder, source, settings, live)
        except NoSourceError:  # Of an archive, this shows only once it is unpacked.
            if is_new:
                files.remove(out)
            raise
        now_live = newest_model(folder.serving)
    idle = [] if live else _idle_flags(arguments)
    result = dataclasses.replace(result, warnings=[*result.warnings, *idle])
    return _outcome(result, folder.entry(REPORT), now_live)


def _run_in(
    folder: RunFolder, source: str, settings: dict[str, Any], live: str | None
) -> RunResult:
    """Leaves the run's report in the folder, and prunes it, even after a stop for drift."""
    progress.say("Loading TFX")
    from pixelgate.components.drift_gate import PAGE_KEY
    from pixelgate.pipeline.definition import create_pipeline
    from pixelgate.pipeline.local import run_locally

    settings = {**settings, "serving_dir": folder.serving, "metadata_path": folder.entry(STORE)}
    try:
        result = run_locally(create_pipeline(source, folder.entry(ROOT), **settings), live)
    except DataError as error:
        if PAGE_KEY in error.details:
            _close_run(folder, error.details[PAGE_KEY], settings["keep"])
            error.details["live"] = live
        raise
    _close_run(folder, result.report, settings["keep"])
    return result


def _close_run(folder: RunFolder, page: str, keep: int | None) -> None:
    *earlier, this = (each for each, _ in read_history(folder))
    facts = telling.facts_of(this, earlier[-1] if earlier else None)
    report = pages.with_run(files.read(page).decode(), facts)
    for path in (folder.report_of(this.number, this.name), folder.entry(REPORT)):
        write_page(path, report, page_kind())
    if keep:
        prune(folder, keep)


def _idle_flags(arguments: argparse.Namespace) -> list[Finding]:
    given = {"--baseline": arguments.baseline, "--init-weights": arguments.init_weights}
    flags = [f"{flag} {LATEST}" for flag, value in given.items() if means_live_model(value)]
    message = f"There was no live model yet, so {' and '.join(flags)} did nothing."
    fix = "none is needed; the next run will use the model that this one pushes."
    return [Finding(Code.NO_LIVE_MODEL, message, fix)] if flags else []


def _require_flags_for_the_task(
    source: str, settings: dict[str, Any], baseline: str | None
) -> None:
    """The evaluator would refuse them too, but only after training."""
    requirements = parse_requirements(settings["require"])
    if not requirements and not baseline:
        return
    options = settings["convert_options"]
    task = preview(source, options, settings["schema"], settings["beam_args"]).manifest.task
    require_fitting_metrics(task, requirements)
    if baseline:
        require_same_task(ModelCard.load(baseline), task)


def _outcome(result: RunResult, report: str, live: str | None) -> Outcome:
    images = f"{result.eval_examples:,} images"
    parts = [text.metrics(result.task, result.metrics, images, result.slices)]
    if result.test_metrics:
        images = f"{result.test_examples:,} test images"
        parts.append(text.metrics(result.task, result.test_metrics, images))
    if result.manifest:
        parts.insert(0, text.conversion(result.manifest))
    if result.changes:
        parts.insert(1, f"Since the live model's data: {text.changes(result.changes)}")
    if result.comparison:
        parts.append(result.comparison["text"])
    if changed := changed_options.in_words(result.changed_options):
        parts.append(changed)
    parts.append(f"{'Pushed' if result.pushed else 'Not pushed'}: {result.verdict}.")
    if not result.pushed and live and identity(live) == identity(result.model):
        parts.append("An earlier run pushed this very model, and it is still live.")
    rows = [
        ("Model:", result.model),
        ("Live:", live),
        ("Report:", report),
        ("Drift:", result.drift_report),
        ("Schema:", result.schema),
        ("TensorBoard:", result.logs),
    ]
    fields = {**dataclasses.asdict(result), "report": report, "warnings": announce(result.warnings)}
    reused = result.manifest.reused if result.manifest else 0
    fields.update(dataset=fields.pop("manifest"), reused=reused, live=live)
    if not result.test_metrics:
        del fields["test_metrics"], fields["test_examples"]
    return Outcome(
        fields,
        "\n\n".join(
            [*parts, text.table([(name, os.path.relpath(path)) for name, path in rows if path])]
        ),
    )


def _require_usable(out: str, source: str) -> None:
    require(
        not files.is_url(out) and not os.path.isfile(out),
        f"--out must be a local folder, and {out} is not.",
    )
    require(
        not set(out) & set("*?[#"),
        f"TFX misreads *, ?, [ and # in a path, as in {out}; name another --out.",
    )
    require(
        not files.contains(os.path.realpath(source), os.path.realpath(out)),
        f"The output {out} lies inside the source; name another --out.",
    )
    taken = [name for name in ENTRIES if os.path.lexists(files.join(out, name))]
    require(
        not taken or LOG in taken,
        f"{out} has {listed(taken)}, which pixelgate did not write; name another --out.",
    )


def compile_spec(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    settings = _settings(arguments)
    volume = tuple(arguments.volume.split(":", 1)) if arguments.volume else None
    require(
        volume is None or (len(volume) == 2 and volume[0] and volume[1].startswith("/")),
        "--volume is a claim and an absolute mount path, such as photos:/data.",
    )
    destination = arguments.push_destination or files.join(
        volume[1] if volume else arguments.pipeline_root, SERVING
    )
    if destination.startswith(("minio://", "s3://")):
        progress.say(
            f"Warning: the Pusher cannot write to {destination}; give --volume, or set "
            "push_destination when you submit."
        )
    from pixelgate.pipeline import TrainerResources, compile_pipeline

    resources = options_from(arguments, TrainerResources)
    from pixelgate.pipeline import create_pipeline

    with tempfile.TemporaryDirectory() as unused:  # Kubeflow has its own metadata store.
        settings.update(serving_dir=destination, metadata_path=files.join(unused, STORE))
        pipeline = create_pipeline(arguments.source, arguments.pipeline_root, **settings)
    spec = compile_pipeline(
        pipeline, arguments.out, image=arguments.image, volume=volume, resources=resources
    )
    return Outcome({"spec": spec}, f"Wrote {spec}")


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `create_pipeline` that both commands take."""
    texts = with_min_top1(arguments.require, arguments.min_top1)
    requirements = parse_requirements(texts)
    settings = {
        "convert_options": options_from(arguments, ConvertOptions),
        "train_options": options_from(arguments, TrainOptions),
        "schema": arguments.schema,
        "require": texts,
        "baseline": arguments.baseline,
        "slice_by": arguments.slice_by,
        "on_drift": arguments.on_drift,
        "keep": arguments.keep,
        "beam_args": arguments.beam_args,
    }
    require_keep(arguments.keep)
    if arguments.schema:
        ImageSchema.load(arguments.schema)
    if arguments.task:  # Before the many seconds that loading TFX takes.
        require_fitting_options(arguments.task, settings["train_options"])
        require_fitting_metrics(arguments.task, requirements)
    return settings
