"""`keras.utils.image_dataset_from_directory`, with crops made by tf.data."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from benchmarks import work
from benchmarks.contenders import augmenting


@work.reader(work.PHOTOS)
def photos(folder: str, crops: work.Crops) -> Any:
    """It can only load one size, so its crops come from the central square."""
    images = keras.utils.image_dataset_from_directory(
        folder, image_size=(crops.short_side,) * 2, batch_size=None, crop_to_aspect_ratio=True
    )
    return augmenting.batched(images, augmenting.plain_crop, crops)


@work.reader(work.SMALL_PHOTOS)
def small_photos(folder: str, crops: work.Crops) -> Any:
    images = keras.utils.image_dataset_from_directory(
        folder, image_size=work.SMALL_SIZE, batch_size=None
    )
    cached = images.map(lambda image, label: (tf.cast(image, tf.uint8), label)).cache()
    return augmenting.batched(cached.shuffle(augmenting.SHUFFLED), augmenting.plain_crop, crops)
