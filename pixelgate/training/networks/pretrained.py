"""A backbone from KerasHub, with the normalisation that it was trained with, and a new head."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import safetensors.numpy

from pixelgate.core import files
from pixelgate.core.errors import DataError, cause_of
from pixelgate.training.networks import hub
from pixelgate.training.networks.heads.base import Head
from pixelgate.training.networks.layers import with_trainable_weights
from pixelgate.training.networks.network import HEAD, Fitting, Network
from pixelgate.training.networks.transformer import Transformer
from pixelgate.training.options import TrainOptions

_Moments = tuple[np.ndarray, np.ndarray]  # The mean and deviation of red, green and blue in [0, 1].

_TRANSFORMER_RATE = 2e-5
_TRANSFORMERS = ("dinov2", "vit")  # As `model_type` in a Transformers config.
# What KerasHub converts, less DenseNet, whose features then differ from timm's by up to a half.
_TIMM = re.compile(
    r"resnet(18|26|34|50|101|152)|resnetv2_(50|101|152)|vgg(11|13|16|19)"
    r"|efficientnet_(b[0-5]|lite0|e[lms])|mobilenetv3_(small_050|small_100|large_100)"
    r"|csp(darknet53|resnet50|resnext50)|darknet53"
)
_WHAT_LOADS = (
    "These load: DINOv2 and ViT in the Transformers format; KerasHub's own image backbones; and "
    "timm's resnet18, 26, 34, 50, 101 and 152, resnetv2_50, 101 and 152, efficientnet_b0 to b5, "
    "lite0, es, em and el, mobilenetv3_small_050, small_100 and large_100, vgg11, 13, 16 and 19, "
    "darknet53, cspdarknet53, cspresnet50 and cspresnext50."
)
_WEIGHTS = "model.safetensors"


def build_pretrained(name: str, options: TrainOptions, head: Head, channels: int) -> Network:
    backbone, (mean, deviation), family, revision = load_preset(name)
    size = (None, None) if family else backbone.inputs[0].shape[1:3]
    images = keras.Input((*size, channels))
    as_rgb = [0, 0, 0] if channels < 3 else [0, 1, 2]
    colour = images if channels == 3 else keras.ops.take(images, as_rgb, -1)
    only_head_is_chosen = set(options.train_only) == {HEAD}
    if family:
        thaws = bool(options.train_only) and not only_head_is_chosen
        network = _on_transformer(Transformer.of(backbone, family), images, colour, head, thaws)
    else:
        network = head.on_backbone(backbone, images, colour, only_head_is_chosen)
    colours = _colours_to_normalise_as(channels)
    normalization = mean[colours].tolist(), deviation[colours].tolist()
    return dataclasses.replace(network, normalization=normalization, revision=revision)


def _on_transformer(
    transformer: Transformer,
    images: keras.KerasTensor,
    colour: keras.KerasTensor,
    head: Head,
    thaws: bool,
) -> Network:
    """A network on a transformer, which stays frozen unless the user `thaws` it."""
    network = dataclasses.replace(
        head.on_tokens(images, *transformer(colour)),
        frozen=(transformer, *with_trainable_weights(transformer)),
        own_crop=transformer.own_crop,
    )
    if not thaws:
        return network
    fitting = Fitting.FINE_TUNED if network.fitting is Fitting.HEAD_ALONE else network.fitting
    return dataclasses.replace(network, adam_rate=_TRANSFORMER_RATE, fitting=fitting)


def _colours_to_normalise_as(channels: int) -> list[int]:
    """Each channel's colour. Grey goes as green, and later channels never reach the backbone."""
    red, green, blue = range(3)
    return [green] * channels if channels < 3 else [red, green, blue, *[red] * (channels - 3)]


class _Preset(NamedTuple):
    backbone: keras.Model
    moments: _Moments
    transformer: str | None  # Its family, if it is one.
    revision: str | None  # The hub's commit, if it came from there.


def load_preset(name: str) -> _Preset:
    """Loads a pretrained model by its name on the hub or in KerasHub, or from a folder."""
    import keras_hub

    repository = hub.repository_of(name)
    place = hub.fetch(repository) if repository else name
    revision = os.path.basename(place) if repository else None
    try:
        family = _transformers_family(name, place)
        with _as_keras_hub_reads(place, family) as readable:
            backbone = keras_hub.models.Backbone.from_preset(readable)
        if family:
            moments = _stated_moments(_json(place, "preprocessor_config.json"))
            return _Preset(backbone, moments, family, revision)
        converter = keras_hub.layers.ImageConverter.from_preset(place)
        # KerasHub computes pixel * scale + offset on pixels of 0 to 255.
        scale = 255 * np.broadcast_to(converter.scale or 1.0, 3)
        moments = -np.broadcast_to(converter.offset or 0.0, 3) / scale, 1 / scale
        return _Preset(backbone, moments, None, revision)
    except DataError:
        raise
    except Exception as error:  # Files and converters each raise their own.
        cause = cause_of(error, first_line=True)
        raise DataError(
            f"The pretrained weights {name!r} did not load ({cause}). Give a hub name such as "
            "facebook/dinov2-small, or a folder with a model's configs and safetensors."
        ) from None


def _transformers_family(name: str, place: str) -> str | None:
    """Refuses a model of Transformers or timm that cannot be built, or would be built wrongly."""
    config = _json(place, "config.json") if os.path.isdir(place) else {}
    family, architecture = config.get("model_type"), config.get("architecture")
    if family not in (None, *_TRANSFORMERS):
        kind = f"a Transformers model of the type {family!r}"
    elif architecture and not _TIMM.fullmatch(architecture):
        kind = f"timm's {architecture}"
    else:
        return family
    raise DataError(f"{name!r} is {kind}, which pixelgate cannot build. {_WHAT_LOADS}")


@contextlib.contextmanager
def _as_keras_hub_reads(place: str, family: str | None) -> Iterator[str]:
    """Yields a folder for KerasHub, which knows a ViT's weights only by a classifier's names."""
    weights = os.path.join(place, _WEIGHTS)
    is_one_vit_file = family == "vit" and os.path.isfile(weights)
    names = safetensors.safe_open(weights, "np").keys() if is_one_vit_file else ()
    if "embeddings.cls_token" not in names:
        yield place
        return
    with tempfile.TemporaryDirectory() as renamed:
        shutil.copy(os.path.join(place, "config.json"), renamed)
        tensors = {f"vit.{x}": each for x, each in safetensors.numpy.load_file(weights).items()}
        safetensors.numpy.save_file(tensors, os.path.join(renamed, _WEIGHTS))
        yield renamed


def _stated_moments(preprocessor: dict[str, Any]) -> _Moments:
    mean, deviation = np.zeros(3), np.ones(3)
    if preprocessor.get("do_normalize", True):
        mean, deviation = mean + preprocessor["image_mean"], deviation * preprocessor["image_std"]
    rescales = preprocessor.get("do_rescale", True)
    white = 255 * (preprocessor.get("rescale_factor", 1 / 255) if rescales else 1)
    return mean / white, deviation / white


def _json(folder: str, name: str) -> dict[str, Any]:
    return json.loads(files.read(files.join(folder, name)))
