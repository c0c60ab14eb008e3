"""Scores an exported model on whole images, beside the centre crop and ten crops."""

from __future__ import annotations

import dataclasses
import functools
import time
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, require
from pixelgate.schemas.reading.previews import as_rgb_bytes, image_preview
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, parse_example, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.labelled_data import LabelledData
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.evaluation.slices import Slices
from pixelgate.training.inputs.eval_input import whole_images
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.options import EVAL_BATCH_SIZE, as_modes, as_names
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.saved.pixel_values import (
    PixelValues,
    require_same_source_range,
    scoring_warnings,
)
from pixelgate.training.saved.seen_images import SeenImages, trained_images
from pixelgate.training.serving.export import BY_POSITION
from pixelgate.training.serving.saved_model import SavedModel, with_channels
from pixelgate.training.tasks import require_same_task
from pixelgate.training.tasks.galleries import SHOWN_SIDE, Gallery, Specimen

_PIXEL_BUDGET = 1 << 18  # A network's activations are a hundred times its input.


def evaluate(
    model: files.PathLike,
    dataset: files.PathLike,
    split: str = "eval",
    batch_size: int = EVAL_BATCH_SIZE,
    slice_by: Sequence[str] = (),
    *,
    modes: Sequence[str] = (),
) -> Evaluation:
    """Scores one split of a converted dataset. Classes are matched to the model's by name.

    Each value of the kept columns in `slice_by` is also scored on its own. `modes` are those to
    score beside the served one, and by default all.
    """
    data = LabelledData.of_split(dataset, split, as_names(slice_by))
    return evaluate_data(model, data, batch_size, slice_by, modes)


def evaluate_data(
    model: files.PathLike,
    data: LabelledData,
    batch_size: int,
    slice_by: Sequence[str],
    modes: Sequence[str],
    by_image: bool = False,
) -> Evaluation:
    saved = SavedModel(model)
    # Only the content counts, since the images of another source may well have the same names.
    trained = trained_images(saved.folder)
    seen = SeenImages(trained, trained) if len(trained) and data.name != "train" else None
    evaluation = evaluate_records(
        saved, data.records, data.schema, batch_size, modes or saved.viewer.modes, slice_by, seen,
        by_image,
    )  # fmt: skip
    warnings = [*data.warnings, *_leakage(evaluation), *evaluation.warnings]
    return dataclasses.replace(evaluation, warnings=warnings)


def _leakage(evaluation: Evaluation) -> Iterator[Finding]:
    if (unseen := evaluation.unseen) is None:
        return
    count, metric = evaluation.eval_examples - unseen.count, unseen.main_metric()
    message = f"The model was trained on {count:,} of these images, which inflates its scores."
    if unseen.count:
        score = metric.text(unseen.figures()[unseen.main_name()])
        message += f" On the other {unseen.count:,}, its {metric.title} is {score}."
    fix = "score images that it has not seen, such as with --split eval."
    yield Finding(Code.SCORED_TRAINING_IMAGES, message, fix, count)


def usual_modes(saved: SavedModel) -> list[str]:
    """Those that a run scores. Ten crops would take most of a pretrained network's time."""
    return [x for x in saved.viewer.modes if not (x == "ten_crop" and saved.card.is_pretrained)]


def evaluate_records(
    saved: SavedModel,
    records: files.Paths,
    schema: ImageSchema,
    batch_size: int = EVAL_BATCH_SIZE,
    modes: Sequence[str] = (),
    slice_by: Sequence[str] = (),
    seen: SeenImages | None = None,
    by_image: bool = False,
) -> Evaluation:
    """Scores the served mode, and any other `modes`."""
    card, task = saved.card, saved.task
    require_scorable(card, schema)
    to_model_targets = task.target_mapping(schema)
    wanted = {card.served_mode, *as_modes(modes)}
    require(
        wanted.issubset(saved.viewer.modes),
        f"The model's only modes are {listed(saved.viewer.modes)}; give --modes no other.",
    )
    tallies = {mode: task.new_tally() for mode in saved.viewer.modes if mode in wanted}
    gallery, slices = task.new_gallery(), Slices(as_names(slice_by), schema, task)
    unseen, csv_rows = task.new_tally(), []

    source = RecordFiles(records, schema)
    with explained_by_gate(schema, records), progress.bar("Evaluating", source.count(), "images"):
        for images, own_targets, serialized in batches_for(saved, source, batch_size):
            targets = to_model_targets(own_targets)
            answers = {}
            for mode, tally in tallies.items():
                started = time.perf_counter()
                answers[mode] = getattr(saved.endpoints, mode)(images).numpy()
                tally.seconds += time.perf_counter() - started
                tally.add(targets, answers[mode])
            rows = serialized, np.asarray(images), targets, answers[card.served_mode]
            for record, image, target, answer in zip(*rows, strict=True):
                features = parse_example(record)
                specimen = task.specimen(target, answer)
                specimen = dataclasses.replace(specimen, name=_file_name(features), image=image)
                gallery.add(specimen, functools.partial(_picture, schema, features, image))
                slices.add(features, target, answer)
                if by_image:
                    csv_rows.append({"path": specimen.name, **task.csv_row(target, answer)})
                if seen and not seen.has(schema, features):
                    unseen.add(target[None], answer[None])
            progress.advance(len(targets))

    warnings = [*card.warnings(), *scoring_warnings(card.trained_on, PixelValues.of(schema))]
    warnings += tallies[card.served_mode].warnings()
    has_seen_some = seen and unseen.count < tallies[card.served_mode].count
    return Evaluation(
        card=card,
        scores=tallies,
        heat_maps=_heat_maps(saved, gallery),
        mistakes=gallery.worst(),
        best=gallery.best(),
        warnings=warnings,
        sliced=slices.by_column(),
        by_image=csv_rows,
        unseen=unseen if has_seen_some else None,
    )


def batches_for(
    saved: SavedModel, source: RecordFiles, batch_size: int = EVAL_BATCH_SIZE
) -> Iterator[tuple[tf.Tensor, np.ndarray, np.ndarray]]:
    """Images as the model's endpoints take them, with the dataset's own targets and records."""
    batches = whole_images(source, batch_size, saved.viewer.endpoint_scale, _PIXEL_BUDGET)
    for images, targets, records in batches.prefetch(2):
        yield with_channels(images, saved.card.channels), targets.numpy(), records.numpy()


def require_scorable(card: ModelCard, schema: ImageSchema) -> None:
    require_same_task(card, schema.task)
    if schema.channels != card.channels and {schema.channels, card.channels} != {1, 3}:
        raise DataError(
            f"The model takes {card.channels} channels, but the dataset has {schema.channels}."
        )
    require_same_source_range(card.pixel_values, PixelValues.of(schema))
    # Any two stated ranges agree, since the input functions map both to [0, 1].
    if card.trained_on and (card.value_range is None) != (schema.value_range is None):
        raise DataError(
            f"The model was trained on {card.trained_on.describe()}, but the dataset has "
            f"{PixelValues.of(schema).describe()}, so a score would mean nothing. Use records "
            'prepared alike, or correct the tag "pixelgate.range" in the schema.'
        )


def _picture(schema: ImageSchema, features: Features, as_scored: np.ndarray) -> np.ndarray:
    try:
        return as_rgb_bytes(image_preview(schema, features, SHOWN_SIDE).pixels)
    except ValueError:  # TensorFlow decodes some files that Pillow refuses.
        return as_rgb_bytes(as_scored)


def _file_name(features: Features) -> str:
    name = scalar(features, FILENAME_KEY, "bytes_list") or b""
    return name.decode(errors="replace")


def _heat_maps(saved: SavedModel, gallery: Gallery) -> list[Specimen]:
    by_position = getattr(saved.endpoints, BY_POSITION, None)
    if by_position is None:
        return []
    return gallery.heat_maps(lambda image: by_position(image[None])[0].numpy())
