"""A split, in the forms in which a training run reads it."""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.eval_input import PIXEL_BUDGET, whole_images
from pixelgate.training.inputs.record_files import Normalization, RecordFiles, normalize
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.train_input import train_input_fn
from pixelgate.training.recipe import Recipe

_SEEDS_PER_RUN = 2**20  # One for each epoch, so that no two runs share one.


@dataclasses.dataclass(frozen=True)
class Feed:
    """Both forms are batches of normalised images and their targets."""

    source: RecordFiles
    schema: ImageSchema
    recipe: Recipe
    normalization: Normalization

    def crops(self, epoch: int) -> tf.data.Dataset:
        """They depend on the epoch alone, so that a resumed run sees what a whole one would."""
        recipe = self.recipe
        return train_input_fn(
            self.source.paths,
            self.schema,
            recipe.batch_size,
            recipe.crop_size,
            seed=recipe.seed * _SEEDS_PER_RUN + epoch,
            short_side=recipe.short_side,
            scale_jitter=recipe.scale_jitter,
            flip=recipe.flip,
            normalization=self.normalization,
        )

    def whole(self, every: int = 1) -> tf.data.Dataset:
        """Whole images as the served model sees them."""
        recipe = self.recipe
        scale = Scale(recipe.short_side, recipe.crop_size, recipe.max_pixels)
        batches = whole_images(
            self.source, self.schema, recipe.batch_size, scale, PIXEL_BUDGET, every
        )
        return batches.map(
            lambda images, targets, _: (normalize(images, self.normalization), targets)
        )
