"""What is timed. A contender is a function of its input's path and a fresh output path."""

from __future__ import annotations

import dataclasses
import functools
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import keras
import simplejpeg

from benchmarks import peers, tutorial
from benchmarks.data import JPEGS, SCALE, Data
from pixelgate.core.beam import Workers
from pixelgate.core.threads import map_by_size
from pixelgate.schemas import ImageSchema
from pixelgate.schemas.gate.check import check_files
from pixelgate.schemas.records.tfrecord import find_record_files
from pixelgate.sources import convert
from pixelgate.training import eval_input_fn, train_input_fn
from pixelgate.training.evaluation.scoring import evaluate_records
from pixelgate.training.serving.saved_model import SavedModel

Contender = Callable[[str, str], object]
OURS, LIMIT = "pixelgate", "limit"
_CROP, _SHORT_SIDE = 160, 192  # What a 4:3 photo still has after --max-size 256.
_PHOTO_EPOCHS = 5  # One pass over the photos takes little longer than building a graph.


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    images: int
    contenders: dict[str, tuple[Contender, str]]  # With the name of each one's input.
    targets: dict[str, float]  # Our rate, over that contender's.


def copy_bytes(source: str, out: str) -> None:
    for path in Path(source).rglob("*"):
        if path.is_file():
            with path.open("rb") as file, open(out, "ab") as copy:
                shutil.copyfileobj(file, copy)


def decode_alone(source: str, _: str, epochs: int = 1) -> None:
    """The cheapest decode that still reads every coefficient, on all cores."""

    def decode(photo: tuple[str, int]) -> None:
        simplejpeg.decode_jpeg(Path(photo[0]).read_bytes(), "GRAY", min_height=1, min_width=1)

    drain(map_by_size(decode, list(tutorial.photos(source)) * epochs, lambda _: 100_000))


def gate(dataset: str, scratch: str) -> None:
    check_files(
        find_record_files(dataset), ImageSchema.load(dataset), Workers(scratch)
    ).raise_if_breached()


def drain(items: Iterable[object]) -> None:
    for _ in items:
        pass


def crops(dataset: str, _: str, epochs: int = 1, **options: int) -> None:
    schema = ImageSchema.load(dataset)
    drain(train_input_fn(f"{dataset}/Split-*/*", schema, epochs=epochs, **options))


def whole(dataset: str, _: str) -> None:
    drain(eval_input_fn(f"{dataset}/Split-*/*", ImageSchema.load(dataset), 128))


def tutorial_crops(dataset: str, _: str) -> None:
    drain(tutorial.cifar_input(f"{dataset}/Split-*/*", 128))


def keras_loader(folder: str, _: str) -> None:
    batches = keras.utils.image_dataset_from_directory(
        folder, image_size=(_CROP, _CROP), crop_to_aspect_ratio=True
    )
    drain(batches.repeat(_PHOTO_EPOCHS))


cifar_crops = functools.partial(crops, batch_size=128, crop_size=32)
photo_crops = functools.partial(crops, batch_size=32, crop_size=_CROP, short_side=_SHORT_SIDE)


def dense(model: str, split: str, dataset: str, _: str) -> None:
    schema = ImageSchema.load(dataset)
    evaluate_records(model, f"{dataset}/Split-{split}/*", schema, served_only=True)


def one_at_a_time(model: str, split: str, dataset: str, _: str) -> None:
    loaded = SavedModel(model).endpoints
    for images, _labels in eval_input_fn(
        f"{dataset}/Split-{split}/*", ImageSchema.load(dataset), 1, short_side=32
    ):
        loaded.dense(images).numpy()


def comparisons(data: Data) -> list[Job]:
    def on(source: str, **contenders: Contender) -> dict[str, tuple[Contender, str]]:
        return {name: (contender, source) for name, contender in contenders.items()}

    converters = {OURS: convert, "TFX": peers.stock_tfx, "TFDS": peers.tensorflow_datasets}
    gates = {OURS: gate, "TFDV": peers.data_validation}
    decode_epochs = functools.partial(decode_alone, epochs=_PHOTO_EPOCHS)
    photo_epochs = functools.partial(photo_crops, epochs=_PHOTO_EPOCHS)
    return [
        Job(
            "CIFAR to records",
            60_000,
            on("cifar", **converters, tutorial=tutorial.convert_cifar, limit=copy_bytes),
            {"tutorial": 4, "TFX": 20, "TFDS": 20},
        ),
        Job(
            "JPEGs to records",
            JPEGS,
            on("jpegs", **converters, tutorial=tutorial.convert_photos, limit=decode_alone),
            {"TFDS": 2, "TFX": 8, LIMIT: 0.75},
        ),
        Job("gate, raw", 60_000, on("cifar_records", **gates, limit=copy_bytes), {"TFDV": 10}),
        Job(
            "gate, JPEG",
            JPEGS,
            {**on("jpegs_records", **gates), **on("jpegs", limit=decode_alone)},
            {"TFDV": 5},
        ),
        Job(
            "CIFAR input",
            60_000,
            on("cifar_records", pixelgate=cifar_crops, tutorial=tutorial_crops),
            {"tutorial": 4},
        ),
        *(
            Job(
                name,
                JPEGS * _PHOTO_EPOCHS,
                {**on(records, pixelgate=photo_epochs), **on("jpegs", Keras=keras_loader, **limit)},
                targets,
            )
            for name, records, limit, targets in [
                ("photo input", "jpegs_records", {LIMIT: decode_epochs}, {"Keras": 2}),
                ("photo input, --max-size 256", "jpegs_256_records", {}, {"Keras": 5}),
                ("photo input, 256 and raw", "jpegs_256_raw_records", {}, {}),
            ]
        ),
        *(
            Job(
                name,
                images,
                on(
                    dataset,
                    pixelgate=functools.partial(dense, data / model, split),
                    single=functools.partial(one_at_a_time, data / model, split),
                ),
                {"single": target},
            )
            for name, images, dataset, model, split, target in [
                ("dense, mixed sizes", 792, "flowers_records", "model", "train", 1),
                ("dense, one size", 10_000, "cifar_records", "run", "eval", 3),
            ]
        ),
    ]


def scalings() -> list[Job]:
    """Each of ours on the data, and on ten times as much."""
    return [
        Job(
            f"{step}, {source}",
            images,
            {
                "1×": (contender, f"{source}{suffix}"),
                f"{SCALE}×": (contender, f"{source}_x10{suffix}"),
            },
            {},
        )
        for source, images, training in [
            ("cifar", 60_000, cifar_crops),
            ("jpegs", JPEGS, photo_crops),
        ]
        for step, contender, suffix in [
            ("convert", convert, ""),
            ("check", gate, "_records"),
            ("train_input_fn", training, "_records"),
            ("eval_input_fn", whole, "_records"),
        ]
    ]
