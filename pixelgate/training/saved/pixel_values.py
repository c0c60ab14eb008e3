"""What a dataset's pixel values mean, and which image files can say the same."""

from __future__ import annotations

import dataclasses
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.pixels.ranges import NOMINAL_RANGES, ValueRange, range_text, span_text
from pixelgate.schemas.schema import ImageSchema

_FILE_RANGES = {"uint8": (0, 255), "uint16": (0, 65535)}  # The samples that image files hold.
_MOST_FILE_CHANNELS = 4
_OWN_INPUT = "Examples that are stored as its training records were, to `serve_examples`"


@dataclasses.dataclass(frozen=True)
class PixelValues:
    """The fields of a schema that decide what a model's input is."""

    dtype: str = "uint8"
    value_range: ValueRange | None = _FILE_RANGES["uint8"]
    source_range: ValueRange | None = None  # What `convert` took for black and white.
    channels: int = 3

    @classmethod
    def of(cls, schema: ImageSchema) -> PixelValues:
        return cls(schema.dtype, schema.value_range, schema.source_range, schema.channels)

    @property
    def is_plain(self) -> bool:
        """Whether the values run from black to white as those of any image file do."""
        if self.dtype in _FILE_RANGES:
            return self.value_range == _FILE_RANGES[self.dtype]
        return self.value_range in NOMINAL_RANGES

    @property
    def has_bands(self) -> bool:
        """Whether the images are neither grey nor RGB, so that no channel can be made up."""
        return self.channels not in (1, 3)

    @property
    def are_usual(self) -> bool:
        """Whether the images are grey or RGB bytes, from black to white."""
        return self.dtype == "uint8" and self.is_plain and not self.has_bands

    @property
    def takes_files(self) -> bool:
        return any(map(self.file_range, _FILE_RANGES))

    @property
    def is_deep(self) -> bool:
        """Whether an image would lose detail that training saw, on its way through 8 bits."""
        return self.dtype != "uint8" and self.value_range is not None

    @property
    def request_range(self) -> ValueRange | None:
        """What black and white are in a request of more than 8 bits."""
        return self.value_range if self.is_deep and not self.is_plain else self.source_range

    def request_options(self, stated_range: ValueRange | None = None) -> dict[str, Any]:
        """The ConvertOptions for a request's file. A deep model gets floats, to lose no detail."""
        value_range = stated_range or self.request_range
        return {"value_range": value_range, "dtype": "float32" if self.is_deep else None}

    def file_range(self, dtype: str) -> ValueRange | None:
        """The samples of an 8-bit or 16-bit file that map to 0 and 1. None if it is refused.

        A file of the records' own dtype holds the very values that they do.
        """
        if self.channels > _MOST_FILE_CHANNELS:
            return None
        if dtype == "uint16" and self.source_range and self.is_plain:
            return self.source_range
        if dtype == self.dtype:
            return self.value_range or (0, 1)
        has_black_and_white = self.is_plain or (self.dtype == "uint16" and self.value_range)
        return _FILE_RANGES[dtype] if has_black_and_white else None

    def describe(self) -> str:
        if self.value_range is None:
            return f"{self.dtype} values of no stated range"
        return f"{self.dtype} values from {span_text(self.value_range)}"

    def refusal(self) -> str:
        """Why the model refuses some image files or all, and what to send."""
        bands = f"{self.channels} channels of " if self.has_bands else ""
        trained = f"The model was trained on {bands}{self.describe()}"
        if not self.takes_files:
            return f"{trained}, so it refuses image files. Send {_OWN_INPUT}."
        depths = " or ".join(each[len("uint") :] for each in _FILE_RANGES if self.file_range(each))
        channels = f" and {self.channels} channels" if self.has_bands else ""
        return (
            f"{trained}, so it refuses most image files. Send a PNG of {depths} bits{channels}, "
            f"or {_OWN_INPUT}."
        )


def require_same_source_range(trained_on: PixelValues, data: PixelValues) -> None:
    """Refuses a dataset of another range, since a served model scales deep images by its own."""
    own, theirs = trained_on.source_range, data.source_range
    if own and theirs and own != theirs:
        raise DataError(
            f"The model scales deep images from the range {span_text(own)}, but this dataset's "
            f"were scaled from {span_text(theirs)}, so its scores would not be those of the served "
            f"model. Convert the dataset with {shell_flag('--value-range', range_text(own))}."
        )


def scoring_warnings(trained_on: PixelValues | None, data: PixelValues) -> list[Finding]:
    """Warnings on the data's values. `trained_on` is None for an export that divides by 255."""
    if trained_on:
        return [*_other_source_range(trained_on, data), *serving_warnings(trained_on)]
    message = (
        f"The records hold {data.describe()}, but this model records no range and divides every "
        "request by 255, so these scores may not hold when it is served."
    )
    return [] if data.is_plain else [Finding(Code.SERVING_RANGE, message, "train it again.")]


def serving_warnings(trained_on: PixelValues) -> list[Finding]:
    """Says in advance that the bare model will refuse files such as a caller is likely to have."""
    if trained_on.has_bands or not trained_on.file_range("uint8"):
        fix = "to serve ordinary image files, train on grey or RGB that is not standardised."
        return [Finding(Code.SERVING_RANGE, trained_on.refusal(), fix)]
    low, high = trained_on.source_range or _FILE_RANGES["uint16"]
    if low >= 0 and _FILE_RANGES["uint8"][1] < high <= _FILE_RANGES["uint16"][1]:
        return []
    message = (
        f"The training images were scaled from the range {span_text((low, high))}, which is not "
        "one of 16-bit PNGs. The bare model refuses the TIFFs that hold such values."
    )
    fix = "scale them by that range to 8 bits before sending them, as `pixelgate predict` does."
    return [Finding(Code.SERVING_RANGE, message, fix)]


def _other_source_range(trained_on: PixelValues, data: PixelValues) -> list[Finding]:
    # Where none is stated, 16-bit images run from black to white.
    own, theirs = (each.source_range or _FILE_RANGES["uint16"] for each in (trained_on, data))
    if own == theirs:
        return []
    model, dataset = (
        f"the range {span_text(each.source_range)}" if each.source_range else "no stated range"
        for each in (trained_on, data)
    )
    message = (
        f"The model's training images were scaled from {model}, but this dataset's from "
        f"{dataset}. Equal values in the source may then look different, and the scores mislead."
    )
    fix = "convert both with the same --value-range, unless their sources differ in range."
    return [Finding(Code.SERVING_RANGE, message, fix)]
