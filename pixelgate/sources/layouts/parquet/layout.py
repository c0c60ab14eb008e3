"""Reads Parquet files that hold images. Workers read them, a few row groups each."""

from __future__ import annotations

import dataclasses
import functools
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.threads import in_groups
from pixelgate.sources import splits
from pixelgate.sources.example import Example, Part
from pixelgate.sources.job import Job
from pixelgate.sources.layouts import archives
from pixelgate.sources.layouts.base import PART_BYTES, Contents, NoSourceError, Reading
from pixelgate.sources.layouts.columnar.layout import PART_ROWS, Columnar
from pixelgate.sources.layouts.columnar.roles import TARGET_WORDS
from pixelgate.sources.layouts.columnar.rows import UNREAD_MASK, UNREAD_PICTURE, RowReader
from pixelgate.sources.layouts.columnar.sheets import Column, Kind, Sheet
from pixelgate.sources.layouts.parquet import hub, objects, shards
from pixelgate.sources.layouts.parquet.stored import (
    ParquetFile,
    RowGroup,
    is_parquet,
    picture_bytes,
)
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import FileContent, Picture, Unusable
from pixelgate.sources.tables.header import headed
from pixelgate.sources.tables.matching import prefer

_IMAGE_HEADINGS = ("image", "img", "pixelvalues", "jpg", "png", "photo", "picture")
_README_DEPTH = 3  # As far above the files as in CONFIGURATION/SPLIT/0000.parquet.


@dataclasses.dataclass(frozen=True)
class Parquet(Columnar):
    kind = "parquet"
    description = "Parquet files"

    @classmethod
    def recognise(cls, contents: Contents) -> Parquet | None:
        """Parquet without images in it is a table, which an image folder may use."""
        paths = list(filter(is_parquet, contents.all_files)) if contents.may_have_previews else []
        try:
            found = _with_images(paths)
        except DataError:
            if contents.images:
                return None
            raise
        if not contents.are_previews_of(sum(file.count for file, _ in found)):
            return None
        return cls(contents.folder, contents, [file.path for file, _ in found])

    @property
    def inputs(self) -> Sequence[str]:
        return [*super().inputs, *filter(None, [self._readme])]

    @functools.cached_property
    def _readme(self) -> str | None:
        """The nearest at or above the files, since a user may name one configuration's folder."""
        folder = self.data_files[0]
        for _ in range(_README_DEPTH):
            folder = posixpath.dirname(folder)
            is_reachable = not files.is_url(self.path) or files.contains(self.path, folder)
            if is_reachable and files.is_file(readme := files.join(folder, hub.README)):
                return readme
        return None

    def read(self, job: Job) -> Reading:
        found = {
            self.contents.name_of(each[0].path): each for each in _with_images(self.data_files)
        }
        card = hub.read_card(self._readme) if self._readme else {}
        stated = {
            name: hub.split_in_card(card, self._from_readme(x)) for name, (x, _) in found.items()
        }
        split_of, warnings = shards.assign_splits(stated, self.contents.shown)
        first, _ = found[min(split_of, key=lambda name: splits.IN_ORDER.index(split_of[name]))]
        folders = self._from_readme(first).split("/")[:-1]
        class_names = first.class_names or hub.names_in_card(card, folders)
        sheets = [
            _sheet(name, split, *found[name], class_names, job.options)
            for name, split in split_of.items()
        ]
        sheets.sort(key=lambda sheet: splits.IN_ORDER.index(sheet.split))
        reader, outline = self.interpret(sheets, job.options)
        _require_same_classes(sheets, reader.roles.columns)
        outline = outline.warned(*warnings, *_unread_boxes(sheets[0]))
        return Reading(_parts(sheets, reader, job.dry_run), outline)

    def _from_readme(self, file: ParquetFile) -> str:
        return file.path.removeprefix((self._readme or "").removesuffix(hub.README))


def _with_images(paths: Sequence[str]) -> list[tuple[ParquetFile, Mapping[str, Kind]]]:
    """Each with the kinds of its columns, for which one file of a schema is looked into."""
    found, by_schema = [], {}
    for file in map(ParquetFile.at, paths):
        schema = file.schema.remove_metadata().to_string()
        if schema not in by_schema:
            kinds = file.kinds()
            if Kind.MASK not in kinds.values():
                continue
            by_schema[schema] = kinds
        found.append((file, by_schema[schema]))
    return [each for each in found if each[0].count]


@dataclasses.dataclass(frozen=True)
class _ParquetSheet(Sheet):
    file: ParquetFile
    image: str  # The column.

    def values(self, column: str) -> Iterator[Any]:
        return (row[column] for row in self.file.rows([column]))

    def stored_names(self) -> Iterator[str]:
        return filter(None, self.file.paths(self.image, self.file.row_groups))

    def examples(
        self, groups: Sequence[RowGroup], reader: RowReader, is_dry_run: bool
    ) -> Iterator[Example[Picture]]:
        wanted = [name for name in reader.roles.columns if name in self.columns]
        target = reader.roles.target if reader.roles.target in wanted else None
        kind, class_names = self.columns[target] if target else (None, ())
        if is_dry_run:
            wanted = [name for name in wanted if self.columns[name].kind is not Kind.MASK]
        rows = self.file.rows(wanted if is_dry_run else [self.image, *wanted], groups)
        paths = self.file.paths(self.image, groups)
        for number, (row, path) in enumerate(zip(rows, paths, strict=True), groups[0].first_row):
            if target and kind is Kind.MASK:
                row[target] = UNREAD_MASK if is_dry_run else picture_bytes(row[target])
            elif target and kind is Kind.BOXES and row[target] is not None:
                row[target] = objects.as_boxes(row[target], class_names, self.name)
            picture = UNREAD_PICTURE if is_dry_run else _picture(picture_bytes(row[self.image]))
            # A dry run tells images apart by name alone, and paths may repeat.
            name = path if reader.label_pattern or not is_dry_run else None
            yield reader.example(self, name or f"{self.name}#{number}", picture, row)


def _picture(content: bytes | None) -> Picture:
    return Unusable("has no bytes in its row") if content is None else FileContent(content)


def _sheet(
    name: str, split: str, file: ParquetFile, kinds: Mapping[str, Kind],
    usual_names: hub.ClassNamesByPath, options: ConvertOptions,
) -> _ParquetSheet:  # fmt: skip
    archives.Budget(file.path, options).spend(sum(group.nbytes for group in file.row_groups))
    image = _image_column(name, kinds, options)
    names = file.class_names or usual_names
    columns = {}
    for column, kind in kinds.items():
        fields = [(field,) for field in objects.CLASS_FIELDS] if kind is Kind.BOXES else [()]
        own_names = next(filter(None, (names.get((column, *field)) for field in fields)), [])
        columns[column] = Column(Kind.IMAGE if column == image else kind, own_names)
    return _ParquetSheet(name, split, columns, file, image)


def _image_column(file: str, kinds: Mapping[str, Kind], options: ConvertOptions) -> str:
    pictures = [name for name, kind in kinds.items() if kind is Kind.MASK]
    pictures = prefer(pictures, lambda name: name != options.label_column)
    pictures = prefer(pictures, lambda name: not TARGET_WORDS.intersection(splits.words_of(name)))
    usual = headed(pictures, _IMAGE_HEADINGS)
    if usual is None and len(pictures) > 1:
        raise NoSourceError(
            f"{file} has several columns of images ({listed(pictures)}); name the masks with "
            "--label-column, or call the one to convert 'image'."
        )
    return pictures[usual or 0]


def _require_same_classes(sheets: Sequence[_ParquetSheet], columns: Sequence[str]) -> None:
    """Splits that were uploaded apart may number their classes differently."""
    for name in columns:
        first, *others = (sheet for sheet in sheets if name in sheet.columns)
        for other in others:
            if other.columns[name] != first.columns[name]:
                raise DataError(
                    f"The column {name!r} differs in its type or its class names between "
                    f"{first.name} and {other.name}; give both the same, or convert them apart."
                )


def _unread_boxes(sheet: _ParquetSheet) -> Iterator[Finding]:
    for field in map(sheet.file.schema.field, sheet.columns):
        is_unread = sheet.columns[field.name].kind is Kind.OTHER
        if is_unread and "box" in f"{field.name} {field.type}".lower():
            yield Finding(
                Code.UNUSED_COLUMNS,
                f"The boxes in {field.name!r} were left out, since nothing shows whether their "
                "numbers are corners, sizes or centres.",
                "write them with pixelgate.sources.WriteDataset, or export them as COCO or VOC.",
            )


def _parts(
    sheets: Sequence[_ParquetSheet], reader: RowReader, is_dry_run: bool
) -> Iterator[Part[Picture]]:
    progress.expect(sum(sheet.file.count for sheet in sheets))
    for sheet in sheets:
        row_groups = sheet.file.row_groups
        most = max(1, PART_ROWS // max(group.rows for group in row_groups))
        for groups in in_groups(row_groups, lambda group: group.nbytes, most, PART_BYTES):
            yield functools.partial(sheet.examples, groups, reader, is_dry_run)
