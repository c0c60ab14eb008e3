"""Breaches and fixes that several storages share. Each fix is for the reader and the writer."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.schemas.pixels.ranges import fits
from pixelgate.schemas.pixels.shapes import agrees, shape_text
from pixelgate.schemas.records.breach import Breach, Explanation, breach
from pixelgate.schemas.storage.form import ImageForm


def wrong_shape(form: ImageForm, actual: Sequence[int | None], source: str) -> Breach:
    def explain() -> Explanation:
        has_size = agrees(form.shape[:2], actual[:2])
        change = f"convert to {form.shape[2]} channels" if has_size else "resize"
        return (
            f"{source} {shape_text(actual)}, not {shape_text(form.shape)}.",
            f"read it as {shape_text(actual)} (in a schema: pixelgate.shape="
            f"{shape_text(actual, ',')}, with ? for a size that varies), or {change} before "
            "writing.",
        )

    return Breach(Code.SHAPE_MISMATCH, explain, tuple(actual))


def value_breach(form: ImageForm, values: np.ndarray, low: float, high: float) -> Breach | None:
    """`low` and `high` are the extremes of `values`."""
    if not (math.isfinite(low) and math.isfinite(high)):
        return breach(
            Code.NOT_FINITE,
            f"{form.key!r} has {np.sum(~np.isfinite(values)):,} values that are NaN or infinite.",
            "drop the record, or look for a division by zero in the writer.",
        )
    if form.value_range is None or fits(low, high, form.value_range):
        return None
    return wrong_range(form, low, high)


def wrong_range(form: ImageForm, low: float, high: float) -> Breach:
    bottom, top = form.value_range or (0, 1)
    message = (
        f"{form.key!r} has values in [{low:g}, {high:g}]; the nominal range is "
        f"[{bottom:g}, {top:g}]."
    )
    if top <= 1 < high <= 255 and low >= 0:
        fix = "divide by 255 when reading (in a schema: pixelgate.range=0,255), or before writing."
    elif high <= 1 < top:
        fix = (
            f"do not divide by {top:g} again (in a schema: pixelgate.range=0,1), or write the "
            "values unscaled."
        )
    else:
        fix = "state the real range in the schema's pixelgate.range, or rescale before writing."
    return breach(Code.VALUE_OUT_OF_RANGE, message, fix)
