"""Shows what the model saw in training."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from pixelgate.core.files import Paths
from pixelgate.schemas.reading.decoder import Decoder, Parsed
from pixelgate.schemas.schema import ImageSchema
from pixelgate.training.inputs.failures import explained_by_gate
from pixelgate.training.inputs.geometry import Augmentation, draw_batch_crops, draw_crop
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.train_input import cropped_image
from pixelgate.training.recipe import Recipe

_IMAGES, _CROPS_EACH = 4, 3
_PREVIEW = Scale(max_pixels=1 << 16)


def sample_crops(records: Paths, schema: ImageSchema, recipe: Recipe) -> list[list[np.ndarray]]:
    """For a few records, the whole image and then random crops of it, all in [0, 1]."""
    decoder, rows = Decoder(schema), []
    with explained_by_gate(schema, records):
        for number, record in enumerate(RecordFiles(records, schema).in_order().take(_IMAGES)):
            parsed = decoder.parse(record)
            keys = [tf.constant([number, each]) for each in range(_CROPS_EACH)]
            crops = [_random_crop(decoder, parsed, key, recipe) for key in keys]
            whole = _PREVIEW.apply(decoder.image(parsed))
            rows.append([decoder.to_unit_range(image).numpy() for image in (whole, *crops)])
    return rows


def _random_crop(decoder: Decoder, parsed: Parsed, key: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    augmentation = Augmentation.of(recipe)
    if augmentation.needs_no_rescale(decoder.schema.shape):
        image = decoder.image(parsed)
        height, width, _ = image.shape
        crops = draw_batch_crops(1, height, width, key, recipe.crop_size, recipe.flip)
        return crops.apply(image[None])[0]
    image, _ = cropped_image(decoder, parsed, draw_crop(decoder.size(parsed), key, augmentation))
    return image
