"""The likeliest classes of a prediction, as `predict --top` lists them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pixelgate.training.tasks.base import Asked, Prediction


def with_top(prediction: Prediction, classes: Sequence[str], asked: Asked) -> Prediction:
    if not asked.top:
        return prediction
    scores = prediction["probabilities"]
    labels = np.argsort(np.negative(scores), kind="stable")[: asked.top].tolist()
    top = [{"label": each, "class_name": classes[each], "score": scores[each]} for each in labels]
    return {**prediction, "top": top}


def top_columns(classes: Sequence[str], asked: Asked) -> list[str]:
    ranks = range(1, min(asked.top or 0, len(classes)) + 1)
    return [heading for rank in ranks for heading in (f"top_{rank}", f"top_{rank}_score")]


def top_values(prediction: Mapping[str, Any]) -> list[str | float]:
    return [each[key] for each in prediction.get("top", ()) for key in ("class_name", "score")]


def top_cells(prediction: Mapping[str, Any]) -> list[str]:
    return [f"{each['class_name']} {each['score']:.3f}" for each in prediction.get("top", ())]
