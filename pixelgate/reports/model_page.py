"""The page that `run` and `evaluate` write about a model."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import counted
from pixelgate.reports import pages, scores, tiles
from pixelgate.reports.curves import learning_curves
from pixelgate.reports.tiles import Panel, Tile
from pixelgate.schemas.datasets.manifest import Manifest, split_folder
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.inputs.crop_samples import sample_crops
from pixelgate.training.metrics.classes import ClassTally
from pixelgate.training.tasks.galleries import SHOWN_SIDE, Specimen

_MATRIX_UP_TO_CLASSES = 120
_CONFUSIONS_LISTED = 8


def model_page(
    evaluation: Evaluation,
    dataset: str,
    schema: ImageSchema,
    verdict: tuple[bool, str] | None = None,
    on_test: Evaluation | None = None,
    beside_live: str | None = None,
) -> str:
    card, served = evaluation.card, evaluation.served
    train = split_folder(dataset, "train")
    saw_crops = files.is_folder(train) and not card.recipe.head_only
    crops = sample_crops(train, schema, card.recipe) if saw_crops else []
    name, summary = served.main_name(), served.to_json()
    main = served.metrics[name]
    mistakes = [tiles.of_specimen(each, card.classes) for each in evaluation.mistakes]
    return pages.render(
        "model.html",
        evaluation=evaluation,
        card=card,
        headline=f"{scores.in_percent(main, summary[name])} {main.title}",
        constant_guess=scores.in_percent(main, summary["constant_guess"][name]),
        modes=scores.by_mode(card.task, evaluation.metrics, "mode", scores.in_percent),
        test_modes=on_test and _test_rows(on_test),
        slices=[
            scores.by_slice(card.task, by_value, column, scores.in_percent)
            for column, by_value in evaluation.slices.items()
        ],
        per_class=summary.get("per_class") and scores.by_class(summary["per_class"]),
        schema=schema,
        manifest=Manifest.find(dataset),
        crops=[tile for each in crops for tile in _with_crops(each)],
        verdict=verdict,
        beside_live=beside_live,
        curves=learning_curves(card),
        confusion=_confusion(served, mistakes) if isinstance(served, ClassTally) else None,
        group_of=tiles.confusion,
        heat_maps=[_with_heat(x, x.heat) for x in evaluation.heat_maps if x.heat is not None],
        mistakes=mistakes,
        best=[tiles.of_specimen(each, card.classes) for each in evaluation.best],
    )


def _test_rows(on_test: Evaluation) -> scores.Rows:
    images = counted(on_test.eval_examples, "image")
    return scores.by_mode(on_test.card.task, on_test.metrics, images, scores.in_percent)


def _with_crops(images: Sequence[np.ndarray]) -> list[Tile]:
    whole, *crops = images
    return [Tile.of(whole, label="whole"), *(Tile.of(each, facts=["crop"]) for each in crops)]


def _with_heat(specimen: Specimen, heat: np.ndarray) -> Tile:
    hot = Panel(picture=pages.thumbnail(pages.overlay(specimen.image, heat), SHOWN_SIDE))
    return Tile.of(specimen.image, predicted=tiles.predicted_text(specimen), frames=[Panel(), hot])


def _confusion(score: ClassTally, shown: Sequence[Tile]) -> dict[str, Any]:
    sizes = {name: each["examples"] for name, each in score.per_class().items()}
    cells = [
        (label, predicted, count, count / sizes[score.classes[label]])
        for (label, predicted), count in score.confusion.most_common()
    ]
    wrong = [cell for cell in cells if cell[0] != cell[1]]
    totals = {tiles.confusion(score.classes[a], score.classes[b]): n for a, b, n, _ in wrong}
    kept = collections.Counter(each.groups[0] for each in shown)
    choices = {group: f"{group} ({kept[group]:,} of {n:,})" for group, n in totals.items()}
    mistakes = sum(totals.values())
    return {
        "mistakes": mistakes,
        "choices": choices and {"": f"all mistakes ({len(shown):,} of {mistakes:,})", **choices},
        "cells": cells if len(score.classes) <= _MATRIX_UP_TO_CLASSES else [],
        "cell_size": max(9, min(44, 440 // len(score.classes))),
        "worst": wrong[:_CONFUSIONS_LISTED],
    }
