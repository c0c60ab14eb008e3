"""A pretrained backbone with a new head."""

from __future__ import annotations

import dataclasses

import keras
from keras import layers

from pixelgate.core.errors import require
from pixelgate.training.networks.blocks import with_one_kernel_norms
from pixelgate.training.networks.layers import batch_norms, with_trainable_weights
from pixelgate.training.networks.mask_network import decode
from pixelgate.training.networks.network import HEAD, Network
from pixelgate.training.networks.presets import load_preset
from pixelgate.training.networks.transformer import Transformer
from pixelgate.training.options import TrainOptions
from pixelgate.training.tasks.base import Task

_CONVOLUTION_RATE, _TRANSFORMER_RATE, _HEAD_RATE, _MASK_RATE = 1e-4, 2e-5, 3e-4, 2e-3
_DECODED_LEVELS = ("P2", "P3", "P4")  # A quarter, an eighth and a sixteenth of the image's size.


def build_pretrained(name: str, options: TrainOptions, task: Task, channels: int) -> Network:
    backbone, (mean, deviation), family = load_preset(name)
    size = (None, None) if family else backbone.inputs[0].shape[1:3]
    images = keras.Input((*size, channels))
    as_rgb = [0, 0, 0] if channels < 3 else [0, 1, 2]
    colour = images if channels == 3 else keras.ops.take(images, as_rgb, -1)
    only_head_is_chosen = set(options.train_only) == {HEAD}
    if family:
        thaws = bool(options.train_only) and not only_head_is_chosen
        network = _on_transformer(Transformer.of(backbone, family), images, colour, task, thaws)
    elif task.habits.per_pixel:
        network = _for_masks(backbone, images, colour, task)
    else:
        network = _pooled(backbone, images, colour, task, only_head_is_chosen)
    colours = _colours_to_normalise_as(channels)
    normalization = mean[colours].tolist(), deviation[colours].tolist()
    return dataclasses.replace(network, normalization=normalization)


def _on_transformer(
    transformer: Transformer,
    images: keras.KerasTensor,
    colour: keras.KerasTensor,
    task: Task,
    thaws: bool,
) -> Network:
    """Its features are good as they are, so it stays frozen unless the user `thaws` it."""
    class_token, patches = transformer(colour)
    if task.habits.per_pixel:
        outputs, rate = decode([patches], images, task.output_count), _MASK_RATE
    else:
        pooled = layers.Concatenate()([class_token, layers.GlobalAveragePooling2D()(patches)])
        outputs, rate = layers.Dense(task.output_count, name=HEAD)(pooled), _HEAD_RATE
    return Network(
        keras.Model(images, outputs),
        _TRANSFORMER_RATE if thaws else rate,
        frozen=(transformer, *with_trainable_weights(transformer)),
        own_crop=transformer.own_crop,
        head_only=not thaws and not task.habits.per_pixel,
    )


def _for_masks(
    backbone: keras.Model, images: keras.KerasTensor, colour: keras.KerasTensor, task: Task
) -> Network:
    """Leaves out the last stage, which holds most of the weights and sees more than a crop."""
    levels = getattr(backbone, "pyramid_outputs", {})
    require(
        levels.keys() >= set(_DECODED_LEVELS),
        f"{type(backbone).__name__} gives no pyramid of feature maps, which masks need; use a "
        "ResNet such as timm/resnet18.a1_in1k, or DINOv2.",
    )
    maps = [levels[each] for each in _DECODED_LEVELS]
    trunk = with_one_kernel_norms(keras.Model(backbone.input, maps))
    # The first stage knows only edges and colours, and its maps are the largest to go back through.
    first_stage = with_trainable_weights(keras.Model(trunk.inputs[0], trunk.outputs[0]))
    model = keras.Model(images, decode(trunk(colour), images, task.output_count))
    return Network(model, _MASK_RATE, frozen=tuple(first_stage))


def _pooled(
    backbone: keras.Model,
    images: keras.KerasTensor,
    colour: keras.KerasTensor,
    task: Task,
    head_only: bool,
) -> Network:
    import keras_hub

    is_resnet = isinstance(backbone, keras_hub.models.ResNetBackbone)
    if is_resnet and list(backbone.stackwise_num_strides[1:][-2:]) == [2, 2]:
        features = _last_three_stages(backbone, colour)
    else:
        features = backbone(colour)
    are_tokens = features.ndim == 3
    pooling = layers.GlobalAveragePooling1D if are_tokens else layers.GlobalAveragePooling2D
    outputs = layers.Dense(task.output_count, name=HEAD)(pooling(name="pool")(features))
    model = keras.Model(images, outputs)
    for norm in batch_norms(backbone):
        # Small batches of a small dataset would only spoil the statistics of a large one.
        norm.trainable = False
    candidates = with_trainable_weights(model)
    early = candidates[: 3 * len(candidates) // 4]  # A small dataset would spoil these too.
    rate = _HEAD_RATE if head_only else _CONVOLUTION_RATE
    return Network(model, rate, frozen=tuple(early), head_only=head_only)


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
    return layers.Concatenate()(
        [
            last,
            layers.AveragePooling2D(2, padding="same")(middle),
            layers.AveragePooling2D(4, padding="same")(early),
        ]
    )
