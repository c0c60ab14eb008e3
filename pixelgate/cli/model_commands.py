"""`train`, `evaluate` and `predict`. Each checks its arguments before importing TensorFlow."""

from __future__ import annotations

import argparse
import posixpath

from pixelgate import training
from pixelgate.cli.arguments import options_from
from pixelgate.cli.mask_folder import MaskFolder
from pixelgate.cli.outputs import write_output
from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files, progress
from pixelgate.core.errors import DataError, Finding, require
from pixelgate.core.threads import in_groups
from pixelgate.drift.profile import Profile
from pixelgate.drift.requests import RequestWatch
from pixelgate.history.runs import dataset_of
from pixelgate.reports import text
from pixelgate.schemas.datasets.manifest import open_split
from pixelgate.schemas.formats.encoded import read_header
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import prepared_images
from pixelgate.training.evaluation.slices import require_kept
from pixelgate.training.saved.model_card import (
    DATA_PROFILE_FILE,
    ModelCard,
    find_model,
    newest_model,
)
from pixelgate.training.saved.model_files import is_version_name
from pixelgate.training.saved.pixel_values import PixelValues, request_warnings, serving_warnings
from pixelgate.training.tasks import require_fitting_options, task_of_model

_PREDICT_IMAGES, _PREDICT_BYTES = 32, 1 << 26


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
    write_output(report, model_report(evaluation, dataset, schema))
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


def predict(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    stated_range = options_from(arguments, ConvertOptions).value_range
    folder = find_model(arguments.model)
    card = ModelCard.load(folder)
    values = card.trained_on or PixelValues()
    value_range = stated_range or values.source_range
    paths = list(files.expand(arguments.images))
    gives_masks = task_of_model(card).habits.per_pixel
    require(
        gives_masks or not arguments.masks,
        f"The model's task is {card.task!r}, so it gives no masks; leave --masks out.",
    )
    masks = MaskFolder(arguments.masks, arguments.images, paths) if arguments.masks else None
    if gives_masks and not masks:
        progress.say("No mask is saved; give --masks DIR for that.")
    from pixelgate.training.serving.saved_model import SavedModel

    model, predictions = SavedModel(folder), []
    rejected: list[dict[str, str]] = []
    warnings: list[Finding] = []
    eight_bit, watch = 0, _request_watch(folder, card, len(paths))
    with progress.bar("Predicting", len(paths), "files"):
        for group in in_groups(
            prepared_images(paths, rejected, value_range, warnings),
            lambda each: len(each[1]),
            _PREDICT_IMAGES,
            _PREDICT_BYTES,
        ):
            answers = model.predict([content for _, content in group])
            if watch:
                classes = [answer.get("class_name") for answer in answers]
                watch.add([content for _, content in group], classes)
            if values.dtype == "uint16" and not value_range:
                eight_bit += sum(read_header(each).dtype == "uint8" for _, each in group)
            for path, answer in zip([path for path, _ in group], answers, strict=True):
                if gives_masks:
                    answer["mask"] = masks.save(path, answer["mask"]) if masks else None
                predictions.append({"path": path, **answer})
    if not predictions and not rejected:
        raise DataError(f"There is no image in {', '.join(arguments.images)}.")
    warnings += request_warnings(values, eight_bit) + (watch.warnings() if watch else [])
    rows = [(each["path"], *model.task.prediction_cells(each)) for each in predictions]
    failure = "\n".join(
        [
            f"{len(rejected):,} files could not be read.",
            *(f"{each['path']}: {each['reason']}" for each in rejected),
        ]
    )
    return Outcome(
        {"predictions": predictions, "rejected": rejected, "warnings": announce(warnings)},
        text.table(rows),
        failure if rejected else None,
    )


def _request_watch(model: str, card: ModelCard, expected: int) -> RequestWatch | None:
    """Image files cannot be held against records whose values have no known range."""
    path = files.join(model, DATA_PROFILE_FILE)
    if not (card.dtype and card.value_range and files.is_file(path)):
        return None
    return RequestWatch(Profile.load(path), expected, {card.dtype: card.value_range})
