"""How a source is converted."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Collection, Mapping, Sequence

from pixelgate.core.errors import DataError, require
from pixelgate.core.options import Options, option
from pixelgate.core.options import flag as flag
from pixelgate.schemas.formats.encoded import MAX_PIXELS
from pixelgate.schemas.pixels.ranges import ValueRange, parse_range
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.rules import TableRule
from pixelgate.sources.text import is_encoding

SOURCE, STORAGE = "source", "storage"  # The sections of a plan. The first is its reading.
FORMATS = ("images", "cifar", "records", "parquet", "arrays")
ANNOTATIONS = ("coco", "voc", "yolo", "table", "masks", "labelme", "cvat", "label-studio", "none")
RAW_DTYPES = ("uint8", "float16", "float32", "float64")
CIFAR_LABELS = ("fine", "coarse")
STORED, UPRIGHT = VIEWS = ("stored", "upright")  # A photo before and after its EXIF rotation.
COLUMN_OPTIONS = ("label_column", "split_column", "group_column", "keep_column")
PATTERN_OPTIONS = ("label_pattern", "split_pattern", "group_pattern")
ARRAY_OPTIONS = ("axes", "image_shape")
# Each of these says where to find something, and so does not apply to every kind of source.
LOCATING_OPTIONS = (*COLUMN_OPTIONS, *PATTERN_OPTIONS, *ARRAY_OPTIONS, "masks")
_SPLITS = ("train", "eval", "test")


def _pattern_problem(pattern: str, what: str, example: str) -> str | None:
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        return f"is not a regular expression: {error}."
    if pattern and not compiled.groups:
        return f"needs a group round the {what}, as in '{example}'."
    if what == "split" and compiled.groups > 1 and compiled.groupindex.keys().isdisjoint(_SPLITS):
        return "needs one group round the split's name, or groups named train, eval and test."
    return None


def _range_problem(bounds: ValueRange) -> str | None:
    is_rising = len(bounds) == 2 and -math.inf < bounds[0] < bounds[1] < math.inf
    return None if is_rising else "must be two rising numbers, such as 0,1."


def _shape_problem(text: str) -> str | None:
    is_shape = re.fullmatch(r"[1-9][0-9]{0,6}(,[1-9][0-9]{0,6}){1,2}", text)
    return None if is_shape else "must be two or three sides, such as 28,28 or 3,32,48."


def _encoding_problem(name: str) -> str | None:
    if is_encoding(name):
        return None
    return f"{name!r} is unknown; name one such as shift_jis or cp1251."


def _repeat_problem(names: Collection[str]) -> str | None:
    return "repeats a name." if len(set(names)) < len(names) else None


_source = functools.partial(option, SOURCE)
_storage = functools.partial(option, STORAGE)
_key = functools.partial(option, SOURCE, has_flag=False)
_column = functools.partial(option, SOURCE, None, metavar="NAME")
_file = functools.partial(option, SOURCE, None, metavar="FILE")
_limit = functools.partial(option, SOURCE, least=1)


def _pattern(help: str, what: str, example: str) -> str | None:
    check = functools.partial(_pattern_problem, what=what, example=example)
    return _source(None, help, metavar="REGEX", check=check)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvertOptions(Options):
    """How a source is converted. Each field is the flag or the plan's key of the same name.

    What is None or empty is drafted. An empty string says that there is no such column or pattern.
    """

    plan: str | None = option(None, None, "a plan file, which flags override", metavar="FILE")
    replan: bool = option(None, False, "ignore the plan that the output folder holds")

    format: str | None = _key(None, "the kind of source", choices=FORMATS)
    task: str | None = _source(None, "what the targets are", choices=tuple(map(str, TaskName)))
    exclude: tuple[str, ...] = _source((), "files to leave out, as in .gitignore", metavar="GLOB")
    label_pattern: str | None = _pattern(
        "its group finds the label in a file's path", "label", r"(cat|dog)\.\d+"
    )
    split_pattern: str | None = _pattern(
        "its group finds the split's name in a path, or its groups are named train, eval and test",
        "split",
        r"_(train|val)\.",
    )
    group_pattern: str | None = _pattern(
        "its group finds the patient or product in a path", "patient or product", r"(P\d+)_"
    )
    tables: tuple[TableRule, ...] = _key((), "how each table is read")
    encoding: str | None = _column(
        "of label files that are not Unicode, such as shift_jis", check=_encoding_problem
    )
    image_column: str | None = _column("the column that names or holds the images")
    label_column: str | None = _column("the column of labels, by heading or number from 1")
    split_column: str | None = _column("the column that says train, val or test")
    split_values: Mapping[str, str] = _key(
        {}, "the split that each cell means", choices=(*_SPLITS, "skip")
    )
    group_column: str | None = _column("keeps each patient or product in one split")
    keep_column: tuple[str, ...] = _source((), "store it too", metavar="NAME")
    missing: tuple[str, ...] | None = _key(None, "the cells that mean no label")
    positive: tuple[str, ...] | None = _key(None, "the cells that mark a class in one-hot columns")
    labels: str = _source("fine", "CIFAR-100's labels", choices=CIFAR_LABELS)
    annotations: str | None = _source(None, "the format of masks or boxes", choices=ANNOTATIONS)
    annotation_files: tuple[str, ...] = _key((), "globs for the files of masks or boxes")
    box_format: str | None = _source(
        None,
        "what the numbers of a box are, where its format's own rule does not hold",
        choices=("corners", "corner_size", "centre_size", "points"),
    )
    box_units: str | None = _source(
        None,
        "whether boxes are in pixels, or in fractions of the image's sides",
        choices=("pixels", "fractions"),
    )
    masks: str | None = _source(None, "the folder of masks", metavar="DIR")
    mask_values: str | None = _source(
        None, "what a mask's values tell apart", choices=("classes", "objects")
    )
    ignore_label: int | None = _source(None, "the value of unlabelled pixels in masks")
    annotated_on: str | None = _source(
        None,
        "whether masks and boxes were drawn before or after a photo's EXIF rotation",
        choices=VIEWS,
    )
    class_list: str | None = _file("the file in the source that names the labels' ids")
    first_id: int | None = _source(None, "the id of the first name in that file")
    class_names: Mapping[str, str] = _key({}, "the class of each label; it renames and merges")
    classes: tuple[str, ...] = _key((), "the order of the ids", check=_repeat_problem)
    corrections: str | None = _file(
        "images to relabel or drop, as audit lists them",
        is_path=True,
        check=lambda path: None if path else "needs the path of a file.",
    )
    schema: str | None = _file(
        "a curated schema to enforce, whose class order is used", is_path=True
    )
    value_range: tuple[float, float] | None = _source(
        None,
        "the values that mean black and white in images that are signed or deeper than 8 bits",
        metavar="LOW,HIGH",
        parse=parse_range,
        check=_range_problem,
    )
    source_range: tuple[float, float] | None = _key(
        None, "what the images were once scaled from", parse=parse_range, check=_range_problem
    )
    axes: str | None = _source(
        None,
        "the order of an image's height, width and channels in arrays",
        choices=("hw", "wh", "hwc", "whc", "chw", "cwh"),
    )
    image_shape: str | None = _source(
        None,
        "of the image in an array's flat row, in the order of --axes",
        metavar="N,N[,N]",
        parse=lambda text: re.sub(r"\s*[,x×]\s*", ",", text.strip("[]() ")),
        check=_shape_problem,
    )
    page: int | None = _source(None, "of TIFF stacks and animations, counted from 1", least=1)
    alpha: bool = _source(
        False, "a second or fourth band of arrays and TIFFs is transparency, and no data"
    )
    eval_fraction: float = _source(0.2, "held out where there is no eval split", least=0, most=1)
    max_rejected: int | None = _source(None, "broken images allowed (default: 1% of all)", least=0)
    max_pixels: int = _limit(MAX_PIXELS, "in one image")
    # An uncompressed 16-bit TIFF of 150 megapixels has 900 MB.
    max_file_mb: int = _limit(1024, "of one image")
    # Photos hardly shrink, and bitmaps of scanned text 50 times.
    max_expansion: int = _limit(200, "times an archive's size")
    max_table_mb: int = _limit(256, "of one table")  # Some five million rows of names and labels.
    # COCO's own largest file has 450 MB.
    max_annotation_mb: int = _limit(1024, "of one file of masks or boxes")

    storage: str = _storage(
        "auto", "auto keeps JPEG and PNG files, and CIFAR raw", choices=("auto", "raw", "encoded")
    )
    dtype: str | None = _storage(
        None, "of raw pixels; floats are scaled to [0, 1]", choices=RAW_DTYPES
    )
    max_size: int | None = _storage(None, "shrink images to a longer side of N", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("exclude", "keep_column"):
            object.__setattr__(self, name, tuple(dict.fromkeys(getattr(self, name))))
        require(
            self.storage != "encoded" or self.dtype in (None, "uint8"),
            f"JPEG and PNG cannot hold {self.dtype}; use --storage raw.",
        )
        for name in ("masks", "ignore_label"):
            require(
                getattr(self, name) in (None, "") or self.task in (None, TaskName.SEGMENT),
                f"{flag(name)} is for masks, and does not fit --task {self.task}.",
            )
        for rule in self.tables:
            problem = rule.encoding and _encoding_problem(rule.encoding)
            require(not problem, f"For the table {rule.path}, the encoding {problem}")

    def keeping(self, columns: Sequence[str]) -> ConvertOptions:
        """A copy that also stores these columns, as slicing by them needs."""
        return self.stating(keep_column=(*self.keep_column, *columns))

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
