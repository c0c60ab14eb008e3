"""`predict`. It checks its arguments before importing TensorFlow."""

from __future__ import annotations

import argparse
import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pixelgate.cli.arguments import options_from
from pixelgate.cli.coco_file import CocoFile
from pixelgate.cli.mask_folder import MaskFolder, common_folder
from pixelgate.cli.sheets import OutputSheet
from pixelgate.cli.terminal import Outcome, Terminal, announce
from pixelgate.core import files, progress
from pixelgate.core.errors import DataError, Finding, counted, require
from pixelgate.core.options import flag
from pixelgate.core.threads import in_groups
from pixelgate.drift.profile import Profile
from pixelgate.drift.requests import RequestWatch
from pixelgate.reports import text
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import prepared_images
from pixelgate.sources.pictures.payloads import from_pixels
from pixelgate.training.saved.model_card import DATA_PROFILE_FILE, ModelCard, find_model
from pixelgate.training.tasks import task_of_model
from pixelgate.training.tasks.base import Asked, Prediction, Task

_GROUP_IMAGES, _GROUP_BYTES = 32, 1 << 26
_TASK_FLAGS = ("top", "min_score", "masks", "coco")


def predict(arguments: argparse.Namespace, _: Terminal) -> Outcome:
    options = options_from(arguments, ConvertOptions)
    folder = find_model(arguments.model)
    card = ModelCard.load(folder)
    if not card.pixel_values.takes_files:
        raise DataError(f"{card.pixel_values.refusal()} `pixelgate evaluate` scores such records.")
    task, asked = task_of_model(card), options_from(arguments, Asked)
    for name in _TASK_FLAGS:
        require(
            getattr(arguments, name) is None or name in task.predict_flags,
            f"The model's task is {card.task!r}, to which {flag(name)} does not apply; leave it "
            "out.",
        )
    sheet = arguments.csv and OutputSheet(arguments.csv, "predict")
    given, found = arguments.images, list(files.expand(arguments.images))
    masks = MaskFolder(arguments.masks, given, found) if arguments.masks else None
    if not masks and "masks" in task.predict_flags:
        progress.say("No mask is saved; give --masks DIR for that.")
    paths = (path for path, _ in found)
    coco = arguments.coco and CocoFile(arguments.coco, card.classes, common_folder(given, paths))

    predictor = _Predictor(folder, card, given, found, options)
    predictions = _with_masks_saved(predictor.predictions(asked), masks)
    if coco:
        predictions = coco.saving(predictions)
    fields: dict[str, Any] = {x: path for x in ("csv", "coco") if (path := getattr(arguments, x))}
    if sheet:
        sheet.write(_rows(task, asked, predictions, predictor.rejected))
    elif coco:
        collections.deque(predictions, maxlen=0)
    if fields:
        said = f"{counted(predictor.count, 'prediction')}: {' and '.join(fields.values())}"
    else:
        fields["predictions"] = listed = list(predictions)
        said = text.table([(each["path"], *task.prediction_cells(each)) for each in listed])
    fields |= {"count": predictor.count, "rejected": predictor.rejected}
    fields["warnings"] = announce(predictor.warnings)
    return Outcome(fields, said, _failure(predictor.rejected))


class _Predictor:
    """Holds a few images at a time. `count`, `rejected` and `warnings` are whole at the end."""

    def __init__(
        self,
        model: str,
        card: ModelCard,
        given: Sequence[str],
        found: Sequence[tuple[str, bool]],
        options: ConvertOptions,
    ) -> None:
        self._model, self._card, self._options = model, card, options
        self._given, self._found = given, found
        self.count = 0
        self.rejected: list[dict[str, str]] = []
        self.warnings: list[Finding] = []

    def predictions(self, asked: Asked) -> Iterator[Prediction]:
        from pixelgate.training.serving.saved_model import SavedModel

        model, watch = SavedModel(self._model), self._request_watch()
        groups = in_groups(self._images(), lambda each: _size(each[1]), _GROUP_IMAGES, _GROUP_BYTES)
        with progress.bar("Predicting", len(self._found), "files"):
            for group in groups:
                paths, images = zip(*group, strict=True)
                answered = []
                for path, image, answer in zip(paths, images, model.predict(images), strict=True):
                    if isinstance(answer, str):
                        self.rejected.append({"path": path, "reason": answer})
                    else:
                        answered.append((image, answer.get("class_name")))
                        yield {"path": path, **model.task.as_asked(answer, asked)}
                if watch:
                    watch.add([_as_file(x) for x, _ in answered], [name for _, name in answered])
                self.count += len(answered)
        if not self.count and not self.rejected:
            raise DataError(f"There is no image in {', '.join(self._given)}.")
        self.warnings += watch.warnings() if watch else []

    def _images(self) -> Iterator[tuple[str, bytes | np.ndarray]]:
        values = self._card.pixel_values
        options = self._options.stating(**values.request_options(self._options.value_range))
        return prepared_images(self._found, self.rejected, self.warnings, options, values.channels)

    def _request_watch(self) -> RequestWatch | None:
        """A watch for drift in the requests, or None if the records' values have no known range."""
        card, path = self._card, files.join(self._model, DATA_PROFILE_FILE)
        if not (card.dtype and card.value_range and files.is_file(path)):
            return None
        return RequestWatch(Profile.load(path), len(self._found), {card.dtype: card.value_range})


def _size(image: bytes | np.ndarray) -> int:
    return len(image) if isinstance(image, bytes) else image.nbytes


def _as_file(image: bytes | np.ndarray) -> bytes:
    if isinstance(image, bytes):
        return image
    return from_pixels(image, (0, 1), ConvertOptions(), "png")[0]


def _rows(
    task: Task, asked: Asked, predictions: Iterable[Prediction], rejected: list[dict[str, str]]
) -> Iterator[list[object]]:
    """The files that could not be read come last."""
    columns = task.prediction_columns(asked)
    yield ["path", *columns, "error"]
    for prediction in predictions:
        yield from ([prediction["path"], *row, None] for row in task.prediction_rows(prediction))
    for file in rejected:
        yield [file["path"], *[None] * len(columns), file["reason"]]


def _with_masks_saved(
    predictions: Iterable[Prediction], masks: MaskFolder | None
) -> Iterator[Prediction]:
    for each in predictions:
        if "mask" in each:
            each["mask"] = masks.save(each["path"], each["mask"]) if masks else None
        yield each


def _failure(rejected: Sequence[dict[str, str]]) -> str | None:
    lines = [f"{each['path']}: {each['reason']}" for each in rejected]
    heading = f"{counted(len(lines), 'file')} could not be read."
    return "\n".join([heading, *lines]) if lines else None
