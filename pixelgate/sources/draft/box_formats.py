"""Judges what the numbers of a source's boxes mean, by where they would put the boxes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from pixelgate.sources.guesses import Guess, undecided
from pixelgate.sources.read.box_formats import (
    CENTRE_SIZE,
    CORNER_SIZE,
    CORNERS,
    FRACTIONS,
    PIXELS,
    StatedBox,
    corners_of,
)

_IN_WORDS = {
    CORNERS: "two corners",
    CORNER_SIZE: "the top left corner and the size",
    CENTRE_SIZE: "the centre and the size",
}
_CORNERS_BY_AREAS = Guess(CORNERS, "The stated areas are those between two corners.")
_MAX_FRACTION = 1.5  # A box whose centre was given for its corner reaches this far.
_SLACK = {PIXELS: 0.5, FRACTIONS: 0.01}  # How far rounding moves an edge.
_MOST_AMISS = 0.1  # The share of boxes that may be reversed or stick out, if read rightly.
_RULED_OUT = 3  # A format is ruled out by more than this many times the misfits of the best.
_AREA_TOLERANCE = 0.05  # Areas are often those of boxes before they were rounded.
_HEAVY_CUT = 0.2  # Of a box's area. A hand that overshoots the edge loses less.
_FEWEST_BOXES = 3
_MOST_BY_CHANCE = 30  # Among more boxes than this, some size is smaller than its corner.


def units_of(samples: Sequence[StatedBox]) -> str:
    """Fractions, if no number reaches past the first pixel or so."""
    numbers = (number for each in samples for number in each.numbers if math.isfinite(number))
    return FRACTIONS if 0 < max(numbers, default=0) <= _MAX_FRACTION else PIXELS


def unstated_format(
    samples: Sequence[StatedBox],
    units: str,
    origin: str,
    possible: Sequence[str] = tuple(_IN_WORDS),
    usual: str | None = None,
) -> Guess:
    """The one format that the boxes fit, or the `usual` one. Raises DataError for any doubt."""
    boxes = _sound(samples, units)
    if CORNERS in possible and _areas_are_of(boxes, CORNERS, CORNER_SIZE):
        return _CORNERS_BY_AREAS
    if _areas_are_of(boxes, CORNER_SIZE, CORNERS):
        possible = [each for each in possible if each != CORNERS]
    misfits = {each: _count_misfits(boxes, each, units) for each in possible}
    fewest = min(misfits.values())
    fitting = [each for each in possible if misfits[each] <= _RULED_OUT * fewest]
    # Centres are rare in pixels, and corners also stick out of images that were resized since.
    is_rare = fitting == [CENTRE_SIZE] and units == PIXELS
    if len(fitting) == 1 and fewest <= _MOST_AMISS * len(boxes) and not is_rare:
        return Guess(fitting[0], f"Only as {_IN_WORDS[fitting[0]]} do the boxes fit their images.")
    seem_corners = CORNERS in fitting and len({tuple(x.numbers) for x in boxes}) > _MOST_BY_CHANCE
    if usual in fitting and not seem_corners:
        return Guess(usual, "It is the format's usual one, and the boxes fit it.")
    raise _unclear_format(
        f"Nothing shows what the four numbers of each box in {origin} are.", possible
    )


def corrected_format(
    samples: Mapping[str, Sequence[StatedBox]], units: str, own: str
) -> Guess | None:
    """Corners, where their areas show that far corners stand for the sizes of the `own` format.

    `samples` go by origin. Raises DataError where only the images' edges suggest so.
    """
    if own not in (CORNER_SIZE, CENTRE_SIZE):
        return None
    boxes = {origin: _sound(some, units) for origin, some in samples.items()}
    fit = {x: some for x, some in boxes.items() if not _count_misfits(some, CORNERS, units)}
    for origin, some in fit.items():
        if _areas_are_of(some, CORNERS, own):
            if len(fit) == len(boxes):
                return _CORNERS_BY_AREAS
            problem = f"The boxes of {origin} have far corners for sizes, unlike the others."
            raise _unclear_format(problem, [CORNERS, own])
        far = sum(_share_outside(each, own) > _HEAVY_CUT for each in some)
        if far and len(some) >= _FEWEST_BOXES and not _areas_are_of(some, own, CORNERS):
            problem = (
                f"{far:,} of the {len(some):,} boxes of {origin} stick far out of their images, "
                "and all would fit if far corners stood for their sizes."
            )
            raise _unclear_format(problem, [CORNERS, own])
    return None


def _unclear_format(problem: str, formats: Sequence[str]) -> Exception:
    choices = {f"If they are {_IN_WORDS[each]}": ("box_format", each) for each in formats}
    return undecided(problem, choices)


def _sound(samples: Sequence[StatedBox], units: str) -> list[StatedBox]:
    """The samples less placeholders such as four zeros, with sizes in the boxes' units."""
    return [
        each._replace(size=(1, 1)) if units == FRACTIONS else each
        for each in samples
        if len(each.numbers) == 4 and any(each.numbers[2:]) and math.isfinite(sum(each.numbers))
    ]


def _count_misfits(boxes: Sequence[StatedBox], box_format: str, units: str) -> int:
    def fits(box: StatedBox) -> bool:
        top, left, bottom, right = corners_of(box.numbers, box_format)
        height, width = box.size or (math.inf, math.inf)
        overshoot = max(-top, -left, bottom - height, right - width)
        return top <= bottom and left <= right and overshoot <= _SLACK[units]

    return len(boxes) - sum(map(fits, boxes))


def _area(box: StatedBox, box_format: str) -> float:
    top, left, bottom, right = corners_of(box.numbers, box_format)
    return max(bottom - top, 0) * max(right - left, 0)


def _share_outside(box: StatedBox, box_format: str) -> float:
    top, left, bottom, right = corners_of(box.numbers, box_format)
    height, width = box.size or (math.inf, math.inf)
    inside = StatedBox((max(left, 0), max(top, 0), min(right, width), min(bottom, height)))
    return 1 - _area(inside, CORNERS) / whole if (whole := _area(box, box_format)) else 0


def _areas_are_of(boxes: Sequence[StatedBox], box_format: str, other: str) -> bool:
    """Whether nearly all the stated areas are those of one format, and are not of the other."""

    def agree(as_read: str) -> bool:
        close = (math.isclose(x.area, _area(x, as_read), rel_tol=_AREA_TOLERANCE) for x in stated)
        return sum(close) >= (1 - _MOST_AMISS) * len(stated)

    stated = [each for each in boxes if each.area > 0]
    return agree(box_format) and not agree(other)
