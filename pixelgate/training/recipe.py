"""Settles every choice of a training run, from the options, the data, the task and the network."""

from __future__ import annotations

import dataclasses
import math

from pixelgate.core.errors import require
from pixelgate.training.options import MIN_CROP_SIZE, TrainOptions

TINY_SIDE = 64  # Up to this size a crop is the whole short side, shifted by a few pixels.
STRIDE = 32  # Networks that predict masks halve a size up to five times, and double it again.
_LARGEST_UNSCALED_SIDE = 512  # Images with masks keep their own size up to this short side.
_MOST_SCORED_PIXELS = 1 << 21
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 256
_USUAL_STEPS_PER_EPOCH = 50


@dataclasses.dataclass(frozen=True)
class DataFacts:
    examples: int
    short_side: int  # The median.
    channels: int


@dataclasses.dataclass(frozen=True)
class Habits:
    """What a task asks of a recipe and of a network."""

    per_pixel: bool = False  # Each pixel gets an answer.
    measures: bool = False  # The target may be a size, a count or an angle.


@dataclasses.dataclass(frozen=True)
class NetworkFacts:
    fixed_crop: int | None = None  # The only size that it takes, if it is that kind.
    own_crop: int | None = None  # A transformer's, whose cost grows with the square of the area.
    head_only: bool = False  # Nothing but a pretrained network's new head is trained.
    replicas: int = 1  # The devices that share each batch.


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
    head_only: bool = False
    attends: bool = False  # Whether the network is a transformer.

    @property
    def max_pixels(self) -> int:
        """The most that the network is given at once. A larger image is shrunk, or tiled."""
        own = 4 * (self.short_side or self.crop_size) ** 2
        return own if self.attends else max(_MOST_SCORED_PIXELS, own)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Usual:
    """The defaults of one way to train."""

    crop_size: int
    epochs: int
    most_epochs: int  # A small dataset gets up to this many,
    fewest_steps: int = 100  # to reach these steps.
    batch_size: int | None = None  # None follows the size of the dataset.
    margin: float = 1  # A photo's short side over its crop's.
    jitter: float = 0.15
    flip: bool = True


# Small enough to train on a laptop's processor. The margin is ImageNet's 256 to 224.
_FROM_SCRATCH = _Usual(crop_size=64, epochs=7, most_epochs=40, margin=8 / 7)
_XLARGE = dataclasses.replace(_FROM_SCRATCH, epochs=12, most_epochs=60)
# It has no margin, since a pretrained network's pooled features fade as an image outgrows the crop.
_FINE_TUNING = _Usual(crop_size=192, epochs=3, most_epochs=15, batch_size=16)
_HEAD_ONLY = _Usual(crop_size=192, epochs=10, most_epochs=40, batch_size=32, jitter=0)
_MASKS = _Usual(
    crop_size=224, epochs=3, most_epochs=60, fewest_steps=1500, batch_size=8, jitter=0.4
)


def make_recipe(
    options: TrainOptions,
    facts: DataFacts,
    network: NetworkFacts = NetworkFacts(),
    habits: Habits = Habits(),
) -> Recipe:
    fixed_crop = network.fixed_crop
    require(
        fixed_crop is None or options.crop_size in (None, fixed_crop),
        f"The model takes only {fixed_crop}×{fixed_crop} images; leave --crop-size out.",
    )
    usual = _usual(options, network, habits)
    is_tiny = facts.short_side <= TINY_SIDE and not options.pretrained
    chosen_crop = fixed_crop or options.crop_size
    if habits.per_pixel:
        crop_size, short_side = _sizes_for_masks(chosen_crop, options, facts, usual)
    else:
        tiny_side = facts.short_side if is_tiny else None
        crop_size, short_side = _sizes_for_images(chosen_crop, options, tiny_side, usual)
    has_room_to_vary = not is_tiny and (short_side or habits.per_pixel)
    usual_jitter = usual.jitter if has_room_to_vary else 0
    batch_size = _batch_size(options.batch_size or usual.batch_size, facts, network.replicas)
    steps_per_epoch = math.ceil(facts.examples / batch_size)
    for_fewest_steps = min(usual.fewest_steps // steps_per_epoch, usual.most_epochs)
    return Recipe(
        epochs=options.epochs or max(usual.epochs, for_fewest_steps),
        steps_per_epoch=steps_per_epoch,
        batch_size=batch_size,
        crop_size=crop_size,
        short_side=short_side,
        scale_jitter=usual_jitter if options.scale_jitter is None else options.scale_jitter,
        # Grey datasets are mostly digits, text and scans, whose mirror images mean something else.
        flip=usual.flip and facts.channels > 1 if options.flip is None else options.flip,
        seed=options.seed,
        head_only=network.head_only,
        attends=network.own_crop is not None,
    )


def _usual(options: TrainOptions, network: NetworkFacts, habits: Habits) -> _Usual:
    if habits.per_pixel:
        return _MASKS
    if options.pretrained:
        usual = _HEAD_ONLY if network.head_only else _FINE_TUNING
    else:
        usual = _XLARGE if options.network == "xlarge" else _FROM_SCRATCH
    if network.own_crop:  # A mirror would double the cost of every answer.
        usual = dataclasses.replace(usual, crop_size=network.own_crop, flip=not network.head_only)
    if habits.measures:  # A mirror, a zoom or a loose crop could change the right answer.
        usual = dataclasses.replace(usual, margin=1, jitter=0, flip=False)
    return usual


def _sizes_for_images(
    crop_size: int | None, options: TrainOptions, tiny_side: int | None, usual: _Usual
) -> tuple[int, int | None]:
    """The crop, and what images are rescaled to first. `tiny_side` is None for photos."""
    if not crop_size and options.short_side:
        margin = usual.margin if options.short_side > TINY_SIDE else 1
        crop_size = round(options.short_side / margin)
    crop_size = max(crop_size or tiny_side or usual.crop_size, MIN_CROP_SIZE)
    if options.short_side is not None:
        return crop_size, options.short_side or None
    # Even where a tiny side changes no training image, it brings others to scale when serving.
    return crop_size, max(crop_size, tiny_side) if tiny_side else round(crop_size * usual.margin)


def _sizes_for_masks(
    crop_size: int | None, options: TrainOptions, facts: DataFacts, usual: _Usual
) -> tuple[int, int | None]:
    """The same. Detail matters here, so images keep their own size unless they are very large."""
    short_side = options.short_side
    if short_side is None and facts.short_side > _LARGEST_UNSCALED_SIDE:
        short_side = max(_LARGEST_UNSCALED_SIDE, crop_size or 0)
    room = short_side or facts.short_side
    whole_strides = max(room // STRIDE, 1) * STRIDE
    return crop_size or min(usual.crop_size, whole_strides), short_side or None


def _batch_size(wanted: int | None, facts: DataFacts, replicas: int) -> int:
    if not wanted:
        power_of_two = 2 ** round(math.log2(facts.examples / _USUAL_STEPS_PER_EPOCH))
        wanted = min(max(power_of_two, _SMALLEST_BATCH), _LARGEST_BATCH)
    whole_dataset = max(facts.examples, 2)  # Batch norm needs two.
    return math.ceil(min(wanted, whole_dataset) / replicas) * replicas
