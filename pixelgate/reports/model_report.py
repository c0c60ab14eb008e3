"""Gathers what the model's page shows of its dataset."""

from __future__ import annotations

from pixelgate.core import files
from pixelgate.reports.model_page import model_page
from pixelgate.schemas.datasets.manifest import Manifest, split_folder
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.inputs.crop_samples import sample_crops


def model_report(
    evaluation: Evaluation,
    dataset: str,
    schema: ImageSchema,
    verdict: tuple[bool, str] | None = None,
    on_test: Evaluation | None = None,
    beside_live: str | None = None,
) -> str:
    train, recipe = split_folder(dataset, "train"), evaluation.card.recipe
    saw_crops = files.is_folder(train) and not recipe.head_only
    crops = sample_crops(train, schema, recipe) if saw_crops else []
    return model_page(
        evaluation, schema, Manifest.find(dataset), crops, verdict, on_test, beside_live
    )
