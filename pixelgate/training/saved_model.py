"""Loads an exported model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.training.model_card import ModelCard, find_model


class SavedModel:
    def __init__(self, path: files.PathLike) -> None:
        folder = find_model(path)
        self.card = ModelCard.load(folder)
        try:
            self.endpoints = tf.saved_model.load(folder)
        except (OSError, ValueError, tf.errors.OpError) as error:
            cause = str(error).strip().splitlines()[0]
            raise DataError(
                f"The model {folder} does not load ({cause}); copy or export it again."
            ) from None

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
