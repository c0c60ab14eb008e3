"""Starts a network from saved weights, and grows its head for classes that they lack."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import keras
import tensorflow as tf

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError, cause_of, listed
from pixelgate.training.models.probing import probe
from pixelgate.training.networks.building import build_network
from pixelgate.training.networks.network import Network
from pixelgate.training.networks.user_files import weights_file
from pixelgate.training.options import TrainOptions
from pixelgate.training.saved.model_card import ModelCard, find_model
from pixelgate.training.saved.model_files import local_copy
from pixelgate.training.tasks.base import Task
from pixelgate.training.tasks.with_classes import TaskWithClasses


def load(
    network: Network, options: TrainOptions, task: Task, crop_size: int, channels: int
) -> bool:
    """Says whether some classes were left with untrained outputs. The network must be built."""
    path = options.init_weights
    if not path:
        return False
    progress.say(f"  Starting from {path}")
    # A bare weights file does not name its classes.
    earlier = ModelCard.load(find_model(path)).classes if files.is_folder(path) else ()
    if not (earlier and isinstance(task, TaskWithClasses)) or list(earlier) == list(task.classes):
        _load_file(network.model, path)
        return False

    def built_for(classes: Sequence[str]) -> keras.Model:
        other = dataclasses.replace(task, classes=classes)
        model = build_network(options, other.head(), channels).model
        probe(model, other, crop_size, channels)
        return model

    trained = built_for(earlier)
    _load_file(trained, path)
    # The head is whatever changes its shape with the number of classes.
    unlike = built_for([*earlier, ""]) if len(earlier) == len(task.classes) else trained
    _copy_by_class(trained, network.model, unlike, earlier, task.classes)
    if new := [name for name in task.classes if name not in earlier]:
        progress.say(f"  The head grows for {listed(new)}")
    return bool(new)


def _copy_by_class(
    trained: keras.Model,
    model: keras.Model,
    unlike: keras.Model,
    earlier: Sequence[str],
    classes: Sequence[str],
) -> None:
    old_ids = {name: number for number, name in enumerate(earlier)}
    ids = {number: old_ids[name] for number, name in enumerate(classes) if name in old_ids}
    for source, target, other in zip(trained.weights, model.weights, unlike.weights, strict=True):
        values, fresh = source.numpy(), target.numpy().copy()
        axes = [axis for axis, size in enumerate(fresh.shape) if size != other.shape[axis]]
        if not axes:
            target.assign(values)
        elif len(axes) == 1 and fresh.shape[axes[0]] == len(classes):
            by_class, learnt = (each.swapaxes(0, axes[0]) for each in (fresh, values))
            by_class[list(ids)] = learnt[list(ids.values())]
            target.assign(fresh)
        else:
            raise DataError(
                f"The first weights are of other classes, and {target.path} depends on "
                "their number in a way that cannot be grown; train without --init-weights."
            )


def _load_file(model: keras.Model, path: str) -> None:
    """Loads a Keras weights file, or the weights of a model that pixelgate exported."""
    file = weights_file(path)
    try:
        with local_copy(file) as local:
            model.load_weights(local)
    except (tf.errors.ResourceExhaustedError, MemoryError):
        raise
    except Exception as error:  # HDF5, zip and Keras each raise their own.
        raise DataError(
            f"The weights {path} did not load ({cause_of(error)}); give a "
            ".weights.h5 or .keras file saved from the same architecture and number of outputs. "
            "After a change of network, train once without --init-weights."
        ) from None
