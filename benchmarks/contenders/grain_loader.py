"""Grain on ArrayRecord. A record is a byte of label and then the image, so nothing is parsed."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import grain
import numpy as np
from absl import flags
from array_record.python.array_record_module import ArrayRecordWriter
from PIL import Image

from benchmarks import sources, work
from benchmarks.contenders.pillow_crop import photo_crop

flags.FLAGS.mark_as_parsed()


def _write(pairs: Iterable[tuple[bytes, int]], out: str) -> None:
    os.mkdir(out)
    writer = ArrayRecordWriter(f"{out}/data.array_record", "group_size:1,uncompressed")
    for content, label in pairs:
        writer.write(bytes([label]) + content)
    writer.close()


def convert_cifar(source: str, out: str) -> None:
    _write(((image.tobytes(), label) for image, label in sources.cifar(source)), out)


def convert_photos(source: str, out: str) -> None:
    _write(((Path(path).read_bytes(), label) for path, label in sources.photos(source)), out)


def convert_to_raw(source: str, out: str) -> None:
    _write(((Image.open(path).tobytes(), label) for path, label in sources.photos(source)), out)


def _raw_crop(size: tuple[int, int], side: int, padding: int, record: bytes, chance: Any) -> Any:
    image = np.frombuffer(record, np.uint8, offset=1).reshape(*size, 3)
    if padding:
        padded = np.zeros((size[0] + 2 * padding, size[1] + 2 * padding, 3), np.uint8)
        padded[padding:-padding, padding:-padding] = image
        image = padded
    down, across, mirror = chance.random(3).tolist()
    top, left = int(down * (image.shape[0] - side + 1)), int(across * (image.shape[1] - side + 1))
    crop = image[top : top + side, left : left + side]
    return crop[:, ::-1] if mirror < 0.5 else crop, record[0]


def _jpeg_crop(record: bytes, chance: Any) -> Any:
    return photo_crop(io.BytesIO(record[1:]), chance.random(3)), record[0]


def _batches(crop: Callable[..., Any], folder: str, crops: work.Crops) -> Any:
    records = grain.sources.ArrayRecordDataSource(f"{folder}/data.array_record")
    examples = grain.MapDataset.source(records).shuffle(seed=0).repeat().random_map(crop, seed=0)
    batches = examples.batch(crops.batch_size).to_iter_dataset(grain.ReadOptions(0, 0))
    workers = grain.MultiprocessingOptions(len(os.sched_getaffinity(0)), per_worker_buffer_size=4)
    return (
        (np.multiply(images, 1 / 255, dtype=np.float32), np.array(labels))
        for images, labels in batches.mp_prefetch(workers)
    )


_cifar_crop = functools.partial(_raw_crop, (32, 32), work.CIFAR.side, work.CIFAR_PADDING)
_small_crop = functools.partial(_raw_crop, work.SMALL_SIZE, work.SMALL_PHOTOS.side, 0)
cifar = work.reader(work.CIFAR)(functools.partial(_batches, _cifar_crop))
photos = work.reader(work.PHOTOS)(functools.partial(_batches, _jpeg_crop))
small_photos = work.reader(work.SMALL_PHOTOS)(functools.partial(_batches, _small_crop))
