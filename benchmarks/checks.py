"""Holds each contender's output against the source, by plain TensorFlow, Pillow and NumPy.

A check takes the source, the output folder and what the contender returned.
"""

from __future__ import annotations

import collections
import functools
import io
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks import sources, work

Check = Callable[[str, Path, Any], None]


def _records(out: Path) -> Iterator[dict[str, Any]]:
    """Their features, under pixelgate's keys."""
    import tensorflow as tf

    ours = {"image": "image/encoded", "label": "image/class/label"}
    for record in tf.data.TFRecordDataset(list(map(str, out.rglob("*.tfrecord*")))).batch(1000):
        for example in map(tf.train.Example.FromString, record.numpy()):
            yield {
                ours.get(key, key): getattr(each, each.WhichOneof("kind") or "int64_list").value
                for key, each in example.features.feature.items()
            }


@functools.cache
def _source_pairs(source: str) -> collections.Counter[tuple[int, int]]:
    files = ((Path(path).read_bytes(), label) for path, label in sources.photos(source))
    pairs = sources.cifar(source) if sources.cifar_batches(source) else files
    return collections.Counter((zlib.crc32(content), label) for content, label in pairs)


def same_bytes(source: str, out: Path, _: Any) -> None:
    """Every image of the source is there once, with its label."""
    pairs = ((each["image/encoded"][0], each["image/class/label"][0]) for each in _records(out))
    found = collections.Counter((zlib.crc32(content), label) for content, label in pairs)
    assert found == _source_pairs(source)


def upright(source: str, out: Path, _: Any) -> None:
    """Also prints the size, which is one of this job's figures."""
    records = list(_records(out))
    assert len(records) == len(sources.photos(source))
    for each in records[:3]:
        shown = ImageOps.exif_transpose(
            Image.open(Path(source, each["image/filename"][0].decode()))
        )
        stored = Image.open(io.BytesIO(each["image/encoded"][0]))
        assert np.abs(np.asarray(stored, np.int16) - np.asarray(shown)).mean() < 0.5
    size = sum(Path(path).stat().st_size for path, _ in sources.photos(source))
    print(f"  {sum(len(each['image/encoded'][0]) for each in records) / size:.2f}× the files' size")


def same_masks(source: str, out: Path, _: Any) -> None:
    expected = dict(sources.masked(source))
    for number, each in enumerate(_records(out)):
        image = f"{source}/{each['image/filename'][0].decode()}"
        mask = expected.pop(image)
        assert each["image/encoded"][0] == Path(image).read_bytes()
        if number % 20 == 0:
            stored = Image.open(io.BytesIO(each["image/segmentation/class/encoded"][0]))
            assert np.array_equal(stored, Image.open(mask))
    assert not expected


def same_boxes(source: str, out: Path, _: Any) -> None:
    """VOC's boxes include their last pixel, so pixelgate also keeps those of a single one."""
    expected = {path: labels for path, _, labels in sources.boxed(source)}
    for each in _records(out):
        labels = expected.pop(f"{source}/{each['image/filename'][0].decode()}")
        found = collections.Counter(label - 1 for label in each["image/object/class/label"])
        assert collections.Counter(labels) <= found and found.total() <= len(labels) + 1
    assert not expected


def copied(source: str, out: Path, _: Any) -> None:
    sizes = (
        sum(x.stat().st_size for x in each.rglob("*") if x.is_file())
        for each in (Path(source), out)
    )
    assert len(set(sizes)) == 1


def counted(images: int) -> Check:
    def check(_source: str, _out: Path, result: Any) -> None:
        assert result == images, result

    return check


def crops_of(crops: work.Crops) -> Check:
    """A whole pass of float crops that look like images, with the source's share of each label."""

    def check(source: str, _: Path, seen: work.Seen) -> None:
        images = seen.first_images
        assert (images.shape, images.dtype) == (
            (crops.batch_size, *[crops.side] * 2, 3),
            np.float32,
        )
        assert images.min() >= 0 and images.max() < 1.001 and 0.1 < images.mean() < 0.9
        assert len(seen.targets) * crops.batch_size == crops.images
        if crops is work.MASKS:
            assert seen.targets[0].shape == images.shape[:3] and np.ptp(seen.targets[0]) > 0
        elif crops is work.BOXES:
            found = set(np.concatenate([each.ravel() for each in seen.targets]).tolist())
            assert found == {-1, *range(len(sources.CELL_KINDS))}
        else:
            expected = np.bincount([label for _, label in _source_pairs(source).elements()])
            np.testing.assert_allclose(np.bincount(np.concatenate(seen.targets)), expected, 0.02)

    return check
