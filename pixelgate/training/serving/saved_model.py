"""Loads an exported model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.training.saved.model_card import ModelCard, find_model
from pixelgate.training.saved.model_files import local_copy, require_utf8


class SavedModel:
    def __init__(self, path: files.PathLike) -> None:
        folder = find_model(path)
        require_utf8(folder)
        self.card = ModelCard.load(folder)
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
        classes = signatures["serving_default"].structured_outputs["probabilities"].shape[-1]
        channels = signatures[card.served_mode].inputs[0].shape[-1]
        if (classes, channels) != (len(card.classes), card.channels):
            raise ValueError("its card describes another model")

    def predict(self, encoded_images: Sequence[bytes]) -> list[dict[str, Any]]:
        """The label, class name and score of each JPEG or PNG."""
        outputs = self.endpoints.signatures["serving_default"](
            image_bytes=tf.constant(encoded_images)
        )
        return [
            {
                "label": int(label),
                "class_name": self.card.classes[label],
                "score": float(scores[label]),
            }
            for label, scores in zip(
                outputs["label"].numpy(), outputs["probabilities"].numpy(), strict=True
            )
        ]
