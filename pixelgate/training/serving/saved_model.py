"""Loads an exported model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.training.saved.model_card import ModelCard, find_model
from pixelgate.training.saved.model_files import local_copy, require_utf8
from pixelgate.training.serving.signatures import DEFAULT
from pixelgate.training.serving.viewers import viewer_for
from pixelgate.training.tasks import task_of_model


class SavedModel:
    def __init__(self, path: files.PathLike) -> None:
        self.folder = folder = find_model(path)
        require_utf8(folder)
        self.card = ModelCard.load(folder)
        self.task = task_of_model(self.card)
        self.viewer = viewer_for(
            self.task, self.card.recipe, self.card.takes_any_size, self.card.max_pixels
        )
        try:
            with local_copy(folder) as local:
                self.endpoints = tf.saved_model.load(local)
            self._require_own_card()
        except (tf.errors.ResourceExhaustedError, MemoryError):
            raise
        except Exception as error:  # Each of its files fails in ways of its own.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise DataError(
                f"The model {folder} does not load ({cause}); copy or export it again."
            ) from None

    def _require_own_card(self) -> None:
        signatures, card = self.endpoints.signatures, self.card
        outputs = signatures[DEFAULT].structured_outputs
        serves_its_task = all(
            name in outputs and outputs[name].shape[1:] == spec.shape
            for name, spec in self.task.served_specs().items()
        )
        channels = signatures[card.served_mode].inputs[0].shape[-1]
        if not serves_its_task or channels != card.channels:
            raise ValueError("its card describes another model")

    def predict(self, encoded_images: Sequence[bytes]) -> list[dict[str, Any]]:
        """The task's prediction for each JPEG or PNG."""
        serve = self.endpoints.signatures[DEFAULT]
        served = serve(image_bytes=tf.constant(encoded_images))
        columns = {name: column.numpy() for name, column in served.items()}
        return [
            self.task.prediction({name: column[row] for name, column in columns.items()})
            for row in range(len(encoded_images))
        ]
