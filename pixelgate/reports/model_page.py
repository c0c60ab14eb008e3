"""The page that `run` and `evaluate` write about a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from pixelgate.reports import pages
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.tasks.classify import Score

_MATRIX_UP_TO_CLASSES = 120
_CONFUSIONS_LISTED = 8


def model_page(
    evaluation: Evaluation,
    schema: ImageSchema,
    manifest: Manifest | None,
    crops: Sequence[Sequence[np.ndarray]],
    verdict: tuple[bool, str] | None = None,
) -> str:
    history = evaluation.card.history
    accuracy = {"training crops": [epoch.on_train for epoch in history]}
    if held_out := [epoch.on_eval for epoch in history if epoch.on_eval is not None]:
        accuracy["eval sample, centre crop"] = held_out
    return pages.render(
        "model.html",
        evaluation=evaluation,
        card=evaluation.card,
        metrics=evaluation.metrics,
        schema=schema,
        manifest=manifest,
        crops=crops,
        verdict=verdict,
        curves={"Loss": {"training crops": [epoch.loss for epoch in history]}, "Top-1": accuracy},
        confusion=_confusion(cast(Score, evaluation.served)),
        heat_maps=[
            (each, pages.overlay(each.image, each.heat))
            for each in evaluation.heat_maps
            if each.heat is not None
        ],
    )


def _confusion(score: Score) -> dict[str, Any]:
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
