"""Finds the tables of boxes or of run lengths, and drafts the rule by which each is read."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import heapq
import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.draft import box_formats
from pixelgate.sources.draft.columns import ColumnProfile
from pixelgate.sources.draft.offer import Offer
from pixelgate.sources.draft.roles import choose_splits
from pixelgate.sources.guesses import Draft, Guess, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.appearance import turn_of
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.read import box_files
from pixelgate.sources.read.box_formats import CENTRE_SIZE, CORNER_SIZE, CORNERS, POINTS, StatedBox
from pixelgate.sources.read.box_tables import (
    BY_COLUMNS,
    BY_ROWS,
    TABLE,
    BoxTable,
    as_flagged,
    column_of,
)
from pixelgate.sources.read.matching import image_lookup
from pixelgate.sources.read.tables import Tables, TableSheet
from pixelgate.sources.rules import NONE, TableRule, matcher
from pixelgate.sources.survey import Survey, SurveyEntry, SurveyImages
from pixelgate.sources.tables.header import heading_key
from pixelgate.sources.tables.rows import Row
from pixelgate.sources.text import in_brief

_CENTRE = "(c|cent(er|re)|mid)"
# For each role, patterns for its plain heading. An earlier one wins.
_HEADINGS = {
    "file": (
        "(image|img)(file)?(name|path)|(f|file)(name|path)|path",
        "file|image|img|frame|photo|picture",
        "(image|img)id(classid)?|imagelabel",
    ),
    "left": ("(b?box)?(xmin|minx|x1|left|xtl|tlx|topleftx|xstart|startx)", "b?boxx"),
    "top": ("(b?box)?(ymin|miny|y1|top|ytl|tly|toplefty|ystart|starty)", "b?boxy"),
    "middle x": (f"(b?box)?(x{_CENTRE}|{_CENTRE}x)",),
    "middle y": (f"(b?box)?(y{_CENTRE}|{_CENTRE}y)",),
    "right": ("(b?box)?(xmax|maxx|x2|right|xbr|brx|bottomrightx|xend|endx)",),
    "bottom": ("(b?box)?(ymax|maxy|y2|bottom|ybr|bry|bottomrighty|yend|endy)",),
    "across": ("b?boxw(idth)?", "w", "width"),
    "down": ("b?boxh(eight)?", "h", "height"),
    "box": ("b?box|boundingbox",),
    "objects": ("objects",),
    "runs": ("encodedpixels|rle(mask)?|maskrle|runlengths?", "segmentation|annotation|encoding"),
    "class": (
        "(class|label|category)name",
        "class|label|category",
        "(class|label|category)id",
        "celltype|organ",
    ),
    "angle": ("rotation|angle|theta",),
}
_POINTS = tuple(f"{axis}{number}" for number in "1234" for axis in "xy")  # Of a turned box.
_ANY = (CORNERS, CORNER_SIZE, CENTRE_SIZE)
# The roles that give a box, in the order in which they are tried, and the formats that they allow.
_FORMS: dict[tuple[str, ...], tuple[str, ...]] = {
    _POINTS: (POINTS,),
    ("left", "top", "right", "bottom"): (CORNERS,),
    ("left", "top", "across", "down"): (CORNER_SIZE,),
    ("middle x", "middle y", "across", "down"): (CENTRE_SIZE,),
    ("x", "y", "across", "down"): (CORNER_SIZE, CENTRE_SIZE),
    ("box",): _ANY,
    ("objects",): _ANY,
}
_PACKED = re.compile(r"(?:, *| +)".join([r"-?[\d.]+"] * 4))
_SEVERAL = re.compile(r"\[ *[\[({]")  # A list of boxes.
_RUNS = re.compile(r"\d+ \d+")
_JOINED = re.compile(rb"(?im)^\"?[^,\n]+\.(jpe?g|png|tiff?)_[^.,\n]+,")
_HUB_OBJECTS = re.compile(r'"objects"\s*:\s*(\[\s*)?\{.*"bbox"')
_HEAD_BYTES = 1 << 16  # Many images with no object may come first.
_IMAGE_HEAD_BYTES = 1 << 18
_SAMPLE_ROWS, _SAMPLE_BOXES, _SAMPLE_SIZES = 200, 20_000, 50


def find_box_tables(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    """A table that the plan describes as one of labels is left to be that."""
    is_asked = options.task in (TaskName.DETECT, TaskName.SEGMENT) or options.annotations
    stated = {
        TaskName.DETECT: [x.path for x in options.tables if x.box_columns or x.box_format],
        TaskName.SEGMENT: [x.path for x in options.tables if x.runs_column],
    }
    if not (any(stated.values()) or is_asked) and (options.label_column or options.task):
        return
    found = _by_look(survey, options) if not (options.annotations and any(stated.values())) else {}
    for task, layout in {TaskName.DETECT: "boxes", TaskName.SEGMENT: "run lengths"}.items():
        if paths := list(dict.fromkeys([*stated[task], *found.get(task, ())])):
            may_be_labels = task == TaskName.DETECT and len(paths) == 1 and not stated[task]
            yield Offer(
                format=TABLE.name,
                task=task,
                layout=f"{layout} in a table",
                origin=in_brief(paths),
                state=functools.partial(_draft_rules, survey, paths),
                tables=[x for x in paths if not _joins_image_and_class(survey, x)],
                are_labels=may_be_labels and _has_one_box_each(survey, paths[0], options),
            )


def _joins_image_and_class(survey: Survey, path: str) -> bool:
    """Whether one column holds image and class, so that no other can be read as an image's."""
    with contextlib.suppress(OSError):
        return bool(_JOINED.search(files.read(survey.path(path), _HEAD_BYTES)))
    return False


def _by_look(survey: Survey, options: ConvertOptions) -> dict[TaskName, list[str]]:
    lookup = functools.cache(lambda: image_lookup(survey))

    def task_of(entry: SurveyEntry) -> TaskName | None:
        text = box_files.head(survey, entry, _HEAD_BYTES)
        if entry.name.lower().endswith(".jsonl"):
            return TaskName.DETECT if _HUB_OBJECTS.search(text) else None
        header, _, rows = text.lstrip().partition("\n")
        roles = _roles(re.split("[,;\t]", header))
        form = _form(roles)
        is_packed = _PACKED.search(rows) and not _SEVERAL.search(rows)
        has_boxes = len(form) > 1 or (form == ("box",) and is_packed)
        has_runs = "runs" in roles and _RUNS.search(rows)
        cells = (cell.strip('" ') for cell in re.split("[,;\t\r\n]", rows))
        if (has_boxes or has_runs) and ("file" in roles or any(map(lookup().has_name, cells))):
            return TaskName.DETECT if has_boxes else TaskName.SEGMENT
        return None

    is_stated = matcher(options.annotation_files or ["*"])
    entries = (
        entry
        for entry in survey.others(".csv", ".tsv", ".jsonl")
        if "submission" not in entry.name.lower() and is_stated(entry.name)
    )
    found: dict[TaskName, list[str]] = {}
    for some in box_files.by_folder(entries).values():
        for entry in some if box_files.has_any(some, task_of) else ():
            if task := task_of(entry):
                found.setdefault(task, []).append(entry.name)
    return found


def _roles(header: Sequence[str]) -> dict[str, int]:
    """The column for each role that a heading names."""
    headings = list(map(heading_key, header))
    if "x0" in headings:  # Then x1 is the second corner's.
        headings = [re.sub(r"(?<=^[xy])\d$", lambda n: str(int(n[0]) + 1), x) for x in headings]
    roles = {each: headings.index(each) for each in _POINTS if each in headings}
    for role, patterns in _HEADINGS.items():
        for pattern in patterns:
            for column, heading in enumerate(headings):
                if re.fullmatch(pattern, heading):
                    roles.setdefault(role, column)
    # Unless a size follows them, x and y are a point's, and the size is the image's.
    for at in range(len(headings) - 3):
        following = set(headings[at + 2 : at + 4])
        if headings[at : at + 2] == ["x", "y"] and following in ({"w", "h"}, {"width", "height"}):
            roles |= {"x": at, "y": at + 1}
    return roles


def _form(roles: Mapping[str, int]) -> tuple[str, ...]:
    """The roles that make a box in this table, or none if it has no boxes."""
    return next((form for form in _FORMS if roles.keys() >= set(form)), ())


def _has_one_box_each(survey: Survey, path: str, options: ConvertOptions) -> bool:
    """Whether the images have one box each, in several classes, as in a table of their labels."""
    try:
        boxes = _with_columns(survey, TableRule(path=path), Draft(options))
    except DataError:
        return False
    rows = boxes.sheet.rows
    named = [boxes.image_and_class(row) for row in rows if boxes.numbers(row)]
    has_one_each = len({image for image, _ in named}) == len(named) == len(rows)
    names = {name for _, name in named}
    return has_one_each and len(names) > 1 and all(names)


def _draft_rules(survey: Survey, paths: Sequence[str], draft: Draft) -> None:
    options = draft.options
    for path in paths:
        for own in [x for x in options.tables if x.path == path] or [TableRule(path=path)]:
            boxes = _with_columns(survey, own, draft)
            if own.label_column is None and not boxes.rule.label_column:
                _refuse_likely_classes(boxes)
            if options.task == TaskName.SEGMENT:
                draft.describe_table(_with_order(survey, boxes))
            else:
                _refuse_angles(boxes, own)
                draft.describe_table(_with_format(survey, boxes))


def _with_columns(survey: Survey, own: TableRule, draft: Draft) -> BoxTable:
    """The table, with the columns that the headings and the cells show where none is stated."""
    options = draft.options
    sheet, stated = Tables(SurveyImages(survey), options).whole(own), as_flagged(own, options)
    roles, with_masks = _roles(sheet.header), options.task == TaskName.SEGMENT
    shape = ("runs",) if with_masks and "runs" in roles else () if with_masks else _form(roles)
    named = [stated.runs_column] if with_masks and stated.runs_column else stated.box_columns
    columns = [column_of(sheet, each) for each in named or ()] or [roles[x] for x in shape]
    if not columns:
        raise undecided(
            f"The columns of {sheet.name} that hold its boxes are not known by their headings.",
            {"If they are the second to the fifth": "box_columns: [2, 3, 4, 5]"},
        )
    for role, wanted in {"file": stated.image_column, "class": stated.label_column}.items():
        if wanted:
            roles[role] = column_of(sheet, wanted)
    unnamed = [at for at in range(len(sheet.header)) if not sheet.heading(at)]
    free = [at for at in range(sheet.width) if at not in (*columns, *roles.values(), *unnamed)]
    if "file" not in roles:
        free.remove(roles.setdefault("file", _column_of_images(survey, sheet, free)))
    profile = ColumnProfile(sheet, options, skipped=set(range(sheet.width)).difference(free))
    split_column = stated.split_column
    if split_column is None:
        named_for = splits.all_mentioned_in(stated.path)
        in_folders = set(map(splits.mentioned_in, survey.image_folders()))
        is_divided = not {"eval", "test"}.isdisjoint({*named_for, *in_folders})
        split_column = choose_splits(profile, draft, named_for, lambda: is_divided)
    if "class" not in roles and stated.label_column is None and shape != ("objects",):
        profile.take_named(split_column)
        roles |= _column_of_classes(sheet, [column.number for column in profile.free])
    titles = tuple(map(sheet.title, columns))
    drafted = TableRule(
        path=stated.path,
        encoding=sheet.table.encoding,
        image_column=sheet.title(roles["file"]),
        label_column=sheet.title(roles["class"]) if "class" in roles else NONE,
        split_column=split_column,
        box_columns=None if with_masks else titles,
        runs_column=titles[0] if with_masks else None,
    )
    return BoxTable(sheet, stated.completed_by(drafted))


def _spread(rows: Sequence[Row], most: int) -> Sequence[Row]:
    return rows[:: len(rows) // most + 1]


def _column_of_images(survey: Survey, sheet: TableSheet, free: Sequence[int]) -> int:
    """Where images are numbered, other numbers look like their names."""
    rows, lookup = _spread(sheet.rows, _SAMPLE_ROWS), image_lookup(survey)
    likely = [x for x in free if 2 * sum(lookup.has_name(row.cell(x)) for row in rows) > len(rows)]
    found = [at for at in likely if is_named_as_image(rows[0].cell(at))] or likely
    if len(found) != 1:
        raise undecided(
            f"{sheet.name} does not make clear which column names the images.",
            {f"If {x!r} does": ("image_column", x) for x in map(sheet.title, found or free)},
        )
    return found[0]


def _column_of_classes(sheet: TableSheet, free: Sequence[int]) -> dict[str, int]:
    """The column headed "name", or the one that is left in a table with no header."""
    found = [at for at in free if heading_key(sheet.heading(at)) == "name" or not sheet.header]
    if len(titles := list(map(sheet.title, found))) > 1:
        choices = {f"If {each} does": f"label_column: {each}" for each in titles}
        raise undecided(
            f"Any of the columns {listed(titles)} of {sheet.name} may hold classes.",
            choices | {"If none does": 'label_column: ""'},
        )
    return {"class": found[0]} if found else {}


def _refuse_likely_classes(boxes: BoxTable) -> None:
    """Refuses to make all boxes one class where some words differ among an image's rows."""
    sheet, rule = boxes.sheet, boxes.rule
    images = [boxes.image_and_class(row)[0] for row in sheet.rows]
    taken = {rule.image_column, rule.split_column, rule.runs_column, *(rule.box_columns or ())}
    for column in (at for at in range(sheet.width) if sheet.title(at) not in taken):
        words = {x for x in set(sheet.cells(column)) if x and math.isnan(box_files.as_number(x))}
        pairs = set(zip(images, sheet.cells(column), strict=True))
        if 1 < len(words) < len(sheet.rows) and len(pairs) > len(set(images)):
            title, start = sheet.title(column), f"tables: [{{path: {boxes.origin}, label_column:"
            raise undecided(
                f"The column {title!r} of {boxes.origin} may hold the classes.",
                {"If it does": f"{start} {title}}}]", "If there is one class": f'{start} ""}}]'},
            )


def _refuse_angles(boxes: BoxTable, stated: TableRule) -> None:
    """Tools differ in an angle's unit, and in the point that it turns a box about."""
    sheet, columns = boxes.sheet, boxes.rule.box_columns or ()
    column = _roles(sheet.header).get("angle")
    if column is None or stated.box_columns or len(columns) == len(_POINTS):
        return
    if any(abs(box_files.as_number(cell)) > 0 for cell in sheet.cells(column)):
        line = f"tables: [{{path: {boxes.origin}, box_columns: [{', '.join(columns)}]}}]"
        raise undecided(
            f"The column {sheet.title(column)!r} of {boxes.origin} may turn its boxes, and "
            "turned boxes are read only as four points, x1 and y1 to x4 and y4.",
            {"If the boxes are upright as they stand": line},
        )


def _with_format(survey: Survey, boxes: BoxTable) -> TableRule:
    rule, sheet = boxes.rule, boxes.sheet
    box_format, units = rule.box_format, rule.box_units
    columns = [column_of(sheet, each) for each in rule.box_columns or ()]
    roles = _roles(sheet.header)
    form = _form(roles)
    possible: Sequence[str] = (POINTS,) if len(columns) > 4 else _ANY
    if columns == [roles[role] for role in form]:
        possible = _FORMS[form]
    samples = [(row, x) for row in _spread(sheet.rows, _SAMPLE_BOXES) for x in _samples(boxes, row)]
    units = units or box_formats.units_of([sample for _, sample in samples])
    guess = Guess(box_format or possible[0], "" if box_format else "Its headings name the format.")
    if not box_format and possible not in ((CORNERS,), (POINTS,)):
        sized = _with_sizes(survey, boxes, samples)
        if len(possible) == 1:
            guess = box_formats.corrected_format({boxes.origin: sized}, units, guess.value) or guess
        else:  # Hugging Face documents COCO's format for a folder's metadata.
            usual = CORNER_SIZE if boxes.has_objects else None
            guess = box_formats.unstated_format(sized, units, boxes.origin, possible, usual)
    has_classes = rule.label_column or boxes.has_objects
    reason = f"It holds boxes{'' if has_classes else ' of one class'}. {guess.reason}".strip()
    return dataclasses.replace(rule, box_format=guess.value, box_units=units, reason=reason)


def _samples(boxes: BoxTable, row: Row) -> list[StatedBox]:
    if boxes.has_objects:
        return [StatedBox(each.numbers, None, each.area) for each in boxes.objects(row)]
    return [StatedBox(numbers)] if (numbers := boxes.numbers(row)) else []


def _with_sizes(
    survey: Survey, boxes: BoxTable, samples: Sequence[tuple[Row, StatedBox]]
) -> list[StatedBox]:
    """Those that reach furthest get their images' sizes, since they are the ones to stick out."""
    sizes = {}
    for axis in (0, 1):
        reach = {at: sum(sample.numbers[axis::2]) for at, (_, sample) in enumerate(samples)}
        for at in heapq.nlargest(_SAMPLE_SIZES, reach, key=reach.__getitem__):
            sizes[at] = _image_size(survey, boxes, samples[at][0])
    return [sample._replace(size=sizes.get(at)) for at, (_, sample) in enumerate(samples)]


def _image_size(survey: Survey, boxes: BoxTable, row: Row) -> Size | None:
    """The size in the row, or else in the image's header. None for a photo stored on its side."""
    if size := boxes.size(row):
        return size
    lookup = image_lookup(survey)
    for name in lookup.named(boxes.image_and_class(row)[0], boxes.rule.path).images[:1]:
        with (
            contextlib.suppress(OSError, encoded.DamagedImageError),
            encoded.opened(files.read(survey.path(name), _IMAGE_HEAD_BYTES)) as image,
        ):
            return None if turn_of(image).swaps_axes else (image.height, image.width)
    return None


def _with_order(survey: Survey, boxes: BoxTable) -> TableRule:
    """An object's runs follow each other at the length of a column, or else at that of a row."""
    rows = [row for row in boxes.sheet.rows if boxes.runs(row)]
    touching = {BY_COLUMNS: 0, BY_ROWS: 0}
    for row in _spread(rows, _SAMPLE_SIZES):
        pairs = np.array(box_files.as_numbers(boxes.runs(row)))
        size = _image_size(survey, boxes, row)
        if size and len(pairs) % 2 == 0 and np.isfinite(pairs).all():
            starts, ends = pairs[::2], pairs[::2] + pairs[1::2]
            for order, step in zip(touching, size, strict=True):
                last_before = np.searchsorted(starts, ends + step) - 1
                touching[order] += int((ends[last_before] > starts + step).sum())
    if touching[BY_ROWS] > touching[BY_COLUMNS]:
        order, why = BY_ROWS, "They join up only along the rows."
    else:
        order, why = BY_COLUMNS, "They go down the columns, as Kaggle's mostly do."
    order = boxes.rule.runs_order or order
    return dataclasses.replace(boxes.rule, runs_order=order, reason=f"It holds run lengths. {why}")
