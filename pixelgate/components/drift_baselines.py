"""What DriftGate compares with: other examples, a dataset, or the data of a model."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

from pixelgate.components.common import whole_folders
from pixelgate.components.schema_gen import schema_of
from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.drift.profile import Profile
from pixelgate.drift.profiling import profile_dataset
from pixelgate.history.store import stored_runs
from pixelgate.reports.drift_page import Side
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.saved.model_card import DATA_PROFILE_FILE, ModelCard, find_model
from pixelgate.training.saved.versions import identity


@dataclasses.dataclass(frozen=True)
class Baseline:
    profile: Profile
    side: Side
    is_of_model: bool = False  # A model knows nothing of a test split.


def side_of(examples: list[Any], schema: ImageSchema) -> Side:
    return Side(", ".join(each.uri for each in examples), whole_folders(examples), schema)


def of_examples(examples: list[Any]) -> Baseline:
    schema = schema_of(examples)
    side = side_of(examples, schema)
    return Baseline(profile_dataset(side.records, schema), side)


def of_path(path: str, examples: str) -> Baseline:
    """The baseline that a converted dataset or a model gives."""
    if Manifest.find(path) is None:
        return of_model(find_model(path), examples)
    schema = ImageSchema.load(path)
    return Baseline(profile_dataset(path, schema), Side(path, [path], schema))


def of_model(model: str, examples: str, dataset: str | None = None) -> Baseline:
    """A model's baseline for the new `examples`. One of release 1 needs its `dataset`."""
    origin, name = ModelCard.load(model).origin, f"the model {model}"
    if origin is None:
        if not (dataset and Manifest.find(dataset)):
            raise DataError(f"The model {model} does not say what it was trained on.")
        whole = of_path(dataset, examples)
        return Baseline(whole.profile.without_test(), whole.side._replace(name=name), True)
    if not files.is_file(path := files.join(model, DATA_PROFILE_FILE)):
        raise DataError(f"The model {model} has lost its {DATA_PROFILE_FILE}.")
    # Its records only give the page its pictures. Where they are gone, the new ones may hold some.
    side, own = Side(name), origin.datasets_beside(examples)
    for datasets in ([examples], own):
        with contextlib.suppress(DataError):
            side = Side(name, datasets, ImageSchema.load(datasets[0]))
    return Baseline(Profile.load(path), side, True)


def data_digest(model: str) -> str | None:
    with contextlib.suppress(DataError):
        if origin := ModelCard.load(model).origin:
            return origin.data
    return None


def dataset_in_store(store: Any, model: str) -> str:
    """What `create_pipeline` trained a model on, or "" if ML Metadata does not know."""
    wanted = identity(model)
    for run in stored_runs(store):
        trained, examples = (
            run.output("Trainer", "model"),
            run.output("ImageExampleGen", "examples"),
        )
        if trained and examples and identity(files.join(trained.uri, "Format-Serving")) == wanted:
            return str(examples.uri)
    return ""
