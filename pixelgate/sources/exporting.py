"""From a dataset to files that other tools read: the one function behind `export DATASET`."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import posixpath
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pixelgate.core import atomic, files, progress
from pixelgate.core.errors import DataError, require
from pixelgate.core.options import options_of
from pixelgate.core.threads import map_decodes
from pixelgate.schemas.datasets.manifest import PLAN_FILE, Manifest, dataset_schema
from pixelgate.schemas.fields import MaskField
from pixelgate.schemas.formats.encoded import read_header, sniff_format
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.reading.random_access import Split, open_dataset
from pixelgate.schemas.records import keys
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.exported import (
    EXPORT_FILE,
    FILE_NAME,
    Export,
    ExportedBox,
    ExportedExample,
    ExportFormat,
    FileNames,
    guarded,
)
from pixelgate.sources.options import RAW_DTYPES, ConvertOptions
from pixelgate.sources.pictures import lossless
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.plan.rendering import Setting, render
from pixelgate.sources.read import coco, folders_writer, parquet_writer, voc, yolo
from pixelgate.sources.rules import NONE, TableRule, as_glob
from pixelgate.sources.text import as_name

DATASET_FORMATS: Mapping[str, ExportFormat] = {
    "coco": coco.EXPORT_FORMAT,
    "yolo": yolo.EXPORT_FORMAT,
    "voc": voc.EXPORT_FORMAT,
    "folders": folders_writer.EXPORT_FORMAT,
    "parquet": parquet_writer.EXPORT_FORMAT,
}
_COLUMNS_FILE = "columns.csv"
_SUFFIXES = {"jpeg": ".jpg", "png": ".png"}
_KINDS = {"bytes_list": str, "int64_list": int, "float_list": float}
# Any name may be an export's, so only its checksum shows that a file is not the user's.
_EXPORT_FOLDER = atomic.FolderKind(
    "export", EXPORT_FILE, ("*", "*/*", "*/*/*", "*/*/*/*"), not_as_written=lambda _, names: names
)


def export_dataset(dataset: files.PathLike, out: files.PathLike, format: str) -> dict[str, int]:
    """Writes a dataset's images, targets, splits and kept columns as the folder `out`.

    `format` is coco, yolo, voc, folders or parquet. Gives the number of images in each split.
    """
    require(
        format in DATASET_FORMATS,
        f"--format must be one of {', '.join(DATASET_FORMATS)} for a dataset.",
    )
    dataset, out, chosen = files.absolute(dataset), files.absolute(out), DATASET_FORMATS[format]
    require(
        not files.contains(files.resolved(dataset), files.resolved(out)),
        f"The output {out} lies inside the dataset; name another folder.",
    )
    schema = dataset_schema(dataset)
    if not (manifest := Manifest.find(dataset)):
        raise DataError(f"{dataset} is not a converted dataset; make one with `pixelgate convert`.")
    task = schema.task if schema.has_target else None
    able = [name for name, each in DATASET_FORMATS.items() if task in each.tasks]
    held = f"the task {task}" if task else "images without targets"
    require(
        format in able,
        f"--format {format} cannot hold {held}; give {', '.join(able[:-1])} or {able[-1]}.",
    )
    splits = {split: open_dataset(dataset, split) for split in manifest.splits}
    columns = {name: _KINDS[field.kind] for name, field in schema.meta_fields.items()}
    with (
        contextlib.closing(FileNames()) as names,
        atomic.replacing(out, _EXPORT_FOLDER) as staging,
        progress.bar("Exporting", sum(manifest.splits.values()), "images"),
    ):
        records = _ExportedRecords(schema, splits, names, _file_dtype(schema, splits))
        export = Export(staging, task, schema.classes, columns, list(splits), records.examples)
        has_own_table = columns and not chosen.holds_columns
        reading = _with_table(chosen, export) if has_own_table else chosen.write(export)
        export.save(PLAN_FILE, _plan(records, export, reading, manifest))
        marker = {"pixelgate_format_version": keys.FIRST_FORMAT_VERSION, "format": format}
        export.save(EXPORT_FILE, json.dumps(marker) + "\n")
    return manifest.splits


def _with_table(chosen: ExportFormat, export: Export) -> Mapping[str, Any]:
    """Writes a format that has no place for kept columns, and a table of them beside it."""
    heading = export.free_heading(FILE_NAME)
    with export.table(_COLUMNS_FILE, [heading, *export.columns]) as add:

        def examples(split: str) -> Iterator[ExportedExample]:
            for example in export.examples(split):
                add(example.name, *example.kept.values())
                yield example

        reading = chosen.write(dataclasses.replace(export, examples=examples))
    rule = TableRule(
        path=_COLUMNS_FILE, encoding="utf-8", header=True, image_column=heading,
        label_column=NONE, split_column=NONE, guarded=True,
    )  # fmt: skip
    return {**reading, "tables": (*reading.get("tables", ()), rule)}


def _file_dtype(schema: ImageSchema, splits: Mapping[str, Split]) -> str:
    """One for all images, so that their files share a scale."""
    is_bytes = schema.dtype == "uint8" and schema.value_range == nominal_range("uint8")
    if schema.storage == "encoded" or (is_bytes and schema.channels in (1, 3)):
        return schema.dtype
    records = (split.features(index) for split in splits.values() for index in range(len(split)))
    return lossless.file_dtype(map(schema.image.read_as_stored, records), schema.value_range)


@dataclasses.dataclass(frozen=True)
class _ExportedRecords:
    schema: ImageSchema
    splits: Mapping[str, Split]
    names: FileNames
    file_dtype: str

    def examples(self, split: str) -> Iterator[ExportedExample]:
        data = self.splits[split]
        records = map(data.features, range(len(data)))
        made = map_decodes(self._example, records, lambda x: len(self.schema.image.content(x)))
        for number, example in enumerate(made):
            yield example._replace(stem=self.names.new(example.stem or f"{split}_{number}"))
            progress.advance()

    def _example(self, features: Features) -> ExportedExample:
        """A record as an example to export, under the stem that it has."""
        schema = self.schema
        content = schema.image.content(features)
        if schema.storage == "encoded" and (suffix := _SUFFIXES.get(sniff_format(content) or "")):
            shape = read_header(content).shape
        else:
            pixels = schema.image.read_as_stored(features)
            suffix, content = lossless.as_file(pixels, schema.value_range, self.file_dtype)
            height, width, channels = pixels.shape
            shape = height, width, channels
        path = as_name(scalar(features, keys.FILENAME_KEY, "bytes_list") or b"")
        name = posixpath.basename(path.replace("\\", "/"))
        stem = name.rpartition(".")[0] if is_named_as_image(name) else name
        kept = {column: _short(x.read(features)) for column, x in schema.meta_fields.items()}
        return ExportedExample(stem, suffix, content, shape, self._target(features), kept)

    def _target(self, features: Features) -> Any:
        field = self.schema.target
        if not self.schema.has_target:
            return None
        if isinstance(field, MaskField):
            return features[field.key].values[0]
        value = field.read(features)
        if field.task == TaskName.DETECT:
            flags = field.flags(features)
            columns = value["labels"], *value["boxes"].T[[1, 0, 3, 2]], *flags.values()
            return list(map(ExportedBox, *(each.tolist() for each in columns)))
        if field.task == TaskName.MULTILABEL:
            return np.flatnonzero(value).tolist()
        return _short(value)


def _short(value: Any) -> Any:
    """A record's float32 as the number that was meant: 0.1, and not 0.10000000149."""
    return float(str(np.float32(value))) if isinstance(value, float | np.floating) else value


def _plan(
    records: _ExportedRecords, export: Export, reading: Mapping[str, Any], manifest: Manifest
) -> str:
    """The plan by which `convert` gives the dataset back."""
    schema = records.schema
    is_raw = schema.storage != "encoded"
    spelt: Callable[[str], str] = guarded if "tables" in reading else str
    stated = {
        "task": export.task and str(export.task),
        "classes": tuple(export.classes),
        "class_list": NONE,
        "keep_column": tuple(map(spelt, export.columns)),
        "group_column": NONE,  # Every image has its split already.
        "group_pattern": NONE,
        "value_range": nominal_range("float32") if records.file_dtype == "float32" else None,
        "source_range": schema.source_range,
        "storage": "raw" if is_raw else "auto",
        **reading,
        "exclude": (as_glob(PLAN_FILE), as_glob(EXPORT_FILE), *reading.get("exclude", ())),
    }
    if is_raw and schema.dtype != "uint8":
        stated["dtype"] = schema.dtype if schema.dtype in RAW_DTYPES else "float32"
    if "eval" not in export.splits or "train" not in export.splits:
        stated["eval_fraction"] = float("train" not in export.splits)
    settings = {
        name: Setting(section, stated[name])
        for name, option in options_of(ConvertOptions).items()
        if (section := option.declared.section)
        and stated.get(name, option.default) != option.default
    }
    return render(settings, manifest)
