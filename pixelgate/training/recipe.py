"""Settles every choice of a training run, from the options, the data, the task and the network."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

from pixelgate.core.errors import require
from pixelgate.training.options import MIN_CROP_SIZE, TrainOptions

TINY_SIDE = 64  # Up to this size a crop is the whole short side, shifted by a few pixels.
STRIDE = 32  # Networks with a pyramid halve a size up to five times, and double it again.
CELL = 8  # A detector proposes one box for each square of so many pixels.
_LARGEST_UNSCALED_SIDE = 512  # Images with masks keep their own size up to this short side.
_MOST_SCORED_PIXELS = 1 << 21
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 256
_USUAL_STEPS_PER_EPOCH = 50


@dataclasses.dataclass(frozen=True)
class DataFacts:
    examples: int
    short_side: int  # The median.
    channels: int


class BoxSizes(NamedTuple):
    """Of the training boxes, as shares of their images' short sides."""

    small: float  # The side of a square with the area of a small box.
    large: float  # The longer side of a large box.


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
    mosaics: bool = False  # Whether all but the last epochs also see mosaics of crops.

    @property
    def max_pixels(self) -> int:
        """The most that the network is given at once. A larger image is shrunk, or tiled."""
        own = 4 * (self.short_side or self.crop_size) ** 2
        return own if self.attends else max(_MOST_SCORED_PIXELS, own)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Usual:
    """The defaults of one way to train. Its sizes already obey the options."""

    crop_size: int
    short_side: int | None = None
    epochs: int
    most_epochs: int  # A small dataset gets up to this many,
    fewest_steps: int = 100  # to reach these steps.
    batch_size: int | None = None  # None follows the size of the dataset.
    crops_per_image: float = 1  # That an epoch of a small dataset takes.
    margin: float = 1  # A photo's short side over its crop's.
    jitter: float = 0.15
    flip: bool = True
    mosaics: bool = False


UsualRecipe = Callable[[TrainOptions, DataFacts, NetworkFacts], Usual]

# Small enough to train on a laptop's processor. The margin is ImageNet's 256 to 224.
_FROM_SCRATCH = Usual(crop_size=64, epochs=7, most_epochs=40, margin=8 / 7)
_XLARGE = dataclasses.replace(_FROM_SCRATCH, epochs=12, most_epochs=60)
# It has no margin, since a pretrained network's pooled features fade as an image outgrows the crop.
_FINE_TUNING = Usual(crop_size=192, epochs=3, most_epochs=15, batch_size=16)
_HEAD_ONLY = Usual(crop_size=192, epochs=10, most_epochs=40, batch_size=32, jitter=0)
_MASKS = Usual(crop_size=224, epochs=3, most_epochs=60, fewest_steps=1500, batch_size=8, jitter=0.4)
_BOXES = Usual(
    crop_size=224, epochs=10, most_epochs=60, fewest_steps=1500, batch_size=8, jitter=0.3,
    mosaics=True,
)  # fmt: skip

# In the pixels that a detector sees.
_SMALL_BOX, _LARGEST_BOX_CROP = 3 * CELL, 448


def for_classes(
    options: TrainOptions, facts: DataFacts, network: NetworkFacts, **changes: float
) -> Usual:
    if options.backbone:
        usual = _HEAD_ONLY if network.head_only else _FINE_TUNING
    else:
        usual = _XLARGE if options.network == "xlarge" else _FROM_SCRATCH
    if network.own_crop:  # A mirror would double the cost of every answer.
        usual = dataclasses.replace(usual, crop_size=network.own_crop, flip=not network.head_only)
    usual = dataclasses.replace(usual, **changes)  # type: ignore[arg-type]
    tiny_side = facts.short_side if facts.short_side <= TINY_SIDE and not options.backbone else None
    crop_size, short_side = _sizes_for_images(options, tiny_side, usual)
    jitter = usual.jitter if short_side and not tiny_side else 0
    return dataclasses.replace(usual, crop_size=crop_size, short_side=short_side, jitter=jitter)


def for_numbers(options: TrainOptions, facts: DataFacts, network: NetworkFacts) -> Usual:
    """A mirror, a zoom or a loose crop could change a size, a count or an angle."""
    return for_classes(options, facts, network, margin=1, jitter=0, flip=False)


def for_masks(options: TrainOptions, facts: DataFacts) -> Usual:
    """The usual recipe for masks, whose images keep their own size unless very large."""
    short_side = options.short_side
    if short_side is None and facts.short_side > _LARGEST_UNSCALED_SIDE:
        short_side = max(_LARGEST_UNSCALED_SIDE, options.crop_size or 0)
    room = _in_whole_strides(short_side or facts.short_side)
    is_tiny = facts.short_side <= TINY_SIDE and not options.backbone
    return dataclasses.replace(
        _MASKS,
        crop_size=options.crop_size or min(_MASKS.crop_size, room),
        short_side=short_side or None,
        jitter=0 if is_tiny else _MASKS.jitter,
    )


def for_boxes(options: TrainOptions, facts: DataFacts, sizes: BoxSizes) -> Usual:
    """The least scale at which small boxes span three cells, and a crop that holds large ones."""
    require(
        not (options.crop_size or 0) % STRIDE,
        f"A detector's --crop-size must be a multiple of {STRIDE}, such as 256.",
    )
    short_side = options.short_side
    if short_side is None:
        least = options.crop_size or min(_BOXES.crop_size, facts.short_side)
        wanted = max(min(_SMALL_BOX / sizes.small, _LARGEST_BOX_CROP / sizes.large), least)
        if wanted <= facts.short_side:
            short_side = round(wanted)
        else:  # Enlarging adds no detail, but it parts boxes that would share a cell.
            short_side = 2 * facts.short_side if wanted > 2 * facts.short_side else None
        short_side = short_side and max(short_side, least)
    room = short_side or facts.short_side
    holding_large = math.ceil(sizes.large * room / STRIDE) * STRIDE
    largest = min(_in_whole_strides(room), _LARGEST_BOX_CROP)
    crop_size = options.crop_size or min(max(_BOXES.crop_size, holding_large), largest)
    cost = max(crop_size / _BOXES.crop_size, 1) ** 2
    return dataclasses.replace(
        _BOXES,
        crop_size=crop_size,
        short_side=short_side or None,
        batch_size=max(round(_BOXES.batch_size / cost), 2) if _BOXES.batch_size else None,
        crops_per_image=4 * (room / crop_size) ** 2,
    )


def make_recipe(
    options: TrainOptions,
    facts: DataFacts,
    network: NetworkFacts = NetworkFacts(),
    usual_recipe: UsualRecipe = for_classes,
) -> Recipe:
    if fixed_crop := network.fixed_crop:
        require(
            options.crop_size in (None, fixed_crop),
            f"The model takes only {fixed_crop}×{fixed_crop} images; leave --crop-size out.",
        )
        options = dataclasses.replace(options, crop_size=fixed_crop)
    usual = usual_recipe(options, facts, network)
    batch_size = _batch_size(options.batch_size or usual.batch_size, facts, network.replicas)
    one_pass = facts.examples / batch_size
    covering = min(one_pass * usual.crops_per_image, _USUAL_STEPS_PER_EPOCH)
    steps_per_epoch = math.ceil(max(one_pass, covering))
    for_fewest_steps = min(usual.fewest_steps // steps_per_epoch, usual.most_epochs)
    return Recipe(
        epochs=options.epochs or max(usual.epochs, for_fewest_steps),
        steps_per_epoch=steps_per_epoch,
        batch_size=batch_size,
        crop_size=usual.crop_size,
        short_side=usual.short_side,
        scale_jitter=usual.jitter if options.scale_jitter is None else options.scale_jitter,
        # Grey datasets are mostly digits, text and scans, whose mirror images mean something else.
        flip=usual.flip and facts.channels > 1 if options.flip is None else options.flip,
        seed=options.seed,
        head_only=network.head_only,
        mosaics=usual.mosaics and options.scale_jitter != 0,
        attends=network.own_crop is not None,
    )


def _sizes_for_images(
    options: TrainOptions, tiny_side: int | None, usual: Usual
) -> tuple[int, int | None]:
    """The crop, and what images are rescaled to first. `tiny_side` is None for photos."""
    crop_size = options.crop_size
    if not crop_size and options.short_side:
        margin = usual.margin if options.short_side > TINY_SIDE else 1
        crop_size = round(options.short_side / margin)
    crop_size = max(crop_size or tiny_side or usual.crop_size, MIN_CROP_SIZE)
    if options.short_side is not None:
        return crop_size, options.short_side or None
    # Even where a tiny side changes no training image, it brings others to scale when serving.
    return crop_size, max(crop_size, tiny_side) if tiny_side else round(crop_size * usual.margin)


def _in_whole_strides(side: int) -> int:
    return max(side // STRIDE, 1) * STRIDE


def _batch_size(wanted: int | None, facts: DataFacts, replicas: int) -> int:
    if not wanted:
        power_of_two = 2 ** round(math.log2(facts.examples / _USUAL_STEPS_PER_EPOCH))
        wanted = min(max(power_of_two, _SMALLEST_BATCH), _LARGEST_BATCH)
    whole_dataset = max(facts.examples, 2)  # Batch norm needs two.
    return math.ceil(min(wanted, whole_dataset) / replicas) * replicas
