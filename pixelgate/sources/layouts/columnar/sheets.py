"""Some rows of a source, seen by column."""

from __future__ import annotations

import abc
import dataclasses
import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Kind(enum.Enum):
    """What each cell of a column holds."""

    IMAGE = enum.auto()
    VALUE = enum.auto()  # A number or a text.
    LIST = enum.auto()  # Of values.
    MASK = enum.auto()  # Any picture besides the image: an array, or the bytes of a file.
    BOXES = enum.auto()
    OTHER = enum.auto()


class Column(NamedTuple):
    kind: Kind
    class_names: Sequence[str] = ()  # By id, where the column itself states them.


@dataclasses.dataclass(frozen=True)
class Sheet(abc.ABC):
    name: str
    split: str  # As its name has it.
    columns: Mapping[str, Column]

    @abc.abstractmethod
    def values(self, column: str) -> Iterator[Any]:
        """The cells of a column that holds no pictures."""

    def stored_names(self) -> Iterator[str]:
        """The names of the files that the images came from, where the rows keep them."""
        return iter(())


def all_columns(sheets: Sequence[Sheet]) -> dict[str, Column]:
    """The first sheet that has a column describes it."""
    columns: dict[str, Column] = {}
    for sheet in sheets:
        columns |= {name: each for name, each in sheet.columns.items() if name not in columns}
    return columns


def all_values(sheets: Sequence[Sheet], column: str) -> Iterator[Any]:
    return (value for sheet in sheets if column in sheet.columns for value in sheet.values(column))
