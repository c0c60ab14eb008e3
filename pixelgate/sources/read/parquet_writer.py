"""Writes a Parquet file for each split, with the features that Hugging Face's `datasets` reads."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pixelgate.core import files
from pixelgate.core.lazy import lazy_module
from pixelgate.core.threads import in_groups
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.exported import Export, ExportedExample, ExportFormat
from pixelgate.sources.rules import NONE
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.text import as_bytes

arrow, parquet = lazy_module("pyarrow"), lazy_module("pyarrow.parquet")

_SPLITS = {"train": "train", "eval": "validation", "test": "test"}
_GROUP_ROWS, _GROUP_BYTES = 250, 1 << 25
_DTYPES = {str: "string", int: "int64", float: "float32"}
_HEADINGS = {
    TaskName.CLASSIFY: "label",
    TaskName.MULTILABEL: "labels",
    TaskName.REGRESS: "target",
    TaskName.SEGMENT: "mask",
    TaskName.DETECT: "objects",
}


class _Type(NamedTuple):
    stored: Any  # Arrow's type.
    feature: dict[str, Any]  # What Hugging Face calls it.


def write(export: Export) -> dict[str, Any]:
    task, image = export.task, export.free_heading("image")
    heading = export.free_heading(_HEADINGS[task]) if task else NONE
    types = {
        image: _picture(),
        **({heading: _target_type(task, export.classes)} if task else {}),
        **{name: _value(_DTYPES[kind]) for name, kind in export.columns.items()},
    }
    stored, features = _struct(types)
    schema = arrow.schema(
        list(stored), {"huggingface": json.dumps({"info": {"features": features}})}
    )

    def row(example: ExportedExample) -> dict[str, Any]:
        kept = {name: _storable(each) for name, each in example.kept.items()}
        picture = {"bytes": example.content, "path": example.name}
        return {image: picture, heading: _target(task, example), **kept}

    for split in export.splits:
        path = files.join(export.folder, f"data/{_SPLITS[split]}-00000-of-00001.parquet")
        examples = export.examples(split)
        with files.create(path) as file, parquet.ParquetWriter(file, schema) as writer:
            for group in in_groups(examples, lambda x: len(x.content), _GROUP_ROWS, _GROUP_BYTES):
                writer.write_table(arrow.Table.from_pylist(list(map(row, group)), schema))
    reading = {"format": "parquet", "image_column": image, "label_column": heading}
    if task == TaskName.DETECT:
        reading |= {"box_format": "corner_size", "box_units": "pixels"}
    return {
        **reading,
        "split_column": NONE,
        **(export.mask_reading if task == TaskName.SEGMENT else {}),
    }


def _storable(value: KeptValue) -> KeptValue:
    """A value for Parquet, where NaN is an empty cell, and text must be UTF-8."""
    if isinstance(value, str):
        return as_bytes(value).decode(errors="backslashreplace")
    return None if value is None or math.isnan(value) else value


def _target(task: TaskName | None, example: ExportedExample) -> Any:
    if task == TaskName.SEGMENT:
        return {"bytes": example.target, "path": f"{example.stem}.png"}
    if task != TaskName.DETECT:
        return example.target
    boxes, (height, width, _) = example.target, example.shape
    sides = [
        (x.xmin * width, x.ymin * height, (x.xmax - x.xmin) * width, (x.ymax - x.ymin) * height)
        for x in boxes
    ]
    return {
        "bbox": sides,
        "category": [box.label for box in boxes],
        "area": [across * down for _, _, across, down in sides],
        "iscrowd": [box.is_crowd for box in boxes],
        "difficult": [box.difficult for box in boxes],
    }


def _target_type(task: TaskName, classes: Sequence[str]) -> _Type:
    label = _Type(arrow.int64(), {"names": list(classes), "_type": "ClassLabel"})
    number, flag = _value("float64"), _value("bool")
    box = {
        "bbox": _list(number),
        "category": label,
        "area": number,
        "iscrowd": flag,
        "difficult": flag,
    }
    return {
        TaskName.CLASSIFY: label,
        TaskName.MULTILABEL: _list(label),
        TaskName.REGRESS: _value("float32"),
        TaskName.SEGMENT: _picture(),
        TaskName.DETECT: _struct({name: _list(each) for name, each in box.items()}),
    }[task]


def _value(dtype: str) -> _Type:
    return _Type(arrow.type_for_alias(dtype), {"dtype": dtype, "_type": "Value"})


def _list(item: _Type) -> _Type:
    return _Type(arrow.list_(item.stored), {"feature": item.feature, "_type": "Sequence"})


def _struct(fields: dict[str, _Type]) -> _Type:
    stored = arrow.struct([(name, each.stored) for name, each in fields.items()])
    return _Type(stored, {name: each.feature for name, each in fields.items()})


def _picture() -> _Type:
    stored = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
    return _Type(stored, {"_type": "Image"})


EXPORT_FORMAT = ExportFormat(write, {None, *_HEADINGS}, holds_columns=True)
