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

    @property
    def served_mode(self) -> str:
        return "dense" if self.takes_any_size else "center_crop"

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
    inside = [files.join(path, name) for name in ("model", "Format-Serving", "serving")]
    for folder in (path, *inside):
        for candidate in (folder, _newest_version(folder)):
            if candidate and files.is_file(files.join(candidate, CARD_FILE)):
                return candidate
    raise DataError(
        f"{path} is not a model that pixelgate exported; give the path that `train` or "
        "`run` printed."
    )


def _newest_version(folder: str) -> str | None:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    versions = [name for name in names if name.isdecimal()]
    return files.join(folder, max(versions, key=int)) if versions else None
