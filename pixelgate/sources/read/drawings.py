"""What people draw in labelling tools, and the classes, boxes or masks that it gives."""

from __future__ import annotations

import collections
import math
import reprlib
from array import array
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, counted, listed
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.class_names import is_background
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.box_files import BadFileError, as_number
from pixelgate.sources.read.box_formats import POINTS, Corners, corners_of
from pixelgate.sources.read.drawn_masks import DrawnMask, Polygons, Region, RunPairs
from pixelgate.sources.read.gathering import Gathering, ImageLabel
from pixelgate.sources.read.matching import Matches
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy

RECTANGLE, POLYGON, PAINTED = "rectangle", "polygon", "painted"  # Other kinds have no area.
IGNORED = "__ignore__"  # labelme's class for what is not to be learnt.
_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_LONGEST_SIDE = 1 << 20
_LABEL_TASKS = (TaskName.CLASSIFY, TaskName.MULTILABEL)
_Kind = TypeVar("_Kind")


class DrawnShape(NamedTuple):
    name: str  # Of its class.
    kind: str
    points: Sequence[float] = ()  # x, y, x, y and so on. Of a painted shape, its far corners.
    pixels: RunPairs | None = None  # Of a painted shape.
    group: Hashable = None  # Shapes of one class and group are parts of one object.
    layer: float = 0  # A higher one hides a lower.

    @property
    def has_area(self) -> bool:
        return self.kind in (RECTANGLE, POLYGON, PAINTED)


class Drawing(NamedTuple):
    """All that was marked on one image."""

    shapes: Sequence[DrawnShape] = ()
    tags: tuple[str, ...] = ()  # The classes of the whole image.
    size: Size | None = None
    fault: str = ""  # Completes "The file has an annotation that ...".


def checked(value: Any, kind: type[_Kind], what: str) -> _Kind:
    """The value, if it is of this kind. Otherwise it raises BadFileError."""
    if not isinstance(value, kind):
        raise BadFileError(f"has {reprlib.repr(value)} where {what} should be")
    return value


def text_of(value: Any) -> str:
    """A value's text, or "" if it is none. JSON can spell characters that no file can hold."""
    return tidy(value.encode(errors="backslashreplace").decode()) if isinstance(value, str) else ""


def class_name(value: Any) -> str:
    if not (name := text_of(str(value) if isinstance(value, int) else value)):
        raise BadFileError("has a shape without a class")
    return name


def numbers(values: Iterable[Any]) -> list[float]:
    """The values, if all are finite and of an image's size. Otherwise raises BadFileError."""
    found = [
        as_number(each) if isinstance(each, str | int | float) else math.nan for each in values
    ]
    if not all(abs(each) < _LONGEST_SIDE**2 for each in found):
        raise BadFileError("has a shape with a coordinate that is missing or no number")
    return found


def flat_points(points: Any) -> list[float]:
    """The numbers in a list of pairs."""
    pairs = [checked(each, list, "a point") for each in checked(points, list, "a list of points")]
    if any(len(pair) != 2 for pair in pairs):
        raise BadFileError("has a point that is not a pair of numbers")
    return numbers(each for pair in pairs for each in pair)


def rectangle(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def ellipse(x: float, y: float, across: float, down: float) -> list[float]:
    """The outline round a centre, with two radii."""
    outline = np.c_[x + across * np.cos(_ELLIPSE_ANGLES), y + down * np.sin(_ELLIPSE_ANGLES)]
    return list(outline.ravel().tolist())


def turned(points: list[float], degrees: float, x: float, y: float) -> list[float]:
    """The points, turned about another, clockwise on the screen."""
    if not degrees:
        return points
    cos, sin = (round(each(math.radians(degrees)), 12) for each in (math.cos, math.sin))
    moved = (np.reshape(points, (-1, 2)) - (x, y)) @ [[cos, sin], [-sin, cos]] + (x, y)
    return list(moved.ravel().tolist())


def painted(
    name: str, edges: np.ndarray, patch: Sequence[float], size: Size | None
) -> DrawnShape | None:
    """The shape of the pixels in a `patch`, which is a left, a top, a width and a height.

    Counted along the patch's rows, they lie from the first edge to the second, the third to the
    fourth, and so on. Gives None if there are none.
    """
    left, top, width, height = map(int, patch)
    if not (size and min(width, height) > 0 and max(width, height, *size) <= _LONGEST_SIDE):
        raise BadFileError("has a painted mask without a sound size")
    if len(edges) and edges[-1] > width * height:
        raise BadFileError("has a painted mask with more pixels than its size holds")
    cuts = np.union1d(edges, np.arange(height + 1) * width).astype(np.int64)
    is_on = np.searchsorted(edges, cuts[:-1], side="right") % 2 == 1
    rows, columns = np.divmod(cuts[:-1][is_on], width)
    starts, ends = (
        np.clip(left + x, 0, size[1]) for x in (columns, columns + np.diff(cuts)[is_on])
    )
    is_inside = (starts < ends) & (top + rows >= 0) & (top + rows < size[0])
    rows, starts, ends = top + rows[is_inside], starts[is_inside], ends[is_inside]
    if not len(rows):
        if is_on.any():
            raise BadFileError("has a painted mask that lies outside the image")
        return None
    pairs = array("d", np.c_[rows * size[1] + starts + 1, ends - starts].ravel().tolist())
    corners = [float(x) for x in (starts.min(), rows[0], ends.max(), rows[-1] + 1)]
    return DrawnShape(name, PAINTED, corners, RunPairs(pairs, along_rows=True))


def tasks_for(drawings: Iterable[Drawing], options: ConvertOptions) -> Collection[TaskName]:
    """Those that some drawings have targets for. Outlines give boxes only if that is asked for."""
    kinds, most_tags = collections.Counter[str](), 0
    for drawing in drawings:
        kinds.update(shape.kind for shape in drawing.shapes)
        most_tags = max(most_tags, len(drawing.tags))
    outlines = kinds[POLYGON] + kinds[PAINTED]
    tasks = [TaskName.SEGMENT] if outlines else []
    if most_tags:
        usual = TaskName.MULTILABEL if most_tags > 1 else TaskName.CLASSIFY
        tasks.append(TaskName(options.task) if options.task in _LABEL_TASKS else usual)
    is_asked = options.task == TaskName.DETECT and outlines
    # With no other task, reading boxes says what is amiss.
    if kinds[RECTANGLE] >= max(outlines, 1) or is_asked or not tasks:
        tasks.append(TaskName.DETECT)
    return tasks


class Collector:
    """Gives a `Gathering` the targets of its task, and accounts for the shapes that give none."""

    def __init__(
        self, gathering: Gathering, in_pixels: bool = True, fills_rectangles: bool = False
    ) -> None:
        """Unless it `fills_rectangles`, what is in one but in no outline is ignored in a mask."""
        self._gathering = gathering
        self._in_pixels, self._fills_rectangles = in_pixels, fills_rectangles
        self.wants_labels = gathering.options.task in _LABEL_TASKS
        self._used, self._left_out = collections.Counter[str](), collections.Counter[str]()
        self.unused_names: set[str] = set()  # Of the shapes or tags that give no target.
        self._unmarked: dict[str, dict[str, str]] = {}  # By image and class, a kind with no area.

    def add(self, found: Matches, drawing: Drawing, origin: str) -> None:
        gathering, tags = self._gathering, drawing.tags
        if drawing.fault:
            gathering.add(found, f"has an annotation in {origin} that {drawing.fault}", origin)
        elif self.wants_labels:
            self.unused_names.update(shape.name for shape in drawing.shapes)
            if tags or gathering.options.task == TaskName.MULTILABEL:
                is_one = gathering.options.task == TaskName.CLASSIFY and len(tags) == 1
                gathering.add(found, ImageLabel(tags[0] if is_one else tags, origin), origin)
        else:
            self.unused_names.update(tags)
            shapes = self._with_area(found, drawing.shapes)
            self._used.update(shape.kind for shape in shapes)
            if gathering.with_masks:
                regions = list(map(self._region, shapes))
                target = DrawnMask(regions, origin, self._in_pixels, drawing.size)
                gathering.add(found, target, origin)
            else:
                boxes = Boxes(self._boxes(shapes), origin, self._in_pixels, drawing.size)
                gathering.add(found, boxes, origin)

    def _with_area(self, found: Matches, shapes: Sequence[DrawnShape]) -> list[DrawnShape]:
        """Notes the others. One that lies on an object of its own class only adds detail to it."""
        kept = [shape for shape in shapes if shape.has_area]
        covered: dict[str, list[float]] = collections.defaultdict(list)
        for shape in kept if len(kept) < len(shapes) else ():
            covered[shape.name] += shape.points
        extents = {name: corners_of(points, POINTS) for name, points in covered.items()}
        for shape in (each for each in shapes if not each.has_area):
            self._left_out[shape.kind] += 1
            self.unused_names.add(shape.name)
            if not (shape.name in extents and _lies_in(shape, extents[shape.name])):
                for image in found.images:
                    self._unmarked.setdefault(image, {})[shape.name] = shape.kind
        return kept

    def _region(self, shape: DrawnShape) -> Region:
        outline = shape.pixels or Polygons([array("d", shape.points)])
        if shape.kind == RECTANGLE and not self._fills_rectangles:
            return Region(None, outline, -math.inf)
        return Region(None if shape.name == IGNORED else shape.name, outline, shape.layer)

    def _boxes(self, shapes: Sequence[DrawnShape]) -> list[Box]:
        """The outlines of a group give one box, unless the group has a rectangle."""
        boxed = {(x.name, x.group) for x in shapes if x.kind == RECTANGLE and x.group is not None}
        objects: dict[tuple[str, Hashable, int], list[float]] = collections.defaultdict(list)
        for at, shape in enumerate(shapes):
            is_part = shape.group is not None and shape.kind != RECTANGLE
            if shape.name == IGNORED or (shape.kind != RECTANGLE and is_background(shape.name)):
                self._left_out[shape.name] += 1
            elif not (is_part and (shape.name, shape.group) in boxed):
                objects[shape.name, shape.group, -1 if is_part else at] += shape.points
        return [Box(name, *corners_of(points, POINTS)) for (name, *_), points in objects.items()]

    def finish(self) -> None:
        """Reports the shapes that were not used. Raises DataError if none can be."""
        gathering = self._gathering
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self._left_out.most_common(5))
        if self._left_out and not self._used:
            raise DataError(
                f"The annotations have only shapes that give neither boxes nor masks: {kinds}. To "
                "read the images without them, give --annotations none."
            )
        for image, kind_of in self._unmarked.items():  # Its object would count as background.
            if (
                names := sorted(gathering.names.intersection(kind_of))
            ) and image in gathering.images:
                del gathering.images[image]
                gathering.problems[image] = (
                    f"has a {names[0]!r} that is marked only by a shape with no area "
                    f"({kind_of[names[0]]}), unlike others of that class"
                )
        if self._left_out:
            message = f"Shapes that give no box or mask were left out: {kinds}."
            if names := sorted(self.unused_names - gathering.names):
                message += f" So there is no class {listed(names)}."
            fix = "if one marks an object, draw it as a rectangle or a polygon."
            gathering.warn(Code.UNUSED_ANNOTATIONS, message, fix, self._left_out.total())
        outlines = self._used[POLYGON] + self._used[PAINTED]
        if outlines and not gathering.with_masks:
            shapes = counted(outlines, "outline or mask", "outlines and masks")
            message = f"{shapes} gave only upright boxes."
            fix = "for masks, give --task segment."
            gathering.warn(Code.REDUCED_TO_BOXES, message, fix, outlines)
        if gathering.with_masks and not self._fills_rectangles and (count := self._used[RECTANGLE]):
            message = (
                f"{counted(count, 'object is only a box', 'objects are only boxes')}, so the "
                "pixels are ignored."
            )
            fix = "give them polygons, or read the boxes with --task detect."
            gathering.warn(Code.IGNORED_REGIONS, message, fix, count)


def polygon(name: str, points: list[float]) -> DrawnShape:
    """A polygon's shape. With fewer than three points it is a stray click, or a line."""
    return DrawnShape(name, POLYGON if len(points) >= 6 else "line", points)


def _lies_in(shape: DrawnShape, extent: Corners) -> bool:
    top, left, bottom, right = extent
    pairs = zip(shape.points[::2], shape.points[1::2], strict=True)
    return not shape.points or any(left <= x <= right and top <= y <= bottom for x, y in pairs)
