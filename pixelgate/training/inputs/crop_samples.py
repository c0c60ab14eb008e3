"""Shows what the model saw in training."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pixelgate.core.files import Paths
from pixelgate.schemas.reading.decoder import Decoder
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.train_input import crop_small_images, needs_no_rescale, random_crop
from pixelgate.training.recipe import Recipe

_IMAGES, _CROPS_EACH = 4, 3
_PREVIEW = Scale(max_pixels=1 << 16)


def sample_crops(records: Paths, schema: ImageSchema, recipe: Recipe) -> list[list[np.ndarray]]:
    """For a few records, the whole image and then random crops of it, all in [0, 1]."""
    decoder = Decoder(schema)
    crop_size, short_side, jitter = recipe.crop_size, recipe.short_side, recipe.scale_jitter
    rows = []
    for number, record in enumerate(RecordFiles(records, schema).in_order().take(_IMAGES)):
        parsed = decoder.parse(record)
        whole = decoder.image(parsed)
        keys = [tf.constant([number, each]) for each in range(_CROPS_EACH)]
        if needs_no_rescale(schema, crop_size, short_side, jitter):
            crops = [crop_small_images(whole[None], key, crop_size, recipe.flip)[0] for key in keys]
        else:
            crops = [
                random_crop(decoder, parsed, key, crop_size, short_side, jitter, recipe.flip)
                for key in keys
            ]
        rows.append(
            [decoder.to_unit_range(image).numpy() for image in (_PREVIEW.apply(whole), *crops)]
        )
    return rows
