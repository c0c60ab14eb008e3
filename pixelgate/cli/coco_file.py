"""The COCO dataset in which `predict` saves boxes, for a labelling tool or for `convert`."""

from __future__ import annotations

import contextlib
import itertools
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.atomic import FileKind, OutputFile
from pixelgate.sources.read.coco import CocoDocument
from pixelgate.training.tasks.base import Prediction

_KIND = FileKind("COCO file that `predict` wrote")


class CocoFile:
    def __init__(self, path: str, classes: Sequence[str], root: str) -> None:
        """Images are named by their paths from the folder `root`."""
        self._file, self._root = OutputFile(path, _KIND), root
        self._ids = {name: number for number, name in enumerate(classes, 1)}

    def saving(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Passes them on, and writes the file after the last."""
        box_ids = itertools.count(1)
        categories = {number: name for name, number in self._ids.items()}
        with contextlib.closing(CocoDocument(categories)) as document:
            for image_id, each in enumerate(predictions, 1):
                name = posixpath.relpath(files.absolute(each["path"]), self._root)
                document.add_image(
                    id=image_id, file_name=name, width=each["width"], height=each["height"]
                )
                for detection in each["detections"]:
                    annotation = self._annotation(detection)
                    document.add_annotation(id=next(box_ids), image_id=image_id, **annotation)
                yield each
            self._file.write(document.chunks())

    def _annotation(self, detection: dict[str, Any]) -> dict[str, Any]:
        left, top, right, bottom = detection["box"]
        width, height = round(right - left, 2), round(bottom - top, 2)
        return {
            "category_id": self._ids[detection["class_name"]],
            "bbox": [left, top, width, height],
            "area": round(width * height, 2),
            "iscrowd": 0,
            "score": detection["score"],
        }
