"""What a user may say about training. Whatever is left at None follows from the data."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence

from pixelgate.core.errors import require

NETWORKS = ("small", "large", "xlarge")
PRECISIONS = ("auto", "float32", "bfloat16", "float16")
MODES = ("center_crop", "ten_crop", "dense")
NORMALIZATIONS = ("dataset", "unit", "centered")
EXPORT_FORMATS = ("keras", "tflite", "onnx")  # Each is also the suffix of its files.
MIN_CROP_SIZE = 9  # The built-in network pools this down to one position.
EVAL_BATCH_SIZE = 128
LATEST = "latest"  # In place of a model's path, the one that is being served.


def means_live_model(name: object) -> bool:
    """A file or folder that is really called so keeps its meaning."""
    return name == LATEST and not os.path.exists(LATEST)


def as_names(names: Sequence[str]) -> tuple[str, ...]:
    """A flag that may be repeated takes a single string from Python, too."""
    return (names,) if isinstance(names, str) else tuple(names)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """Each field is the `train` flag of the same name; docs/training.md describes them."""

    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    crop_size: int | None = None
    short_side: int | None = None  # 0 keeps every image at its own size.
    scale_jitter: float | None = None
    flip: bool | None = None
    normalization: str | None = None
    seed: int = 0
    network: str | None = None
    pretrained: str | None = None
    model_fn: str | None = None
    init_weights: str | None = None
    train_only: Sequence[str] = ()
    precision: str = "auto"
    balance: bool = False
    serve: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "train_only", as_names(self.train_only))
        least = {
            "epochs": 1,
            "batch_size": 1,
            "crop_size": MIN_CROP_SIZE,
            "short_side": 0,
            "seed": 0,
        }
        for name, bound in least.items():
            value = getattr(self, name)
            require(
                value is None or value >= bound,
                f"--{name.replace('_', '-')} must be {bound} or more.",
            )
        require(self.seed < 2**31, "--seed must be below 2147483648.")
        require(
            self.learning_rate is None or self.learning_rate > 0, "--learning-rate must be above 0."
        )
        require(0 <= (self.scale_jitter or 0) <= 1, "--scale-jitter must be from 0 to 1.")
        choices = {
            "network": NETWORKS,
            "normalization": NORMALIZATIONS,
            "precision": PRECISIONS,
            "serve": MODES,
        }
        for name, allowed in choices.items():
            require(
                getattr(self, name) in (None, *allowed),
                f"--{name} must be one of {', '.join(allowed)}.",
            )
        require(
            sum(map(bool, (self.network, self.pretrained, self.model_fn))) < 2,
            "Give only one of --network, --pretrained and --model-fn.",
        )
        require(
            not (self.short_side and self.crop_size) or self.short_side >= self.crop_size,
            "--short-side must be at least --crop-size.",
        )
