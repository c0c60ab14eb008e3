"""Writes a folder of image files for each split, as torchvision and Hugging Face read them."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from pixelgate.core.errors import DataError
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.exported import FILE_NAME, Export, ExportFormat, FileNames
from pixelgate.sources.read.box_files import SPLIT_NAMES
from pixelgate.sources.rules import NONE, TableRule
from pixelgate.sources.targets.kept import KeptValue

_TABLE = "metadata.csv"
_HEADINGS = {
    TaskName.CLASSIFY: "label",
    TaskName.MULTILABEL: "labels",
    TaskName.REGRESS: "target",
    TaskName.SEGMENT: f"mask_{FILE_NAME}",
}


def write(export: Export) -> dict[str, Any]:
    task = export.task
    if FILE_NAME in export.columns:
        raise DataError(f"{_TABLE} needs the heading {FILE_NAME!r} itself; give --format parquet.")
    with contextlib.closing(FileNames()) as names:
        folders = [names.new(each) for each in export.classes]
    heading = export.free_heading(_HEADINGS[task]) if task else NONE
    # Hugging Face takes classes from folders only where there is no table.
    has_table = export.columns or task not in (None, TaskName.CLASSIFY)
    for split in export.splits:
        rows = _saved(export, split, folders)
        headings = filter(None, [FILE_NAME, heading, *export.columns])
        table = export.table(f"{SPLIT_NAMES[split]}/{_TABLE}", headings)
        with table if has_table else contextlib.nullcontext(lambda *_: None) as add:
            for row in rows:
                add(*row)
    is_by_folder = task == TaskName.CLASSIFY and not has_table
    label_column = NONE if is_by_folder or task == TaskName.SEGMENT else heading
    reading: dict[str, Any] = {
        "split_pattern": "^(train|val|test)/",
        "split_column": NONE,
        "label_pattern": "^[^/]+/([^/]+)/" if is_by_folder else NONE,
        "annotations": "masks" if task == TaskName.SEGMENT else "none",
        "tables": tuple(
            TableRule(
                path=f"{SPLIT_NAMES[split]}/{_TABLE}",
                encoding="utf-8",
                header=True,
                image_column=FILE_NAME,
                within=SPLIT_NAMES[split],
                label_column=label_column,
                guarded=True,
            )
            for split in (export.splits if export.columns or label_column else ())
        ),
    }
    if is_by_folder:
        renamed = zip(folders, export.classes, strict=True)
        reading["class_names"] = {folder: name for folder, name in renamed if folder != name}
    if task == TaskName.SEGMENT:
        reading |= {"annotation_files": ("*/masks/*",), **export.mask_reading}
    return reading


def _saved(export: Export, split: str, class_folders: Sequence[str]) -> Iterator[list[KeptValue]]:
    """Saves each example's files, and yields its row of the table."""
    for example in export.examples(split):
        path, target = example.name, example.target
        if export.task == TaskName.CLASSIFY:
            path, target = f"{class_folders[target]}/{path}", export.classes[target]
        elif export.task == TaskName.MULTILABEL:
            target = json.dumps([export.classes[each] for each in target], ensure_ascii=False)
        elif export.task == TaskName.SEGMENT:
            path, target = f"images/{path}", f"masks/{example.stem}.png"
            export.save(f"{SPLIT_NAMES[split]}/{target}", example.target)
        export.save(f"{SPLIT_NAMES[split]}/{path}", example.content)
        yield [path, *([target] if export.task else []), *example.kept.values()]


EXPORT_FORMAT = ExportFormat(write, {None, *_HEADINGS}, holds_columns=True)
