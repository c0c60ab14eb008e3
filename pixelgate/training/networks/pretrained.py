"""A KerasHub backbone with a new head."""

from __future__ import annotations

import os
from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from pixelgate.core import progress
from pixelgate.core.errors import DataError
from pixelgate.core.extras import require_module
from pixelgate.training.inputs.record_files import Normalization
from pixelgate.training.networks.layers import batch_norms
from pixelgate.training.tasks.base import Task

HEAD_FIT_IMAGES = 5000  # A larger dataset keeps its trained head, which has seen all of it.
_RIDGE = 0.5  # As a share of the mean of the features' sums of squares.


def build_pretrained(name: str, task: Task, channels: int) -> tuple[keras.Model, Normalization]:
    """The network, and the normalisation that its weights were trained with."""
    require_module("keras_hub", "--pretrained", "Install the extra pixelgate[pretrained].")
    import keras_hub

    preset = f"hf://{name}" if "/" in name and "://" not in name and not _is_path(name) else name
    try:
        backbone = keras_hub.models.Backbone.from_preset(preset)
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
        scale = np.broadcast_to(converter.scale or 1.0, 3)
        offset = np.broadcast_to(converter.offset or 0.0, 3)
    except Exception as error:  # Hubs, files and converters each raise their own.
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise DataError(
            f"The pretrained weights {name!r} did not load ({cause}); give a hub name such as "
            "timm/resnet18.a1_in1k, or a folder with an image model's config and weights."
        ) from None

    images = keras.Input((*backbone.inputs[0].shape[1:3], channels))
    as_rgb = [0, 0, 0] if channels < 3 else [0, 1, 2]
    colour = images if channels == 3 else keras.ops.take(images, as_rgb, -1)
    is_resnet = isinstance(backbone, keras_hub.models.ResNetBackbone)
    if is_resnet and list(backbone.stackwise_num_strides[1:][-2:]) == [2, 2]:
        features = _last_three_stages(backbone, colour)
    else:
        features = backbone(colour)
    if features.ndim == 4:
        pooling = keras.layers.GlobalAveragePooling2D(name="pool")
    else:  # A transformer's tokens.
        pooling = keras.layers.GlobalAveragePooling1D(name="pool")
    projection = keras.layers.Dense(task.output_count, name="head")
    network = keras.Model(images, task.head(features, pooling, projection))
    for norm in batch_norms(backbone):
        # Small batches of a small dataset would only spoil the statistics of a large one.
        norm.trainable = False
    # KerasHub computes pixel * scale + offset on pixels of 0 to 255.
    mean, deviation = -offset / (255 * scale), 1 / (255 * scale)
    colours = _colours_to_normalise_as(channels)
    return network, (mean[colours].tolist(), deviation[colours].tolist())


def _colours_to_normalise_as(channels: int) -> list[int]:
    """Grey goes as green. Channels after the third never reach the backbone, so any will do."""
    red, green, blue = range(3)
    return [green] * channels if channels < 3 else [red, green, blue, *[red] * (channels - 3)]


def _last_three_stages(resnet: keras.Model, images: keras.KerasTensor) -> keras.KerasTensor:
    """Stacks their feature maps, at the resolution of the last.

    The last stage is specialised to ImageNet; earlier ones still know colour and texture.
    """
    earlier = list(resnet.pyramid_outputs.values())[-3:-1]
    early, middle, last = keras.Model(resnet.input, [*earlier, resnet.output])(images)
    return keras.layers.Concatenate()(
        [
            last,
            keras.layers.AveragePooling2D(2, padding="same")(middle),
            keras.layers.AveragePooling2D(4, padding="same")(early),
        ]
    )


def _is_path(name: str) -> bool:
    return os.path.exists(name) or name.startswith(("/", ".", "~"))


def fit_head(
    network: keras.Model, task: Task, batches: Iterable[tuple[tf.Tensor, tf.Tensor]]
) -> None:
    """Sets the head to a ridge fit on the pooled features of these images."""
    head = network.get_layer("head")
    embed = tf.function(
        keras.Model(network.input, head.input), [tf.TensorSpec(network.input.shape)]
    )
    pairs = [(embed(images).numpy(), targets.numpy()) for images, targets in batches]
    features, targets = (np.concatenate(each) for each in zip(*pairs, strict=True))
    wanted = task.ridge_targets(targets)
    centre = features.mean(axis=0)
    centred = (features - centre).astype(float)
    gram = centred.T @ centred
    ridge = _RIDGE * np.trace(gram) / len(gram) + 1e-6
    kernel = np.linalg.solve(gram + ridge * np.eye(len(gram)), centred.T @ wanted)
    head.set_weights([kernel, wanted.mean(axis=0) - centre @ kernel])


def refit_head(
    network: keras.Model, task: Task, whole_images: Iterable[tuple[tf.Tensor, tf.Tensor]]
) -> None:
    """Suits the head to whole images, whose features differ from those of the training crops."""
    if network.get_layer("head").trainable:
        progress.say("  Fitting the head to whole images")
        fit_head(network, task, whole_images)
