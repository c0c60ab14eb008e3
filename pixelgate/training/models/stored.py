"""Keeps a network's layers and weights in its SavedModel, and makes it a Keras model again."""

from __future__ import annotations

import contextlib
import importlib
import json
from typing import Any

import keras

from pixelgate.core import files
from pixelgate.core.errors import DataError, PixelgateError, cause_of
from pixelgate.core.escaping import shell_flag
from pixelgate.core.options import flag
from pixelgate.training.models.probing import Logits, probe
from pixelgate.training.networks.building import build_network
from pixelgate.training.options import NETWORKS, TrainOptions
from pixelgate.training.saved.model_card import LAYERS_FILE, OWN_NETWORK, WEIGHTS_FILE, ModelCard
from pixelgate.training.saved.model_files import local_copy
from pixelgate.training.tasks.base import Task

_PACKAGES = ("keras", "keras_hub")
_FUNCTION_MODULES = ("keras.activations", "keras.ops")
_PLAIN_DATA = (
    "__bytes__", "__ellipsis__", "__keras_tensor__", "__numpy__", "__slice__", "__tensor__",
    "__tuple__",
)  # fmt: skip
_LOADERS = ("TFSMLayer", "TorchModuleWrapper")  # They open a file or a pickle that they name.


def save_network(model: keras.Model, folder: str) -> None:
    model.save_weights(files.join(folder, WEIGHTS_FILE))
    # A user's own layers may have no config, and may fail to give one in any way.
    with contextlib.suppress(Exception):
        # Any others would never be read, and a lambda's bytecode holds the path of its file.
        if _are_inert(json.loads(layers := model.to_json())):
            files.write(files.join(folder, LAYERS_FILE), layers)


def load_network(folder: str, card: ModelCard, task: Task, named: TrainOptions) -> Logits:
    """A saved network, from the function or model that the user `named`, or its stored layers.

    A model may come from anyone, so nothing that only its own files name is imported or fetched.
    """
    is_named = named.model_fn or named.backbone
    model = None if is_named else _from_layers(folder)
    if model is None:
        model = _built_again(folder, named if is_named else _built_in(folder, card), card, task)
    logits = probe(model, task, card.recipe.crop_size, card.channels)
    try:
        with local_copy(files.join(folder, WEIGHTS_FILE)) as weights:
            model.load_weights(weights)
    except Exception as error:  # HDF5 and Keras each raise their own.
        cause = cause_of(error)
        raise not_rebuilt(folder, f"its weights do not fit the network ({cause})") from None
    return logits


def not_rebuilt(folder: str, cause: str) -> DataError:
    return DataError(
        f"The model {folder} cannot be rebuilt in Keras: {cause.rstrip('.')}. Restore the code or "
        "the weights that it was trained with. It still loads with tf.saved_model.load, and "
        "exports to TFLite and ONNX."
    )


def _from_layers(folder: str) -> keras.Model | None:
    with contextlib.suppress(Exception):  # Keras has no error of its own for an unknown layer.
        layers = files.read(files.join(folder, LAYERS_FILE))
        return keras.models.model_from_json(layers) if _are_inert(json.loads(layers)) else None
    return None


def _built_again(folder: str, options: TrainOptions, card: ModelCard, task: Task) -> keras.Model:
    try:
        return build_network(options, task.head(), card.channels).model
    except PixelgateError as error:
        raise not_rebuilt(folder, str(error)) from None


def _built_in(folder: str, card: ModelCard) -> TrainOptions:
    if card.network in NETWORKS:
        return TrainOptions(network=card.network)
    if card.network == OWN_NETWORK:
        raise DataError(
            f"The model {folder} has layers of your own. Name a function that builds it: give "
            "`export` --model-fn, or `load_model` the argument model_fn. TFLite and ONNX need none."
        )
    keyword = card.network_option
    naming = shell_flag(flag(keyword), card.network)
    raise DataError(
        f"The model {folder} cannot be rebuilt in Keras from its stored layers, and its card names "
        f"{card.network!r}, which is loaded only if you name it too. If you trust it, give "
        f"`export` {naming}, or `load_model` the argument {keyword}. TFLite and ONNX need neither."
    )


def _are_inert(config: Any) -> bool:
    """Whether a config runs no code. Keras's own check varies, and can be switched off."""
    if isinstance(config, list):
        return all(map(_are_inert, config))
    if not isinstance(config, dict):
        return True
    is_allowed = (
        "class_name" not in config or config["class_name"] in _PLAIN_DATA or _is_known(config)
    )
    return is_allowed and all(map(_are_inert, config.values()))


def _is_known(entry: dict[str, Any]) -> bool:
    """Whether it is a building block of Keras, or one that this process has itself registered."""
    name, module = entry["class_name"], entry.get("module")
    if "module" not in entry or name.startswith("__") or name in _LOADERS:
        return False  # Keras reads an entry with no module as a legacy one, which may be bytecode.
    if name == "function":
        name = entry["config"]
        module = "keras.activations" if module == "builtins" else module
        return keras.saving.get_registered_object(name) is not None or (
            module in _FUNCTION_MODULES and hasattr(importlib.import_module(module), name)
        )
    if keras.saving.get_registered_object(entry.get("registered_name")) is not None:
        return True
    if not module or module.partition(".")[0] not in _PACKAGES:
        return False
    return hasattr(getattr(importlib.import_module(module), name, None), "from_config")
