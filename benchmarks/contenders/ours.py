"""pixelgate, through its command and its public functions."""

from __future__ import annotations

import contextlib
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


def _crops(dataset: str, crops: work.Crops) -> Any:
    from pixelgate.schemas import ImageSchema
    from pixelgate.training import train_input_fn

    schema, records = ImageSchema.load(dataset), f"{dataset}/Split-*/*"
    return train_input_fn(
        records, schema, crops.batch_size, crops.side, short_side=crops.short_side
    )


def whole_images(dataset: str, _: str) -> int:
    from pixelgate.schemas import ImageSchema
    from pixelgate.training import eval_input_fn

    batches = eval_input_fn(f"{dataset}/Split-*/*", ImageSchema.load(dataset), 128)
    return sum(len(images) for images, _ in batches)


cifar, photos, small_photos, masks, boxes = (
    work.reader(each)(_crops)
    for each in (work.CIFAR, work.PHOTOS, work.SMALL_PHOTOS, work.MASKS, work.BOXES)
)
cifar_x10, photos_x10 = (
    work.reader(each._replace(images=10 * each.images))(_crops)
    for each in (work.CIFAR, work.PHOTOS)
)
