"""The tutorial's records, read as tf.data's performance guide teaches."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from benchmarks import work
from benchmarks.contenders import augmenting

_SPEC = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def _parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    features = tf.io.parse_example(record, _SPEC)
    return features["image"], features["label"]


def _records(folder: str) -> tf.data.Dataset:
    return tf.data.TFRecordDataset(f"{folder}/data.tfrecord")


@work.reader(work.CIFAR)
def cifar(folder: str, _: work.Crops) -> Any:
    def decode(contents: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.reshape(tf.io.decode_raw(contents, tf.uint8), [-1, 32, 32, 3]), labels

    images = _records(folder).batch(1000).map(_parse).map(decode).unbatch().cache()
    return augmenting.cifar_batches(images)


@work.reader(work.PHOTOS)
def photos(folder: str, crops: work.Crops) -> Any:
    records = _records(folder).shuffle(augmenting.SHUFFLED)
    return augmenting.batched(records, lambda each: augmenting.photo_crop(*_parse(each)), crops)


@work.reader(work.SMALL_PHOTOS)
def small_photos(folder: str, crops: work.Crops) -> Any:
    files = _records(folder).map(_parse)
    images = files.map(lambda each, label: (tf.io.decode_jpeg(each, 3), label), tf.data.AUTOTUNE)
    shuffled = images.cache().shuffle(augmenting.SHUFFLED)
    return augmenting.batched(shuffled, augmenting.plain_crop, crops)
