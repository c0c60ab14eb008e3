"""Fits the head of a pretrained network to pooled features, which are computed once."""

from __future__ import annotations

from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core import progress
from pixelgate.core.threads import map_in_threads
from pixelgate.training.fitting.loop import TensorBatch
from pixelgate.training.networks.network import HEAD
from pixelgate.training.tasks.base import Task

Rows = tuple[np.ndarray, np.ndarray]  # Each image's features, and its target.

RIDGE_IMAGES = 5000
_BATCHES_AT_ONCE = 2  # Whole photos come singly, and one alone leaves cores idle.
_RIDGE = 0.5  # As a share of the mean of the features' sums of squares.


def pooled_features(model: keras.Model) -> tf.types.experimental.PolymorphicFunction:
    """A function from a batch of images to what the model's head is given, in float32."""
    trunk = keras.Model(model.input, model.get_layer(HEAD).input)
    return tf.function(
        lambda images: tf.cast(trunk(images), tf.float32), [tf.TensorSpec(model.input.shape)]
    )


class LinearProbe:
    """The last layer of a model, and the layers that make its input."""

    def __init__(self, model: keras.Model, task: Task) -> None:
        self._task = task
        self._layer = model.get_layer(HEAD)
        self._features_of = pooled_features(model)
        self.model = keras.Model(self._layer.input, model.output)

    @property
    def is_trainable(self) -> bool:
        return self._layer.trainable

    def rows(self, batches: Iterable[TensorBatch]) -> Rows:
        features_of = self._features_of.get_concrete_function()

        def pair(batch: TensorBatch) -> Rows:
            return features_of(batch[0]).numpy(), batch[1].numpy()

        pairs = []
        for each in map_in_threads(pair, batches, _BATCHES_AT_ONCE):
            pairs.append(each)
            progress.advance(len(each[1]))
        features, targets = map(np.concatenate, zip(*pairs, strict=True))
        return features, targets

    def fit_ridge(self, rows: Rows) -> None:
        features, targets = (each[:RIDGE_IMAGES] for each in rows)
        wanted, weights = self._task.ridge_problem(targets)
        centre = np.average(features, axis=0, weights=weights)
        centred = (features - centre).astype(float)
        weighted = centred.T * weights
        gram = weighted @ centred
        ridge = _RIDGE * np.trace(gram) / len(gram) + 1e-6
        kernel = np.linalg.solve(gram + ridge * np.eye(len(gram)), weighted @ wanted)
        bias = np.average(wanted, axis=0, weights=weights) - centre @ kernel
        self._layer.set_weights([kernel, bias])


def shuffled(rows: Rows, batch_size: int, seed: int) -> tf.data.Dataset:
    """Full batches without end."""
    each = tf.data.Dataset.from_tensor_slices(rows).shuffle(len(rows[0]), seed)
    return each.repeat().batch(batch_size, drop_remainder=True)
