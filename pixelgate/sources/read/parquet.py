"""Reads a Parquet file: what its columns hold, and its rows a few at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from pixelgate.core import files, progress
from pixelgate.core.errors import DataError
from pixelgate.core.lazy import lazy_module
from pixelgate.core.threads import in_groups
from pixelgate.schemas.formats.encoded import sniff_format
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.example import Example, Part
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import FileContent, Picture, Unusable
from pixelgate.sources.read import hub, objects
from pixelgate.sources.read.data_files import (
    PART_ROWS,
    UNREAD_MASK,
    UNREAD_PICTURE,
    CellKind,
    DataFile,
    RowReader,
)
from pixelgate.sources.read.reading import PART_BYTES, unreadable
from pixelgate.sources.survey import Survey

arrow, parquet = lazy_module("pyarrow"), lazy_module("pyarrow.parquet")

_MAGIC = b"PAR1"
_BUFFER_BYTES = 1 << 20  # Without a buffer, pyarrow reads a row group's whole column at once.
_PICTURES_AT_ONCE, _VALUES_AT_ONCE = 16, 4096
_SAMPLED_BOX_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class RowGroup:
    number: int
    first_row: int
    rows: int
    nbytes: int


@dataclasses.dataclass(frozen=True)
class ParquetFile:
    path: str
    schema: Any
    row_groups: Sequence[RowGroup]

    @classmethod
    def at(cls, path: str) -> ParquetFile:
        """Reads only the footer. Raises DataError."""
        if files.read(path, len(_MAGIC)) != _MAGIC:
            raise unreadable(path, "Parquet")
        with _opened(path) as file:
            groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
            starts = itertools.accumulate((group.num_rows for group in groups), initial=0)
            described = [
                RowGroup(number, start, group.num_rows, group.total_byte_size)
                for number, (group, start) in enumerate(zip(groups, starts, strict=False))
            ]
            return cls(path, file.schema_arrow, described)

    @property
    def count(self) -> int:
        return sum(group.rows for group in self.row_groups)

    @property
    def class_names(self) -> hub.ClassNamesByPath:
        return hub.names_in_file(self.schema.metadata)

    def rows(
        self, columns: Sequence[str], groups: Sequence[RowGroup] | None = None
    ) -> Iterator[dict[str, Any]]:
        groups = self.row_groups if groups is None else groups
        if not columns:
            yield from ({} for group in groups for _ in range(group.rows))
            return
        has_pictures = any(_holds_bytes(self.schema.field(name).type) for name in columns)
        size = _PICTURES_AT_ONCE if has_pictures else _VALUES_AT_ONCE
        with _opened(self.path) as file:
            for group in groups:
                for batch in file.iter_batches(size, [group.number], columns, use_threads=False):
                    yield from batch.to_pylist()

    def paths(self, column: str, groups: Sequence[RowGroup]) -> Iterator[str | None]:
        """For each row, the `path` beside a picture's bytes, which are not read."""
        type_ = self.schema.field(column).type
        if not arrow.types.is_struct(type_) or type_.get_field_index("path") < 0:
            yield from itertools.repeat(None, sum(group.rows for group in groups))
            return
        with _opened(self.path) as file:
            for group in groups:
                read = file.read_row_group(group.number, [f"{column}.path"], use_threads=False)
                yield from (cell and cell["path"] for cell in read[0].to_pylist())

    def kinds(self) -> dict[str, CellKind]:
        """Each column's kind. One of pictures counts as masks until the image is chosen."""
        filled = (field for field in self.schema if not arrow.types.is_null(field.type))
        return {field.name: self._kind_of(field.name, field.type) for field in filled}

    def _kind_of(self, name: str, type_: Any) -> CellKind:
        types = arrow.types
        if _holds_bytes(type_):
            contents = map(_picture_bytes, self._first(name, _PICTURES_AT_ONCE))
            if any(content and sniff_format(content) for content in contents):
                return CellKind.MASK
            return CellKind.OTHER if types.is_struct(type_) else CellKind.VALUE
        item_type = _item_type(type_)
        if types.is_struct(item_type or type_):
            cells = self._first(name, _SAMPLED_BOX_ROWS) if "bbox" in str(type_) else ()
            found = (each for cell in cells if cell for each in objects.objects_in(cell))
            are_whole = [bool(each.name) and len(each.numbers) == 4 for each in found]
            # The first cells may all be of images with no box.
            has_boxes = any(are_whole) or ("bbox" in str(type_) and not are_whole)
            return CellKind.BOXES if has_boxes else CellKind.OTHER
        if item_type is not None:
            return CellKind.LIST if _is_plain(item_type) else CellKind.OTHER
        return CellKind.VALUE if _is_plain(type_) or types.is_temporal(type_) else CellKind.OTHER

    def _first(self, name: str, count: int) -> list[Any]:
        return [row[name] for row in itertools.islice(self.rows([name]), count)]


def embedded_class_lists(survey: Survey) -> list[ClassNames]:
    """Those that Hugging Face keeps in a folder's dataset card, and in its tables of Parquet."""
    found: dict[str, list[str]] = {}
    for entry in survey.others(hub.README.lower(), ".parquet"):
        with contextlib.suppress(DataError):  # Most READMEs are no cards.
            path, is_table = survey.path(entry.name), is_parquet(entry.name)
            own = (
                ParquetFile.at(path).class_names
                if is_table
                else hub.names_in_card(hub.read_card(path), ())
            )
            found |= {f"{entry.name}:{'.'.join(column)}": names for column, names in own.items()}
    return [ClassNames(x, dict(enumerate(names)), is_numbered=True) for x, names in found.items()]


def stated_class_list(survey: Survey, options: ConvertOptions) -> ClassNames | None:
    """The plan's list for a folder, which may be an embedded one. Raises DataError."""
    embedded = embedded_class_lists(survey) if options.class_list else ()
    return ClassNames.stated(survey.root, options, embedded)


def is_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".parq", ".pq"))


def _picture_bytes(cell: dict[str, Any] | bytes | None) -> bytes | None:
    return cell["bytes"] if isinstance(cell, dict) else cell


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    with files.open_file(path) as file:
        try:
            yield parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (arrow.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{path} is cut short or damaged ({error}); fetch it again.") from None


def _holds_bytes(type_: Any) -> bool:
    if arrow.types.is_struct(type_):
        return any(field.name == "bytes" and _holds_bytes(field.type) for field in type_)
    return bool(arrow.types.is_binary(type_) or arrow.types.is_large_binary(type_))


def _item_type(type_: Any) -> Any:
    types = arrow.types
    is_list = types.is_list(type_) or types.is_large_list(type_) or types.is_fixed_size_list(type_)
    return type_.value_type if is_list else None


def _is_plain(type_: Any) -> bool:
    types = arrow.types
    tests = (
        types.is_integer, types.is_floating, types.is_boolean, types.is_string,
        types.is_large_string, types.is_dictionary, types.is_decimal,
    )  # fmt: skip
    return any(test(type_) for test in tests)


@dataclasses.dataclass(frozen=True)
class ParquetRows(DataFile):
    file: ParquetFile
    image: str  # The column.

    def values(self, column: str) -> Iterator[Any]:
        return (row[column] for row in self.file.rows([column]))

    def stored_names(self) -> Iterator[str]:
        return filter(None, self.file.paths(self.image, self.file.row_groups))

    def examples(
        self, groups: Sequence[RowGroup], reader: RowReader, is_dry_run: bool
    ) -> Iterator[Example[Picture]]:
        wanted = [name for name in reader.wanted if name in self.columns]
        masks = [name for name in wanted if self.columns[name].kind is CellKind.MASK]
        read = [x for x in wanted if x not in masks] if is_dry_run else [self.image, *wanted]
        rows = zip(self.file.rows(read, groups), self.file.paths(self.image, groups), strict=True)
        for number, (row, path) in enumerate(rows, groups[0].first_row):
            for name in masks:
                row[name] = UNREAD_MASK if is_dry_run else _picture_bytes(row[name])
            picture = UNREAD_PICTURE if is_dry_run else _picture(_picture_bytes(row[self.image]))
            example = reader.example(self, path or "", picture, row)
            # A dry run tells images apart by name alone, and paths may repeat.
            example.name = path if path and not is_dry_run else f"{self.name}#{number}"
            yield example


def _picture(content: bytes | None) -> Picture:
    return Unusable("has no bytes in its row") if content is None else FileContent(content)


def parquet_parts(
    sheets: Sequence[ParquetRows], reader: RowReader, is_dry_run: bool
) -> Iterator[Part[Picture]]:
    progress.expect(sum(sheet.file.count for sheet in sheets))
    for sheet in sheets:
        row_groups = sheet.file.row_groups
        most = max(1, PART_ROWS // max(group.rows for group in row_groups))
        for groups in in_groups(row_groups, lambda group: group.nbytes, most, PART_BYTES):
            yield functools.partial(sheet.examples, groups, reader, is_dry_run)
