"""What an exported model says of itself, in a JSON file inside the SavedModel."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Sequence

from pixelgate.core import files
from pixelgate.core.atomic import FolderKind
from pixelgate.core.errors import DataError
from pixelgate.schemas.schema import newer_format
from pixelgate.training.recipe import Recipe

MODEL_FORMAT_VERSION = 1
CARD_FILE = "assets.extra/pixelgate.json"  # TensorFlow reserves this folder for other tools.
WEIGHTS_FILE = "assets.extra/network.weights.h5"
MODEL_FOLDER = FolderKind("model", CARD_FILE, (WEIGHTS_FILE, "*.pb", "variables/*", "assets/*"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Epoch:
    loss: float
    train_top1: float  # On the random crops, while the weights were changing.
    eval_top1: float | None  # On the centre crops of a sample of the eval split.
    seconds: float
    input_wait_seconds: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelCard:
    network: str
    weights: int
    classes: Sequence[str]
    channels: int
    mean: Sequence[float]
    deviation: Sequence[float]
    takes_any_size: bool
    max_pixels: int  # A larger image is shrunk to this, which bounds memory.
    recipe: Recipe
    history: Sequence[Epoch]

    def save(self, model: str) -> None:
        fields = {"pixelgate_format_version": MODEL_FORMAT_VERSION, **dataclasses.asdict(self)}
        files.write(files.join(model, CARD_FILE), json.dumps(fields, indent=1) + "\n")

    @classmethod
    def load(cls, model: str) -> ModelCard:
        path = files.join(model, CARD_FILE)
        try:
            fields = json.loads(files.read(path))
            if (version := fields.pop("pixelgate_format_version")) > MODEL_FORMAT_VERSION:
                raise DataError(newer_format(f"The model {model}", version))
            fields["recipe"] = Recipe(**fields["recipe"])
            fields["history"] = [Epoch(**epoch) for epoch in fields["history"]]
            return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(
                f"{path} is damaged ({error}); copy or export the model again."
            ) from None


def find_model(path: files.PathLike) -> str:
    """Takes a SavedModel, the output of `train` or `run`, or a folder of numbered versions."""
    path = os.fspath(path)
    for folder in (
        path,
        files.join(path, "model"),
        files.join(path, "Format-Serving"),
        files.join(path, "serving"),
    ):
        if files.is_file(files.join(folder, CARD_FILE)):
            return folder
        versions = (
            [name for name in os.listdir(folder) if name.isdecimal()]
            if os.path.isdir(folder)
            else []
        )
        if versions and files.is_file(
            files.join(newest := files.join(folder, max(versions, key=int)), CARD_FILE)
        ):
            return newest
    raise DataError(
        f"{path} is not a model that pixelgate exported; give the path that `train` or "
        "`run` printed."
    )
