"""Keeps a network's layers and weights in its SavedModel, and makes it a Keras model again."""

from __future__ import annotations

import contextlib

import keras

from pixelgate.core import files
from pixelgate.core.errors import DataError, PixelgateError
from pixelgate.training.networks.building import build_network
from pixelgate.training.networks.probing import Logits, probe
from pixelgate.training.options import NETWORKS, TrainOptions
from pixelgate.training.saved.model_card import LAYERS_FILE, WEIGHTS_FILE, ModelCard
from pixelgate.training.saved.model_files import local_copy
from pixelgate.training.tasks.base import Task


def save_network(model: keras.Model, folder: str) -> None:
    model.save_weights(files.join(folder, WEIGHTS_FILE))
    # A user's own layers may have no config, and may fail to give one in any way.
    with contextlib.suppress(Exception):
        files.write(files.join(folder, LAYERS_FILE), model.to_json())


def load_network(folder: str, card: ModelCard, task: Task) -> Logits:
    """Builds it as training did, where its layers are not stored or are the user's own."""
    model = _from_layers(folder) or _built_again(folder, card, task)
    logits = probe(model, task, card.recipe.crop_size, card.channels)
    try:
        with local_copy(files.join(folder, WEIGHTS_FILE)) as weights:
            model.load_weights(weights)
    except Exception as error:  # HDF5 and Keras each raise their own.
        cause = " ".join(str(error).split())[:300]
        raise not_rebuilt(folder, f"its weights do not fit {card.network!r} ({cause})") from None
    return logits


def not_rebuilt(folder: str, cause: str) -> DataError:
    return DataError(
        f"The model {folder} cannot be rebuilt in Keras: {cause.rstrip('.')}. Restore the code or "
        "the weights that it was trained with. It still loads with tf.saved_model.load, and "
        "exports to TFLite and ONNX."
    )


def _from_layers(folder: str) -> keras.Model | None:
    with contextlib.suppress(Exception):  # Keras has no error of its own for an unknown layer.
        return keras.models.model_from_json(files.read(files.join(folder, LAYERS_FILE)))
    return None


def _built_again(folder: str, card: ModelCard, task: Task) -> keras.Model:
    try:
        return build_network(_options_naming(card.network), task, card.channels).model
    except PixelgateError as error:
        raise not_rebuilt(folder, str(error)) from None


def _options_naming(network: str) -> TrainOptions:
    """A card has one field for the three flags that name a network."""
    if network in NETWORKS:
        return TrainOptions(network=network)
    is_function = "/" not in network and any(mark in network for mark in ":.")
    if is_function and not files.is_folder(network):
        return TrainOptions(model_fn=network)
    return TrainOptions(pretrained=network)
