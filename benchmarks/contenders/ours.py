"""pixelgate, through its command and its public functions."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import os
from typing import Any

from benchmarks import work
from pixelgate.cli import main


def _command(*arguments: str) -> dict[str, Any]:
    beam_args = json.loads(os.environ.get("BEAM_ARGS", "[]"))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        code = main([*arguments, "--json", *(["--", *beam_args] if beam_args else [])])
    assert code == 0, printed.getvalue()
    return json.loads(printed.getvalue())


def convert(source: str, out: str) -> None:
    _command("convert", source, out)


def convert_to_raw(source: str, out: str) -> None:
    _command("convert", source, out, "--storage=raw")


def check(dataset: str, _: str) -> int:
    return _command("check", dataset, "--schema", dataset)["records"]


def _crops(dataset: str, crops: work.Crops, cache: bool = False) -> Any:
    from pixelgate.schemas import ImageSchema
    from pixelgate.training import train_input_fn

    schema, records = ImageSchema.load(dataset), f"{dataset}/Split-*/*"
    return train_input_fn(
        records, schema, crops.batch_size, crops.side, short_side=crops.short_side, cache=cache
    )


def whole_images(dataset: str, _: str) -> int:
    from pixelgate.schemas import ImageSchema
    from pixelgate.training import eval_input_fn

    batches = eval_input_fn(f"{dataset}/Split-*/*", ImageSchema.load(dataset), 128)
    return sum(len(images) for images, _ in batches)


cifar, small_photos, masks, boxes = (
    work.reader(each)(functools.partial(_crops, cache=True))
    for each in (work.CIFAR, work.SMALL_PHOTOS, work.MASKS, work.BOXES)
)
cifar_from_files, photos_from_files = (
    work.reader(each)(_crops) for each in (work.CIFAR, work.PHOTOS)
)
cifar_x10_from_files, photos_x10_from_files = (
    work.reader(each._replace(images=10 * each.images))(_crops)
    for each in (work.CIFAR, work.PHOTOS)
)
