"""Loads an exported model."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from PIL import Image

from pixelgate.core import files
from pixelgate.core.errors import DataError, cause_of
from pixelgate.training.saved.model_card import ModelCard, find_model
from pixelgate.training.saved.model_files import local_copy, require_utf8
from pixelgate.training.serving.requests import decode_file
from pixelgate.training.serving.signatures import DEFAULT
from pixelgate.training.serving.strings import refusal_in
from pixelgate.training.serving.warmup import logged_requests, warm_up_failure
from pixelgate.training.tasks import task_of_model
from pixelgate.training.tasks.base import Prediction


class SavedModel:
    def __init__(self, path: files.PathLike) -> None:
        self.folder = folder = find_model(path)
        require_utf8(folder)
        self.card = ModelCard.load(folder)
        self.task = task_of_model(self.card)
        self.viewer = self.task.viewer(
            self.card.recipe, self.card.takes_any_size, self.card.max_pixels
        )
        try:
            with local_copy(folder) as local:
                self.endpoints = tf.saved_model.load(local)
            self._require_own_card()
        except (tf.errors.ResourceExhaustedError, MemoryError):
            raise
        except Exception as error:  # Each of its files fails in ways of its own.
            cause = cause_of(error, first_line=True)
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

    def warm_up(self) -> None:
        """Replays the requests that TensorFlow Serving would. Raises DataError if one fails."""
        for name, input_name, batch in logged_requests(self.folder):
            try:
                self.endpoints.signatures[name](**{input_name: tf.constant(batch)})
            except tf.errors.OpError as error:
                raise warm_up_failure(name, error) from error

    def predict(self, images: Sequence[bytes | np.ndarray]) -> list[Prediction | str]:
        """The task's prediction for each JPEG, PNG or array in [0, 1], or why it is refused."""
        if self.card.pixel_values.are_usual:
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                served = self.endpoints.signatures[DEFAULT](image_bytes=tf.constant(images))
                columns = {name: column.numpy() for name, column in served.items()}
                return [
                    self.task.prediction({k: v[row] for k, v in columns.items()}, _size(image))
                    for row, image in enumerate(images)
                ]
        return list(map(self._predict_one, images))

    def _predict_one(self, image: bytes | np.ndarray) -> Prediction | str:
        if isinstance(answer := self.answer(image), str):
            return answer
        served = {name: each.numpy() for name, each in self.task.serve(answer).items()}
        return self.task.prediction(served, _size(image))

    def answer(self, image: bytes | np.ndarray) -> tf.Tensor | str:
        """Decodes outside the model, since an older export guesses where it should refuse."""
        if isinstance(image, np.ndarray):
            pixels = with_channels(tf.constant(image), self.card.channels)
            if pixels.shape[2] != self.card.channels:
                return self.card.pixel_values.refusal()
            pixels = self.viewer.endpoint_scale.apply(pixels)
        else:
            try:
                pixels = self._decode(image)
            except tf.errors.InvalidArgumentError as error:
                return refusal_in(error)
        return getattr(self.endpoints, self.card.served_mode)(pixels[None])[0]

    @functools.cached_property
    def _decode(self) -> Callable[[bytes], tf.Tensor]:
        values, scale = self.card.pixel_values, self.viewer.endpoint_scale
        return tf.function(
            lambda content: decode_file(content, values, scale),
            [tf.TensorSpec([], tf.string)],
            autograph=False,
        )


def with_channels(images: tf.Tensor, channels: int) -> tf.Tensor:
    """Turns grey into colour, or colour into grey. Any other images stay as they are."""
    if {images.shape[-1], channels} != {1, 3}:
        return images
    return tf.image.rgb_to_grayscale(images) if channels == 1 else tf.image.grayscale_to_rgb(images)


def _size(image: bytes | np.ndarray) -> Sequence[int]:
    return Image.open(io.BytesIO(image)).size[::-1] if isinstance(image, bytes) else image.shape[:2]
