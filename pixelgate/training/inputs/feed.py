"""A split, in the forms in which a training run reads it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pixelgate.core.files import Paths
from pixelgate.core.processor import CORES
from pixelgate.schemas.reading.decoder import without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs import mosaics
from pixelgate.training.inputs.eval_input import PIXEL_BUDGET, whole_images
from pixelgate.training.inputs.followers import BoxRowsFollower, follower_for
from pixelgate.training.inputs.geometry import Augmentation, whole_crop
from pixelgate.training.inputs.one_size import centres
from pixelgate.training.inputs.record_files import Normalization, RecordFiles, normalize
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.train_input import random_crops
from pixelgate.training.recipe import Recipe

_SEEDS_PER_RUN = 2**20  # One for each epoch, so that no two runs share one.
_MOSAIC_EPOCHS = 0.8  # The last ones show objects as they really are.


@dataclasses.dataclass(frozen=True)
class Feed:
    """Its batches are of normalised images and their targets."""

    source: RecordFiles
    recipe: Recipe
    normalization: Normalization
    scale: Scale  # At which the served model sees an image.

    @property
    def schema(self) -> ImageSchema:
        return self.source.schema

    def seed(self, epoch: int) -> int:
        return self.recipe.seed * _SEEDS_PER_RUN + epoch

    def crops(self, epoch: int) -> tf.data.Dataset:
        """An epoch's crops.

        They depend on it alone, so a resumed run sees what a whole one would.
        """
        recipe, seed = self.recipe, self.seed(epoch)
        has_mosaics = recipe.mosaics and epoch + 1 <= _MOSAIC_EPOCHS * recipe.epochs
        at_once = None if has_mosaics else self.normalization
        crops = recipe_crops(self.source.paths, self.schema, recipe, at_once, seed, epoch, True)
        if has_mosaics:
            crops = self._normalised(mosaics.varied(crops, seed)).prefetch(1)
        # There is nothing to tune, and an iterator can take seconds to wake its tuner and end.
        options = tf.data.Options()
        options.autotune.enabled = False
        return crops.with_options(options)

    def whole(self) -> tf.data.Dataset:
        size = self.recipe.batch_size
        return self._normalised(whole_images(self.source, size, self.scale, PIXEL_BUDGET))

    def centres(self, every: int = 1) -> tf.data.Dataset:
        size, crop_size = self.recipe.batch_size, (self.recipe.crop_size,) * 2
        return self._normalised(centres(self.source, size, crop_size, self.scale, True, every))

    def sample(self, pixels: int) -> tf.data.Dataset:
        """Crops of about so many pixels in all. Most centres would miss a target that is small."""
        crop_count = pixels / self.recipe.crop_size**2
        if follower_for(self.source.decoder, own_model=True).aims_crops:
            return self.crops(self.recipe.epochs).take(
                math.ceil(crop_count / self.recipe.batch_size)
            )
        return self.centres(every=math.ceil(self.source.count() / crop_count))

    def _normalised(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        return batches.map(
            lambda images, targets, *_: (normalize(images, self.normalization), targets)
        )


def recipe_crops(
    records: Paths,
    schema: ImageSchema,
    recipe: Recipe,
    normalization: Normalization | None,
    seed: int,
    epoch: int | None = None,
    own_model: bool = False,
) -> tf.data.Dataset:
    source = RecordFiles(records, schema)
    follower, augmentation = follower_for(source.decoder, own_model), Augmentation.of(recipe)
    return random_crops(
        source, follower, augmentation, recipe.batch_size, seed, normalization, epoch
    )


def each_target(source: RecordFiles) -> Iterator[np.ndarray]:
    """Decodes no image, and reads nothing until it is asked."""
    decoder = source.decoder
    target_of = without_autograph(lambda record: decoder.target(decoder.parse(record)))
    yield from source.in_order().map(target_of, CORES).as_numpy_iterator()


def each_box_list(source: RecordFiles) -> Iterator[list[np.ndarray]]:
    """Each image's height and width, and its `box_rows`."""
    decoder = source.decoder
    follower = BoxRowsFollower(decoder)

    @without_autograph
    def sized(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = decoder.size(parsed := decoder.parse(record))
        return size, follower.in_crop(parsed, whole_crop(size, (1, 1)))

    yield from source.in_order().map(sized, CORES).as_numpy_iterator()
