"""`train` and `evaluate`. Each checks its arguments before importing TensorFlow."""

from __future__ import annotations

import argparse
import contextlib
import posixpath
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from pixelgate import sources, training
from pixelgate.cli.arguments import options_from
from pixelgate.cli.outputs import write_page
from pixelgate.cli.settings import settings_from
from pixelgate.cli.sheets import OutputSheet
from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import counted, listed, require
from pixelgate.core.options import flag
from pixelgate.history.runs import dataset_of
from pixelgate.reports import text
from pixelgate.schemas.datasets.manifest import MANIFEST_FILE, open_split
from pixelgate.schemas.schema import SCHEMA_FILE
from pixelgate.sources.options import ConvertOptions
from pixelgate.training.evaluation.labelled_data import LabelledData
from pixelgate.training.options import PushOptions
from pixelgate.training.saved.model_card import ModelCard, find_model, newest_model
from pixelgate.training.saved.model_files import is_version_name
from pixelgate.training.saved.pixel_values import PixelValues, serving_warnings
from pixelgate.training.tasks import require_fitting_options, require_modes, task_of_model


def train(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    options = settings_from(arguments).train
    schema = open_split(arguments.dataset, "train")[1]
    require_fitting_options(schema.task, options)
    model = training.train(arguments.dataset, arguments.out, options)
    warnings = [*ModelCard.load(model).warnings(), *serving_warnings(PixelValues.of(schema))]
    return Outcome({"model": model, "warnings": announce(warnings)}, f"Model: {model}")


def evaluate(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    require(arguments.batch_size > 0, "--batch-size must be 1 or more.")
    model, asked = files.absolute(find_model(arguments.model)), options_from(arguments, PushOptions)
    card, reading = ModelCard.load(model), options_from(arguments, ConvertOptions)
    require_modes(task_of_model(card).name, asked.modes)
    sheet = arguments.csv and OutputSheet(arguments.csv, "evaluate")
    given = dataset_of(arguments.dataset)
    with _scored_data(given, arguments.split, card, asked.slice_by, reading) as data:
        from pixelgate.reports.model_page import model_page
        from pixelgate.training.evaluation.scoring import evaluate_data

        evaluation = evaluate_data(
            model, data, arguments.batch_size, asked.slice_by, asked.modes, by_image=bool(sheet)
        )
        report = arguments.html or _report_path(model, data.name)
        write_page(report, model_page(evaluation, data.dataset, data.schema))
    images = counted(evaluation.eval_examples, "image")
    tables = text.metrics(card.task, evaluation.metrics, images, evaluation.slices)
    fields = {
        "eval_examples": evaluation.eval_examples,
        "metrics": evaluation.metrics,
        "slices": evaluation.slices,
        "report": report,
        "warnings": announce(evaluation.warnings),
    }
    lines = [tables, f"Report: {report}"]
    if sheet:
        sheet.write([evaluation.by_image[0], *(row.values() for row in evaluation.by_image)])
        fields["csv"] = arguments.csv
        lines.append(f"A row for each image: {arguments.csv}")
    return Outcome(fields, "\n".join(lines))


def _report_path(model: str, split: str) -> str:
    """A path beside the model, or beside its folder of versions, which must hold nothing else."""
    folder, name = posixpath.split(model)
    is_bucket = files.is_url(model) and folder.count("/") == 2
    if not is_bucket and (is_version_name(name) or newest_model(folder)):
        return f"{folder}-{name}-{split}.html"
    return f"{model}-{split}.html"


@contextlib.contextmanager
def _scored_data(
    path: str,
    split: str | None,
    card: ModelCard,
    slice_by: Sequence[str],
    reading: ConvertOptions,
) -> Iterator[LabelledData]:
    """Yields the records to score. A source becomes a dataset that lasts as long as the block."""
    if any(files.is_file(files.join(path, name)) for name in (SCHEMA_FILE, MANIFEST_FILE)):
        require(
            not reading.stated(),
            f"{path} is converted already, so leave out {listed(map(flag, reading.stated()))}.",
        )
        yield LabelledData.of_split(path, split or "eval", slice_by)
        return
    with tempfile.TemporaryDirectory() as scratch:
        dataset = files.join(scratch, "dataset")
        manifest = sources.convert(path, dataset, _as_for_model(reading, card, split, slice_by))
        opened = [open_split(dataset, each) for each in ([split] if split else manifest.splits)]
        # The model's own range is no mistake where it applies to nothing.
        warnings = [each for each in manifest.warnings if each.code != Code.UNUSED_VALUE_RANGE]
        yield LabelledData(dataset, split or "all", [x for x, _ in opened], opened[0][1], warnings)


def _as_for_model(
    reading: ConvertOptions, card: ModelCard, split: str | None, slice_by: Sequence[str]
) -> ConvertOptions:
    """Options that store images as the model's own were, so that deep ones lose no detail."""
    usual: dict[str, Any] = {
        "task": card.task,
        "value_range": card.source_range,
        "dtype": "float32" if card.dtype not in (None, "uint8") and card.source_range else None,
        "eval_fraction": None if split else 1,
    }
    stated = {name: value for name, value in usual.items() if value} | reading.stated()
    return ConvertOptions(**stated).keeping(slice_by)
