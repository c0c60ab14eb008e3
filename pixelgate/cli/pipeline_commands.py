"""`run` and `compile`. Each checks its arguments before importing TFX."""

from __future__ import annotations

import argparse
import dataclasses
import os
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from pixelgate.cli.arguments import options_from
from pixelgate.cli.data_commands import dry_run
from pixelgate.cli.outputs import page_kind, write_page
from pixelgate.cli.settings import Settings, places_in, settings_from
from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files, progress
from pixelgate.core.atomic import OutputFile, locks
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed, require
from pixelgate.core.extras import require_tfx
from pixelgate.history import summary
from pixelgate.history.folder import ENTRIES, LOG, REPORT, ROOT, SERVING, STORE, RunFolder
from pixelgate.history.pruning import prune
from pixelgate.history.runs import read_history
from pixelgate.reports import pages, text
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.conversion import preview_of
from pixelgate.sources.draft.recognise import NoSourceError
from pixelgate.sources.plan import memory, storing
from pixelgate.sources.plan.memory import StartingPlan
from pixelgate.training.evaluation import changed_options
from pixelgate.training.evaluation.blessing import means_no_baseline, require_fitting_push
from pixelgate.training.options import (
    LATEST,
    NO_PRETRAINED,
    PushOptions,
    TrainOptions,
    means_live_model,
)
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
    settings = settings_from(arguments)
    if _names_a_model(given := settings.push.baseline):
        baseline = files.absolute(find_model(given))
        settings = settings._replace(push=dataclasses.replace(settings.push, baseline=baseline))
        require_utf8(baseline)
    source, out = files.absolute(arguments.source), files.absolute(arguments.out)
    require_utf8(source, out)
    _require_usable(out, source)
    start = memory.start(settings.convert, source, *places_in(out))
    with start.named_in_errors():
        _require_fitting(settings._replace(convert=start.stated))
    OutputFile(files.join(out, REPORT), page_kind())  # Refuses an edited one before any work.
    require_tfx()
    _require_flags_for_the_task(start, settings.push)
    is_new, folder = not os.path.exists(out), RunFolder(out)
    os.makedirs(out, exist_ok=True)
    with locks.exclusive(out, out):
        terminal.log_to(folder.entry(LOG))
        remove_leftovers(folder.serving)
        live = newest_model(folder.serving)
        try:
            result = _run_in(folder, source, start, settings, arguments.beam_args, live)
        except NoSourceError:  # Of an archive, this shows only once it is unpacked.
            if is_new:
                files.remove(out)
            raise
        now_live = newest_model(folder.serving)
    idle = [] if live else _idle_flags(settings)
    result = dataclasses.replace(result, warnings=[*result.warnings, *idle])
    return _outcome(result, folder.entry(REPORT), now_live)


def _names_a_model(baseline: str | None) -> TypeGuard[str]:
    return bool(baseline) and not (means_live_model(baseline) or means_no_baseline(baseline))


def _run_in(
    folder: RunFolder,
    source: str,
    start: StartingPlan,
    settings: Settings,
    beam_args: Sequence[str],
    live: str | None,
) -> RunResult:
    """Leaves the plan and the report in the folder, and prunes it, even after a stop for drift."""
    progress.say("Loading TFX")
    from pixelgate.components.drift_gate import PAGE_KEY
    from pixelgate.pipeline.definition import create_pipeline
    from pixelgate.pipeline.local import run_locally

    pipeline = create_pipeline(
        source,
        folder.entry(ROOT),
        serving_dir=folder.serving,
        metadata_path=folder.entry(STORE),
        beam_args=beam_args,
        remembered=start.remembered,
        **_as_arguments(settings._replace(convert=start.stated)),
    )
    try:
        result = run_locally(pipeline, live)
    except DataError as error:
        if PAGE_KEY not in error.details:
            raise start.blamed(error) from None
        _close_run(folder, error.details[PAGE_KEY], start, settings)
        error.details["live"] = live
        raise
    _close_run(folder, result.report, start, settings)
    return result


def _close_run(folder: RunFolder, page: str, start: StartingPlan, settings: Settings) -> None:
    *earlier, this = (each for each, _ in read_history(folder))
    facts = summary.facts_of(this, earlier[-1] if earlier else None)
    push = summary.push_of(this, folder.serving, newest_model(folder.serving))
    report = pages.with_run(files.read(page).decode(), this.pushed, push, facts)
    for path in (folder.report_of(this.number, this.name), folder.entry(REPORT)):
        write_page(path, report, page_kind())
    if manifest := this.dataset and Manifest.find(this.dataset):
        train = _as_trained(settings.train, this.model)
        storing.store(start, manifest, folder.path, others=[train, settings.push])
    if settings.push.keep:
        prune(folder, settings.push.keep)


def _as_trained(options: TrainOptions, model: str | None) -> TrainOptions:
    """The options with the very weights that the model started from, so that a plan repeats it."""
    card = ModelCard.load(model) if model else None
    if card and card.revision:
        return dataclasses.replace(options, pretrained=f"{card.network}@{card.revision}")
    if card and card.unavailable:
        return dataclasses.replace(options, pretrained=NO_PRETRAINED)
    return options


def _idle_flags(settings: Settings) -> list[Finding]:
    given = {"--baseline": settings.push.baseline, "--init-weights": settings.train.init_weights}
    flags = [f"{flag} {LATEST}" for flag, value in given.items() if means_live_model(value)]
    message = f"There was no live model yet, so {' and '.join(flags)} did nothing."
    fix = "none is needed; the next run will use the model that this one pushes."
    return [Finding(Code.NO_LIVE_MODEL, message, fix)] if flags else []


def _require_flags_for_the_task(start: StartingPlan, push: PushOptions) -> None:
    """Refuses push options that do not fit the task, as the evaluator would only after training."""
    if push.require or push.modes or _names_a_model(push.baseline):
        # As in the pipeline, since a column that is kept cannot be the label.
        stated = start.stated.keeping(push.slice_by)
        task = preview_of(dataclasses.replace(start, stated=stated)).manifest.task
        require_fitting_push(task, push)
        if _names_a_model(push.baseline):
            require_same_task(ModelCard.load(push.baseline), task)


def _outcome(result: RunResult, report: str, live: str | None) -> Outcome:
    images = counted(result.eval_examples, "image")
    parts = [text.metrics(result.task, result.metrics, images, result.slices)]
    if result.test_metrics:
        images = counted(result.test_examples, "test image")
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
    settings = settings_from(arguments)
    settings = settings._replace(convert=memory.with_named_plan(settings.convert))
    _require_fitting(settings)
    from pixelgate.pipeline.staging import require_bucket

    require_bucket(arguments.pipeline_root)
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
        pipeline = create_pipeline(
            arguments.source,
            arguments.pipeline_root,
            serving_dir=destination,
            metadata_path=files.join(unused, STORE),
            beam_args=arguments.beam_args,
            **_as_arguments(settings),
        )
    spec = compile_pipeline(
        pipeline, arguments.out, image=arguments.image, volume=volume, resources=resources
    )
    return Outcome({"spec": spec}, f"Wrote {spec}")


def _require_fitting(settings: Settings) -> None:
    """Checks what it can before the many seconds that loading TFX takes."""
    if settings.convert.schema:
        ImageSchema.load(settings.convert.schema)
    if task := settings.convert.task:
        require_fitting_options(task, settings.train)
        require_fitting_push(task, settings.push)


def _as_arguments(settings: Settings) -> dict[str, Any]:
    """Those of `create_pipeline`."""
    push = dataclasses.asdict(settings.push)
    return {"convert_options": settings.convert, "train_options": settings.train, **push}
