"""What is timed, and on what."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from benchmarks import checks, data, work

OURS, LIMIT = "pixelgate", "limit"


class Contender(NamedTuple):
    function: str  # In `benchmarks.contenders`.
    prepared_by: str | None = None  # It reads what this function makes of the source.
    check: checks.Check | None = None  # In place of the job's.

    @property
    def is_loader(self) -> bool:
        """PyTorch and Grain have a Python of their own, and workers whose CPU time goes unseen."""
        return self.function.startswith(("pytorch:", "grain_loader:"))


class Job(NamedTuple):
    name: str
    source: str
    images: int
    check: checks.Check
    contenders: Mapping[str, Contender]
    is_repeated: bool = True  # Whether later passes give a steady rate.
    checked_against: str | None = None  # In place of the source.


def _decoding(images: int) -> Contender:
    return Contender("limits:decode", check=checks.counted(images))


def _conversion(name: str, source: str, images: int, check: checks.Check, **options: object) -> Job:
    contenders = {OURS: Contender("ours:convert"), LIMIT: _decoding(images)}
    return Job(name, source, images, check, contenders)._replace(**options)


def _input(name: str, source: str, crops: work.Crops, contenders: Mapping[str, Contender]) -> Job:
    return Job(name, source, crops.images, checks.crops_of(crops), contenders)


def _gate(name: str, source: str, images: int, limit: Contender) -> Job:
    gates = {OURS: "ours:check", "TFDV": "tfdv:check"}
    contenders = {key: Contender(each, "ours:convert") for key, each in gates.items()}
    return Job(name, source, images, checks.counted(images), {**contenders, LIMIT: limit})


_CIFAR, _PHOTOS = work.CIFAR.images, work.PHOTOS.images
_COPYING = Contender("limits:copy", check=checks.copied)

COMPARISONS = [
    Job("CIFAR to records", "cifar", _CIFAR, checks.same_bytes, {
        OURS: Contender("ours:convert"),
        "tutorial": Contender("tutorial:convert_cifar"),
        "TFDS": Contender("tfds:convert_cifar"),
        "TFX": Contender("stock_tfx:convert"),
        LIMIT: _COPYING,
    }),
    Job("JPEGs to records", "photos", _PHOTOS, checks.same_bytes, {
        OURS: Contender("ours:convert"),
        "tutorial": Contender("tutorial:convert_photos"),
        "TFDS": Contender("tfds:convert_photos"),
        "TFX": Contender("stock_tfx:convert"),
        LIMIT: _decoding(_PHOTOS),
    }),
    _conversion("masks to records", "masks", work.MASKS.images, checks.same_masks),
    _conversion("boxes to records", "boxes", work.BOXES.images, checks.same_boxes),
    _conversion("turned phone photos", "phone", data.PHONE_PHOTOS, checks.upright),
    _conversion(
        "turned, of 4000×3000", "uneven_phone", data.UNEVEN_PHONE_PHOTOS, checks.upright,
        is_repeated=False,
    ),
    _conversion("tiny files", "tiny", data.TINY_FILES, checks.same_bytes, is_repeated=False),
    _conversion(
        "tiny files in a tar.gz", "tiny.tar.gz", data.TINY_FILES, checks.same_bytes,
        contenders={OURS: Contender("ours:convert")}, is_repeated=False, checked_against="tiny",
    ),
    Job("small files on S3", "s3", data.REMOTE_FILES, checks.same_bytes, {
        OURS: Contender("ours:convert"),
        LIMIT: Contender("limits:download", check=checks.counted(data.REMOTE_FILES)),
    }, checked_against="remote"),
    _gate("gate, raw", "cifar", _CIFAR, _COPYING),
    _gate("gate, JPEG", "photos", _PHOTOS, _decoding(_PHOTOS)),
    _input("CIFAR input", "cifar", work.CIFAR, {
        OURS: Contender("ours:cifar", "ours:convert"),
        "tf.data": Contender("tf_data:cifar", "tutorial:convert_cifar"),
        "TFDS": Contender("tfds:cifar", "tfds:convert_cifar"),
        "PyTorch": Contender("pytorch:cifar"),
        "Grain": Contender("grain_loader:cifar", "grain_loader:convert_cifar"),
    }),
    _input("photo input", "photos", work.PHOTOS, {
        OURS: Contender("ours:photos_from_files", "ours:convert"),
        "tf.data": Contender("tf_data:photos", "tutorial:convert_photos"),
        "TFDS": Contender("tfds:photos", "tfds:convert_photos"),
        "Keras": Contender("keras_loader:photos"),
        "PyTorch": Contender("pytorch:photos"),
        "Grain": Contender("grain_loader:photos", "grain_loader:convert_photos"),
    }),
    _input("photo input, decoded once", "small_photos", work.SMALL_PHOTOS, {
        OURS: Contender("ours:small_photos", "ours:convert_to_raw"),
        "tf.data": Contender("tf_data:small_photos", "tutorial:convert_photos"),
        "Keras": Contender("keras_loader:small_photos"),
        "PyTorch": Contender("pytorch:small_photos"),
        "Grain": Contender("grain_loader:small_photos", "grain_loader:convert_to_raw"),
    }),
    _input("mask input", "masks", work.MASKS, {
        OURS: Contender("ours:masks", "ours:convert"),
        "TFDS": Contender("tfds:masks", "tfds:convert_masks"),
    }),
    _input("box input", "boxes", work.BOXES, {
        OURS: Contender("ours:boxes", "ours:convert"),
        "TFDS": Contender("tfds:boxes", "tfds:convert_boxes"),
    }),
]  # fmt: skip


def _scalings(source: str, crops: work.Crops) -> list[Job]:
    """Each step of ours on the data, and on ten times as much."""
    jobs = []
    for times, suffix in [(1, ""), (data.SCALE, "_x10")]:
        name, images = f"{source}{suffix}", crops.images * times
        counted, cropped = checks.counted(images), checks.crops_of(crops._replace(images=images))
        for step, contender, check in [
            ("convert", Contender("ours:convert"), checks.same_bytes),
            ("check", Contender("ours:check", "ours:convert"), counted),
            ("train_input_fn", Contender(f"ours:{name}_from_files", "ours:convert"), cropped),
            ("eval_input_fn", Contender("ours:whole_images", "ours:convert"), counted),
        ]:
            title = f"memory of {step}, {source}"
            jobs.append(Job(title, name, images, check, {f"{times}×": contender}, False))
    return jobs


SCALINGS = [*_scalings("cifar", work.CIFAR), *_scalings("photos", work.PHOTOS)]
