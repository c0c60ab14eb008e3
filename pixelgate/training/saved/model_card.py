"""What an exported model says of itself, in a JSON file inside the SavedModel."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Sequence

from pixelgate.core import files
from pixelgate.core.atomic import FolderKind
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.records.keys import newer_format
from pixelgate.training.options import MODES, NETWORKS
from pixelgate.training.recipe import Recipe
from pixelgate.training.saved.epoch import Epoch
from pixelgate.training.saved.model_files import GRAPH_FILE, version_names
from pixelgate.training.saved.origin import Origin
from pixelgate.training.saved.pixel_values import PixelValues
from pixelgate.training.saved.typed_json import from_json

MODEL_FORMAT_VERSION = 1
CARD_FILE = "assets.extra/pixelgate.json"  # TensorFlow reserves this folder for other tools.
WEIGHTS_FILE = "assets.extra/network.weights.h5"
LAYERS_FILE = "assets.extra/network.json"
DATA_PROFILE_FILE = "assets.extra/profile.npz"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
_SAVED_MODEL_FILES = (
    "saved_model.pb", "fingerprint.pb", "variables/variables.index", "variables/variables.data-*",
)  # fmt: skip
MODEL_FOLDER = FolderKind(
    "model",
    CARD_FILE,
    (WEIGHTS_FILE, LAYERS_FILE, DATA_PROFILE_FILE, WARMUP_FILE, *_SAVED_MODEL_FILES),
    readers={CARD_FILE: lambda model: ModelCard.load(model)},
)
OWN_NETWORK = "your own"  # What a card calls the network that `export_model` was given.
_MOMENT_ROUNDING = 0.01


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelCard:
    task: str = "classify"  # A card that names none is a classifier's.
    network: str
    weights: int
    classes: Sequence[str]
    channels: int
    mean: Sequence[float]
    deviation: Sequence[float]
    takes_any_size: bool
    max_pixels: int  # A larger image is shrunk to this, which bounds memory.
    recipe: Recipe
    history: Sequence[Epoch]  # Empty where the user trained it.
    # Of the training records. The earliest cards have none of these.
    dtype: str | None = None
    value_range: ValueRange | None = None
    source_range: ValueRange | None = None
    serve: str | None = None  # The served mode. A card that names none serves its widest view.
    target_moments: tuple[float, float] | None = None  # A number's mean and deviation.
    score_threshold: float | None = None  # Below this, `predict` gives no box.
    max_detections: int | None = None
    is_pretrained: bool = False
    revision: str | None = None  # The commit of the hub's model from which it started.
    unavailable: str | None = None  # Why it started from random weights, against the default.
    trained_with: str | None = None  # The devices and the precision.
    origin: Origin | None = None

    def __post_init__(self) -> None:
        """Cards are shared, so of a pretrained model's folder they keep only the name."""
        if os.path.isabs(os.path.expanduser(path := self.network.removeprefix("file://"))):
            object.__setattr__(self, "network", os.path.basename(os.path.normpath(path)))

    @property
    def network_option(self) -> str:
        """Which of the three options that name a network gave `network`."""
        if self.network in NETWORKS:
            return "network"
        return "model_fn" if re.fullmatch(r"[\w.]+[:.][\w.]+", self.network) else "pretrained"

    @property
    def pixel_values(self) -> PixelValues:
        """As `trained_on`, with 8-bit images where that is not known."""
        return self.trained_on or PixelValues(channels=self.channels)

    @property
    def trained_on(self) -> PixelValues | None:
        """The values that it was trained on, or None if the card neither says nor shows them."""
        if self.dtype:
            return PixelValues(self.dtype, self.value_range, self.source_range, self.channels)
        # Values in [0, 1] vary by no more than this. A deviation of 1 is one that was not measured.
        exceeds_unit_range = any(
            deviation != 1 and deviation * deviation > mean * (1 - mean) + _MOMENT_ROUNDING
            for mean, deviation in zip(self.mean, self.deviation, strict=True)
        )
        return PixelValues("raw", None, None, self.channels) if exceeds_unit_range else None

    @property
    def served_mode(self) -> str:
        return self.serve or ("dense" if self.takes_any_size else "center_crop")

    def warnings(self) -> list[Finding]:
        if not self.unavailable:
            return []
        message = (
            "The model was trained from random weights, and so is probably far less accurate than "
            f"it could be. {self.unavailable}"
        )
        fix = "train again where the hub is in reach, or give --pretrained a copy's folder."
        return [Finding(Code.NOT_PRETRAINED, message, fix)]

    def save(self, model: str) -> None:
        fields = {"pixelgate_format_version": MODEL_FORMAT_VERSION, **dataclasses.asdict(self)}
        fields["history"] = [epoch.to_json() for epoch in self.history]
        files.write(files.join(model, CARD_FILE), json.dumps(fields, indent=1) + "\n")

    @classmethod
    def load(cls, model: str) -> ModelCard:
        path = files.join(model, CARD_FILE)
        try:
            fields = json.loads(files.read(path))
            stated = fields.get("pixelgate_format_version") if isinstance(fields, dict) else None
            if (version := from_json(int, stated, "its format version")) > MODEL_FORMAT_VERSION:
                raise DataError(newer_format(f"The model {model}", version))
            card: ModelCard = from_json(cls, fields, "the card")
            card._require_sound()
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise DataError(
                f"{path} is damaged ({error}); copy or export the model again."
            ) from None
        return card

    def _require_sound(self) -> None:
        recipe = self.recipe
        optional = filter(None, [recipe.short_side, self.max_detections])
        sizes = self.channels, self.max_pixels, recipe.crop_size, *optional
        if not all(low < high for low, high in filter(None, [self.value_range, self.source_range])):
            raise ValueError("a value range does not rise")
        if not all(0 < size < 2**31 for size in sizes):
            raise ValueError("a size is out of range")
        if self.served_mode not in MODES:
            raise ValueError("it serves an unknown mode")
        if not len(self.mean) == len(self.deviation) == self.channels:
            raise ValueError("a list has the wrong length")


def find_model(path: files.PathLike) -> str:
    """The SavedModel at a path, in the output of `train` or `run`, or in a folder of versions."""
    path = os.fspath(path)
    inside = [files.join(path, name) for name in ("model", "Format-Serving", "serving")]
    for folder in (path, *inside):
        if _is_model(folder):
            return folder
        if newest := newest_model(folder):
            return newest
    raise DataError(
        f"{path} is not a model that pixelgate exported; give the path that `train` or "
        "`run` printed, or export a Keras model of your own with `export_model`."
    )


def newest_model(folder: str) -> str | None:
    """The newest version, if `folder` is a folder of numbered models."""
    return next(reversed(served_models(folder)), None)


def served_models(folder: str) -> list[str]:
    """The versions that are pixelgate's and whole, oldest first."""
    versions = (files.join(folder, name) for name in version_names(folder))
    return [
        each for each in versions if _is_model(each) and files.is_file(files.join(each, GRAPH_FILE))
    ]


def _is_model(folder: str) -> bool:
    return files.is_file(files.join(folder, CARD_FILE))
