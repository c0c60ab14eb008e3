"""`train` and `evaluate`. Each checks its arguments before importing TensorFlow."""

from __future__ import annotations

import argparse
import posixpath

from pixelgate import training
from pixelgate.cli.arguments import options_from
from pixelgate.cli.outputs import write_page
from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files
from pixelgate.core.errors import require
from pixelgate.history.runs import dataset_of
from pixelgate.reports import text
from pixelgate.schemas.datasets.manifest import open_split
from pixelgate.training.evaluation.slices import require_kept
from pixelgate.training.saved.model_card import (
    find_model,
    newest_model,
)
from pixelgate.training.saved.model_files import is_version_name
from pixelgate.training.saved.pixel_values import PixelValues, serving_warnings
from pixelgate.training.tasks import require_fitting_options


def train(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    options = options_from(arguments, training.TrainOptions)
    schema = open_split(arguments.dataset, "train")[1]
    require_fitting_options(schema.task, options)
    model = training.train(arguments.dataset, arguments.out, options)
    warnings = announce(serving_warnings(PixelValues.of(schema)))
    return Outcome({"model": model, "warnings": warnings}, f"Model: {model}")


def evaluate(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    require(arguments.batch_size > 0, "--batch-size must be 1 or more.")
    model = files.absolute(find_model(arguments.model))
    dataset = dataset_of(arguments.dataset)
    schema = open_split(dataset, arguments.split)[1]
    require_kept(arguments.slice_by, schema.meta_fields)
    from pixelgate.reports.model_report import model_report

    evaluation = training.evaluate(
        model, dataset, arguments.split, arguments.batch_size, arguments.slice_by
    )
    report = arguments.html or _report_path(model, arguments.split)
    write_page(report, model_report(evaluation, dataset, schema))
    images = f"{evaluation.eval_examples:,} images"
    tables = text.metrics(evaluation.card.task, evaluation.metrics, images, evaluation.slices)
    fields = {
        "eval_examples": evaluation.eval_examples,
        "metrics": evaluation.metrics,
        "slices": evaluation.slices,
        "report": report,
        "warnings": announce(evaluation.warnings),
    }
    return Outcome(fields, f"{tables}\nReport: {report}")


def _report_path(model: str, split: str) -> str:
    """Beside the model, or beside its folder of versions, in which a server wants nothing else."""
    folder, name = posixpath.split(model)
    is_bucket = files.is_url(model) and folder.count("/") == 2
    if not is_bucket and (is_version_name(name) or newest_model(folder)):
        return f"{folder}-{name}-{split}.html"
    return f"{model}-{split}.html"
