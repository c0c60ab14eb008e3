"""Settles every choice of a training run, from the options and from the data."""

from __future__ import annotations

import dataclasses
import math

from pixelgate.core.errors import require
from pixelgate.training.options import MIN_CROP_SIZE, TrainOptions

TINY_SIDE = 64  # Up to this size a crop is the whole short side, shifted by a few pixels.
_PHOTO_CROP = 64  # Two cores train on 170 such crops a second.
_PRETRAINED_CROP = 192
_MARGIN = 8 / 7  # ImageNet's 256 to 224.
_PHOTO_JITTER = 0.15
_SCRATCH_EPOCHS, _PRETRAINED_EPOCHS = 8, 3
_MOST_SCORED_PIXELS = 1 << 21
_FEWEST_STEPS = 100  # Tiny datasets need more epochs to get anywhere.


@dataclasses.dataclass(frozen=True)
class DataFacts:
    examples: int
    short_side: int  # The median.
    channels: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    epochs: int
    steps_per_epoch: int
    batch_size: int
    crop_size: int
    short_side: int | None
    scale_jitter: float
    flip: bool
    seed: int

    @property
    def max_pixels(self) -> int:
        """A larger image is shrunk before it is scored, which bounds memory on a panorama."""
        return max(_MOST_SCORED_PIXELS, 4 * (self.short_side or self.crop_size) ** 2)


def make_recipe(options: TrainOptions, facts: DataFacts, fixed_crop: int | None = None) -> Recipe:
    """`fixed_crop` is the only size that the network takes, if it is that kind."""
    require(
        fixed_crop is None or options.crop_size in (None, fixed_crop),
        f"The model takes only {fixed_crop}×{fixed_crop} images; leave --crop-size out.",
    )
    is_tiny = facts.short_side <= TINY_SIDE and not options.pretrained
    # A pretrained network's pooled features fade as the image outgrows the crop.
    margin = 1 if options.pretrained else _MARGIN
    crop = fixed_crop or options.crop_size
    short_side = options.short_side
    if crop is None and short_side:
        crop = short_side if short_side <= TINY_SIDE else round(short_side / margin)
    usual_crop = _PRETRAINED_CROP if options.pretrained else _PHOTO_CROP
    crop = max(crop or (facts.short_side if is_tiny else usual_crop), MIN_CROP_SIZE)
    if short_side is None:
        # Even where this changes no training image, it brings others to scale when serving.
        short_side = max(crop, facts.short_side) if is_tiny else round(crop * margin)

    batch_size = options.batch_size or (
        16 if options.pretrained else _batch_size_for(facts.examples)
    )
    batch_size = min(batch_size, max(2, facts.examples))
    steps = math.ceil(facts.examples / batch_size)
    usual_epochs = _PRETRAINED_EPOCHS if options.pretrained else _SCRATCH_EPOCHS
    jitter = 0 if is_tiny or not short_side else _PHOTO_JITTER
    return Recipe(
        epochs=options.epochs or max(usual_epochs, min(5 * usual_epochs, _FEWEST_STEPS // steps)),
        steps_per_epoch=steps,
        batch_size=batch_size,
        crop_size=crop,
        short_side=short_side or None,
        scale_jitter=jitter if options.scale_jitter is None else options.scale_jitter,
        # Grey datasets are mostly digits, text and scans, whose mirror images mean something else.
        flip=facts.channels > 1 if options.flip is None else options.flip,
        seed=options.seed,
    )


def _batch_size_for(examples: int) -> int:
    """The power of two from 16 to 256 that gives about 50 steps an epoch."""
    return 2 ** min(8, max(4, round(math.log2(examples / 50))))
