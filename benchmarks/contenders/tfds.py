"""TensorFlow Datasets. It stores CIFAR raw, copies other files, and leaves decoding to the crop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from benchmarks import sources, work

gcs_utils._is_gcs_disabled = True  # Else TFDS looks for each dataset online.
tfds.disable_progress_bar()
_PHOTO, _LABEL = (
    tfds.features.Image(shape=(None, None, 3)),
    tfds.features.ClassLabel(num_classes=10),
)


def _write(image: Any, label: Any, pairs: Callable[[str], Iterable], source: str, out: str) -> None:
    class Images(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            features = tfds.features.FeaturesDict({"image": image, "label": label})
            return tfds.core.DatasetInfo(
                builder=self, features=features, supervised_keys=("image", "label")
            )

        def _split_generators(self, _: Any) -> dict[str, Any]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Any:
            return enumerate({"image": one, "label": other} for one, other in pairs(source))

    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    Images(data_dir=out).download_and_prepare(download_config=offline)


def _with_objects(folder: str) -> Iterable[tuple[str, Any]]:
    for path, boxes, labels in sources.boxed(folder):
        yield path, {"boxes": [tfds.features.BBox(*each) for each in boxes], "labels": labels}


def convert_cifar(source: str, out: str) -> None:
    raw = tfds.features.Tensor(shape=(32, 32, 3), dtype=np.uint8, encoding="bytes")
    _write(raw, _LABEL, sources.cifar, source, out)


def convert_masks(source: str, out: str) -> None:
    _write(_PHOTO, tfds.features.Image(shape=(None, None, 1)), sources.masked, source, out)


def convert_boxes(source: str, out: str) -> None:
    objects = tfds.features.Sequence({"boxes": tfds.features.BBoxFeature(), "labels": _LABEL})
    _write(_PHOTO, objects, _with_objects, source, out)


convert_photos = functools.partial(_write, _PHOTO, _LABEL, sources.photos)


def _examples(folder: str, undecoded: tuple[str, ...] = ()) -> Any:
    return tfds.builder_from_directory(f"{folder}/images/1.0.0").as_dataset(
        split="train",
        as_supervised=True,
        decoders={key: tfds.decode.SkipDecoding() for key in undecoded},
        read_config=tfds.ReadConfig(try_autocache=False),
    )


@work.reader(work.CIFAR)
def cifar(folder: str, _: work.Crops) -> Any:
    from benchmarks.contenders import augmenting  # Writing needs no TensorFlow.

    return augmenting.cifar_batches(_examples(folder).cache())


def _crops(crop: str, undecoded: tuple[str, ...], folder: str, crops: work.Crops) -> Any:
    from benchmarks.contenders import augmenting

    examples = _examples(folder, undecoded)
    if crops is not work.PHOTOS:
        examples = examples.cache()
    return augmenting.batched(
        examples.shuffle(augmenting.SHUFFLED), getattr(augmenting, crop), crops
    )


photos = work.reader(work.PHOTOS)(functools.partial(_crops, "photo_crop", ("image",)))
masks = work.reader(work.MASKS)(functools.partial(_crops, "mask_crop", ("image", "label")))
boxes = work.reader(work.BOXES)(functools.partial(_crops, "box_crop", ("image",)))
