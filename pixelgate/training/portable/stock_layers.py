"""Puts layers of Keras and KerasHub in place of pixelgate's own, with the same results."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from pixelgate.training.networks import blocks, convolution
from pixelgate.training.networks.layers import all_layers
from pixelgate.training.networks.transformer import Transformer
from pixelgate.training.portable.view import View

# Ours differ from these only in how fast they train.
_PARENTS = {convolution.Conv2D: layers.Conv2D, blocks.BatchNormalization: layers.BatchNormalization}


def with_stock_layers(network: keras.Model, view: View) -> keras.Model:
    if not any(map(_is_ours, all_layers(network))):
        return network
    sizes = _resized_sizes(network, view.sample())

    def call(layer: Any, *inputs: Any, **keywords: Any) -> Any:
        if isinstance(layer, Transformer):
            return _transformer(layer, *inputs)
        if isinstance(layer, blocks.ResizeLike):
            before, after = sizes[layer.name]
            if view.side:
                return layers.Resizing(*after)(inputs[0])
            return layers.UpSampling2D(after[0] // before[0], interpolation="bilinear")(inputs[0])
        if _is_quick_gelu(layer):
            gate = keras.ops.sigmoid(blocks.GELU_SLOPE * inputs[0])
            return layers.Multiply(name=layer.name)([inputs[0], gate])
        return layer(*inputs, **keywords)

    images = keras.Input(list(view.input_spec.shape[1:]))
    return keras.models.clone_model(network, images, _as_parent, call_function=call)


def _is_ours(layer: keras.Layer) -> bool:
    return isinstance(layer, (*_PARENTS, Transformer, blocks.ResizeLike))


def _is_quick_gelu(layer: Any) -> bool:
    return isinstance(layer, layers.Activation) and layer.activation is blocks.quick_gelu


def _as_parent(layer: Any) -> Any:
    if isinstance(layer, keras.Model) and any(map(_is_ours, all_layers(layer))):
        return keras.models.clone_model(layer, clone_function=_as_parent)
    if type(layer) not in _PARENTS:
        return layer
    config = layer.get_config()
    config.pop("kernel_initializer", None)
    stock = _PARENTS[type(layer)].from_config(config)
    stock.build_from_config(layer.get_build_config())
    stock.set_weights(layer.get_weights())
    return stock


def _resized_sizes(network: keras.Model, images: np.ndarray) -> dict[str, list[tuple[int, ...]]]:
    """The height and width before and after each ResizeLike, by its name."""
    resizing = [each for each in network.layers if isinstance(each, blocks.ResizeLike)]
    if not resizing:
        return {}
    maps = keras.Model(network.inputs[0], {each.name: list(each.input) for each in resizing})(
        images
    )
    return {name: [tuple(each.shape[1:3]) for each in pair] for name, pair in maps.items()}


def _transformer(
    transformer: Transformer, images: keras.KerasTensor
) -> tuple[keras.KerasTensor, keras.KerasTensor]:
    """For images of one size, at which the class token and the places are one fixed table."""
    import keras_hub

    grid, width = transformer.grid_for(tf.constant(images.shape[1:3])).numpy(), transformer.width
    stretched = layers.Resizing(*(grid * transformer.patch_size).tolist())(images)
    patches = layers.Reshape((-1, width))(transformer.patching(stretched))
    tokens = layers.ZeroPadding1D((1, 0))(patches)
    table = [
        np.reshape(each, (-1, width))
        for each in (transformer.class_token, transformer.places_in(grid))
    ]
    places = keras_hub.layers.PositionEmbedding(tokens.shape[1])
    tokens = tokens + places(tokens)
    places.set_weights([np.concatenate(table)])
    for block in transformer.blocks:
        tokens = _vit_block(block, tokens) if hasattr(block, "key_dim") else block(tokens)
    return tokens[:, 0], layers.Reshape((*grid.tolist(), width))(tokens[:, 1:])


def _vit_block(block: Any, tokens: keras.KerasTensor) -> keras.KerasTensor:
    """KerasHub cannot load such a block from a file, but it can load the layers inside."""
    normalised = block.layer_norm_1(tokens)
    tokens = tokens + block.mha(normalised, normalised)
    return tokens + block.mlp.dense_2(block.mlp.dense_1(block.layer_norm_2(tokens)))
