"""Tells COCO's files from other JSON, and reads what one of them says of each image."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import itertools
import re
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

from pixelgate.core.errors import DataError
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.annotations import box_files, json_stream
from pixelgate.sources.annotations.box_files import as_number
from pixelgate.sources.annotations.drawn_masks import Polygons, Runs
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.text import tidy

_HEAD_BYTES = 1 << 15
_LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[\s*(\{|\])')
_FIRST_ANNOTATIONS = 1000
_NAME_KEYS = ("file_name", "filename", "coco_url", "path", "url")
Corners = tuple[float, float, float, float]  # Top, left, bottom and right.


class Holds(enum.Enum):
    BOXES = "boxes"
    SHAPES = "segmentations"  # These have boxes too.
    PANOPTIC = "panoptic segments"
    CAPTIONS = "captions"
    NOTHING = "nothing"  # As for the images of a test.


class Category(NamedTuple):
    id: str
    name: str
    parent: str


class Image(NamedTuple):
    id: str
    reference: str
    size: Size | None
    split: str | None


class Instance(NamedTuple):
    id: str
    image_id: str
    category_id: str
    corners: Corners | None
    is_crowd: bool
    shape: Polygons | Runs | None


def looks_like_coco(survey: Survey, entry: Entry) -> bool:
    head = box_files.head(survey, entry, _HEAD_BYTES)
    return head.lstrip().startswith("{") and bool(_LIST.search(head))


@dataclasses.dataclass(frozen=True)
class CocoFile:
    root: str
    entry: Entry
    options: ConvertOptions

    @property
    def name(self) -> str:
        return self.entry.name

    @functools.cached_property
    def holds(self) -> Holds | None:
        """Judged by the first annotations, unless masks were asked for. None is some other JSON."""
        wants_masks = self.options.task == TaskName.SEGMENT or self.options.ignore_label is not None
        most = None if wants_masks else _FIRST_ANNOTATIONS
        keys: set[str] = set()
        try:
            for annotation in itertools.islice(self._objects("annotations"), most):
                keys.update(annotation)
                if "image_id" in annotation and annotation.get("segmentation"):
                    return Holds.SHAPES
            if not keys:
                first = next(self.images(), None)
                return Holds.NOTHING if first and first.reference and first.id else None
        except DataError:  # The error is due only if the file is needed.
            return Holds.SHAPES if wants_masks else Holds.BOXES
        kinds = {"bbox": Holds.BOXES, "segments_info": Holds.PANOPTIC, "caption": Holds.CAPTIONS}
        return next((kinds[key] for key in kinds if {key, "image_id"} <= keys), None)

    def categories(self) -> list[Category]:
        return [
            Category(id_, _as_text(each.get("name")) or id_, _as_text(each.get("supercategory")))
            for each in self._objects("categories")
            if (id_ := _as_id(each.get("id")))
        ]

    def images(self) -> Iterator[Image]:
        for each in self._objects("images"):
            reference = next((str(each[key]) for key in _NAME_KEYS if each.get(key)), "")
            height, width = as_number(each.get("height")), as_number(each.get("width"))
            split = splits.named_by(str(each["split"])) if "split" in each else None
            yield Image(_as_id(each.get("id")), reference, box_files.as_size(height, width), split)

    def instances(self, with_shapes: bool) -> Iterator[Instance]:
        for place, each in enumerate(self._objects("annotations"), 1):
            corners = _corners(each.get("bbox"))
            is_bare = not corners or corners[:2] == corners[2:]  # Some tools leave four zeros.
            shape = _shape(each.get("segmentation")) if with_shapes or is_bare else None
            yield Instance(
                _as_id(each.get("id")) or f"number {place}",
                _as_id(each.get("image_id")),
                _as_id(each.get("category_id")),
                _extent(shape) if is_bare and shape else corners,
                each.get("iscrowd") in (1, "1", "true"),
                shape if with_shapes else None,
            )

    def _objects(self, key: str) -> Iterator[dict[str, Any]]:
        box_files.require_small(self.entry, self.options)
        for each in json_stream.items(self.root, self.name, key, self.options.encoding):
            if isinstance(each, dict):
                yield each
            elif each and key == "annotations":
                yield {}  # It is of no image, which is a fault.


def _as_text(value: object) -> str:
    return "" if value is None else tidy(str(value))


def _as_id(value: object) -> str:
    """Files mix 7, 7.0 and "7"."""
    return _as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _numbers(values: Any) -> array[float]:
    """Far smaller than a list."""
    with contextlib.suppress(TypeError):
        return array("d", values)
    return array("d", map(as_number, values))


def _corners(bbox: object) -> Corners | None:
    if not (isinstance(bbox, list) and len(bbox) == 4):
        return None
    left, top, width, height = _numbers(bbox)
    return top, left, top + height, left + width


def _shape(segmentation: object) -> Polygons | Runs | None:
    """None where there is nothing that can be drawn."""
    if isinstance(segmentation, dict):
        size, counts = segmentation.get("size"), segmentation.get("counts")
        if isinstance(counts, list):
            return Runs(size, _numbers(counts))
        return Runs(size, counts) if isinstance(counts, str) else None
    if not isinstance(segmentation, list):
        return None
    lists = [each for each in segmentation if isinstance(each, list)] or [segmentation]
    # One or two points cover no pixel, and pycocotools would take four numbers for a box.
    outlines = [_numbers(each) for each in lists if len(each) > 4]
    is_sound = outlines and all(len(each) % 2 == 0 for each in outlines)
    return Polygons(outlines) if is_sound else None


def _extent(shape: Polygons | Runs) -> Corners | None:
    if not isinstance(shape, Polygons):
        return None
    values = [value for outline in shape.outlines for value in outline]
    return box_files.extent(values)
