"""labelme's JSON: a file for each image, with its shapes and its flags."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError, counted
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files, drawings
from pixelgate.sources.read.annotations import stated_files
from pixelgate.sources.read.box_files import BadFileError
from pixelgate.sources.read.drawings import (
    IGNORED,
    RECTANGLE,
    Collector,
    Drawing,
    DrawnShape,
    checked,
)
from pixelgate.sources.read.gathering import AnnotationFormat, Gathering
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.text import decode, tidy

_START = re.compile(r'\s*\{.*"(shapes"\s*:\s*\[\s*(\]|\{.*"points")|imageData"\s*:)', re.DOTALL)
_SAMPLES = 200
_RECTANGLES = ("oriented_rectangle", "rotation")  # Of four corners. X-AnyLabeling has the second.


def _is_labelme(survey: Survey, entry: SurveyEntry) -> bool:
    return bool(_START.match(box_files.head(survey, entry)))


def _tasks_of(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Collection[TaskName]:
    def of_sample() -> Collection[TaskName]:
        every = list(survey.others(".json"))
        sample = [
            entry,
            *(x for x in every[:: len(every) // _SAMPLES + 1] if _is_labelme(survey, x)),
        ]
        tasks = drawings.tasks_for((_load(survey, x, options)[0] for x in sample), options)
        return {*tasks, TaskName.SEGMENT} if options.task == TaskName.SEGMENT else tasks

    return survey.once(LABELME.name, of_sample) if _is_labelme(survey, entry) else ()


def _gather(gathering: Gathering) -> None:
    survey, options = gathering.survey, gathering.options
    entries = stated_files(survey, options)
    loaded = box_files.map_files(lambda entry: _load(survey, entry, options), survey.root, entries)
    collector = Collector(gathering, fills_rectangles=True)
    for entry, (drawing, stated_image) in zip(entries, loaded, strict=True):
        found = gathering.lookup.beside(entry.name, stated_image)
        if found.images or not drawing.fault:  # Otherwise it is some other JSON.
            collector.add(found, drawing, tidy(entry.name))
            gathering.used.add(entry.name)
    collector.finish()


def _load(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> tuple[Drawing, str]:
    """A file's drawing, and what it calls its image. It may be large, as it may hold the image."""
    box_files.require_small_annotations(entry, options)
    try:
        content = files.read(survey.path(entry.name)) if entry.size > 0 else b""
        document = checked(
            json.loads(decode(content, entry.name, options.encoding).content), dict, "an object"
        )
        return _drawing(document, options), drawings.text_of(document.get("imagePath"))
    except BadFileError as error:
        return Drawing(fault=str(error)), ""
    except (ValueError, RecursionError, DataError, PermissionError, FileNotFoundError) as error:
        return Drawing(fault=f"cannot be read as JSON ({str(error).rstrip('.')})"), ""


def _drawing(document: Mapping[str, Any], options: ConvertOptions) -> Drawing:
    size = box_files.as_size(document.get("imageHeight"), document.get("imageWidth"))
    shapes = []
    for layer, each in enumerate(checked(document.get("shapes"), list, "a list of shapes")):
        if shape := _shape(checked(each, dict, "a shape"), size, options):
            group = each.get("group_id")
            shapes.append(shape._replace(group=None if group is None else str(group), layer=layer))
    flags = checked(document.get("flags") or {}, dict, "the flags")
    tags = [drawings.class_name(name) for name, is_set in flags.items() if is_set is True]
    return Drawing(shapes, () if IGNORED in tags else tuple(tags), size)


def _shape(
    shape: Mapping[str, Any], size: Size | None, options: ConvertOptions
) -> DrawnShape | None:
    name, points = (
        drawings.class_name(shape.get("label")),
        drawings.flat_points(shape.get("points")),
    )
    kind = drawings.text_of(shape.get("shape_type")) or "polygon"
    if kind == "polygon":
        return drawings.polygon(name, points)
    if kind in ("rectangle", *_RECTANGLES) and len(points) == 8:
        return DrawnShape(name, RECTANGLE, points)
    if kind not in ("rectangle", "circle", "mask", *_RECTANGLES):
        return DrawnShape(name, kind, points)
    if len(points) != 4 or kind in _RECTANGLES:
        raise BadFileError(f"has a {kind} of {counted(len(points) // 2, 'point')}")
    if kind == "rectangle":
        return DrawnShape(name, RECTANGLE, drawings.rectangle(*points))
    if kind == "circle":  # Its centre, and a point on it.
        radius = math.dist(points[:2], points[2:])
        return drawings.polygon(name, drawings.ellipse(points[0], points[1], radius, radius))
    pixels = _bitmap(checked(shape.get("mask"), str, "a mask"), options)
    edges = np.flatnonzero(np.diff(pixels.ravel(), prepend=False, append=False))
    return drawings.painted(name, edges, [*points[:2], *pixels.shape[::-1]], size)


def _bitmap(text: str, options: ConvertOptions) -> np.ndarray:
    """The pixels of a PNG in Base64."""
    try:
        with encoded.opened(base64.b64decode(text)) as image:
            encoded.require_within(image.height, image.width, options.max_pixels)
            return np.asarray(image.convert("L")) > 0
    except (ValueError, encoded.DamagedImageError):
        raise BadFileError("has a mask that is no sound PNG") from None


LABELME = AnnotationFormat(
    name="labelme",
    title="labelme",
    gather=_gather,
    is_named=box_files.ends_in(".json"),
    tasks_of=_tasks_of,
    has_file_per_image=True,
)
