"""The parts from which the built-in networks are made."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from pixelgate.training.networks.convolution import Conv2D, passing_through
from pixelgate.training.networks.network import storable

GELU_SLOPE = 1.702


@storable
class BatchNormalization(layers.BatchNormalization):
    """Keras's layer for channels that come last, run by TensorFlow's one kernel for it.

    Keras would widen every activation to float32 and pass over it several times. The class keeps
    its parent's name, under which files of weights list it.
    """

    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        learns = bool(training and self.trainable)
        gamma = self.gamma if self.scale else tf.ones_like(self.beta)
        known = (None, None) if learns else (self.moving_mean, self.moving_variance)
        outputs, *moments = tf.compat.v1.nn.fused_batch_norm(
            inputs, gamma, self.beta, *known, self.epsilon, is_training=learns
        )
        if learns:
            for moving, seen in zip((self.moving_mean, self.moving_variance), moments, strict=True):
                moving.assign(self.momentum * moving + (1 - self.momentum) * seen)
        return outputs


@storable
class ResizeLike(layers.Layer):
    """Brings a feature map to the height and width of another tensor."""

    def call(self, features: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.image.resize(features, tf.shape(other)[1:3]), self.compute_dtype)


def convolve(
    x: keras.KerasTensor, width: int, name: str, size: int = 3, stride: int = 1
) -> keras.KerasTensor:
    can_pass_through = (size, stride) == (3, 1) and width >= x.shape[-1]
    first_kernel = passing_through if can_pass_through else "glorot_uniform"
    return Conv2D(
        width, size, stride, "same", use_bias=False, kernel_initializer=first_kernel,
        name=f"{name}_conv",
    )(x)  # fmt: skip


def normalise(x: keras.KerasTensor, name: str) -> keras.KerasTensor:
    return BatchNormalization(momentum=0.7, scale=False, name=f"{name}_norm")(x)


def activate(x: keras.KerasTensor, name: str, smooth: bool = False) -> keras.KerasTensor:
    if smooth:
        return layers.Activation(quick_gelu, name=f"{name}_gelu")(normalise(x, name))
    return layers.ReLU(name=f"{name}_relu")(normalise(x, name))


@storable
def quick_gelu(x: tf.Tensor) -> tf.Tensor:
    """The approximation that was published with GELU."""
    return x * tf.sigmoid(GELU_SLOPE * x)


def with_residual(x: keras.KerasTensor, name: str, smooth: bool = False) -> keras.KerasTensor:
    residual = activate(convolve(x, x.shape[-1], f"{name}_b"), f"{name}_b", smooth)
    return layers.Add(name=f"{name}_add")([x, residual])


def with_one_kernel_norms(model: keras.Model) -> keras.Model:
    """The same functional model, with the batch norm above in place of Keras's."""

    def exchanged(layer: keras.Layer) -> keras.Layer:
        if not isinstance(layer, layers.BatchNormalization):
            return layer
        norm = BatchNormalization.from_config(layer.get_config())
        norm.build(layer.input.shape)
        norm.set_weights(layer.get_weights())
        return norm

    return keras.models.clone_model(model, clone_function=exchanged)
