"""Reads a column of boxes. It states no format, so it is read only where its areas prove one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pixelgate.sources.targets.boxes import Box, Boxes

CLASS_FIELDS = ("category", "category_id", "label")
_AREA_TOLERANCE = 0.05  # Areas are often those of boxes before they were rounded.
_AGREEING_SHARE = 0.9
_LARGEST_FRACTION = 2  # A box with a larger number is in pixels.

_Object = Mapping[str, Any]


def are_coco_boxes(cells: Iterable[Any]) -> bool:
    """Whether each `bbox` is a left edge, a top edge, a width and a height, in pixels."""
    objects = [each for cell in cells if cell for each in _objects(cell)]
    if not objects or not all(map(_is_whole, objects)):
        return False
    boxes = [each["bbox"] for each in objects]
    agreeing = sum(
        math.isclose(each.get("area") or 0, width * height, rel_tol=_AREA_TOLERANCE)
        for each, (_, _, width, height) in zip(objects, boxes, strict=True)
    )
    # A centre lies at least half a side from the edge, and so this tells a corner from one.
    has_corners = any(x + 1 < width / 2 or y + 1 < height / 2 for x, y, width, height in boxes)
    is_in_pixels = max(map(max, boxes)) > _LARGEST_FRACTION
    return agreeing >= _AGREEING_SHARE * len(objects) and has_corners and is_in_pixels


def as_boxes(cell: Any, class_names: Sequence[str], origin: str) -> Boxes:
    boxes, unreadable = [], []
    for each in _objects(cell):
        if not _is_whole(each):
            unreadable.append(f"A box of {origin} lacks its class or its four numbers.")
            continue
        left, top, width, height = each["bbox"]
        id_ = _class_of(each)
        is_named = isinstance(id_, int) and 0 <= id_ < len(class_names)
        if class_names and isinstance(id_, int) and not is_named:
            unreadable.append(f"A box of {origin} has the class {id_}, which has no name.")
            continue
        name = class_names[id_] if is_named else str(id_)
        is_crowd = bool(each.get("iscrowd") or each.get("is_crowd"))
        boxes.append(Box(name, top, left, top + height, left + width, is_crowd))
    return Boxes(boxes, origin, in_pixels=True, unreadable=unreadable)


def _objects(cell: Any) -> Iterator[_Object]:
    """A cell is a list of structs, or a struct of lists."""
    if isinstance(cell, list):
        yield from (each or {} for each in cell)
        return
    lists = {key: values for key, values in cell.items() if isinstance(values, list)}
    for at in range(max(len(lists.get(key, ())) for key in ("bbox", *CLASS_FIELDS))):
        yield {key: values[at] for key, values in lists.items() if at < len(values)}


def _class_of(each: _Object) -> Any:
    return next((each[field] for field in CLASS_FIELDS if each.get(field) is not None), None)


def _is_whole(each: _Object) -> bool:
    box = each.get("bbox")
    has_box = isinstance(box, list) and len(box) == 4
    return has_box and _class_of(each) is not None and all(_is_number(n) for n in each["bbox"])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)
