"""How a source is converted."""

from __future__ import annotations

import dataclasses
import math

from pixelgate.core.errors import require
from pixelgate.schemas.formats.encoded import MAX_PIXELS
from pixelgate.schemas.pixels.ranges import ValueRange

STORAGES = ("auto", "raw", "encoded")
RAW_DTYPES = ("uint8", "float16", "float32", "float64")
CIFAR_LABELS = ("fine", "coarse")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvertOptions:
    """Each field is the `convert` flag of the same name; docs/commands.md describes them."""

    storage: str = "auto"
    dtype: str | None = None
    max_size: int | None = None
    labels: str = "fine"
    label_column: str | None = None
    encoding: str | None = None
    value_range: ValueRange | None = None
    eval_fraction: float = 0.2
    max_rejected: int | None = None
    max_pixels: int = MAX_PIXELS
    max_file_mb: int = 1024  # An uncompressed 16-bit TIFF of 150 megapixels has 900 MB.
    max_expansion: int = 200  # Photos hardly shrink, and bitmaps of scanned text 50 times.

    def __post_init__(self) -> None:
        require(self.storage in STORAGES, f"--storage must be one of {', '.join(STORAGES)}.")
        require(
            self.dtype in (None, *RAW_DTYPES), f"--dtype must be one of {', '.join(RAW_DTYPES)}."
        )
        require(self.labels in CIFAR_LABELS, "--labels must be fine or coarse.")
        require(
            self.storage != "encoded" or self.dtype in (None, "uint8"),
            f"JPEG and PNG cannot hold {self.dtype}; use --storage raw.",
        )
        if self.encoding is not None:
            require(
                _is_text_encoding(self.encoding),
                f"--encoding {self.encoding!r} is unknown; name one such as shift_jis or cp1251.",
            )
        if self.value_range is not None:
            bounds = tuple(map(float, self.value_range))  # A list, once it has been through JSON.
            require(
                len(bounds) == 2 and -math.inf < bounds[0] < bounds[1] < math.inf,
                "--value-range must be two rising numbers, such as 0,1.",
            )
            object.__setattr__(self, "value_range", bounds)
        require(0 <= self.eval_fraction <= 1, "--eval-fraction must be from 0 to 1.")
        require((self.max_rejected or 0) >= 0, "--max-rejected must be 0 or more.")
        for name in ("max_size", "max_pixels", "max_file_mb", "max_expansion"):
            value = getattr(self, name)
            require(value is None or value > 0, f"--{name.replace('_', '-')} must be 1 or more.")

    @property
    def wants_raw(self) -> bool:
        return self.storage == "raw" or self.dtype not in (None, "uint8")

    @property
    def changes_pixels(self) -> bool:
        return self.storage != "auto" or self.dtype is not None or self.max_size is not None


def _is_text_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True
