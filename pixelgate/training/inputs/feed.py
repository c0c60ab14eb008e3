"""A split, in the forms in which a training run reads it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pixelgate.core.files import Paths
from pixelgate.core.processor import CORES
from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.eval_input import PIXEL_BUDGET, whole_images
from pixelgate.training.inputs.record_files import Normalization, RecordFiles, normalize
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.train_input import train_input_fn
from pixelgate.training.recipe import Recipe

_SEEDS_PER_RUN = 2**20  # One for each epoch, so that no two runs share one.


@dataclasses.dataclass(frozen=True)
class Feed:
    """Its batches are of normalised images and their targets."""

    source: RecordFiles
    schema: ImageSchema
    recipe: Recipe
    normalization: Normalization
    scale: Scale  # At which the served model sees an image.

    def seed(self, epoch: int) -> int:
        return self.recipe.seed * _SEEDS_PER_RUN + epoch

    def crops(self, epoch: int) -> tf.data.Dataset:
        """They depend on the epoch alone, so that a resumed run sees what a whole one would."""
        crops = recipe_crops(
            self.source.paths, self.schema, self.recipe, self.normalization, self.seed(epoch), epoch
        )
        # There is nothing to tune, and an iterator can take seconds to wake its tuner and end.
        options = tf.data.Options()
        options.autotune.enabled = False
        return crops.with_options(options)

    def whole(self, every: int = 1) -> tf.data.Dataset:
        batches = whole_images(
            self.source, self.schema, self.recipe.batch_size, self.scale, PIXEL_BUDGET, every
        )
        return batches.map(
            lambda images, targets, _: (normalize(images, self.normalization), targets)
        )


def recipe_crops(
    records: Paths,
    schema: ImageSchema,
    recipe: Recipe,
    normalization: Normalization,
    seed: int,
    epoch: int | None = None,
) -> tf.data.Dataset:
    return train_input_fn(
        records,
        schema,
        recipe.batch_size,
        recipe.crop_size,
        seed,
        short_side=recipe.short_side or 0,  # The recipe chose the scale, so it needs no warning.
        scale_jitter=recipe.scale_jitter,
        flip=recipe.flip,
        normalization=normalization,
        epoch=epoch,
    )


def each_target(source: RecordFiles, schema: ImageSchema) -> Iterator[np.ndarray]:
    """Decodes no image, and reads nothing until it is asked."""
    decoder = Decoder(schema)
    target_of = without_autograph(lambda record: decoder.target(decoder.parse(record)))
    yield from source.in_order().map(target_of, CORES).as_numpy_iterator()
