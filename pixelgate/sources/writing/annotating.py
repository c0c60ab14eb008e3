"""What only all of a dataset's masks or boxes together can tell."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import one_line
from pixelgate.sources.options import STORED, UPRIGHT
from pixelgate.sources.targets.annotation import Placed
from pixelgate.sources.targets.mask_marks import Sighting
from pixelgate.sources.targets.masks import MaskValue
from pixelgate.sources.text import tidy
from pixelgate.sources.writing.catalog import Catalog

_BOXES_LISTED = 5


def assumed_view(catalog: Catalog, usual: str) -> tuple[str, list[Finding]]:
    """What was drawn on, for the turned photos whose sizes do not tell. The others may."""
    told, undecided = set(), []
    for name, placed in _placed(catalog):
        if placed.is_undecided:
            undecided.append(tidy(name))
        elif placed.view:
            told.add(placed.view)
    if len(told) == 1:
        return told.pop(), []
    other = UPRIGHT if usual == STORED else STORED
    warning = Finding(
        Code.ASSUMED_ROTATION,
        f"{len(undecided):,} photos have an EXIF rotation, such as {listed(undecided, 2)}. Their "
        f"sizes do not tell how they were annotated, so the {usual} photo was assumed.",
        f"look at them with `pixelgate inspect --html`, and give --annotated-on {other} if they "
        "are out of place.",
        len(undecided),
    )
    return usual, [warning] if undecided else []


def mask_values(catalog: Catalog) -> dict[MaskValue, Sighting]:
    counts: collections.Counter[MaskValue] = collections.Counter()
    first: dict[MaskValue, str] = {}
    for name, placed in _placed(catalog):
        for value in set(placed.annotation.values.values()):
            counts[value] += 1
            first.setdefault(value, tidy(name))
    return {value: Sighting(count, first[value]) for value, count in counts.items()}


class BoxReview(NamedTuple):
    classes: set[str]
    left_out: list[dict[str, str]]  # Each has a path and a reason.
    warnings: list[Finding]


def review_boxes(catalog: Catalog, view: str) -> BoxReview:
    classes: set[str] = set()
    left_out, clipped, rescaled = [], [], []
    for name, target in catalog.annotations():
        if not isinstance(target, Placed):  # In a dry run.
            classes.update(box.name for box in target.boxes)
            continue
        frame = target.seen(view)
        fitted = target.annotation.fitted(frame)
        classes.update(box.name for box in fitted.boxes)
        left_out += [{"path": tidy(name), "reason": reason} for reason in fitted.left_out]
        clipped += [tidy(name)] * fitted.clipped
        if fitted.boxes and target.annotation.in_pixels:
            rescaled += [tidy(name)] * (target.annotation.size not in (None, frame.stored))
    warnings = [*_left_out(left_out), *_clipped(clipped), *_rescaled(rescaled)]
    if not classes:
        raise DataError("No image has a sound box.", warnings)
    return BoxReview(classes, left_out, warnings)


def _placed(catalog: Catalog) -> Iterator[tuple[str, Placed[Any]]]:
    """There are none in a dry run."""
    return ((name, each) for name, each in catalog.annotations() if isinstance(each, Placed))


def _left_out(boxes: Sequence[dict[str, str]]) -> Iterator[Finding]:
    if boxes:
        lines = [one_line(f"{each['path']}: {each['reason']}") for each in boxes[:_BOXES_LISTED]]
        yield Finding(
            Code.BAD_BOXES,
            "\n".join([f"{len(boxes):,} boxes were left out, and their images kept.", *lines]),
            "mend or remove them; dataset.json lists them all.",
            len(boxes),
        )


def _clipped(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            Code.CLIPPED_BOXES,
            f"{len(names):,} boxes stick out of their images, and were cut at the edge: in "
            f"{listed(dict.fromkeys(names), 3)}.",
            "if many do, check that the boxes are in the format that was read.",
            len(names),
        )


def _rescaled(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            Code.RESCALED_BOXES,
            f"{len(names):,} images are not of the size that their annotations state, and their "
            f"boxes were scaled with them: {listed(names, 3)}.",
            "if the images were not resized since, correct the stated sizes.",
            len(names),
        )
