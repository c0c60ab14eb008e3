"""YOLO's labels: a text file for each image, with a line for each box, polygon or pose."""

from __future__ import annotations

import collections
import enum
import heapq
import math
import posixpath
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.core.lazy import lazy_module
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.exported import Export, ExportedBox, ExportFormat
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files, drawn_masks, yolo_settings
from pixelgate.sources.read.annotations import stated_files
from pixelgate.sources.read.box_files import SPLIT_NAMES, BadFileError
from pixelgate.sources.read.box_formats import CENTRE_SIZE, FRACTIONS, PIXELS, POINTS, corners_of
from pixelgate.sources.read.drawn_masks import DrawnMask, Polygons, Region
from pixelgate.sources.read.gathering import AnnotationFormat, Gathering, TargetOrProblem
from pixelgate.sources.read.matching import Matches
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import decode, tidy

yaml = lazy_module("yaml")

_HEAD_BYTES = 1 << 15  # A polygon may have a thousand points.
_MAX_CLASS_ID = 30_000  # Classes without names are all the numbers up to the highest.
_MARGIN = 0.5  # How far a coordinate may stick out of the image, and still look like a fraction.
_FILES_FOR_POSES = 32  # The largest files hold the long lines, if there are any.
_Place = tuple[str | None, str]  # The split and the folder that an image shares with others.


class _Form(enum.Enum):
    """Each value completes "In lines of this form, ..."."""

    BOX = "the numbers were read as a box"
    SCORED = "a sixth column, perhaps a detector's confidence, was not used"
    POSE = "the keypoints after the box were not used"
    POLYGON = "a polygon or an oriented box gave the upright box round it"


_FIXES = {
    _Form.SCORED: "if they are predictions, --exclude those that you do not trust.",
    _Form.POSE: "none is needed if you want only the boxes.",
    _Form.POLYGON: "for masks, give --task segment; for keypoints, add kpt_shape to data.yaml.",
}


class _Line(NamedTuple):
    number: int
    class_id: int | None  # None where the line is not an id and four numbers or more.
    values: array[float]

    def form(self, are_poses: bool) -> _Form | None:
        count = len(self.values)
        if self.class_id is None:
            return None
        if count < 6:
            return _Form.BOX if count == 4 else _Form.SCORED
        if are_poses:
            return _Form.POSE
        return None if count % 2 else _Form.POLYGON

    @property
    def is_relative(self) -> bool:
        return all(-_MARGIN <= value <= 1 + _MARGIN for value in self.values[:4])


def _parse(text: str) -> Iterator[_Line]:
    for number, line in enumerate(text.splitlines(), 1):
        content = line.partition("#")[0].strip()
        words = [word.rstrip(",") for word in content.split()]
        if not words:
            continue
        first, *values = map(box_files.as_number, words if len(words) > 1 else content.split(","))
        is_id = 0 <= first < _MAX_CLASS_ID and first.is_integer()
        is_sound = is_id and len(values) >= 4 and all(map(math.isfinite, values))
        yield _Line(number, int(first) if is_sound else None, array("d", values))


def _are_poses(lines: Iterable[_Line]) -> bool:
    """Whether all the long lines end in as many points, each with a visibility of 0, 1 or 2."""
    long = [line.values for line in lines if line.class_id is not None and len(line.values) > 5]
    lengths = set(map(len, long))
    if len(lengths) != 1 or (lengths.pop() - 4) % 3:
        return False
    return all(flag in (0, 1, 2) for values in long for flag in values[6::3])


def _tasks_of(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Collection[TaskName]:
    """The tasks that a file serves: none for captions, lists, or unannounced boxes in pixels."""
    lines = list(_parse(box_files.head(survey, entry, _HEAD_BYTES)))
    in_pixels = options.box_units == PIXELS
    if not any(line.class_id is not None and (in_pixels or line.is_relative) for line in lines):
        return ()
    has_polygons = any(line.form(_are_poses([line])) == _Form.POLYGON for line in lines)
    return [TaskName.DETECT, TaskName.SEGMENT] if has_polygons else [TaskName.DETECT]


class _Reader:
    def __init__(self, gathering: Gathering) -> None:
        self._gathering = gathering
        self._entries = stated_files(gathering.survey, gathering.options)
        self._settings = yolo_settings.read_settings(gathering.survey, gathering.options)
        largest = heapq.nlargest(_FILES_FOR_POSES, self._entries, key=lambda entry: entry.size)
        read = (lines for lines in map(self._lines, largest) if not isinstance(lines, str))
        self._are_poses = any("kpt_shape" in each.values for each in self._settings) or _are_poses(
            line for lines in read for line in lines
        )
        self._own_lists: dict[str, list[ClassNames]] = {}  # By folder, where their names differ.
        self._forms: collections.Counter[_Form] = collections.Counter()
        self._first_with: dict[_Form, str] = {}

    def gather(self) -> None:
        gathering, survey = self._gathering, self._gathering.survey
        for each in self._settings:
            gathering.used.add(each.file)
            yolo_settings.add_splits(gathering, each)
        gathering.used.update(entry.name for entry in survey.others(".cache"))
        self._find_class_lists()
        orphans: dict[str, str] = {}  # By folder, a file of labels that has no image.
        images_of: dict[str, list[str]] = collections.defaultdict(list)
        read = box_files.map_files(self._lines, survey.root, self._entries)
        for entry, lines in zip(self._entries, read, strict=True):
            found, origin = gathering.lookup.beside(entry.name), tidy(entry.name)
            if not found.images:
                if isinstance(lines, str) or not lines:
                    continue  # It is a note or a list, and no lost label.
                orphans[entry.folder] = origin
            gathering.add(found, self._target(lines, origin, entry.folder), origin)
            gathering.used.add(entry.name)
            images_of[entry.folder] += found.images
        near = {image: orphan for folder, orphan in orphans.items() for image in images_of[folder]}
        self._add_images_without_files(near)
        if gathering.has_ids:
            highest = max(map(int, gathering.names), default=0)
            gathering.classes = list(map(str, range(highest + 1)))
        gathering.warnings += self._unusual_lines()

    def _lines(self, entry: SurveyEntry) -> list[_Line] | str:
        """The file's lines, or else a problem of its image."""
        start = f"has its boxes in {tidy(entry.name)}"
        try:
            content = box_files.read_small(self._gathering.survey.root, entry)
            text = decode(content, entry.name).content
        except BadFileError as error:
            return f"{start}, which {error}"
        except DataError:
            return f"{start}, which is no text"
        lines = list(_parse(text))
        if lines and all(line.class_id is None for line in lines):
            # Kept with no box, the image would teach that its objects are background.
            return f"{start}, where no line is a class id and four numbers"
        return lines

    def _find_class_lists(self) -> None:
        """Finds class lists. Without a `class_list`, datasets side by side keep their own."""
        gathering = self._gathering
        lists = yolo_settings.class_lists(gathering.survey, self._settings, gathering.options)
        folders = dict.fromkeys(entry.folder for entry in self._entries if entry.size and lists)
        by_folder = {folder: yolo_settings.nearest(folder, lists) for folder in folders}
        firsts = dict.fromkeys(tuple(some[0].by_id.values()) for some in by_folder.values())
        gathering.used.update(each.file for each in lists if tuple(each.by_id.values()) in firsts)
        if len(firsts) > 1 and gathering.options.class_list is None:
            self._own_lists = {x: list(map(yolo_settings.from_zero, by_folder[x])) for x in folders}
            gathering.classes = list(dict.fromkeys(name for names in firsts for name in names))
        else:
            gathering.has_ids = True
            nearest = {each.file: each for some in by_folder.values() for each in some}
            gathering.class_lists = list(nearest.values())

    def _target(self, lines: Sequence[_Line] | str, origin: str, folder: str) -> TargetOrProblem:
        if isinstance(lines, str):
            return lines
        gathering, boxes, regions, unreadable = self._gathering, [], [], []
        for line in lines:
            try:
                name, form = self._meaning(line, folder)
            except ValueError as error:
                if gathering.with_masks:
                    return f"has a mask in {origin}, whose line {line.number} {error}"
                unreadable.append(f"Line {line.number} of {origin} {error}.")
                continue
            self._forms[form] += 1
            self._first_with.setdefault(form, origin)
            if form != _Form.POLYGON:
                corners = gathering.corners(line.values[:4], None)
                if gathering.with_masks:
                    regions.append(drawn_masks.ignored_box(*corners))
                else:
                    boxes.append(Box(name, *corners))
            elif gathering.with_masks:
                regions.append(Region(name, Polygons([line.values])))
            else:
                boxes.append(Box(name, *corners_of(line.values, POINTS)))
        if gathering.with_masks:
            return DrawnMask(regions, origin, gathering.in_pixels)
        return Boxes(boxes, origin, gathering.in_pixels, unreadable=unreadable)

    def _meaning(self, line: _Line, folder: str) -> tuple[str, _Form]:
        """Its class and form. Raises ValueError, whose message completes "The line ..."."""
        form = line.form(self._are_poses)
        if form is None or line.class_id is None:
            raise ValueError("is not a class id and then a box or a polygon")
        if not (self._gathering.in_pixels or line.is_relative):
            raise ValueError("has coordinates that are not fractions of the image's sides")
        if not (lists := self._own_lists.get(folder)):
            return str(line.class_id), form
        name, *others = {each.by_id.get(line.class_id) for each in lists}
        if others or name is None:
            fault = "several names" if others else "no name"
            raise ValueError(f"has the class {line.class_id}, which has {fault}")
        return name, form

    def _add_images_without_files(self, orphan_near: dict[str, str]) -> None:
        """Takes images with no file as showing no object, as Ultralytics does, unless in doubt."""
        gathering, survey = self._gathering, self._gathering.survey
        unread = {x.name[:-4] for x in survey.others(".txt") if x.name not in gathering.used}
        absent = [
            name
            for _, name, _ in survey.images()
            if name not in gathering and posixpath.splitext(name)[0] not in unread
        ]
        if not absent:
            return
        in_lists = yolo_settings.plain_lists(gathering)

        def place(image: str) -> _Place:
            folder = posixpath.dirname(image)
            above, images, _ = f"/{folder.lower()}/".rpartition("/images/")
            if stated := gathering.splits.of(image) or in_lists.get(image):
                return stated, ""
            return splits.mentioned_in(folder), above if images else folder

        labelled = collections.Counter(map(place, [*gathering.images, *gathering.problems]))
        unlabelled = collections.Counter(map(place, absent))
        doubts = {
            own: "like half or more of the images round it"
            for own, count in unlabelled.items()
            if count >= labelled[own]
        } | {place(image): f"while {orphan} has no image" for image, orphan in orphan_near.items()}
        empty = []
        for image in (each for each in absent if labelled[place(each)]):
            target = self._target([], tidy(image), "")
            if doubt := doubts.get(place(image)):
                target = (
                    f"has no file of labels, {doubt}; if it shows no object, give it an empty .txt"
                )
            else:
                empty.append(tidy(image))
            gathering.add(Matches([image]), target, tidy(image))
        if empty:
            message = (
                f"{counted(len(empty), 'image has', 'images have')} no file of labels, which was "
                f"taken to mean no object: {listed(empty, 3)}."
            )
            fix = "if they were never annotated, --exclude them; otherwise give each an empty .txt."
            gathering.warn(Code.ASSUMED_BACKGROUND, message, fix, len(empty))

    def _unusual_lines(self) -> Iterator[Finding]:
        with_masks = self._gathering.with_masks
        for form, count in self._forms.items():
            start = f"In {counted(count, 'line')}, such as one of {self._first_with[form]},"
            if with_masks and form != _Form.POLYGON:
                message = f"{start} there is no polygon, so the box's pixels are marked as ignored."
                fix = "give them polygons, or read the boxes with --task detect."
                yield Finding(Code.IGNORED_REGIONS, message, fix, count)
            elif not with_masks and form != _Form.BOX:
                yield Finding(Code.REDUCED_TO_BOXES, f"{start} {form.value}.", _FIXES[form], count)


def _write(export: Export) -> dict[str, Any]:
    """Writes Ultralytics' layout."""
    settings: dict[str, Any] = {}
    for split in export.splits:
        folder = SPLIT_NAMES[split]
        settings[folder] = f"images/{folder}"
        for example in export.examples(split):
            export.save(f"images/{folder}/{example.name}", example.content)
            export.save(
                f"labels/{folder}/{example.stem}.txt", "".join(map(_as_line, example.target))
            )
    settings["names"] = names = dict(enumerate(export.classes))
    export.save("data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
    return {
        "annotations": YOLO.name,
        "annotation_files": ("labels/*/*.txt",),
        "box_format": CENTRE_SIZE,
        "class_names": {str(id_): name for id_, name in names.items()},
    }


def _as_line(box: ExportedBox) -> str:
    """A box's line, with all the digits that it takes to give the same corners back."""
    if box.is_crowd or box.difficult:
        raise DataError("YOLO cannot mark a box as a crowd or as difficult; give --format coco.")
    centre = (box.xmin + box.xmax) / 2, (box.ymin + box.ymax) / 2
    return " ".join(map(str, (box.label, *centre, box.xmax - box.xmin, box.ymax - box.ymin))) + "\n"


EXPORT_FORMAT = ExportFormat(_write, {TaskName.DETECT})
YOLO = AnnotationFormat(
    name="yolo",
    title="YOLO",
    gather=lambda gathering: _Reader(gathering).gather(),
    is_named=box_files.ends_in(".txt"),
    tasks_of=_tasks_of,
    has_file_per_image=True,
    box_format=CENTRE_SIZE,
    box_units=FRACTIONS,
)
