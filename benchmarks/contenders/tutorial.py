"""Conversion as TensorFlow's TFRecord tutorial teaches it: one loop, and one writer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import tensorflow as tf

from benchmarks import sources


def example(content: bytes, shape: Iterable[int], label: int) -> tf.train.Example:
    numbers = dict(zip(("height", "width", "depth", "label"), (*shape, label), strict=True))
    features = {
        key: tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
        for key, value in numbers.items()
    }
    features["image"] = tf.train.Feature(bytes_list=tf.train.BytesList(value=[content]))
    return tf.train.Example(features=tf.train.Features(feature=features))


def cifar_examples(batch: Path) -> Iterator[tf.train.Example]:
    pairs = sources.cifar_images(batch)
    return (example(image.tobytes(), image.shape, label) for image, label in pairs)


def photo_example(photo: tuple[str, int]) -> tf.train.Example:
    """The tutorial decodes each photo for its shape, which the header gives sooner."""
    content = Path(photo[0]).read_bytes()
    return example(content, tf.image.extract_jpeg_shape(content).numpy().tolist(), photo[1])


def _write(examples: Iterable[tf.train.Example], out: str) -> None:
    os.mkdir(out)
    with tf.io.TFRecordWriter(f"{out}/data.tfrecord") as writer:
        for each in examples:
            writer.write(each.SerializeToString())


def convert_cifar(source: str, out: str) -> None:
    _write((each for batch in sources.cifar_batches(source) for each in cifar_examples(batch)), out)


def convert_photos(source: str, out: str) -> None:
    _write(map(photo_example, sources.photos(source)), out)
