"""Makes an example of a row."""

from __future__ import annotations

import dataclasses
import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from pixelgate.core.errors import DataError
from pixelgate.sources import splits
from pixelgate.sources.example import Example, Target
from pixelgate.sources.layouts.columnar.roles import Roles
from pixelgate.sources.layouts.columnar.sheets import Column, Sheet
from pixelgate.sources.layouts.folders.file_names import label_in
from pixelgate.sources.pictures.kinds import FileContent, Picture
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.mask_files import MaskArray, MaskContent
from pixelgate.sources.text import as_name

# Stand-ins for a dry run, which reads no pixels.
UNREAD_PICTURE, UNREAD_MASK = FileContent(b""), b"unread"


@dataclasses.dataclass(frozen=True)
class RowReader:
    roles: Roles
    columns: Mapping[str, Column]
    read_target: Callable[[Any], Target | None]
    labelled_splits: frozenset[str]  # Of the sheets. The others hold only placeholders.
    new_splits: Mapping[str, str] = dataclasses.field(default_factory=dict)
    label_pattern: re.Pattern[str] | None = None
    reads_stored_names: bool = False  # Otherwise the pattern reads the sheet's name.

    def example(
        self, sheet: Sheet, name: str, picture: Picture, row: Mapping[str, Any]
    ) -> Example[Picture]:
        roles = self.roles
        split = self.split(sheet, row.get(roles.split or ""))
        group = self._value(roles.group, row.get(roles.group)) if roles.group else None
        return Example(
            name,
            picture,
            self.new_splits.get(split, split),
            self._target(sheet, name, row),
            None if group in (None, "") else str(group),
            {each: self._value(each, row.get(each)) for each in roles.kept},
        )

    def _target(self, sheet: Sheet, name: str, row: Mapping[str, Any]) -> Target | None:
        if self.label_pattern:
            return label_in(self.label_pattern, name if self.reads_stored_names else sheet.name)
        cell = row.get(self.roles.target or "") if sheet.split in self.labelled_splits else None
        return None if cell is None else self.read_target(cell)

    def split(self, sheet: Sheet, cell: Any) -> str:
        column = self.roles.split
        if column is None or column not in sheet.columns:
            return sheet.split
        value = self._value(column, cell)
        if split := splits.named_by(str(value)):
            return split
        raise DataError(
            f"The column {column!r} of {sheet.name} holds {value!r}, which is no split; write "
            "train, val or test there."
        )

    def _value(self, column: str, cell: Any) -> KeptValue:
        names = self.columns[column].class_names
        if names and isinstance(cell, int):
            return names[cell] if 0 <= cell < len(names) else None
        if isinstance(cell, bytes):
            return as_name(cell)
        if isinstance(cell, float) and np.isnan(cell):
            return None
        return cell if cell is None or type(cell) in (int, float) else str(cell)


def as_mask(cell: np.ndarray | bytes) -> Target:
    """An array is [height, width] of numbers, with at most an axis of one channel or of RGB."""
    if isinstance(cell, bytes):
        return MaskContent(cell)
    if cell.shape[2:] in ((), (1,)):
        return MaskArray(cell.reshape(cell.shape[:2]))
    if cell.shape[2:] == (3,) and np.array_equal(cell, colours := cell.clip(0, 255).astype("u1")):
        Image.fromarray(colours).save(png := io.BytesIO(), "PNG", compress_level=1)
        return MaskContent(png.getvalue())
    raise DataError(
        f"A mask has the shape {cell.shape}, and its channels are no colours from 0 to 255. Give "
        "each pixel one class id, as argmax(axis=-1) does where each class has a channel."
    )
