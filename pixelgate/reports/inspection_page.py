"""The page of `inspect --html`."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from pixelgate.reports import pages, text
from pixelgate.reports.figures import figures, legend
from pixelgate.schemas.identification.readings import Identification
from pixelgate.schemas.inference.infer import Inspection
from pixelgate.schemas.pixels.shapes import shape_text
from pixelgate.schemas.records.protos import Features

_THUMBNAILS = 40
_SIZE_BARS = 12
_CLASS_BARS = 200


def inspection_page(inspection: Inspection) -> str:
    images = [_section(image, inspection.sample.features) for image in inspection.images]
    return pages.render(
        "inspection.html",
        inspection=inspection,
        headline=text.inspection_headline(inspection),
        images=images,
        class_bars=list(inspection.class_counts.items())[:_CLASS_BARS],
        size_bars=_size_bars(inspection.shape_counts),
        code=inspection.parse_function() if images else None,
    )


def _section(image: Identification, samples: Sequence[Features]) -> dict[str, Any]:
    """One record under each reading of an image feature, and a sample under the best."""
    record = next((each for each in samples if any(figures(image.best, [each]))), samples[0])
    sample = list(figures(image.best, samples[:_THUMBNAILS]))
    return {
        "key": image.best.key,
        "certain": image.certain,
        "doubt": image.remark,
        "readings": [
            (reading.describe(), next(figures(reading, [record]), None))
            for reading in image.readings
        ],
        "sample": sample,
        "legend": legend(sample),
    }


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
