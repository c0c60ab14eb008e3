"""Loads pretrained weights through KerasHub, with the normalisation that they were trained with."""

from __future__ import annotations

import json
import os
from typing import Any

import keras
import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.core.extras import require_module

Moments = tuple[np.ndarray, np.ndarray]  # The mean and deviation of red, green and blue in [0, 1].

TRANSFORMERS = ("dinov2", "vit")  # As `model_type` in a Transformers config.
_FAMILIES = (
    "timm's ResNet, DenseNet, EfficientNet, MobileNet, CSPNet and VGG; DINOv2 and ViT in the "
    "Transformers format; and KerasHub's own image backbones"
)


def load_preset(name: str) -> tuple[keras.Model, Moments, str | None]:
    """The backbone, its moments, and which of TRANSFORMERS it is, if any."""
    require_module("keras_hub", "--pretrained", "Install the extra pixelgate[pretrained].")
    import keras_hub

    preset = f"hf://{name}" if "/" in name and "://" not in name and not _is_path(name) else name
    try:
        family = _transformers_family(name, preset)
        backbone = keras_hub.models.Backbone.from_preset(preset)
        if family:
            return backbone, _stated_moments(_json(preset, "preprocessor_config.json")), family
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
        # KerasHub computes pixel * scale + offset on pixels of 0 to 255.
        scale = 255 * np.broadcast_to(converter.scale or 1.0, 3)
        return backbone, (-np.broadcast_to(converter.offset or 0.0, 3) / scale, 1 / scale), None
    except DataError:
        raise
    except Exception as error:  # Hubs, files and converters each raise their own.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise DataError(
            f"The pretrained weights {name!r} did not load ({cause}). Give a hub name such as "
            "facebook/dinov2-small, or a folder with a model's configs and safetensors. These "
            f"families load: {_FAMILIES}."
        ) from None


def _transformers_family(name: str, preset: str) -> str | None:
    if not preset.startswith("hf://") and not os.path.isdir(preset):
        return None  # One of KerasHub's own.
    family = _json(preset, "config.json").get("model_type")
    if family not in (None, *TRANSFORMERS):
        raise DataError(
            f"{name!r} is a Transformers model of the type {family!r}, which pixelgate cannot "
            f"build. These families load: {_FAMILIES}."
        )
    return family


def _stated_moments(preprocessor: dict[str, Any]) -> Moments:
    mean, deviation = np.zeros(3), np.ones(3)
    if preprocessor.get("do_normalize", True):
        mean, deviation = mean + preprocessor["image_mean"], deviation * preprocessor["image_std"]
    rescales = preprocessor.get("do_rescale", True)
    white = 255 * (preprocessor.get("rescale_factor", 1 / 255) if rescales else 1)
    return mean / white, deviation / white


def _json(preset: str, name: str) -> dict[str, Any]:
    if not preset.startswith("hf://"):
        return json.loads(files.read(files.join(preset, name)))
    import huggingface_hub

    return json.loads(
        files.read(huggingface_hub.hf_hub_download(preset.removeprefix("hf://"), name))
    )


def _is_path(name: str) -> bool:
    return os.path.exists(name) or name.startswith(("/", ".", "~"))
