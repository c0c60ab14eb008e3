"""CVAT's XML for images: one file with the labels, and each image's shapes, tags and subset."""

from __future__ import annotations

import collections
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.guesses import undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files, drawings
from pixelgate.sources.read.annotations import stated_files
from pixelgate.sources.read.box_files import BadFileError
from pixelgate.sources.read.drawings import RECTANGLE, Collector, Drawing, DrawnShape, numbers
from pixelgate.sources.read.gathering import AnnotationFormat, Gathering
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.text import tidy

_START = re.compile(
    r"\s*(<[?!][^>]*>\s*)*(<!DOCTYPE\s+annotations\b|<annotations>\s*<(version|meta|image)\b)"
)
_CHUNK = 1 << 20
_NO_SUBSET = ("", "default")
_WITHOUT_AREA = ("tag", "points", "polyline", "skeleton", "cuboid")
_Attributes = Mapping[str, str]


class _CvatImage(NamedTuple):
    name: str
    subset: str
    drawing: Drawing


class _Document:
    """Streams a file's images, so that memory does not grow with them."""

    def __init__(self, survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> None:
        box_files.require_small_annotations(entry, options)
        self._file, self._origin = survey.path(entry.name), tidy(entry.name)
        self.labels: list[dict[str, str]] = []  # Each has a name, and may have a type.
        self._subset = ""  # Of a file with one task.
        self._open: list[str] = []  # The elements' names.
        self._text: list[str] = []
        self._parts: list[tuple[str, _Attributes]] = []  # An image, and its shapes so far.
        self._done: list[_CvatImage] = []

    def images(self) -> Iterator[_CvatImage]:
        """The document's images, as it is read. Raises DataError."""
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text.append
        parser.EntityDeclHandler = self._refuse_entity
        try:
            with files.open_file(self._file) as file:
                while True:
                    parser.Parse(chunk := file.read(_CHUNK), not chunk)
                    yield from self._done
                    self._done.clear()
                    if not chunk:
                        return
        except BadFileError as error:
            raise DataError(f"{self._origin} {error}.") from None
        except (expat.ExpatError, LookupError, ValueError) as error:  # Or an unknown encoding.
            raise DataError(
                f"{self._origin} is not well-formed XML ({error}); export it again."
            ) from None

    def _refuse_entity(self, *_: object) -> None:
        raise BadFileError("declares XML entities, which are never expanded; export it again")

    def _start(self, tag: str, attributes: _Attributes) -> None:
        self._open.append(tag)
        self._text.clear()
        if len(self._open) > box_files.MAX_DEPTH:
            raise BadFileError(f"is nested more than {box_files.MAX_DEPTH} levels deep")
        if self._open[1:] == ["track"]:
            raise BadFileError('has the tracks of a video; export it as "CVAT for images"')
        if self._open[1:2] == ["image"] and len(self._open) <= 3:
            self._parts.append((tag, attributes))
        elif self._open[-2:] == ["labels", "label"]:
            self.labels.append({})

    def _end(self, tag: str) -> None:
        if self._open[1:] == ["image"]:
            (_, image), *parts = self._parts
            subset = tidy(image.get("subset", self._subset))
            self._done.append(_CvatImage(image.get("name", ""), subset, _drawing(image, parts)))
            self._parts.clear()
        elif self._open[-3:-1] == ["labels", "label"] and self.labels:
            self.labels[-1][tag] = tidy("".join(self._text))
        elif self._open[1:] in (["meta", "task", "subset"], ["meta", "job", "subset"]):
            self._subset = "".join(self._text)
        self._open.pop()


def _drawing(image: _Attributes, parts: Sequence[tuple[str, _Attributes]]) -> Drawing:
    size = box_files.as_size(image.get("height"), image.get("width"))
    shapes, tags = [], []
    try:
        for kind, part in parts:
            if kind == "tag":
                tags.append(drawings.class_name(part.get("label")))
            elif kind != "attribute" and (shape := _shape(kind, part, size)):
                [layer], group = numbers([part.get("z_order", 0)]), part.get("group_id", "0")
                shapes.append(shape._replace(group=None if group == "0" else group, layer=layer))
    except BadFileError as error:
        return Drawing(fault=str(error))
    return Drawing(shapes, tuple(dict.fromkeys(tags)), size)


def _shape(kind: str, part: _Attributes, size: Size | None) -> DrawnShape | None:
    """An element's shape. A box and an ellipse are stated before their rotation."""
    name, [degrees] = drawings.class_name(part.get("label")), numbers([part.get("rotation", 0)])
    if kind == "box":
        left, top, right, bottom = numbers(map(part.get, ("xtl", "ytl", "xbr", "ybr")))
        corners = drawings.rectangle(left, top, right, bottom)
        centre = (left + right) / 2, (top + bottom) / 2
        return DrawnShape(name, RECTANGLE, drawings.turned(corners, degrees, *centre))
    if kind == "ellipse":
        x, y, across, down = numbers(map(part.get, ("cx", "cy", "rx", "ry")))
        outline = drawings.turned(drawings.ellipse(x, y, across, down), degrees, x, y)
        return drawings.polygon(name, outline)
    if kind == "mask":  # The runs go along the rows of its own box, and the first is unpainted.
        runs = np.array(numbers(part.get("rle", "").split(",")))
        patch = numbers(map(part.get, ("left", "top", "width", "height")))
        if (runs < 0).any() or (runs % 1).any() or runs.sum() != patch[2] * patch[3]:
            raise BadFileError("has run lengths that do not add up to their mask's pixels")
        return drawings.painted(name, runs.cumsum(), patch, size)
    pairs = [each.split(",") for each in part.get("points", "").split(";") if each.strip()]
    points = drawings.flat_points(pairs)
    return drawings.polygon(name, points) if kind == "polygon" else DrawnShape(name, kind, points)


def _is_cvat(survey: Survey, entry: SurveyEntry) -> bool:
    return bool(_START.match(box_files.head(survey, entry)))


def _tasks_of(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Collection[TaskName]:
    def of_all() -> Collection[TaskName]:
        try:
            images = _Document(survey, entry, options).images()
            return drawings.tasks_for((image.drawing for image in images), options)
        except DataError:  # Reading it will say why.
            return [TaskName(options.task or TaskName.DETECT)]

    return survey.once((CVAT.name, entry.name), of_all) if _is_cvat(survey, entry) else ()


def _gather(gathering: Gathering) -> None:
    collector, labels = Collector(gathering), []
    subsets: dict[tuple[str, str], list[str]] = collections.defaultdict(list)  # By name and file.
    for entry in stated_files(gathering.survey, gathering.options):
        if not _is_cvat(gathering.survey, entry):
            continue
        document = _Document(gathering.survey, entry, gathering.options)
        for name, subset, drawing in document.images():
            if gathering.options.split_values.get(subset) == "skip":
                continue
            # A project's images lie in a folder for each subset.
            found = gathering.lookup.named(f"{subset}/{name}" if subset else name, entry.name)
            found = found if found.images else gathering.lookup.named(name, entry.name)
            collector.add(found, drawing, f"{tidy(entry.name)} ({tidy(name)})")
            subsets[subset, entry.name] += found.images
        labels += document.labels
        gathering.used.add(entry.name)
    collector.finish()
    _add_splits(gathering, subsets)
    for label in labels:
        name, kind = label.get("name", ""), label.get("type", "any")
        fits = kind in ("any", "tag") if collector.wants_labels else kind not in _WITHOUT_AREA
        is_unused = name in collector.unused_names or "parent" in label
        if name and (name in gathering.names or (fits and not is_unused)):
            gathering.classes.append(name)


def _add_splits(gathering: Gathering, subsets: Mapping[tuple[str, str], Sequence[str]]) -> None:
    """Takes splits from subsets. Beside those, images of no subset are for training."""
    stated = gathering.options.split_values
    split_of = {name: splits.named_by(stated.get(name, name)) for name, _ in subsets}
    has_splits = any(split_of.values())
    unknown = [name for name, split in split_of.items() if not split and name not in _NO_SUBSET]
    if has_splits and unknown:
        line = json.dumps({**stated, **dict.fromkeys(unknown, "train")}, ensure_ascii=False)
        problem = f"Some of CVAT's subsets are splits, but {listed(unknown)} name none."
        raise undecided(problem, {"To say which they are": f"split_values: {line}"})
    for (name, file), images in subsets.items():
        split = split_of[name] or box_files.split_of(file, images)
        gathering.splits.add(split or ("train" if has_splits else None), images, file)


CVAT = AnnotationFormat(
    name="cvat",
    title="CVAT",
    gather=_gather,
    is_named=box_files.ends_in(".xml"),
    tasks_of=_tasks_of,
)
