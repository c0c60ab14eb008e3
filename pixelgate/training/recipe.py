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
_FEWEST_STEPS = 100  # Small datasets need more epochs to get anywhere,
_MOST_EPOCHS_FACTOR = 5  # but get at most this many times the usual ones.
_PRETRAINED_BATCH = 16
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 256
_USUAL_STEPS_PER_EPOCH = 50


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
    tiny_side = facts.short_side if is_tiny else None
    crop_size = max(fixed_crop or _crop_size(options, tiny_side), MIN_CROP_SIZE)
    short_side = _short_side(options, tiny_side, crop_size)
    usual_jitter = _PHOTO_JITTER if short_side and not is_tiny else 0
    batch_size = _batch_size(options, facts.examples)
    steps_per_epoch = math.ceil(facts.examples / batch_size)
    return Recipe(
        epochs=_epochs(options, steps_per_epoch),
        steps_per_epoch=steps_per_epoch,
        batch_size=batch_size,
        crop_size=crop_size,
        short_side=short_side,
        scale_jitter=usual_jitter if options.scale_jitter is None else options.scale_jitter,
        # Grey datasets are mostly digits, text and scans, whose mirror images mean something else.
        flip=facts.channels > 1 if options.flip is None else options.flip,
        seed=options.seed,
    )


def _crop_size(options: TrainOptions, tiny_side: int | None) -> int:
    """`tiny_side` is the images' short side if they are tiny, and None for photos."""
    if options.crop_size:
        return options.crop_size
    if options.short_side and options.short_side <= TINY_SIDE:
        return options.short_side
    if options.short_side:
        return round(options.short_side / _margin(options))
    if tiny_side:
        return tiny_side
    return _PRETRAINED_CROP if options.pretrained else _PHOTO_CROP


def _short_side(options: TrainOptions, tiny_side: int | None, crop_size: int) -> int | None:
    """What images are rescaled to before they are cropped. None leaves each at its own size."""
    if options.short_side is not None:
        return options.short_side or None
    if tiny_side:
        # Even where this changes no training image, it brings others to scale when serving.
        return max(crop_size, tiny_side)
    return round(crop_size * _margin(options))


def _margin(options: TrainOptions) -> float:
    """A photo's short side over its crop's."""
    # A pretrained network's pooled features fade as the image outgrows the crop.
    return 1 if options.pretrained else _MARGIN


def _batch_size(options: TrainOptions, examples: int) -> int:
    if options.batch_size:
        wanted = options.batch_size
    elif options.pretrained:
        wanted = _PRETRAINED_BATCH
    else:
        power_of_two = 2 ** round(math.log2(examples / _USUAL_STEPS_PER_EPOCH))
        wanted = min(max(power_of_two, _SMALLEST_BATCH), _LARGEST_BATCH)
    whole_dataset = max(examples, 2)  # Batch norm needs two.
    return min(wanted, whole_dataset)


def _epochs(options: TrainOptions, steps_per_epoch: int) -> int:
    if options.epochs:
        return options.epochs
    usual = _PRETRAINED_EPOCHS if options.pretrained else _SCRATCH_EPOCHS
    for_fewest_steps = _FEWEST_STEPS // steps_per_epoch
    return min(max(usual, for_fewest_steps), _MOST_EPOCHS_FACTOR * usual)
