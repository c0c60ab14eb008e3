"""`ImageSchema`: the one statement of what a dataset's bytes are."""

from __future__ import annotations

import collections
import dataclasses
import os
import re
from collections.abc import Iterable, Sequence

from pixelgate.core import files
from pixelgate.core.errors import DataError, listed, require

FORMAT_VERSION = 1  # Of records, schemas and a dataset's manifest.
SCHEMA_FILE = "schema.pbtxt"
STORAGES = ("raw", "encoded", "tensor", "float_list", "int64_list")
DTYPES = ("uint8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64")
LAYOUTS = ("HWC", "CHW")
STORAGE_DTYPES = {
    "encoded": ("uint8", "uint16"),
    "float_list": ("float32",),
    "int64_list": ("int64",),
}

Shape = tuple[int | None, int | None, int | None]
ValueRange = tuple[float, float]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageSchema:
    """The typed view of a `schema.pbtxt`.

    Attributes:
        key: The feature that holds the image.
        storage: One of raw, encoded, tensor, float_list and int64_list.
        dtype: The element type once decoded.
        shape: Height, width and channels, whatever the layout; None where one varies.
        layout: The order of the stored axes, HWC or CHW.
        base64: Whether the bytes are wrapped in base64.
        value_range: The nominal range, which readers map to [0, 1]. None leaves values as they
            are, and means [0, 255] for uint8.
        shape_keys: The features that hold each record's height, width and channels.
        shape_list_key: A feature that holds each record's whole shape, in the stored order.
        label_key: The feature that holds the class id.
        class_name_key: The feature that holds the class name.
        classes: Class names, in the order of their ids.
        other_features: The key and kind of each further feature that every record has.
        constraints: What a curated schema states besides, such as an `int_domain`, as the text
            of a TensorFlow Metadata schema.
    """

    key: str
    storage: str = "raw"
    dtype: str = "uint8"
    shape: Shape = (None, None, None)
    layout: str = "HWC"
    base64: bool = False
    value_range: ValueRange | None = None
    shape_keys: tuple[str | None, str | None, str | None] = (None, None, None)
    shape_list_key: str | None = None
    label_key: str | None = None
    class_name_key: str | None = None
    classes: tuple[str, ...] = ()
    other_features: tuple[tuple[str, str], ...] = ()
    constraints: str = ""

    def __post_init__(self) -> None:
        if self.value_range is None and self.dtype == "uint8":
            object.__setattr__(self, "value_range", (0.0, 255.0))
        for name in ("shape", "shape_keys", "classes"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name, choices in [("storage", STORAGES), ("dtype", DTYPES), ("layout", LAYOUTS)]:
            value = getattr(self, name)
            require(value in choices, f"{name} is {value!r}; use one of {', '.join(choices)}.")
        dtypes = STORAGE_DTYPES.get(self.storage, DTYPES)
        require(self.dtype in dtypes, f"{self.storage} storage holds {' or '.join(dtypes)} only.")
        require(
            len(self.shape) == 3 and all(size is None or size > 0 for size in self.shape),
            "shape needs a positive height, width and channel count, such as 32,32,3.",
        )
        require(
            self.value_range is None or self.value_range[0] < self.value_range[1],
            "the value range must rise, such as 0,1.",
        )
        repeated = [name for name, count in collections.Counter(self.classes).items() if count > 1]
        require(not repeated, f"the class list repeats {listed(repeated)}; name each class once.")

    @property
    def channels(self) -> int:
        """The channels that readers give: where grey and colour mix, grey is widened to three."""
        return self.shape[2] or 3

    @property
    def kind(self) -> str:
        """The kind of list that the image's feature is."""
        return self.storage if self.storage.endswith("_list") else "bytes_list"

    @property
    def has_labels(self) -> bool:
        return bool(self.classes and (self.label_key or self.class_name_key))

    @property
    def shape_is_known(self) -> bool:
        """Whether the schema or the record itself gives every record's shape."""
        return (
            self.storage in ("encoded", "tensor")
            or self.shape_list_key is not None
            or all(size or key for size, key in zip(self.shape, self.shape_keys, strict=True))
        )

    @property
    def feature_kinds(self) -> dict[str, str]:
        """Every feature that a record must have, with its kind."""
        numbers = (*self.shape_keys, self.shape_list_key, self.label_key)
        return {
            self.key: self.kind,
            **{key: "int64_list" for key in numbers if key},
            **({self.class_name_key: "bytes_list"} if self.class_name_key else {}),
            **dict(self.other_features),
        }

    def describe(self) -> str:
        """Such as "raw float32 32×32×3 HWC"."""
        wrapped = "base64 " if self.base64 else ""
        return f"{wrapped}{self.storage} {self.dtype} {shape_text(self.shape)} {self.layout}"

    @classmethod
    def load(cls, path: files.PathLike) -> ImageSchema:
        """Reads a `schema.pbtxt`, or the one in a folder."""
        return cls.from_text(read_schema_text(path), os.fspath(path))

    @classmethod
    def from_text(cls, text: str, origin: str = "The schema") -> ImageSchema:
        from pixelgate.schemas import pbtxt

        return pbtxt.parse(text, origin)

    def to_text(self) -> str:
        from pixelgate.schemas import pbtxt

        return pbtxt.render(self)

    def save(self, path: files.PathLike) -> None:
        files.write(os.fspath(path), self.to_text())


def read_schema_text(path: files.PathLike) -> str:
    path = os.fspath(path)
    if files.is_folder(path):
        path = files.join(path, SCHEMA_FILE)
    if not files.is_file(path):
        raise DataError(
            f"The schema {path} does not exist; `pixelgate inspect --write-schema` writes one."
        )
    try:
        return files.read(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"The schema {path} is not UTF-8 text; save it as UTF-8.") from None


def newer_format(what: str, version: object) -> str:
    return (
        f"{what} has format version {version}, which is newer than this pixelgate reads; "
        "upgrade pixelgate."
    )


def stored_row(schema: ImageSchema) -> tuple[int | None, int]:
    """The pixels in a stored row, and the values in each of them."""
    return schema.shape[1], schema.channels if schema.layout == "HWC" else 1


def shape_text(shape: Sequence[int | None], separator: str = "×") -> str:
    return separator.join("?" if size is None else str(size) for size in shape)


def parse_shape(text: str) -> Shape:
    """Reads "32,32,3" and its usual spellings. "?" varies, and two sizes mean one channel."""
    for separator in "x×,":
        text = text.lower().replace(separator, " ")
    words = text.strip("()[] ").split()
    require(
        len(words) in (2, 3) and all(word.isdecimal() or word in ("?", "none") for word in words),
        "a shape is height, width and channels, such as 32,32,3, with ? where one varies.",
    )
    height, width, channels = (
        int(word) if word.isdecimal() else None for word in [*words, "1"][:3]
    )
    return height, width, channels


def parse_range(text: str) -> ValueRange:
    try:
        low, high = map(float, text.strip("()[] ").split(","))
    except ValueError:
        low = high = 0
    require(low < high, "a value range is two rising numbers, such as 0,1.")
    return low, high


def common_shape(shapes: Iterable[Sequence[int]]) -> Shape:
    """Each size that all `shapes` agree on, and None for the others."""
    distinct = set(map(tuple, shapes))
    sizes = [{shape[axis] for shape in distinct} for axis in range(3)]
    height, width, channels = (axis.pop() if len(axis) == 1 else None for axis in sizes)
    return height, width, channels


def sorted_classes(names: Iterable[str]) -> list[str]:
    """The order of ids for classes that come with none: by number if all are numbers."""
    ordered = sorted(set(names))
    if all(re.fullmatch(r"[-+]?\d+(\.\d+)?", name) for name in ordered):
        ordered.sort(key=float)
    return ordered
