"""`ImageSchema`: the one statement of what a dataset's bytes are."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.errors import DataError, UsageError, listed, require
from pixelgate.schemas import pbtxt
from pixelgate.schemas.fields import Field, ImageField, LabelField, OpaqueField, TargetField
from pixelgate.schemas.fields.single import SingleValueField
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.pixels.shapes import Shape
from pixelgate.schemas.records.keys import META_PREFIX
from pixelgate.schemas.task_names import TaskName

SCHEMA_FILE = "schema.pbtxt"
_IMAGE_ATTRIBUTES = [each.name for each in dataclasses.fields(ImageField)]
_SEQUENCE_ATTRIBUTES = (
    "shape", "value_range", "shape_keys", "classes", "source_range", "extra_fields"
)  # fmt: skip


class _WithFields:
    """In slots, so that `vars(schema)` holds the constructor's arguments and nothing else."""

    __slots__ = ("fields", "image", "label", "target")

    fields: tuple[Field, ...]
    image: ImageField
    label: LabelField
    target: TargetField


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageSchema(_WithFields):
    """The typed view of a `schema.pbtxt`.

    The attributes spell out the image and the label, which `image`, `label` and `fields` give as
    the objects that encode, check and decode them. `target` is the `target_field`, or else `label`.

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
        label_form: How that id is stored: int64_list, float_list, or the dtype of raw bytes.
        label_is_one_hot: Whether it is stored as a 1 among zeros, with a number for each class.
        class_name_key: The feature that holds the class name.
        classes: Class names, in the order of their ids, for every task. Where any are given, they
            replace those of `target_field`, and otherwise they are taken from it.
        other_features: The key and kind of each further feature that every record has.
        source_range: The values that `convert` took for black and white in the source's deep
            images, where it had to be told or had to choose.
        target_field: A target other than one class an image, such as a mask.
        extra_fields: Typed fields beside the image and the target, such as the kept columns.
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
    label_form: str = "int64_list"
    label_is_one_hot: bool = False
    class_name_key: str | None = None
    classes: tuple[str, ...] = ()
    other_features: tuple[tuple[str, str], ...] = ()
    source_range: ValueRange | None = None
    target_field: TargetField | None = None
    extra_fields: tuple[Field, ...] = ()
    constraints: str = ""

    def __post_init__(self) -> None:
        if self.value_range is None and self.dtype == "uint8":
            object.__setattr__(self, "value_range", (0.0, 255.0))
        # Any sequence will do as an argument, but a schema must be hashable.
        for name in _SEQUENCE_ATTRIBUTES:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(value))
        object.__setattr__(self, "other_features", tuple(dict(self.other_features).items()))
        self._build_fields()

    def _build_fields(self) -> None:
        """Each field validates itself."""
        image = ImageField(**{name: getattr(self, name) for name in _IMAGE_ATTRIBUTES})
        label = LabelField(
            self.label_key,
            self.class_name_key,
            self.classes,
            self.label_form,
            self.label_is_one_hot,
        )
        if self.target_field:
            self._share_classes(self.target_field)
            _require_one_target([label, self.target_field])
            label = LabelField()
        target = self.target_field or label
        clashes = [name for name in target.flag_names if name in self.meta_fields]
        require(
            not clashes, f"the boxes have their own {listed(clashes)}; rename that kept column."
        )
        typed = (image, target, *self.extra_fields)
        taken = {key for field in typed for key in field.feature_kinds}
        opaque = [OpaqueField(key, kind) for key, kind in self.other_features if key not in taken]
        object.__setattr__(self, "image", image)
        object.__setattr__(self, "label", label)
        object.__setattr__(self, "target", target)
        object.__setattr__(self, "fields", (*typed, *opaque))

    def _share_classes(self, target: TargetField) -> None:
        require(target.task != TaskName.CLASSIFY, "give one class an image by label_key instead.")
        classes = self.classes or target.classes
        object.__setattr__(self, "classes", classes)
        object.__setattr__(self, "target_field", target.with_classes(classes))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @classmethod
    def of(cls, fields: Sequence[Field], constraints: str = "") -> ImageSchema:
        """From one image, at most one target, and any other fields."""
        (image,) = (each for each in fields if isinstance(each, ImageField))
        targets = [each for each in fields if isinstance(each, TargetField)]
        _require_one_target(targets)
        label = next((each for each in targets if isinstance(each, LabelField)), LabelField())
        others = [each for each in fields if not isinstance(each, ImageField | TargetField)]
        return cls(
            **{name: getattr(image, name) for name in _IMAGE_ATTRIBUTES},
            label_key=label.id_key,
            label_form=label.form,
            label_is_one_hot=label.is_one_hot,
            class_name_key=label.name_key,
            classes=label.classes,
            target_field=next((each for each in targets if not isinstance(each, LabelField)), None),
            other_features=tuple((f.key, f.kind) for f in others if isinstance(f, OpaqueField)),
            extra_fields=tuple(each for each in others if not isinstance(each, OpaqueField)),
            constraints=constraints,
        )

    def with_target(self, target: TargetField | None) -> ImageSchema:
        """With another target, and its classes, or with none."""
        others = [field for field in self.fields if not isinstance(field, TargetField)]
        return self.of([*others, target or LabelField()], self.constraints)

    @property
    def channels(self) -> int:
        """The channels that readers give: where grey and colour mix, grey is widened to three."""
        return self.image.channels

    @property
    def kind(self) -> str:
        """The kind of list that the image's feature is."""
        return self.image.stored.kind

    @property
    def task(self) -> TaskName:
        """It is "classify" for records with no target, too."""
        return self.target.task

    @property
    def has_labels(self) -> bool:
        """Whether each image has one class."""
        return bool(self.classes and self.label.feature_kinds)

    @property
    def has_target(self) -> bool:
        return self.target_field is not None or self.has_labels

    @property
    def meta_fields(self) -> dict[str, SingleValueField]:
        """The kept columns, by their names."""
        return {
            field.key.removeprefix(META_PREFIX): field
            for field in self.extra_fields
            if isinstance(field, SingleValueField) and field.key.startswith(META_PREFIX)
        }

    @property
    def format_version(self) -> int:
        return pbtxt.format_version(self.fields)

    @property
    def shape_is_known(self) -> bool:
        """Whether the schema or the record itself gives every record's shape."""
        return self.image.shape_is_known

    @property
    def feature_kinds(self) -> dict[str, str]:
        """Every feature that the schema describes, with its kind."""
        return {key: kind for field in self.fields for key, kind in field.feature_kinds.items()}

    @property
    def required_keys(self) -> list[str]:
        """The features that every record must have."""
        return list(dict.fromkeys(key for field in self.fields for key in field.required_keys))

    def describe(self) -> str:
        """Such as "raw float32 32×32×3 HWC"."""
        return self.image.describe()

    @classmethod
    def load(cls, path: files.PathLike) -> ImageSchema:
        """Reads a `schema.pbtxt`, or the one in a folder."""
        return cls.from_text(read_schema_text(path), os.fspath(path))

    @classmethod
    def from_text(cls, text: str, origin: str = "The schema") -> ImageSchema:
        try:
            return cls.of(*pbtxt.parse(text, origin))
        except UsageError as error:
            raise DataError(f"{origin} is not a valid pixelgate schema: {error}") from None

    def to_text(self) -> str:
        return pbtxt.as_text(pbtxt.to_proto(self.fields, self.constraints))

    def save(self, path: files.PathLike) -> None:
        files.write(os.fspath(path), self.to_text())


def _require_one_target(targets: Sequence[TargetField]) -> None:
    keys = [next(iter(each.feature_kinds)) for each in targets if each.feature_kinds]
    require(len(keys) < 2, f"{listed(keys)} each have the role of a target; keep only one.")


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
