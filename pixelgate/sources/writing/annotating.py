"""What only all of a dataset's masks or boxes together can tell."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.core.escaping import one_line, shell_flag
from pixelgate.sources.options import VIEWS
from pixelgate.sources.targets.annotation import Placed
from pixelgate.sources.targets.boxes import Fitted
from pixelgate.sources.targets.mask_marks import ValueOccurrence
from pixelgate.sources.targets.masks import MaskValue
from pixelgate.sources.text import tidy
from pixelgate.sources.writing.catalog import Catalog

_BOXES_LISTED = 5
_HEAVY_CUT = 0.2  # Of a box's area. A hand that overshoots the edge loses less.
_FEWEST_MISREAD = 3  # Fewer bad boxes show no pattern.


def assumed_view(catalog: Catalog) -> str | None:
    """What the rotated photos whose sizes do not tell were drawn on. None if there is no such.

    The others must all tell the same.
    No format settles it: of the tools that write each, some apply a photo's rotation and some not.
    """
    told: set[str | None] = set()
    undecided, allowed = [], set(VIEWS)
    for name, placed in _placed(catalog):
        if placed.is_evidence:
            told.add(placed.view)
        elif not placed.view:
            undecided.append(tidy(name))
            allowed = set(filter(placed.allows, allowed))
    if not undecided:
        return None
    if len(told) == 1 and told <= allowed:
        return (allowed & told).pop()
    stored, upright = (shell_flag("--annotated-on", view) for view in VIEWS)
    raise DataError(
        f"{counted(len(undecided), 'photo has', 'photos have')} an EXIF rotation "
        f"({listed(undecided, 2)}), and nothing tells whether the annotations follow it. Give "
        f"{upright} if your tool showed them as a photo viewer does, or {stored} if it showed "
        "their pixels unturned. `pixelgate inspect --html` then draws the result."
    )


def mask_values(catalog: Catalog) -> dict[MaskValue, ValueOccurrence]:
    counts: collections.Counter[MaskValue] = collections.Counter()
    most: collections.Counter[MaskValue] = collections.Counter()
    first: dict[MaskValue, str] = {}
    for name, placed in _placed(catalog):
        values = set(placed.annotation.values.values())
        for value in values:
            most[value] = max(most[value], len(values))
            counts[value] += 1
            first.setdefault(value, tidy(name))
    return {
        value: ValueOccurrence(count, first[value], most[value]) for value, count in counts.items()
    }


class BoxReview(NamedTuple):
    classes: set[str]
    left_out: list[dict[str, str]]  # The points. Each has a path and a reason.
    warnings: list[Finding]


@dataclasses.dataclass
class _BoxFormatSigns:
    """Counts the signs that some boxes are not in the format that they were read in."""

    images: int = 0
    boxes: int = 0
    clicks: int = 0
    heavily_cut: int = 0
    crowds: int = 0

    def add(self, fitted: Fitted) -> None:
        self.images += 1
        self.boxes += len(fitted.names)
        self.clicks += sum(max(box.corners) > 0 for box in fitted.points)
        self.heavily_cut += sum(cut > _HEAVY_CUT for cut in fitted.cuts)
        self.crowds += sum(fitted.is_crowd)

    def require_plausible(self, origin: str) -> None:
        def refuse(count: int, allowed: float, problem: str) -> None:
            if count > allowed and count >= _FEWEST_MISREAD:
                total = self.boxes + self.clicks
                raise DataError(f"{count:,} of the {total:,} boxes of {origin} {problem}")

        refuse(self.clicks, self.boxes, "are points; give each a width and a height.")
        refuse(
            self.heavily_cut,
            self.boxes / 2,
            "stick far out of their images, as when a far corner stands for a size, a centre for "
            "a corner, or the images were resized or rotated since. Say what the numbers are "
            "with --box-format or, if they are meant so, cut the boxes at the images' edges.",
        )


def review_boxes(catalog: Catalog, view: str) -> BoxReview:
    """Reviews all boxes. Raises DataError if those of the source, or of a file, were misread."""
    classes: set[str] = set()
    left_out, clipped, rescaled = [], [], []
    whole = _BoxFormatSigns()
    by_file: dict[str, _BoxFormatSigns] = collections.defaultdict(_BoxFormatSigns)
    for name, target in catalog.annotations():
        if not isinstance(target, Placed):  # In a dry run.
            classes.update(box.name for box in target.boxes if not box.is_point)
            continue
        frame, boxes = target.seen(view), target.annotation
        fitted = boxes.fitted(frame)
        whole.add(fitted)
        by_file[boxes.origin].add(fitted)
        classes.update(fitted.names)
        points = (boxes.sentence(box, "is a point") for box in fitted.points)
        left_out += [{"path": tidy(name), "reason": reason} for reason in points]
        clipped += [tidy(name)] * len(fitted.cuts)
        if fitted.names and boxes.in_pixels:
            rescaled += [tidy(name)] * (boxes.size not in (None, frame.stored))
    for origin, tally in by_file.items():
        if tally.images > 1:
            tally.require_plausible(origin)
    whole.require_plausible("the source")
    if whole.crowds == whole.boxes >= _FEWEST_MISREAD:
        raise DataError(
            f"All {whole.boxes:,} boxes are marked as crowds or to be ignored, so a detector would "
            "learn none of them; set that mark to 0 for single objects."
        )
    warnings = [*_left_out(left_out), *_clipped(clipped), *_rescaled(rescaled)]
    if not classes:
        first = "".join(f" {tidy(name)}: {why}" for name, why in catalog.rejected()[:1])
        raise DataError(f"No image has a sound box.{first}", warnings)
    return BoxReview(classes, left_out, warnings)


def _placed(catalog: Catalog) -> Iterator[tuple[str, Placed[Any]]]:
    """Each image's name and placed annotation. There are none in a dry run."""
    return ((name, each) for name, each in catalog.annotations() if isinstance(each, Placed))


def _left_out(boxes: Sequence[dict[str, str]]) -> Iterator[Finding]:
    if boxes:
        lines = [one_line(f"{each['path']}: {each['reason']}") for each in boxes[:_BOXES_LISTED]]
        points = counted(len(boxes), "box is a point, and was", "boxes are points, and were")
        yield Finding(
            Code.BAD_BOXES,
            "\n".join([f"{points} left out.", *lines]),
            "if one marks an object, draw its box; dataset.json lists them all.",
            len(boxes),
        )


def _clipped(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            Code.CLIPPED_BOXES,
            f"{counted(len(names), 'box was', 'boxes were')} cut at the image's edge: in "
            f"{listed(dict.fromkeys(names), 3)}.",
            "none is needed if their objects go on past the edge.",
            len(names),
        )


def _rescaled(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            Code.RESCALED_BOXES,
            f"{counted(len(names), 'image is', 'images are')} not of the size that the annotations "
            f"state, and the boxes were scaled to fit: {listed(names, 3)}.",
            "if the images were not resized since, correct the stated sizes.",
            len(names),
        )
