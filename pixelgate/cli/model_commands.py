"""`train`, `evaluate` and `predict`. Each checks its arguments before importing TensorFlow."""

from __future__ import annotations

import argparse

from pixelgate import training
from pixelgate.cli.arguments import options_from
from pixelgate.cli.outputs import write_output
from pixelgate.cli.terminal import Outcome, Terminal
from pixelgate.core import files, progress
from pixelgate.core.errors import DataError, require
from pixelgate.core.threads import in_groups
from pixelgate.reports import text
from pixelgate.schemas.dataset import open_split
from pixelgate.sources.image_files import prepared_images
from pixelgate.training.model_card import find_model

_PREDICT_IMAGES, _PREDICT_BYTES = 32, 1 << 26


def train(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    options = options_from(arguments, training.TrainOptions)
    open_split(arguments.dataset, "train")
    model = training.train(arguments.dataset, arguments.out, options)
    return Outcome({"model": model}, f"Model: {model}")


def evaluate(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    require(arguments.batch_size > 0, "--batch-size must be 1 or more.")
    model = files.absolute(find_model(arguments.model))
    schema = open_split(arguments.dataset, arguments.split)[1]
    from pixelgate.reports.model_report import model_report

    evaluation = training.evaluate(model, arguments.dataset, arguments.split, arguments.batch_size)
    report = arguments.html or f"{model}-{arguments.split}.html"
    write_output(report, model_report(evaluation, arguments.dataset, schema))
    lines = [text.metrics(evaluation.metrics, evaluation.eval_examples), f"Report: {report}"]
    fields = {
        "eval_examples": evaluation.eval_examples,
        "metrics": evaluation.metrics,
        "report": report,
    }
    return Outcome(fields, "\n".join(lines))


def predict(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    folder = find_model(arguments.model)
    paths = list(files.expand(arguments.images))
    from pixelgate.training.saved_model import SavedModel

    model, predictions = SavedModel(folder), []
    rejected: list[dict[str, str]] = []
    with progress.bar("Predicting", len(paths), "files"):
        for group in in_groups(
            prepared_images(paths, rejected),
            lambda each: len(each[1]),
            _PREDICT_IMAGES,
            _PREDICT_BYTES,
        ):
            answers = model.predict([content for _, content in group])
            predictions += [
                {"path": path, **answer} for (path, _), answer in zip(group, answers, strict=True)
            ]
    if not predictions and not rejected:
        raise DataError(f"There is no image in {', '.join(arguments.images)}.")
    rows = [(each["path"], each["class_name"], f"{each['score']:.3f}") for each in predictions]
    failure = "\n".join(
        [
            f"{len(rejected):,} files could not be read.",
            *(f"{each['path']}: {each['reason']}" for each in rejected),
        ]
    )
    return Outcome(
        {"predictions": predictions, "rejected": rejected},
        text.table(rows),
        failure if rejected else None,
    )
