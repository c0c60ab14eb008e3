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
    """The two fields of a schema that decide what a model's input is."""

    dtype: str = "uint8"
    value_range: ValueRange | None = _FILE_RANGES["uint8"]

    @classmethod
    def of(cls, schema: ImageSchema) -> PixelValues:
        return cls(schema.dtype, schema.value_range)

    @property
    def is_plain(self) -> bool:
        """Whether the values run from black to white as those of any image file do."""
        if self.dtype in _FILE_RANGES:
            return self.value_range == _FILE_RANGES[self.dtype]
        return self.value_range in NOMINAL_RANGES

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
        return f"{self.dtype} values from {self.value_range[0]:g} to {self.value_range[1]:g}"


def scoring_warnings(trained_on: PixelValues | None, data: PixelValues) -> list[Finding]:
    """`trained_on` is None for an export that does not say, and which divides all by 255."""
    if trained_on:
        return serving_warnings(trained_on)
    message = (
        f"The records hold {data.describe()}, but this model records no range and divides every "
        "request by 255, so these scores may not hold when it is served."
    )
    return [] if data.is_plain else [Finding(Code.SERVING_RANGE, message, "train it again.")]


def request_warnings(trained_on: PixelValues, eight_bit_requests: int) -> list[Finding]:
    """For files that `predict` was given, of which only PNGs keep 16 bits."""
    warnings = serving_warnings(trained_on)
    if warnings or not eight_bit_requests or trained_on.is_plain or trained_on.dtype != "uint16":
        return warnings
    message = (
        f"The model was trained on {trained_on.describe()}, but {eight_bit_requests:,} files are "
        "not plain 16-bit PNGs. Those were read as a viewer shows them, from black to white."
    )
    fix = "save files that hold such values as 16-bit PNGs."
    return [Finding(Code.SERVING_RANGE, message, fix, eight_bit_requests)]


def serving_warnings(trained_on: PixelValues) -> list[Finding]:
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
