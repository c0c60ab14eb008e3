"""How a source is converted."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Collection

from pixelgate.core.errors import DataError, UsageError, require
from pixelgate.schemas.formats.encoded import MAX_PIXELS
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.task_names import TaskName

STORAGES = ("auto", "raw", "encoded")
RAW_DTYPES = ("uint8", "float16", "float32", "float64")
CIFAR_LABELS = ("fine", "coarse")
TASKS = tuple(map(str, TaskName))
STORED, UPRIGHT = VIEWS = ("stored", "upright")  # A photo before and after its EXIF rotation.
COLUMN_OPTIONS = ("label_column", "split_column", "group_column", "keep_column")
# Each of these says where to find something, and so does not apply to every kind of source.
LOCATING_OPTIONS = (*COLUMN_OPTIONS, "label_pattern", "masks")
_LIMITS = (
    "max_size", "max_pixels", "max_file_mb", "max_expansion", "max_table_mb", "max_annotation_mb",
    "page",
)  # fmt: skip


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvertOptions:
    """Each field is the `convert` flag of the same name; docs/commands.md describes them."""

    storage: str = "auto"
    dtype: str | None = None
    max_size: int | None = None
    labels: str = "fine"
    task: str | None = None
    label_column: str | None = None
    label_pattern: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    keep_column: tuple[str, ...] = ()
    masks: str | None = None
    ignore_label: int | None = None
    annotated_on: str | None = None
    corrections: str | None = None
    encoding: str | None = None
    value_range: ValueRange | None = None
    page: int | None = None
    alpha: bool = False
    eval_fraction: float = 0.2
    max_rejected: int | None = None
    max_pixels: int = MAX_PIXELS
    max_file_mb: int = 1024  # An uncompressed 16-bit TIFF of 150 megapixels has 900 MB.
    max_expansion: int = 200  # Photos hardly shrink, and bitmaps of scanned text 50 times.
    max_table_mb: int = 256  # Some five million rows of names and labels.
    max_annotation_mb: int = 1024  # COCO's own largest file has 450 MB.

    def __post_init__(self) -> None:
        self._check_pixels()
        self._check_targets()
        if self.encoding is not None:
            require(
                _is_text_encoding(self.encoding),
                f"--encoding {self.encoding!r} is unknown; name one such as shift_jis or cp1251.",
            )
        require(0 <= self.eval_fraction <= 1, "--eval-fraction must be from 0 to 1.")
        require((self.max_rejected or 0) >= 0, "--max-rejected must be 0 or more.")
        for name in _LIMITS:
            value = getattr(self, name)
            require(value is None or value > 0, f"{flag(name)} must be 1 or more.")

    def _check_pixels(self) -> None:
        require(self.storage in STORAGES, f"--storage must be one of {', '.join(STORAGES)}.")
        require(
            self.dtype in (None, *RAW_DTYPES), f"--dtype must be one of {', '.join(RAW_DTYPES)}."
        )
        require(
            self.storage != "encoded" or self.dtype in (None, "uint8"),
            f"JPEG and PNG cannot hold {self.dtype}; use --storage raw.",
        )
        if self.value_range is not None:
            bounds = tuple(map(float, self.value_range))  # A list, once it has been through JSON.
            require(
                len(bounds) == 2 and -math.inf < bounds[0] < bounds[1] < math.inf,
                "--value-range must be two rising numbers, such as 0,1.",
            )
            object.__setattr__(self, "value_range", bounds)

    def _check_targets(self) -> None:
        require(self.labels in CIFAR_LABELS, "--labels must be fine or coarse.")
        require(self.task in (None, *TASKS), f"--task must be one of {', '.join(TASKS)}.")
        require(self.annotated_on in (None, *VIEWS), "--annotated-on must be stored or upright.")
        kept = [self.keep_column] if isinstance(self.keep_column, str) else self.keep_column
        object.__setattr__(self, "keep_column", tuple(dict.fromkeys(kept)))
        for name in ("masks", "corrections"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, os.fspath(path))
        require(self.corrections != "", "--corrections needs the path of a file.")
        if isinstance(self.label_column, int):
            object.__setattr__(self, "label_column", str(self.label_column))
        if self.label_pattern is not None:
            _check_pattern(self.label_pattern)
        require(
            not (self.label_pattern and self.label_column),
            "Give either --label-pattern or --label-column, not both.",
        )
        for name in ("masks", "ignore_label"):
            require(
                getattr(self, name) is None or self.task in (None, TaskName.SEGMENT),
                f"{flag(name)} is for masks, and does not fit --task {self.task}.",
            )

    def refuse_other_than(self, applicable: Collection[str], source: str) -> None:
        """A flag that was given is used or fails. `source` is such as "CIFAR batches"."""
        for name in LOCATING_OPTIONS:
            if getattr(self, name) and name not in applicable:
                raise DataError(f"{flag(name)} does not apply to {source}; leave it out.")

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


def _check_pattern(pattern: str) -> None:
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise UsageError(f"--label-pattern is not a regular expression: {error}.") from None
    require(groups, r"--label-pattern needs a group round the label, as in '(cat|dog)\.\d+'.")


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
