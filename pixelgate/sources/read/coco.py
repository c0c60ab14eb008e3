"""COCO's JSON files, as boxes or as masks."""

from __future__ import annotations

import collections
import contextlib
import enum
import io
import itertools
import json
import math
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, counted, listed
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.class_names import is_background
from pixelgate.sources.exported import Export, ExportedExample, ExportFormat
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files, drawn_masks, json_stream
from pixelgate.sources.read.annotations import stated_files
from pixelgate.sources.read.box_classes import spellings
from pixelgate.sources.read.box_files import SPLIT_NAMES, as_number, as_numbers, is_set
from pixelgate.sources.read.box_formats import (
    CORNER_SIZE,
    PIXELS,
    POINTS,
    Corners,
    corners_of,
    in_pixels,
    rotated,
)
from pixelgate.sources.read.drawn_masks import DrawnMask, Polygons, Region, Runs
from pixelgate.sources.read.gathering import (
    AnnotationFormat,
    Gathering,
    StoredLists,
    TargetOrProblem,
)
from pixelgate.sources.rules import as_glob
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy

_HEAD_BYTES = 1 << 15
_LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[\s*(\{|\])')
_FIRST_ANNOTATIONS = 1000
_NAME_KEYS = ("file_name", "filename", "coco_url", "path", "url")


class CocoContent(enum.Enum):
    BOXES = "boxes"
    SHAPES = "segmentations"  # These have boxes too.
    PANOPTIC = "panoptic segments"
    CAPTIONS = "captions"
    NOTHING = "nothing"  # As for the images of a test.


_TASKS: dict[CocoContent | None, Collection[TaskName]] = {
    CocoContent.BOXES: [TaskName.DETECT],
    CocoContent.SHAPES: [TaskName.DETECT, TaskName.SEGMENT],
}


class _Category(NamedTuple):
    id: str
    name: str
    parent: str


class _CocoImage(NamedTuple):
    id: str
    reference: str
    size: Size | None
    split: str | None


class _Instance(NamedTuple):
    id: str
    category_id: str
    corners: Corners | None
    is_crowd: bool
    is_ignored: bool
    difficult: bool
    shape: Polygons | Runs | None


def holds(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> CocoContent | None:
    """What a COCO file holds, by its first annotations or the task. None is some other JSON."""

    def judge() -> CocoContent | None:
        head = box_files.head(survey, entry, _HEAD_BYTES)
        if not (head.lstrip().startswith("{") and _LIST.search(head)):
            return None
        wants_masks = options.task == TaskName.SEGMENT or options.ignore_label is not None
        annotations = _objects(survey, entry, "annotations", options)
        keys: set[str] = set()
        try:
            for each in itertools.islice(annotations, None if wants_masks else _FIRST_ANNOTATIONS):
                keys.update(each)
                if "image_id" in each and each.get("segmentation"):
                    return CocoContent.SHAPES
            if not keys:
                first = next(_images(survey, entry, options), None)
                return CocoContent.NOTHING if first and first.reference and first.id else None
        except DataError:  # The error is due only if the file is needed.
            return CocoContent.SHAPES if wants_masks else CocoContent.BOXES
        kinds = {
            "bbox": CocoContent.BOXES,
            "segments_info": CocoContent.PANOPTIC,
            "caption": CocoContent.CAPTIONS,
        }
        return next((kinds[key] for key in kinds if {key, "image_id"} <= keys), None)

    return survey.once((CocoContent, entry.name), judge)


def _tasks_of(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Collection[TaskName]:
    return _TASKS.get(holds(survey, entry, options), ())


def _gather(gathering: Gathering) -> None:
    survey, options = gathering.survey, gathering.options
    # A file that is stated by its own name is read even if none of its images has a box.
    contents = [
        _SourceFile(gathering, entry)
        for entry in stated_files(survey, options)
        if as_glob(entry.name) in options.annotation_files or _tasks_of(survey, entry, options)
    ]
    categories = [category for file in contents for category in file.names.items()]
    categories.sort(key=lambda category: _id_order(category[0]))
    if any(file.categories for file in contents):
        gathering.classes = list(dict.fromkeys(name for _, name in categories))
    elif contents:
        message = "It names no categories, so their ids stand for the classes."
        fix = 'add "categories", or name a file that lists them with --class-list.'
        gathering.warn(Code.NO_CLASS_NAMES, message, fix, file=contents[0].origin)
    # A tool that marks every object as a crowd only means that it stores them as run lengths.
    has_crowds = any(file.has_single_objects for file in contents)
    for file in contents:
        file.add_images(has_crowds)


def _id_order(id_: str) -> float:
    """A key to sort ids by. Those that are no numbers keep their order, after the others."""
    number = as_number(id_)
    return math.inf if math.isnan(number) else number


class _SourceFile:
    """One file, read whole. Its annotations wait in the database, since they come in any order."""

    def __init__(self, gathering: Gathering, entry: SurveyEntry) -> None:
        self._gathering, self._entry, self.origin = gathering, entry, tidy(entry.name)
        self._images = list(_images(gathering.survey, entry, gathering.options))
        if not any(image.reference for image in self._images):
            raise DataError(f'{self.origin} has no "images" with a "file_name"; add them.')
        self.categories = [
            _Category(id_, _as_text(each.get("name")) or id_, _as_text(each.get("supercategory")))
            for each in self._objects("categories")
            if (id_ := _as_id(each.get("id")))
        ]
        self.has_single_objects = False
        self._used_ids: set[str] = set()
        self._stray_ids: collections.Counter[str] = collections.Counter()  # Of unlisted images.
        self._instances = StoredLists[tuple[Any, ...]](gathering.survey)  # By their image's id.
        self._instances.add(self._read_instances())
        self.names = self._class_names()  # By id.

    def _objects(self, key: str) -> Iterator[dict[str, Any]]:
        return _objects(self._gathering.survey, self._entry, key, self._gathering.options)

    def _read_instances(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        sizes = {image.id: image.size for image in self._images}
        for place, each in enumerate(self._objects("annotations"), 1):
            id_, image_id = (
                _as_id(each.get("id")) or f"number {place}",
                _as_id(each.get("image_id")),
            )
            if not image_id:  # Any image might then keep an unlabelled object.
                raise DataError(f'Annotation {id_} of {self.origin} needs an "image_id".')
            instance = self._instance(id_, each, sizes.get(image_id))
            self._used_ids.add(instance.category_id)
            self.has_single_objects |= not instance.is_crowd
            if image_id in sizes:
                yield image_id, tuple(instance)  # A plain tuple pickles twice as fast.
            else:
                self._stray_ids[image_id] += 1

    def _instance(self, id_: str, each: dict[str, Any], size: Size | None) -> _Instance:
        gathering, bbox, segmentation = self._gathering, each.get("bbox"), each.get("segmentation")
        attributes = stated if isinstance(stated := each.get("attributes"), dict) else {}
        corners = None
        if isinstance(bbox, list) and len(bbox) == 4:
            area = as_number(each.get("area"))
            corners = gathering.corners(as_numbers(bbox), size, self.origin, area)
            if not segmentation and (turn := attributes.get("rotation", each.get("rotation"))):
                corners = rotated(corners, as_number(turn))
        is_bare = not corners or corners[:2] == corners[2:]  # Some tools leave four zeros.
        shape = _shape(segmentation) if gathering.with_masks or is_bare else None
        if is_bare and isinstance(shape, Polygons):
            corners = corners_of([value for line in shape.outlines for value in line], POINTS)
            top, left, bottom, right = corners  # The draft tells its units as it does a box's.
            gathering.corners((left, top, right - left, bottom - top), size, self.origin)
        # CVAT, which gives each object this attribute, marks all that were drawn with a brush.
        is_crowd = is_set(each.get("iscrowd")) and "occluded" not in attributes
        return _Instance(
            id_,
            _as_id(each.get("category_id")),
            corners,
            is_crowd,
            is_set(each.get("ignore")),
            is_set(each.get("difficult")),
            shape if gathering.with_masks else None,
        )

    def _class_names(self) -> dict[str, str]:
        if not self.categories:
            return {id_: id_ for id_ in sorted(self._used_ids - {""})}
        parents = {each.parent for each in self.categories}
        names: dict[str, str] = {}
        for each in self.categories:
            # Roboflow lists the heading of all the classes as the first of them.
            is_heading = each.id == "0" and each.parent == "none" and each.name in parents
            if each.id not in self._used_ids and (is_heading or is_background(each.name)):
                continue
            if names.setdefault(each.id, each.name) != each.name:
                raise DataError(
                    f"{self.origin} gives the id {each.id} to the categories {names[each.id]!r} "
                    f"and {each.name!r}; give each its own."
                )
        _require_one_parent([x for x in self.categories if x.id in self._used_ids], self.origin)
        uses = collections.Counter(names.values())
        if shared := [name for name, count in uses.items() if count > 1]:
            message = f"Categories that share a name were made one class: {listed(shared)}."
            fix = "if they are different things, give them different names."
            self._warn(Code.MERGED_LABELS, message, fix, len(shared))
        return names

    def add_images(self, has_crowds: bool) -> None:
        gathering, name = self._gathering, self._entry.name
        members: dict[str | None, list[str]] = collections.defaultdict(list)
        uses = collections.Counter(image.id for image in set(self._images))
        vague: list[str] = []
        for image in self._images:
            instances = list(map(_Instance._make, self._instances.of(image.id)))
            target: TargetOrProblem
            if uses[image.id] > 1:
                target = f"shares its id {image.id} with another image in {self.origin}"
            elif self._stray_ids and not instances:
                target = (
                    f"has no annotation in {self.origin}, but may be meant by one whose "
                    f"image_id no image has, such as {next(iter(self._stray_ids))!r}"
                )
            elif gathering.with_masks:
                target = self._mask(image, instances)
                vague += [x.id for x in instances if not (x.shape and x.category_id in self.names)]
            else:
                target = self._boxes(image, instances, has_crowds)
            found = gathering.lookup.named(image.reference, name)
            gathering.add(found, target, f"{tidy(image.reference)!r} in {self.origin}")
            members[image.split] += found.images
        gathering.add_file(name, members)
        self._report(vague)

    def _boxes(self, image: _CocoImage, instances: Sequence[_Instance], has_crowds: bool) -> Boxes:
        boxes, unreadable = [], []
        for each in instances:
            name = self.names.get(each.category_id)
            if name and each.corners:
                is_crowd = each.is_ignored or (each.is_crowd and has_crowds)
                boxes.append(Box(name, *each.corners, is_crowd, each.difficult))
                continue
            fault = "no bbox of four numbers" if name else f"no known category ({each.category_id})"
            unreadable.append(f"Annotation {each.id} of {self.origin} has {fault}.")
        return Boxes(boxes, self.origin, self._gathering.in_pixels, image.size, unreadable)

    def _mask(self, image: _CocoImage, instances: Sequence[_Instance]) -> TargetOrProblem:
        regions = []
        for each in instances:
            if each.shape:
                name = None if each.is_ignored else self.names.get(each.category_id)
                regions.append(Region(name, each.shape))
            elif each.corners:
                regions.append(drawn_masks.ignored_box(*each.corners))
            else:
                return f"has the annotation {each.id} in {self.origin}, with no shape and no box"
        return DrawnMask(regions, self.origin, self._gathering.in_pixels, image.size)

    def _report(self, vague: Sequence[str]) -> None:
        if count := self._stray_ids.total():
            message = (
                f"{counted(count, 'annotation is of an image', 'annotations are of images')} "
                "that the file does not list, and went unused: those with the "
                f"image_id {listed(self._stray_ids)}."
            )
            self._warn(Code.MISSING_FILES, message, 'add the images to "images".', count)
        if vague:
            message = (
                f"{counted(len(vague), 'annotation has', 'annotations have')} no sound "
                "segmentation or no known category, so the pixels are marked to be ignored: "
                f"those with the id {listed(vague)}."
            )
            fix = "correct them, or read the boxes with --task detect."
            self._warn(Code.IGNORED_REGIONS, message, fix, len(vague))

    def _warn(self, code: Code, message: str, fix: str, count: int) -> None:
        self._gathering.warn(code, message, fix, count, self.origin)


def _require_one_parent(categories: Sequence[_Category], origin: str) -> None:
    """Refuses one name under two parents, such as a mouse and a computer's mouse."""
    parent_of: dict[str, str] = {}
    for _, name, parent in categories:
        if parent not in ("", "none", name) and parent_of.setdefault(name, parent) != parent:
            raise DataError(
                f"{origin} has a category {name!r} under both {parent_of[name]!r} and {parent!r}; "
                "give them different names, or the same supercategory."
            )


def _objects(
    survey: Survey, entry: SurveyEntry, key: str, options: ConvertOptions
) -> Iterator[dict[str, Any]]:
    for each in json_stream.items(survey, entry, key, options):
        if isinstance(each, dict):
            yield each
        elif each and key == "annotations":
            yield {}  # It is of no image, which is a fault.


def _images(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Iterator[_CocoImage]:
    for each in _objects(survey, entry, "images", options):
        reference = next((str(each[key]) for key in _NAME_KEYS if each.get(key)), "")
        size = box_files.as_size(each.get("height"), each.get("width"))
        split = splits.named_by(str(each["split"])) if "split" in each else None
        yield _CocoImage(_as_id(each.get("id")), reference, size, split)


def _as_text(value: object) -> str:
    return "" if value is None else tidy(str(value))


def _as_id(value: object) -> str:
    """Files mix 7, 7.0 and "7"."""
    return _as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _shape(segmentation: object) -> Polygons | Runs | None:
    """A segmentation's shape, or None where there is nothing that can be drawn."""
    if isinstance(segmentation, dict):
        size, counts = segmentation.get("size"), segmentation.get("counts")
        if isinstance(counts, list):
            return Runs(size, as_numbers(counts))
        return Runs(size, counts) if isinstance(counts, str) else None
    if not isinstance(segmentation, list):
        return None
    lists = [each for each in segmentation if isinstance(each, list)] or [segmentation]
    # One or two points cover no pixel, and pycocotools would take four numbers for a box.
    outlines = [as_numbers(each) for each in lists if len(each) > 4]
    is_sound = outlines and all(len(each) % 2 == 0 for each in outlines)
    return Polygons(outlines) if is_sound else None


def _write(export: Export) -> dict[str, Any]:
    """Writes a folder of images for each split, and its file in annotations/."""
    names, class_names = spellings(export.classes)
    categories = dict(enumerate(names, 1))
    if export.task == TaskName.SEGMENT:
        if any(map(is_background, names[1:])):
            raise DataError("COCO's background is the first class, if any; give --format folders.")
        # The ids are the masks' own. Pixels that no annotation covers are of the first class.
        categories = {at: name for at, name in enumerate(names) if not is_background(name)}
        class_names["background"] = export.classes[0]
    paths = [f"annotations/instances_{SPLIT_NAMES[split]}.json" for split in export.splits]
    image_ids, ids = itertools.count(1), itertools.count(1)
    for split, path in zip(export.splits, paths, strict=True):
        with contextlib.closing(CocoDocument(categories)) as document:
            for example, image_id in zip(export.examples(split), image_ids, strict=False):
                export.save(f"{SPLIT_NAMES[split]}/{example.name}", example.content)
                height, width, _ = example.shape
                document.add_image(id=image_id, file_name=example.name, width=width, height=height)
                is_mask = export.task == TaskName.SEGMENT
                for each in _of_mask(example, categories) if is_mask else _of_boxes(example):
                    document.add_annotation(id=next(ids), image_id=image_id, **each)
            with files.create(files.join(export.folder, path)) as file:
                file.writelines(document.chunks())
    return {
        "annotations": COCO.name,
        "annotation_files": tuple(paths),
        "box_format": CORNER_SIZE,
        "box_units": PIXELS,
        "class_names": {own: name for own, name in class_names.items() if own != name},
    }


class CocoDocument:
    """A COCO file that is being made. Its lists wait on disk, so that memory stays flat."""

    def __init__(self, categories: Mapping[int, str]) -> None:
        self._categories = [{"id": id_, "name": name} for id_, name in categories.items()]
        self._lists = [tempfile.TemporaryFile() for _ in ("images", "annotations")]  # noqa: SIM115
        self.add_image, self.add_annotation = map(_adding_to, self._lists)

    def chunks(self) -> Iterator[bytes]:
        """The file's content, once all has been added."""
        yield f'{{"info": {{}}, "categories": {json.dumps(self._categories)},\n"images": ['.encode()
        for file, end in zip(self._lists, (b'],\n"annotations": [', b"]}\n"), strict=True):
            file.seek(0)
            yield from file
            yield end

    def close(self) -> None:
        for file in self._lists:
            file.close()


def _adding_to(file: IO[bytes]) -> Callable[..., object]:
    """A function that adds an object to a JSON list, on a line of its own."""
    starts = itertools.chain(["\n"], itertools.repeat(",\n"))
    return lambda **item: file.write((next(starts) + json.dumps(item)).encode())


def _of_boxes(example: ExportedExample) -> Iterator[dict[str, Any]]:
    sides = example.shape[1::-1] * 2
    for box in example.target:
        left, top, right, bottom = map(in_pixels, (box.xmin, box.ymin, box.xmax, box.ymax), sides)
        width, height = round(right - left, 12), round(bottom - top, 12)
        yield {
            "category_id": box.label + 1,
            "bbox": [left, top, width, height],
            "area": round(width * height, 4),
            "iscrowd": int(box.is_crowd),
            **({"difficult": 1} if box.difficult else {}),
        }


def _of_mask(example: ExportedExample, categories: Collection[int]) -> Iterator[dict[str, Any]]:
    """Run lengths for each class that occurs, and for the pixels that are to be ignored."""
    ids = np.asfortranarray(Image.open(io.BytesIO(example.target)))
    for id_ in np.unique(ids).tolist():
        if id_ in categories or id_ == IGNORE:
            runs = drawn_masks.coco_mask.encode((ids == id_).view(np.uint8))
            yield {
                "category_id": min(categories, default=0) if id_ == IGNORE else id_,
                "bbox": drawn_masks.coco_mask.toBbox(runs).tolist(),
                "area": int(drawn_masks.coco_mask.area(runs)),
                "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
                **({"iscrowd": 1, "ignore": 1} if id_ == IGNORE else {"iscrowd": 0}),
            }


EXPORT_FORMAT = ExportFormat(_write, {TaskName.DETECT, TaskName.SEGMENT})
COCO = AnnotationFormat(
    name="coco",
    title="COCO",
    gather=_gather,
    is_named=box_files.ends_in(".json"),
    tasks_of=_tasks_of,
    box_format=CORNER_SIZE,
)
