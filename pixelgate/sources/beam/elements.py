"""Makes examples of the dicts that a user's program gives."""

from __future__ import annotations

import dataclasses
import io
import math
import os
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from pixelgate.core import files
from pixelgate.core.errors import DataError, listed, require
from pixelgate.schemas.formats.encoded import DamagedImageError, failures_as_damage
from pixelgate.sources import splits
from pixelgate.sources.beam.element_targets import BOX_FLAGS, ElementClasses, as_target
from pixelgate.sources.draft import groups
from pixelgate.sources.example import Example, Target
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import image_files
from pixelgate.sources.pictures.kinds import BareArray, FileContent, Picture, Unusable
from pixelgate.sources.rules import NONE
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.mask_files import MaskContent
from pixelgate.sources.text import as_bytes, as_name, tidy
from pixelgate.sources.writing.spool import digest_of

_BYTES = (bytes, bytearray, memoryview)
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


@dataclasses.dataclass(frozen=True)
class ElementReader:
    options: ConvertOptions = dataclasses.field(default_factory=ConvertOptions)
    classes: ElementClasses = dataclasses.field(default_factory=ElementClasses)

    @classmethod
    def of(cls, options: ConvertOptions, classes: Sequence[str] = ()) -> ElementReader:
        """A reader for all the `classes` there may be. Without them, the options' name the ids."""
        options.refuse_other_than(("keep_column", "group_column"), "a program's examples")
        names = tuple(tidy(str(name)) for name in classes)
        require(len(set(names)) == len(names), "`classes` repeats a name.")
        if names or options.class_list == NONE:
            return cls(options, ElementClasses(names))
        return cls(options, ElementClasses(options.classes, takes_new=True))

    def example(self, element: Any) -> Example[Picture]:
        """An element's example. Raises DataError for a wrong form; damage is found later."""
        if not isinstance(element, Mapping):
            raise DataError(f"Each element must be a dict, not {type(element).__name__}.")
        if "image" not in element:
            raise DataError(f"An element has no 'image', only {listed(element) or 'nothing'}.")
        image = element["image"]
        path = image if isinstance(image, str | os.PathLike) else None
        name = _name(element.get(_name_key(element))) or _name(path)
        try:
            picture, split = self._picture(image), _split(element.get("split"))
            target, (group, kept) = self._target(element), self._group_and_kept(element)
        except ValueError as error:
            raise DataError(f"The element {name or 'without a name'!r} {error}.") from None
        # Named by its content, an example has the same place whatever order it came in.
        name = name or digest_of(b"" if isinstance(picture, Unusable) else picture.identity).hex()
        return Example(name, picture, split, target, group, kept)

    @property
    def columns(self) -> set[str]:
        """The keys that the options name, of an element or of its `meta`."""
        return set(filter(None, [*self.options.keep_column, self.options.group_column]))

    def unused_keys(self, element: Mapping[Any, Any]) -> set[str]:
        used = {"image", "target", "split", "meta", _name_key(element), *self.columns}
        return set(map(str, element.keys() - used - {self._group_column(element)}))

    def _picture(self, image: Any) -> FileContent | BareArray | Unusable:
        """A copy, since a generator may fill the same array or file again."""
        if isinstance(image, np.ndarray):
            return BareArray(image.copy())
        if image is None or isinstance(image, _BYTES):  # None is what a failed download leaves.
            return FileContent(bytes(image or b""))
        if not isinstance(image, str | os.PathLike | Image.Image):
            raise ValueError(
                f"has an image of the type {type(image).__name__}; give a file's path or bytes, a "
                "PIL image or a NumPy array"
            )
        try:
            return FileContent(self._content(image))
        except DamagedImageError as error:
            return Unusable(str(error))

    def _content(self, image: str | os.PathLike[str] | Image.Image) -> bytes:
        """The file at a path, or a lossless one of a PIL image. Raises DamagedImageError."""
        if isinstance(image, Image.Image):
            buffer, kind = io.BytesIO(), "png" if image.mode in _PNG_MODES else "tiff"
            with failures_as_damage():
                image.load()
                image.save(buffer, kind, compress_level=3, exif=image.getexif())
            return buffer.getvalue()
        if not files.is_file(path := files.absolute(image)):
            raise DamagedImageError("does not exist")
        return image_files.read_file(path, files.info(path).size, self.options)

    def _target(self, element: Mapping[Any, Any]) -> Target | None:
        target: Any = element.get("target")
        try:
            is_path = isinstance(target, str) and image_files.is_named_as_image(target)
            if is_path or isinstance(target, os.PathLike | Image.Image):
                return MaskContent(self._content(target))
            return as_target(target, meta_of(element), self.classes)
        except DamagedImageError as error:
            raise ValueError(f"has a mask that {error}") from None
        except (ValueError, TypeError) as error:
            raise ValueError(f"has a target that cannot be used: {error}") from None

    def _group_column(self, element: Mapping[Any, Any]) -> str | None:
        keys = (key for key in (*element, *meta_of(element)) if isinstance(key, str))
        stated = self.options.group_column
        return groups.coarsest(keys) if stated is None else stated

    def _group_and_kept(
        self, element: Mapping[Any, Any]
    ) -> tuple[str | None, dict[str, KeptValue]]:
        meta = meta_of(element)
        values = {**element, **meta}
        flags = BOX_FLAGS if isinstance(element.get("target"), Mapping) else ()
        columns = [column for column in (*meta, *self.options.keep_column) if column not in flags]
        column = self._group_column(element)
        group = _name(values.get(column)) if column else ""
        return group or None, {str(each): _kept(each, values.get(each)) for each in columns}


def meta_of(element: Mapping[Any, Any]) -> Mapping[Any, Any]:
    meta = element.get("meta")
    if meta is None or isinstance(meta, Mapping):
        return meta or {}
    raise ValueError(f"has a meta of the type {type(meta).__name__}; give a dict")


def image_bytes(element: Any) -> int:
    """The size of the image of any element, even one that will be refused."""
    image = element.get("image") if isinstance(element, Mapping) else None
    if isinstance(image, Image.Image):
        return image.width * image.height * len(image.getbands())
    return len(image) if isinstance(image, _BYTES) else getattr(image, "nbytes", 0)


def _name_key(element: Mapping[Any, Any]) -> str:
    return "filename" if "filename" in element else "name"


def _name(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, bytes | os.PathLike):
        return as_name(os.fsencode(value))
    return "" if value is None else as_name(as_bytes(str(value)))


def _split(value: Any) -> str:
    value = _plain(value)
    if value is None or value in ("", b""):
        return "train"
    if split := splits.named_by(as_name(value)):
        return split
    raise ValueError(f"has the split {reprlib.repr(value)}; use train, eval or test")


def _kept(column: object, value: Any) -> KeptValue:
    value = _plain(value)
    if isinstance(value, bytes):
        return as_name(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"has {reprlib.repr(value)} under {column!r}; keep only text and numbers")


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own, and NaN, which is pandas' empty cell, as None."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return None if isinstance(value, float) and math.isnan(value) else value
