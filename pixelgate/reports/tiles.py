"""An image as every gallery shows it: its picture, with targets and answers drawn or written."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pixelgate.core.codes import Code
from pixelgate.core.escaping import one_line
from pixelgate.reports import pages
from pixelgate.reports.palette import OUTCOME_COLOURS, css_colour, palette
from pixelgate.schemas.fields import BoxesField, MaskField, ValueField
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.gate.record_check import RecordChecker
from pixelgate.schemas.reading.previews import image_preview
from pixelgate.schemas.records.keys import FILENAME_KEY
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.training.tasks.galleries import SHOWN_SIDE, Specimen

_FILENAME_KEYS = (FILENAME_KEY, "filename", "file_name", "image_name")
_LONGEST_TEXT = 200

Legend = dict[str, str]  # What each colour stands for.


class DrawnBox(NamedTuple):
    edges: Sequence[float]  # Top, left, bottom and right, from 0 to 1.
    colour: str
    name: str


class Panel(NamedTuple):
    """The picture once, with what is drawn over it."""

    title: str = ""
    mask: str | None = None  # A data URI.
    boxes: Sequence[DrawnBox] = ()
    legend: Mapping[str, str] = {}
    picture: str | None = None  # In place of the tile's own.


@dataclasses.dataclass
class Tile:
    picture: str  # A data URI.
    size: Sequence[int]  # The height and width of the image itself.
    name: str = ""
    label: str = ""
    predicted: str = ""
    facts: Sequence[str] = ()
    fault: str = ""
    frames: Sequence[Panel] = (Panel(),)
    groups: Sequence[str] = ()  # The choices of a page's filter that show it.
    data: Any = None  # For the page's script, as JSON.

    @classmethod
    def of(cls, pixels: np.ndarray, side: int = SHOWN_SIDE, **fields: Any) -> Tile:
        return cls(pages.thumbnail(pixels, side), **{"size": pixels.shape[:2], **fields})

    @property
    def is_drawn_on(self) -> bool:
        return any(each.title or each.mask or each.boxes for each in self.frames)


def of_records(schema: ImageSchema, records: Iterable[Features]) -> Iterator[Tile]:
    """One for each record whose image can be read by the schema."""
    checker = RecordChecker(schema, decode=False)
    for features in records:
        # Only TensorFlow stumbles over an unsupported format.
        codes = {each.code for each in checker.breaches(features)} - {Code.UNSUPPORTED_FORMAT}
        faults = () if schema.task == TaskName.CLASSIFY else sorted(codes)
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            yield of_record(schema, features, SHOWN_SIDE, faults)


def of_record(
    schema: ImageSchema, features: Features, side: int, faults: Sequence[str] = ()
) -> Tile:
    """A record's tile, without its target if it has `faults`. Raises ValueError for its image."""
    size, pixels = image_preview(schema, features, side)
    names = (scalar(features, key, "bytes_list") for key in _FILENAME_KEYS)
    tile = Tile.of(pixels, side, size=size, name=as_text(next(filter(None, names), b"")))
    tile.facts = [f"{name}: {value}" for name, value in column_texts(schema, features).items()]
    if faults:
        tile.fault = f"Target not shown: {', '.join(faults)}"
    else:
        _add_target(tile, schema, features, side)
    return tile


def column_texts(schema: ImageSchema, features: Features) -> dict[str, str]:
    values = {x: scalar(features, each.key, each.kind) for x, each in schema.meta_fields.items()}
    return {name: as_text(value) for name, value in values.items() if value is not None}


def _add_target(tile: Tile, schema: ImageSchema, features: Features, side: int) -> None:
    target = schema.target
    if isinstance(target, MaskField):
        tile.frames = [mask_frame("", target.read(features), schema.classes, side)]
        tile.groups = list(tile.frames[0].legend.values())
    elif isinstance(target, BoxesField):
        value, flags = target.read(features), target.flags(features)
        legend, boxes = _legend(value["labels"], schema.classes), []
        for index, (edges, label) in enumerate(zip(value["boxes"], value["labels"], strict=True)):
            said = "".join(f", {flag}" for flag in flags if flags[flag][index])
            boxes.append(DrawnBox(edges, css_colour(label), _name(label, schema.classes) + said))
        tile.frames, tile.groups = [Panel("", None, boxes, legend)], list(legend.values())
        tile.label = "" if boxes else "no box"
    elif isinstance(target, ValueField):
        tile.label = as_text(target.read(features))
    elif schema.task == TaskName.CLASSIFY:
        tile.label = schema.label.class_name(features) or ""
        tile.groups = [tile.label] if tile.label else []
    else:
        tile.groups = list(target.classes_in(features))
        tile.label = ", ".join(tile.groups) or "no label"


def of_specimen(specimen: Specimen, classes: Sequence[str]) -> Tile:
    tile = Tile.of(specimen.image, name=as_text(specimen.name), label=specimen.label)
    tile.predicted = predicted_text(specimen)
    tile.groups = [confusion(specimen.label, specimen.predicted)]
    if specimen.masks and (labelled := specimen.masks[0]) is not None:
        tile.frames = [mask_frame("labelled", labelled, classes)]
        tile.frames.append(mask_frame("predicted", specimen.masks[1], classes))
    elif specimen.boxes:
        tile.frames = [outcome_frame("", specimen)]
    return tile


def predicted_text(specimen: Specimen) -> str:
    has_score = specimen.confidence is not None and not specimen.boxes
    return f"{specimen.predicted} {specimen.confidence:.1%}" if has_score else specimen.predicted


def confusion(label: str, predicted: str) -> str:
    return f"labelled {label}, predicted {predicted}"


def mask_frame(
    title: str, ids: np.ndarray, classes: Sequence[str], side: int = SHOWN_SIDE
) -> Panel:
    """The mask in its classes' colours, and clear where it is ignored."""
    image = Image.fromarray(ids.astype(np.uint8))
    present = [each for each, count in enumerate(image.histogram()[:IGNORE]) if count]
    image.putpalette(palette().tobytes())
    image.thumbnail((side, side), Image.Resampling.NEAREST)
    mask = pages.data_uri(image, "png", transparency=IGNORE)
    return Panel(title, mask, legend=_legend(present, classes))


def outcome_frame(title: str, specimen: Specimen) -> Panel:
    boxes = [
        DrawnBox(edges, OUTCOME_COLOURS[outcome], f"{outcome}: {name}")
        for outcome, own in (specimen.boxes or {}).items()
        for name, edges in own
    ]
    return Panel(title, None, boxes, {colour: name for name, colour in OUTCOME_COLOURS.items()})


def _legend(ids: Iterable[int], classes: Sequence[str]) -> Legend:
    return {css_colour(each): _name(each, classes) for each in sorted(ids)}


def _name(number: int, classes: Sequence[str]) -> str:
    return classes[number] if classes else str(number)


def as_text(value: object) -> str:
    text = one_line(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
