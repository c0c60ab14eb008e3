"""The page of `inspect --html`."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from pixelgate.reports import pages, text
from pixelgate.schemas.inference.infer import Inspection
from pixelgate.schemas.pixels.ranges import rescale
from pixelgate.schemas.pixels.shapes import shape_text
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema

_THUMBNAILS = 40
_SIZE_BARS = 12
_CLASS_BARS = 200


def inspection_page(inspection: Inspection) -> str:
    samples = inspection.sample.features
    images = [
        {
            "key": image.best.key,
            "certain": image.certain,
            "doubt": image.doubt,
            "readings": [
                (reading.describe(), next(_pictures(reading, [record]), (None, None))[0])
                for record in [_first_readable(image.best, samples)]
                for reading in image.readings
            ],
            "thumbnails": list(_pictures(image.best, samples[:_THUMBNAILS])),
        }
        for image in inspection.images
    ]
    return pages.render(
        "inspection.html",
        inspection=inspection,
        headline=text.inspection_headline(inspection),
        images=images,
        class_bars=list(inspection.class_counts.items())[:_CLASS_BARS],
        size_bars=_size_bars(inspection.shape_counts),
        code=inspection.parse_function() if images else None,
    )


def _pictures(schema: ImageSchema, samples: Sequence[Features]) -> Iterator[tuple[str, str | None]]:
    """The thumbnail and class of each record that can be read so."""
    for features in samples:
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            pixels = rescale(schema.image.read_as_stored(features), schema.value_range, "float32")
            yield pages.thumbnail(pixels), schema.label.class_name(features)


def _first_readable(schema: ImageSchema, samples: Sequence[Features]) -> Features:
    return next((each for each in samples if any(_pictures(schema, [each]))), samples[0])


def _size_bars(shapes: dict[tuple[int, ...], int]) -> list[tuple[str, int]]:
    """Each shape where there are few, and otherwise ranges of the short side."""
    if len(shapes) <= _SIZE_BARS:
        return [(shape_text(shape), count) for shape, count in sorted(shapes.items())]
    sides: collections.Counter[int] = collections.Counter()
    for shape, count in shapes.items():
        sides[min(shape[:2])] += count
    width = (max(sides) - min(sides)) // _SIZE_BARS + 1
    return [
        (
            f"short side {start}–{start + width - 1}",
            sum(sides[side] for side in range(start, start + width)),
        )
        for start in range(min(sides), max(sides) + 1, width)
    ]
