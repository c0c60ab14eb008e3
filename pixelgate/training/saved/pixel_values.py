"""What a dataset's pixel values mean, and how far a JPEG or PNG can say the same."""

from __future__ import annotations

import dataclasses

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.schemas.pixels.ranges import NOMINAL_RANGES, ValueRange
from pixelgate.schemas.schema import ImageSchema

_FILE_RANGES = {"uint8": (0, 255), "uint16": (0, 65535)}  # The samples that image files hold.


@dataclasses.dataclass(frozen=True)
class PixelValues:
    """The fields of a schema that decide what a model's input is."""

    dtype: str = "uint8"
    value_range: ValueRange | None = _FILE_RANGES["uint8"]
    source_range: ValueRange | None = None  # What `convert` took for black and white.

    @classmethod
    def of(cls, schema: ImageSchema) -> PixelValues:
        return cls(schema.dtype, schema.value_range, schema.source_range)

    @property
    def is_plain(self) -> bool:
        """Whether the values run from black to white as those of any image file do."""
        if self.dtype in _FILE_RANGES:
            return self.value_range == _FILE_RANGES[self.dtype]
        return self.value_range in NOMINAL_RANGES

    @property
    def deep_png_range(self) -> ValueRange | None:
        """The source range, if it is a range of 16-bit samples, by which serving then scales them.

        A range such as 0 to 1 may have been chosen for float images, while 16-bit PNGs beside
        them ran from black to white. So it says nothing certain about a request.
        """
        if self.source_range is None:
            return None
        low, high = self.source_range
        needs_16_bits = _FILE_RANGES["uint8"][1] < high <= _FILE_RANGES["uint16"][1]
        return self.source_range if low >= 0 and needs_16_bits else None

    def request_range(self, request_dtype: str) -> ValueRange:
        """The samples of a request that serving maps to 0 and 1.

        A request of the records' own dtype holds the very values that they do. Any other runs
        from black to white.
        """
        if request_dtype == self.dtype:
            return self.value_range or (0, 1)
        return _FILE_RANGES[request_dtype]

    def describe(self) -> str:
        if self.value_range is None:
            return f"{self.dtype} values of no stated range"
        return f"{self.dtype} values from {_span(self.value_range)}"


def scoring_warnings(trained_on: PixelValues | None, data: PixelValues) -> list[Finding]:
    """`trained_on` is None for an export that does not say, and which divides all by 255."""
    if trained_on:
        return [*_other_source_range(trained_on, data), *serving_warnings(trained_on)]
    message = (
        f"The records hold {data.describe()}, but this model records no range and divides every "
        "request by 255, so these scores may not hold when it is served."
    )
    return [] if data.is_plain else [Finding(Code.SERVING_RANGE, message, "train it again.")]


def request_warnings(trained_on: PixelValues, eight_bit_requests: int) -> list[Finding]:
    """For files that `predict` was given, of which only PNGs keep 16 bits."""
    warnings = _unservable_values(trained_on)  # `predict` itself applies any source range.
    if warnings or not eight_bit_requests or trained_on.is_plain or trained_on.dtype != "uint16":
        return warnings
    message = (
        f"The model was trained on {trained_on.describe()}, but {eight_bit_requests:,} files are "
        "not plain 16-bit PNGs. Those were read as a viewer shows them, from black to white."
    )
    fix = "save files that hold such values as 16-bit PNGs."
    return [Finding(Code.SERVING_RANGE, message, fix, eight_bit_requests)]


def serving_warnings(trained_on: PixelValues) -> list[Finding]:
    """Where the bare model may read a request otherwise than training read the records."""
    return [*_unservable_values(trained_on), *_unservable_source_range(trained_on)]


def _other_source_range(trained_on: PixelValues, data: PixelValues) -> list[Finding]:
    # Where none is stated, 16-bit images run from black to white.
    own, theirs = (each.source_range or _FILE_RANGES["uint16"] for each in (trained_on, data))
    if own == theirs:
        return []
    model, dataset = (
        f"the range {_span(each.source_range)}" if each.source_range else "no stated range"
        for each in (trained_on, data)
    )
    message = (
        f"The model's training images were scaled from {model}, but this dataset's from "
        f"{dataset}. Equal values in the source may then look different, and the scores mislead."
    )
    fix = "convert both with the same --value-range, unless their sources differ in range."
    return [Finding(Code.SERVING_RANGE, message, fix)]


def _unservable_source_range(trained_on: PixelValues) -> list[Finding]:
    if trained_on.source_range is None or trained_on.deep_png_range:
        return []
    message = (
        f"The training images were scaled from the range {_span(trained_on.source_range)}, which "
        "is not one of 16-bit PNGs. The bare model reads every request from black to white."
    )
    fix = "scale requests by that range before sending them, as `pixelgate predict` does."
    return [Finding(Code.SERVING_RANGE, message, fix)]


def _span(bounds: ValueRange) -> str:
    return f"{bounds[0]:g} to {bounds[1]:g}"


def _unservable_values(trained_on: PixelValues) -> list[Finding]:
    if trained_on.is_plain or (trained_on.dtype in _FILE_RANGES and trained_on.value_range):
        return []
    low, high = trained_on.value_range or (0, 1)
    if trained_on.dtype in _FILE_RANGES:
        consequence = "which only a 16-bit PNG can hold. Any other request is served"
    else:
        consequence = "which a JPEG or PNG cannot hold. A request is served"
    return [
        Finding(
            Code.SERVING_RANGE,
            f"The model was trained on {trained_on.describe()}, {consequence} as if its black "
            f"were {low:g} and its white {high:g}, so its answer may be wrong.",
            "train on pixels that are not standardised, since the model does that itself; or "
            "call its `dense` or `center_crop` signature with floats, as the input functions "
            "give them.",
        )
    ]
