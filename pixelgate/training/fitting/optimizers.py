"""How gradients become updates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import keras
import tensorflow as tf

from pixelgate.training.networks.building import Network

# Chosen on 5,000 held-out CIFAR-10 training images, at this batch size.
_REFERENCE_BATCH = 256
_FILTER_RATE, _HEAD_RATE = 0.08, 0.5
_FILTER_MOMENTUM = 0.6
_WARM_UP = 0.2

_ADAM_RATES = {"pretrained": 1e-4, "custom": 1e-3}
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # The coefficients published with Muon.


class Optimizer(Protocol):
    @property
    def variables(self) -> Sequence[Any]: ...

    def apply(self, gradients: Sequence[tf.Tensor]) -> Any: ...


def make_optimizer(network: Network, rate: float | None, batch_size: int, steps: int) -> Optimizer:
    weights = network.model.trainable_variables
    if network.kind == "convnet":
        scale = rate / _FILTER_RATE if rate else (batch_size / _REFERENCE_BATCH) ** 0.5
        return _Muon(weights, scale, steps)
    adam = keras.optimizers.AdamW(
        _Triangle(rate or _ADAM_RATES[network.kind], steps), weight_decay=0.01
    )
    adam.build(weights)
    return adam


class _Triangle(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, peak: float, steps: int) -> None:
        self._peak, self._steps = peak, steps

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        done = tf.cast(step, tf.float32) / self._steps
        return self._peak * tf.minimum(
            0.1 + 0.9 * done / _WARM_UP, 0.01 + (1 - done) / (1 - _WARM_UP)
        )


class _Muon:
    """Orthogonalised updates for convolution filters, and SGD for all else.

    After three epochs of CIFAR-10 it leads SGD alone by two points. Filters are held at a fixed
    length, which suits only a network with batch norm after each.

    `keras.optimizers.Muon` cannot stand in: as of Keras 3.12 it hands every four-dimensional
    weight, and so every filter, to AdamW.
    """

    def __init__(self, weights: Sequence[Any], scale: float, steps: int) -> None:
        self._weights, self._steps, self._rate = weights, steps, _FILTER_RATE * scale
        self._momenta = {
            position: tf.Variable(tf.zeros(weight.shape))
            for position, weight in enumerate(weights)
            if len(weight.shape) == 4
        }
        self._step = tf.Variable(0.0)
        self._sgd = keras.optimizers.SGD(
            _Triangle(_HEAD_RATE * scale, steps), 0.85, nesterov=True, weight_decay=0.002
        )
        self._others = [
            position for position in range(len(weights)) if position not in self._momenta
        ]
        self._sgd.build([weights[position] for position in self._others])

    @property
    def variables(self) -> Sequence[Any]:
        return [self._step, *self._momenta.values(), *self._sgd.variables]

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        rate = self._rate * (1 - self._step / self._steps)
        for position, momentum in self._momenta.items():
            weight, gradient = self._weights[position], gradients[position]
            momentum.assign(_FILTER_MOMENTUM * momentum + gradient)
            direction = _orthogonalised(gradient + _FILTER_MOMENTUM * momentum)
            weight.assign(weight * weight.shape[-1] ** 0.5 / tf.norm(weight) - rate * direction)
        if self._others:
            self._sgd.apply([gradients[position] for position in self._others])
        self._step.assign_add(1)


def _orthogonalised(update: tf.Tensor) -> tf.Tensor:
    """Pushes the singular values of a filter bank's update towards 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = tf.reshape(update, [-1, update.shape[-1]])
    matrix /= tf.norm(matrix) + 1e-7
    for _ in range(3):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        matrix = linear * matrix + matrix @ (cubic * gram + quintic * gram @ gram)
    return tf.reshape(matrix, update.shape)
