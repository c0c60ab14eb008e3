"""Conversion and input as TensorFlow's TFRecord and image tutorials teach them.

As a script: python benchmarks/tutorial.py CIFAR OUT
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf


def cifar_images(batch: Path) -> Iterator[tuple[np.ndarray, int]]:
    fields = pickle.loads(batch.read_bytes(), encoding="latin-1")
    return zip(
        fields["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), fields["labels"], strict=True
    )


def photos(folder: str) -> list[tuple[str, int]]:
    classes = sorted(Path(folder).iterdir())
    return [
        (str(path), label) for label, each in enumerate(classes) for path in sorted(each.iterdir())
    ]


def example(content: bytes, shape: tuple[int, ...], label: int) -> tf.train.Example:
    numbers = dict(zip(("height", "width", "depth", "label"), (*shape, label), strict=True))
    features = {
        key: tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
        for key, value in numbers.items()
    }
    features["image_raw"] = tf.train.Feature(bytes_list=tf.train.BytesList(value=[content]))
    return tf.train.Example(features=tf.train.Features(feature=features))


def cifar_examples(batch: Path) -> Iterator[tf.train.Example]:
    return (example(image.tobytes(), image.shape, label) for image, label in cifar_images(batch))


def photo_example(photo: tuple[str, int]) -> tf.train.Example:
    content = Path(photo[0]).read_bytes()
    return example(content, tuple(tf.io.decode_jpeg(content).shape), photo[1])


def convert_cifar(source: str, out: str) -> None:
    with tf.io.TFRecordWriter(out) as writer:
        for batch in sorted(Path(source).glob("*_batch*")):
            for each in cifar_examples(batch):
                writer.write(each.SerializeToString())


def convert_photos(source: str, out: str) -> None:
    with tf.io.TFRecordWriter(out) as writer:
        for photo in photos(source):
            writer.write(photo_example(photo).SerializeToString())


def cifar_input(pattern: str, batch_size: int) -> tf.data.Dataset:
    spec = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = tf.io.parse_single_example(record, spec)
        image = tf.reshape(tf.io.decode_raw(features["image/encoded"], tf.uint8), [32, 32, 3])
        image = tf.image.random_crop(tf.image.resize_with_crop_or_pad(image, 36, 36), [32, 32, 3])
        image = tf.cast(tf.image.random_flip_left_right(image), tf.float32) / 255
        return image, features["image/class/label"]

    records = tf.data.TFRecordDataset(tf.io.gfile.glob(pattern)).shuffle(10_000)
    return records.map(parse, tf.data.AUTOTUNE).batch(batch_size).prefetch(tf.data.AUTOTUNE)


if __name__ == "__main__":
    convert_cifar(*sys.argv[1:])
