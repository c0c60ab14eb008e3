"""The images that a model's weights have learnt from, on which its scores prove nothing."""

from __future__ import annotations

import contextlib
import os

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.drift.profile import Profile
from pixelgate.drift.profiling import image_keys
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.saved.model_card import DATA_PROFILE_FILE, ModelCard, find_model

_ENOUGH_UNSEEN = 10


class SeenImages:
    """Knows an image by its bytes, or by its name where it has been stored anew since."""

    def __init__(self, trained: np.ndarray, current: np.ndarray) -> None:
        """Both are rows of profiles. A name says nothing while its old image is in `current`."""
        is_gone = ~np.isin(trained["content"], current["content"])
        self._contents = set(trained["content"].tolist())
        self._names = set(trained["name"][is_gone].tolist())

    def has(self, schema: ImageSchema, features: Features) -> bool:
        name, content = image_keys(schema, features)
        return content in self._contents or name in self._names


def are_too_few(unseen: int, seen: int) -> bool:
    """Whether too few unseen images remain. A small split is no fault, but a small remnant is."""
    return unseen < min(_ENOUGH_UNSEEN, seen)


def model_profile(model: str) -> Profile:
    """A model's profile, which is empty for one of release 1."""
    path = files.join(model, DATA_PROFILE_FILE)
    return Profile.load(path) if files.is_file(path) else Profile.merged([])


def trained_images(model: str) -> np.ndarray:
    """The profile rows of all that a model has learnt from, through any chain of warm starts."""
    rows: dict[str, np.ndarray] = {}
    earlier: str | None = model
    while earlier and earlier not in rows:
        rows[earlier] = model_profile(earlier).trained_images()
        earlier = _started_from(earlier)
    return np.concatenate(list(rows.values()))


def _started_from(model: str) -> str | None:
    """The path of the first weights in a card of release 2, whose profile inherits no images."""
    with contextlib.suppress(DataError):  # They may have been deleted since.
        origin = ModelCard.load(model).origin
        if origin and origin.started_from and os.path.isabs(origin.started_from):
            return find_model(origin.started_from)
    return None
