"""Hugging Face's `objects`: all the boxes of an image in one cell, of Parquet or of JSON Lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.box_files import as_number, as_numbers, is_set
from pixelgate.sources.read.box_formats import CORNER_SIZE, FRACTIONS, corners_of
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy

ONLY_CLASS = "object"  # Of boxes that have neither ids nor names.
# An earlier one wins.
CLASS_FIELDS = ("category", "categories", "category_id", "label", "labels", "class", "name")


class Object(NamedTuple):
    name: str  # Of its class, or its id. Empty where it has none.
    numbers: Sequence[float]  # Empty where it has no box.
    area: float
    is_crowd: bool
    difficult: bool


def objects_in(cell: Any) -> Iterator[Object]:
    """The objects in a list of structs or a struct of lists. Any other cell is one with no box."""
    for each in _structs(cell):
        label = next((each[key] for key in CLASS_FIELDS if each.get(key) is not None), "")
        label = int(label) if isinstance(label, float) and label.is_integer() else label
        yield Object(
            tidy(str(label)) if isinstance(label, str | int) else "",
            as_numbers(bbox) if isinstance(bbox := each.get("bbox"), list) else (),
            as_number(each.get("area")),
            any(is_set(each.get(key)) for key in ("iscrowd", "is_crowd", "ignore")),
            is_set(each.get("difficult")),
        )


def _structs(cell: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(cell, list):
        yield from (each if isinstance(each, dict) else {} for each in cell)
    elif isinstance(cell, dict) and isinstance(cell.get("bbox", []), list):
        lists = {key: values for key, values in cell.items() if isinstance(values, list)}
        for at in range(max(len(lists.get(key, ())) for key in ("bbox", *CLASS_FIELDS))):
            yield {key: values[at] for key, values in lists.items() if at < len(values)}
    else:
        yield {}


def boxes_of(objects: Iterable[Object], box_format: str, origin: str, in_pixels: bool) -> Boxes:
    boxes, unreadable = [], []
    for name, numbers, _, is_crowd, difficult in objects:
        if name and numbers:
            boxes.append(Box(name, *corners_of(numbers, box_format), is_crowd, difficult))
        else:
            unreadable.append(f"A box of {origin} lacks its class or its numbers.")
    return Boxes(boxes, origin, in_pixels, unreadable=unreadable)


def as_boxes(cell: Any, class_names: Sequence[str], origin: str, options: ConvertOptions) -> Boxes:
    """The boxes of a cell of Parquet, whose file may name the ids of the classes."""

    def name_of(own: str) -> str | None:
        name: str | None = own
        if class_names and own.removeprefix("-").isdecimal() and own not in options.class_names:
            name = class_names[int(own)] if 0 <= int(own) < len(class_names) else None
        return name and options.class_names.get(name, name)

    box_format, in_pixels = options.box_format or CORNER_SIZE, options.box_units != FRACTIONS
    return boxes_of(objects_in(cell), box_format, origin, in_pixels).renamed(name_of)
