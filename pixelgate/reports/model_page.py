"""The page that `run` and `evaluate` write about a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelgate.reports import figures, pages, scores
from pixelgate.reports.curves import learning_curves
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.metrics.classes import ClassTally

_MATRIX_UP_TO_CLASSES = 120
_CONFUSIONS_LISTED = 8


def model_page(
    evaluation: Evaluation,
    schema: ImageSchema,
    manifest: Manifest | None,
    crops: Sequence[Sequence[np.ndarray]],
    verdict: tuple[bool, str] | None = None,
    on_test: Evaluation | None = None,
    beside_live: str | None = None,
) -> str:
    card, served = evaluation.card, evaluation.served
    name, summary = served.main_name(), served.to_json()
    main = served.metrics[name]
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
        manifest=manifest,
        crops=crops,
        verdict=verdict,
        beside_live=beside_live,
        curves=learning_curves(card),
        confusion=_confusion(served) if isinstance(served, ClassTally) else None,
        heat_maps=[
            (each, pages.overlay(each.image, each.heat))
            for each in evaluation.heat_maps
            if each.heat is not None
        ],
        legend=_legend(evaluation),
        figures=figures,
    )


def _test_rows(on_test: Evaluation) -> scores.Rows:
    images = f"{on_test.eval_examples:,} images"
    return scores.by_mode(on_test.card.task, on_test.metrics, images, scores.in_percent)


def _legend(evaluation: Evaluation) -> list[figures.Swatch]:
    shown = (*evaluation.mistakes, *evaluation.best)
    ids = {int(each) for one in shown for mask in one.masks or () for each in np.unique(mask)}
    return [figures.Swatch(each, evaluation.card.classes[each]) for each in sorted(ids - {IGNORE})]


def _confusion(score: ClassTally) -> dict[str, Any]:
    sizes = {name: each["examples"] for name, each in score.per_class().items()}
    cells = [
        (label, predicted, count, count / sizes[score.classes[label]])
        for (label, predicted), count in score.confusion.most_common()
    ]
    return {
        "cells": cells if len(score.classes) <= _MATRIX_UP_TO_CLASSES else [],
        "cell_size": max(9, min(44, 440 // len(score.classes))),
        "worst": [cell for cell in cells if cell[0] != cell[1]][:_CONFUSIONS_LISTED],
    }
