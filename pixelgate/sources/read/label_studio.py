"""Label Studio's JSON and JSON-MIN: a list of tasks, each an image with people's annotations."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import posixpath
import re
import urllib.parse
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, counted
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.read import box_files, drawings, json_stream
from pixelgate.sources.read.annotations import stated_files
from pixelgate.sources.read.box_files import BadFileError
from pixelgate.sources.read.box_formats import FRACTIONS
from pixelgate.sources.read.drawings import (
    RECTANGLE,
    Collector,
    Drawing,
    DrawnShape,
    checked,
    numbers,
)
from pixelgate.sources.read.gathering import AnnotationFormat, Gathering
from pixelgate.sources.read.matching import Matches
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.text import tidy

_START = re.compile(r"\s*\[\s*\{")
_UPLOAD_PREFIX = re.compile(r"^([0-9a-f]{8}|[0-9a-f]{32})-(?=.)")
_IMAGE_KEY = re.compile(r"image|img|ocr|(image_?)?url", re.IGNORECASE)
# In JSON-MIN, text that somebody typed looks like a choice.
_NO_CHOICE = re.compile(
    r"id|annotator|annotation_id|(crea|upda)ted_at|lead_time|agreement"
    r"|.*(comment|note|text|caption|transcription|description|remark).*",
    re.IGNORECASE,
)
_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")
_FIRST_ITEMS = 100
_Value = Mapping[str, Any]


class _TaskResults(NamedTuple):
    values: Sequence[tuple[str, _Value]]  # Each result's control, and its value with its sizes.
    person: str = ""
    time: str = ""
    is_truth: bool = False


class _LabellingTask(NamedTuple):
    image: str
    annotations: Sequence[_TaskResults]  # Neither cancelled ones nor predictions.


def _read(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Iterator[_LabellingTask]:
    """A file's tasks, of which JSON-MIN has adjacent rows for each. Raises DataError."""
    items = json_stream.items(survey, entry, "", options)
    try:
        rows = (checked(item, dict, "a task") for item in items)
        read = (_of_json(row) if _is_full(row) else _of_json_min(row) for row in rows)
        for image, same in itertools.groupby(read, lambda task: task.image):
            yield _LabellingTask(image, [each for task in same for each in task.annotations])
    except BadFileError as error:
        raise DataError(f"{tidy(entry.name)} {error}; export it again.") from None
    finally:
        items.close()


def _is_full(row: _Value) -> bool:
    return isinstance(row.get("data"), dict) and ("annotations" in row or "completions" in row)


def _of_json(task: _Value) -> _LabellingTask:
    found = []
    for each in checked(task.get("annotations", task.get("completions")), list, "annotations"):
        if not (checked(each, dict, "an annotation").get("was_cancelled") or each.get("skipped")):
            results = [
                checked(x, dict, "a result") for x in checked(each.get("result"), list, "results")
            ]
            values = [
                (str(x.get("from_name")), {**x, **checked(x["value"], dict, "a value")})
                for x in results
                if "value" in x  # A relation between two regions has none.
            ]
            person, is_truth = str(each.get("completed_by")), each.get("ground_truth") is True
            found.append(_TaskResults(values, person, _time_of(each), is_truth))
    return _LabellingTask(_image_in(task["data"]), found)


def _of_json_min(row: _Value) -> _LabellingTask:
    """The task's own data comes before its id, and the results come after it."""
    image = _image_in(row)
    if all(row.get(key) in (None, "") for key in ("annotator", "annotation_id")):
        return _LabellingTask(image, [])
    own_data = list(row)[: list(row).index("id")] if "id" in row else []
    values = []
    for key, cell in row.items():
        for each in cell if isinstance(cell, list) else [cell]:
            if isinstance(each, dict) and key != "annotator":
                values.append((key, each))
            elif (
                isinstance(each, str)
                and each
                and not (key in own_data or _NO_CHOICE.fullmatch(key))
            ):
                values += [] if _path_in(each) else [(key, {"choices": [each]})]
    return _LabellingTask(image, [_TaskResults(values, str(row.get("annotator")), _time_of(row))])


def _time_of(annotation: _Value) -> str:
    return str(annotation.get("updated_at") or annotation.get("created_at") or "")


def _image_in(data: _Value) -> str:
    paths = {key: path for key, cell in data.items() if (path := _path_in(cell))}
    usual = [path for key, path in paths.items() if _IMAGE_KEY.fullmatch(key)]
    # A store may serve its images under names with no suffix.
    bare = (drawings.text_of(cell) for key, cell in data.items() if _IMAGE_KEY.fullmatch(key))
    if len(found := set(usual[:1] or paths.values() or filter(None, bare))) != 1:
        raise BadFileError(f"has a task with {len(found) or 'no'} images, and not with one")
    return found.pop()


def _path_in(cell: Any) -> str:
    """The path in an image's URL, such as /data/local-files/?d=cats/1.jpg, or else ""."""
    text = drawings.text_of(cell)
    for path in (text.partition("?d=")[2], text.partition("?")[0]):
        if is_named_as_image(path):
            return path
    return ""


def _controls(annotation: _TaskResults) -> dict[str, list[Any]]:
    """The choices for the whole image, by control. Those of a region have its geometry."""
    found: dict[str, list[Any]] = collections.defaultdict(list)
    for control, value in annotation.values:
        if value.keys().isdisjoint(_GEOMETRY):
            found[control] += checked(value.get("choices", []), list, "choices")
            for path in checked(value.get("taxonomy", []), list, "a taxonomy"):
                found[control] += checked(path, list, "a class's path")[-1:]
    return {control: choices for control, choices in found.items() if choices}


def _drawing(annotation: _TaskResults, names_controls: bool) -> Drawing:
    try:
        tags = {
            f"{drawings.class_name(control)}=" * names_controls + drawings.class_name(choice)
            for control, choices in _controls(annotation).items()
            for choice in choices
        }
        shapes, size = list[DrawnShape](), None
        for value, names in _regions(annotation.values):
            sides = value.get("original_height"), value.get("original_width")
            size = box_files.as_size(*sides) or size
            shapes += filter(None, (_shape(name, value, size) for name in names))
    except BadFileError as error:
        return Drawing(fault=str(error))
    return Drawing(shapes, tuple(sorted(tags)), size)


def _regions(values: Iterable[tuple[str, _Value]]) -> Iterator[tuple[_Value, list[str]]]:
    """Each with its classes. One control may draw a region, and another label it."""
    regions = collections.defaultdict(list)
    for control, value in values:
        if any(key in _GEOMETRY or key.endswith("labels") for key in value):
            regions[repr([value.get(key) for key in _GEOMETRY])].append((control, value))
    for parts in regions.values():
        lists = [x for _, value in parts for key, x in value.items() if key.endswith("labels")]
        labels = [each for some in lists for each in checked(some, list, "labels")]
        # A control without labels is the class itself.
        names = labels or ([""] if lists else [parts[0][0]])
        yield parts[0][1], list(dict.fromkeys(map(drawings.class_name, names)))


def _shape(name: str, value: _Value, size: Size | None) -> DrawnShape | None:
    """A shape in fractions. A rectangle turns about its corner, and an ellipse its centre."""
    height, width = size or (1, 1)
    if "points" in value:
        points = [each / 100 for each in drawings.flat_points(value["points"])]
        return drawings.polygon(name, points)
    if "rle" in value:
        edges = _brush_edges(checked(value["rle"], list, "a brush's bytes"), height * width)
        shape = drawings.painted(name, edges, (0, 0, width, height), size)
        return shape and shape._replace(points=_fractions(shape.points, height, width))
    if value.keys().isdisjoint(("height", "radiusX")):
        point = (
            [each / 100 for each in numbers([value["x"], value.get("y")])] if "x" in value else []
        )
        return DrawnShape(name, "keypoint" if point else "other region", point)
    is_ellipse = "radiusX" in value
    keys = ("x", "y", "radiusX", "radiusY") if is_ellipse else ("x", "y", "width", "height")
    x, y, across, down = np.multiply(numbers(map(value.get, keys)), [width, height] * 2) / 100
    [degrees] = numbers([value.get("rotation") or 0])
    if degrees and not size:
        raise BadFileError("has a rotated shape, but not its image's size")
    if is_ellipse:
        outline = drawings.turned(drawings.ellipse(x, y, across, down), degrees, x, y)
        return drawings.polygon(name, _fractions(outline, height, width))
    corners = drawings.turned(drawings.rectangle(x, y, x + across, y + down), degrees, x, y)
    return DrawnShape(name, RECTANGLE, _fractions(corners, height, width))


def _fractions(points: Sequence[float], height: int, width: int) -> list[float]:
    return [float(each / side) for each, side in zip(points, itertools.cycle((width, height)))]


def _brush_edges(packed: Sequence[Any], pixels: int) -> np.ndarray:
    """Where a brush's alpha turns on and off, along the rows of the image.

    The bits give the number of RGBA bytes, the width of one, and four widths of a count. Each run
    then says whether it repeats one byte, which width its count has, the count, and its bytes.
    """
    if not all(isinstance(each, int) and 0 <= each < 256 for each in packed):
        raise BadFileError("has a brush mask that is not a list of bytes")
    bits, at = "".join(f"{each:08b}" for each in packed), 0

    def take(count: int) -> str:
        nonlocal at
        if (at := at + count) > len(bits):
            raise BadFileError("has a brush mask that is cut short")
        return bits[at - count : at]

    total, word = int(take(32), 2), int(take(5), 2) + 1
    widths = [int(take(4), 2) + 1 for _ in range(4)]
    if total != 4 * pixels:
        raise BadFileError("has a brush mask of another size than its image")
    edges: list[int] = []
    done = 0
    while done < total:
        repeats = take(1) == "1"
        end = done + 1 + int(take(widths[int(take(2), 2)]), 2)
        words = take(word if repeats else word * (end - done))
        alphas = range(done // 4, end // 4)  # The pixels whose fourth byte is in the run.
        for pixel in alphas[:1] if repeats else alphas:
            start = 0 if repeats else (4 * pixel + 3 - done) * word
            if ("1" in words[start : start + word]) != len(edges) % 2:
                edges.append(pixel)
        done = end
    return np.array(edges, np.int64)


def _chosen(
    annotations: Sequence[_TaskResults], draw: Callable[[_TaskResults], Drawing], by_vote: bool
) -> Drawing:
    """The ground truth, or else the annotators' vote on classes, or the latest shapes."""
    ranked = sorted([x for x in annotations if x.is_truth] or annotations, key=lambda x: x.time)
    if not by_vote:
        return draw(ranked[-1])
    drawn = [draw(each) for each in {each.person: each for each in ranked}.values()]
    [(tags, votes)] = collections.Counter(each.tags for each in drawn).most_common(1)
    if 2 * votes > len(drawn):
        return next(each for each in drawn if each.tags == tags)
    return Drawing(fault="has no majority among its annotators; mark one as the ground truth")


def _has_several_controls(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> bool:
    """Whether a class must be named with its control, since two may each offer "yes"."""

    def count() -> bool:
        controls: set[str] = set()
        for task in _read(survey, entry, options):
            for each in task.annotations:
                with contextlib.suppress(BadFileError):
                    controls.update(_controls(each))
        return len(controls) > 1

    return survey.once((LABEL_STUDIO.name, "controls", entry.name), count)


def _is_export(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> bool:
    """Whether it is Label Studio's, by its first items, or by its first words if damaged."""
    if not _START.match(head := box_files.head(survey, entry)):
        return False
    try:
        with contextlib.closing(json_stream.items(survey, entry, "", options)) as items:
            rows = [x for x in itertools.islice(items, _FIRST_ITEMS) if isinstance(x, dict)]
    except DataError:
        return bool(re.search(r'"(completed_by|from_name|annotation_id|\w+labels)"\s*:', head))
    is_table = bool(options.label_column)  # JSON-MIN has columns, of which the user may name one.
    return any(_is_full(row) or (_is_minimal(row) and not is_table) for row in rows)


def _is_minimal(row: _Value) -> bool:
    """Whether a row is of JSON-MIN, and not of another table that has an annotator."""
    cells = (cell[0] for cell in row.values() if isinstance(cell, list) and cell)
    has_region = any(isinstance(cell, dict) and "original_width" in cell for cell in cells)
    is_served = any(_path_in(x) and x.startswith("/data/") for x in row.values())
    return has_region or ("annotator" in row and ("annotation_id" in row or is_served))


def _tasks_of(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Collection[TaskName]:
    def of_all() -> Collection[TaskName]:
        if not _is_export(survey, entry, options):
            return ()
        try:
            every = (each for task in _read(survey, entry, options) for each in task.annotations)
            return drawings.tasks_for((_drawing(each, True) for each in every), options)
        except DataError:  # Reading it will say why.
            return [TaskName(options.task or TaskName.DETECT)]

    return survey.once((LABEL_STUDIO.name, entry.name), of_all)


def _gather(gathering: Gathering) -> None:
    survey, options = gathering.survey, gathering.options
    collector, images, several = Collector(gathering, in_pixels=False), _UploadMatcher(gathering), 0
    for entry in stated_files(survey, options):
        if not _is_export(survey, entry, options):
            continue
        names_controls = collector.wants_labels and _has_several_controls(survey, entry, options)
        draw, listed = functools.partial(_drawing, names_controls=names_controls), []
        for path, own in _read(survey, entry, options):
            if own:
                found = images.called(path, entry.name)
                drawing = _chosen(own, draw, collector.wants_labels)
                collector.add(found, drawing, f"{tidy(entry.name)} ({posixpath.basename(path)})")
                listed += found.images
                several += len(own) > 1 and not any(x.is_truth for x in own)
        gathering.add_file(entry.name, {None: listed})
    collector.finish()
    if several:
        rule = "their majority" if collector.wants_labels else "the latest of each"
        message = (
            f"{counted(several, 'image has', 'images have')} several annotations, of "
            f"which {rule} was taken."
        )
        fix = "to choose, mark one as the ground truth, and export as JSON."
        gathering.warn(Code.UNUSED_ANNOTATIONS, message, fix, several)


class _UploadMatcher:
    """An upload's name gets a prefix, and loses its spaces and punctuation."""

    def __init__(self, gathering: Gathering) -> None:
        self._gathering = gathering

    def called(self, path: str, file: str) -> Matches:
        lookup, name = self._gathering.lookup, posixpath.basename(path)
        if "/upload/" in path:  # Its folder is only the project's number.
            path = name
        own_name = _UPLOAD_PREFIX.sub("", urllib.parse.unquote(name))
        for reference in (path, urllib.parse.unquote(path), own_name):
            if (found := lookup.named(reference, file)).images:
                return found
        return Matches(self._by_uploaded_name.get(own_name, []))

    @functools.cached_property
    def _by_uploaded_name(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for entry in self._gathering.survey.images():
            uploaded = re.sub(r"[^-\w.]", "", tidy(entry.base_name).replace(" ", "_"))
            if uploaded != entry.base_name:
                found[uploaded].append(entry.name)
        return found


LABEL_STUDIO = AnnotationFormat(
    name="label-studio",
    title="Label Studio",
    gather=_gather,
    is_named=box_files.ends_in(".json"),
    tasks_of=_tasks_of,
    box_units=FRACTIONS,
    shows_upright=True,
)
