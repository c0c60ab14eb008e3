"""A bounded sample of small images and their classes, in which rare classes are not lost."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from pixelgate.core.processor import CORES
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.reading.decoder import Decoder, without_autograph
from pixelgate.training import box_rows
from pixelgate.training.inputs.followers import BoxRowsFollower, follower_for
from pixelgate.training.inputs.geometry import whole_crop
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.inputs.scale import Scale
from pixelgate.training.inputs.train_input import cropped_image
from pixelgate.training.recipe import DataFacts

_SIDE, _MOST_CHANNELS = 64, 4
_FEWEST_IMAGES, _MOST_IMAGES, _DECODED_BYTES = 300, 2000, 1 << 27
_FEWEST_OF_A_CLASS = 10
_MOST_CLASSES = _MOST_IMAGES // _FEWEST_OF_A_CLASS
_MASKS, _PATCHES_OF_A_CLASS = 200, 4  # The latter is for each mask that has the class.
_BOXED_IMAGES, _BOXES_OF_A_CLASS, _BOXED_PIXELS = 300, 2, 1 << 20  # The second is for each image.
_BATCH_BYTES = 1 << 21
_NO_LABEL = -1  # An empty list of labels gets a share like any class.


class Thumbnails(NamedTuple):
    pixels: np.ndarray  # Squares of one size.
    labels: np.ndarray  # Booleans, with a column for each of the classes.
    classes: np.ndarray  # Their ids.
    origins: np.ndarray  # The image that each row comes from.
    places: np.ndarray | None = None  # Each patch's x and y, from the middle of its image.


def of_images(source: RecordFiles, facts: DataFacts) -> Thumbnails:
    """The first images of each class, or of each label of a list."""
    flags = tf.data.Dataset.from_tensor_slices(np.fromiter(_are_chosen(source), bool))
    chosen = tf.data.Dataset.zip(flags, source.in_order()).filter(
        without_autograph(lambda is_chosen, _: is_chosen)
    )
    records = chosen.map(without_autograph(lambda _, record: record))
    side = _SIDE if facts.short_side > _SIDE // 2 else _SIDE // 2
    return whole(*_decoded(records, source.decoder, side))


def of_masks(source: RecordFiles, facts: DataFacts) -> Thumbnails:
    records = source.in_order().shard(math.ceil(facts.examples / _MASKS), 0)
    return patches(*_decoded(records, source.decoder, _SIDE))


def of_boxes(source: RecordFiles, facts: DataFacts) -> Thumbnails:
    """What some boxes show. The same boxes moved elsewhere are the background, of no class."""
    decoder, rng = source.decoder, np.random.default_rng(0)
    follower, step = BoxRowsFollower(decoder), _channel_step(decoder)

    @without_autograph
    def decode(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = decoder.image(parsed := decoder.parse(record))
        rows = follower.in_crop(parsed, whole_crop(tf.shape(image)[:2], (1, 1)))
        image = Scale(max_pixels=_BOXED_PIXELS).apply(image[..., ::step])
        return decoder.to_unit_range(image), rows

    records = source.in_order().shard(math.ceil(facts.examples / _BOXED_IMAGES), 0)
    pixels, origins = [], []
    labels: list[float] = []
    for number, (image, rows) in enumerate(records.map(decode, CORES).as_numpy_iterator()):
        rows = rng.permutation(box_rows.plain_boxes(rows))
        ids = rows[:, box_rows.LABEL]
        chosen = rows[np.tril(ids[:, None] == ids).sum(1) <= _BOXES_OF_A_CLASS]
        if not len(chosen) or len(labels) >= _MOST_IMAGES:
            continue
        size = (chosen[0, 2:4] - chosen[0, :2]).clip(max=0.5)
        corner = rng.random(2) * (1 - size)
        edges = np.vstack([chosen[:, box_rows.EDGES], np.r_[corner, corner + size]])
        pixels.append(
            tf.image.crop_and_resize(image[None], edges, [0] * len(edges), [_SIDE // 2] * 2)
        )
        labels += [*chosen[:, box_rows.LABEL], _NO_LABEL]
        origins += [number] * len(edges)
    classes = np.setdiff1d(labels, _NO_LABEL).astype(int)
    patches = np.concatenate(pixels) if pixels else np.zeros(0)
    return Thumbnails(patches, np.array(labels)[:, None] == classes, classes, np.array(origins))


def whole(images: np.ndarray, targets: np.ndarray) -> Thumbnails:
    are_lists = targets.ndim > 1
    classes = np.flatnonzero(targets.any(0)) if are_lists else np.unique(targets)
    labels = targets[:, classes] > 0 if are_lists else targets[:, None] == classes
    return Thumbnails(images, labels, classes, np.arange(len(images)))


def patches(images: np.ndarray, masks: np.ndarray) -> Thumbnails:
    """Patches of half an image's side, each with the class of the pixel at its centre."""
    rng, classes = np.random.default_rng(0), np.setdiff1d(masks, IGNORE)
    centres = []
    for each in classes:
        having = rng.permutation(np.flatnonzero((masks == each).any((1, 2))))
        for image in np.tile(having, _PATCHES_OF_A_CLASS)[: _MOST_IMAGES // len(classes)]:
            centres.append([image, *rng.choice(np.argwhere(masks[image] == each))])
    origins, ys, xs = np.array(centres, int).reshape(-1, 3).T
    side = _SIDE // 2
    padded = np.pad(images, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)], "edge")
    pixels, labels = squares(padded, side, origins, ys, xs), masks[origins, ys, xs]
    places = np.c_[xs, ys] - (_SIDE - 1) / 2
    return Thumbnails(pixels, labels[:, None] == classes, classes, origins, places)


def squares(
    images: np.ndarray, side: int, which: np.ndarray, tops: np.ndarray, lefts: np.ndarray
) -> np.ndarray:
    """One square from each image that `which` names."""
    steps = np.arange(side)
    rows, columns = tops[:, None, None] + steps[:, None], lefts[:, None, None] + steps
    return images[which[:, None, None], rows, columns]


def _are_chosen(source: RecordFiles) -> Iterator[bool]:
    """Whether each record is chosen, until every class has its share. No image is decoded."""
    decoder, classes = source.decoder, source.schema.classes
    wanted = np.clip(source.records_in(_DECODED_BYTES), _FEWEST_IMAGES, _MOST_IMAGES)
    share = max(int(wanted) // len(classes), _FEWEST_OF_A_CLASS)
    batches = source.in_order().batch(source.records_in(_BATCH_BYTES))
    targets = batches.map(without_autograph(lambda batch: decoder.target(decoder.parse(batch))))
    counts: collections.Counter[int] = collections.Counter()
    for batch in targets.as_numpy_iterator():
        for target in batch:
            ids = (np.flatnonzero(target).tolist() or [_NO_LABEL]) if target.ndim else [int(target)]
            if len(counts) >= _MOST_CLASSES:
                ids = [each for each in ids if each in counts]
            yield any(counts[each] < share for each in ids)
            counts.update(ids)
        has_all = len(counts) >= min(len(classes) + (batch.ndim > 1), _MOST_CLASSES)
        if has_all and min(counts.values()) >= share:
            return


def _channel_step(decoder: Decoder) -> int:
    return math.ceil(decoder.schema.channels / _MOST_CHANNELS)


def _decoded(records: tf.data.Dataset, decoder: Decoder, side: int) -> list[np.ndarray]:
    """Whole images stretched to a square, and their targets."""
    follower, step = follower_for(decoder), _channel_step(decoder)

    @without_autograph
    def decode(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parsed = decoder.parse(record)
        size = decoder.size(parsed)
        whole = whole_crop(size, (side, side))
        image, _ = cropped_image(decoder, parsed, whole)
        return decoder.to_unit_range(image[..., ::step]), follower.in_crop(parsed, whole)

    batches = records.map(decode, CORES).batch(_MOST_IMAGES).as_numpy_iterator()
    return list(map(np.concatenate, zip(*batches, strict=True)))
