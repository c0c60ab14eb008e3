"""Reads arrays of images, each with the arrays that describe its rows."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, merge_findings
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.example import Example
from pixelgate.sources.job import Job
from pixelgate.sources.layouts import archives
from pixelgate.sources.layouts.arrays import names, pairing, pixels, sets, stored, tables
from pixelgate.sources.layouts.arrays.pairing import Stack
from pixelgate.sources.layouts.arrays.stored import StoredArray
from pixelgate.sources.layouts.base import Contents, Reading, in_parts
from pixelgate.sources.layouts.columnar.labels import distinct_names
from pixelgate.sources.layouts.columnar.layout import PART_ROWS, Columnar
from pixelgate.sources.layouts.columnar.rows import UNREAD_MASK, UNREAD_PICTURE, RowReader
from pixelgate.sources.layouts.columnar.sheets import Column, Kind, Sheet
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures.kinds import Picture
from pixelgate.sources.tables.facts import may_be_table
from pixelgate.sources.targets.labels import as_label

_IMAGES = "images"  # What the column of images is called.


@dataclasses.dataclass(frozen=True)
class Arrays(Columnar):
    kind = "arrays"
    description = "arrays"

    @classmethod
    def recognise(cls, contents: Contents) -> Arrays | None:
        if not contents.may_have_previews:
            return None
        found = list(filter(stored.is_array_file, contents.others))
        if not found:
            return None
        source = cls(contents.folder, contents, found)
        others = set(contents.others).difference(found)
        if contents.images or any(map(archives.is_archive, others)):
            return source if source._outweighs_the_rest() else None
        if contents.is_one_file:
            return cls(contents.folder, contents, [*found, *_neighbours(found[0])])
        return source

    @property
    def inputs(self) -> Sequence[str]:
        return [*super().inputs, *self._tables.values()]

    @functools.cached_property
    def _tables(self) -> dict[str, str]:
        """By name. Beside files that were picked, only those count that are called labels."""
        paths = self.contents.tables
        if self.contents.is_picked:
            paths = list(filter(_is_table_of_labels, files.in_folder(self.path)))
        return {self.contents.name_of(path): path for path in paths}

    def _outweighs_the_rest(self) -> bool:
        """Beside images or an archive, arrays may be mere features, statistics or a cache."""
        try:
            arrays, _ = self._arrays(self.data_files, ConvertOptions())
        except DataError:
            return False
        rows = sum(stack.count for stack in pairing.pair(arrays) if stack.is_labelled)
        return self.contents.are_previews_of(rows)

    def read(self, job: Job) -> Reading:
        options = job.options
        stacks, spare, warnings = self._find(options)
        arranged = [pixels.arrange(stack.images, options) for stack in stacks]
        sheets = _sheets(stacks, [arrangement for arrangement, _ in arranged])
        class_lists = [_class_list(array) for array in spare if names.is_class_list(array)]
        used = {array.file for stack in stacks for array in stack.columns.values()}
        reader, outline = self.interpret(sheets, options, class_lists, used)
        outline = outline.warned(
            *warnings,
            *merge_findings(each for _, own in arranged for each in own),
            *_unused([array.name for array in spare if not names.is_class_list(array)]),
            *_transposed(stacks),
        )
        holds_bytes = not job.dry_run and pixels.hold_bytes([s.images for s in stacks], options)
        examples = itertools.chain.from_iterable(
            sheet.examples(reader, holds_bytes, job.dry_run) for sheet in sheets
        )
        # The rows travel inside their part, since a compressed file cannot be entered midway.
        count = sum(stack.count for stack in stacks)
        return Reading(in_parts(examples, count, PART_ROWS), outline)

    def _find(
        self, options: ConvertOptions
    ) -> tuple[list[Stack], list[StoredArray], list[Finding]]:
        """The dataset's arrays of images, the arrays that are no part of it, and warnings."""
        own_files = self.data_files[:1] if self.contents.is_one_file else self.data_files
        arrays, unread = self._arrays(own_files, options)
        stacks = pairing.pair(arrays)
        if self.contents.is_one_file and stacks and not any(each.columns for each in stacks):
            nearby, _ = self._arrays(self.data_files[1:], options, needed=False)
            stacks = [each for each in pairing.pair([*arrays, *nearby]) if each.images in arrays]
            arrays += filter(names.is_class_list, nearby)
        stacks, warnings = sets.one_set(stacks, arrays, self.contents.shown)
        warnings += tables.attach(stacks, self._tables, options)
        used = {array.name for x in stacks for array in (x.images, *x.columns.values())}
        return stacks, [array for array in arrays if array.name not in used], [*warnings, *unread]

    def _arrays(
        self, paths: Sequence[str], options: ConvertOptions, needed: bool = True
    ) -> tuple[list[StoredArray], list[Finding]]:
        """A file that cannot be read is passed over only if it seems no part of a dataset."""
        arrays, errors = [], []
        present = set(paths)
        for path in paths:
            name = self.contents.name_of(path)
            if path.endswith(".gz") and path.removesuffix(".gz") in present:
                continue  # What was downloaded lies beside what was unpacked from it.
            try:
                arrays += stored.arrays_in(path, name, options)
            except DataError as error:
                meaning = names.read_name(name, "", is_alone=True)
                is_vital = meaning.role or meaning.split or meaning.numbers
                if is_vital if needed else meaning.role is names.Role.TARGET:
                    raise
                errors.append(error)
        if needed and errors and not any(map(pixels.may_be_images, arrays)):
            raise errors[0]
        fix = "if it is no part of the dataset, nothing is lost."
        return arrays, [Finding(Code.UNUSED_ARRAYS, error.message, fix) for error in errors]


def _is_table_of_labels(path: str) -> bool:
    role = names.read_name(posixpath.basename(path), "", is_alone=True).role
    return role is names.Role.TARGET and may_be_table(path)


def _neighbours(path: str) -> Iterator[str]:
    """The files that may hold labels for `path`, or have a better claim to them."""
    for other in files.in_folder(posixpath.dirname(path)):
        if other == path or not stored.is_named_as_arrays(other):
            continue
        role = names.read_name(posixpath.basename(other), "", is_alone=True).role
        if role is names.Role.TARGET or not stored.is_pickle(other):  # A pickle is loaded whole.
            yield other


@dataclasses.dataclass(frozen=True)
class _ArraySheet(Sheet):
    images: StoredArray
    arrangement: pixels.Arrangement
    arrays: Mapping[str, StoredArray]  # By column.

    def values(self, column: str) -> Iterator[Any]:
        is_value = self.columns[column].kind is Kind.VALUE
        for block in self.arrays[column].blocks():
            yield from block.reshape(-1).tolist() if is_value else block

    def examples(
        self, reader: RowReader, holds_bytes: bool, is_dry_run: bool
    ) -> Iterator[Example[Picture]]:
        count = self.images.shape[0]
        pictures: Iterable[Picture] = itertools.repeat(UNREAD_PICTURE, count)
        if not is_dry_run:
            images = map(self.arrangement.image, self.images.rows())
            pictures = (pixels.as_picture(image, holds_bytes) for image in images)
        wanted = [name for name in reader.roles.columns if name in self.arrays]
        columns = [self._cells(name, is_dry_run) for name in wanted]
        for number, (picture, *cells) in enumerate(zip(pictures, *columns, strict=True)):
            row = dict(zip(wanted, cells, strict=True))
            yield reader.example(self, f"{self.name}#{number}", picture, row)

    def _cells(self, column: str, is_dry_run: bool) -> Iterable[Any]:
        if self.columns[column].kind is not Kind.MASK:
            return self.values(column)
        if is_dry_run:
            return itertools.repeat(UNREAD_MASK, self.images.shape[0])
        return (pixels.as_mask(row, self.arrangement) for row in self.arrays[column].rows())


def _sheets(
    stacks: Sequence[Stack], arrangements: Sequence[pixels.Arrangement]
) -> list[_ArraySheet]:
    by_stack = [stack.columns for stack in stacks]
    if all(len(stack.columns) == stack.is_labelled for stack in stacks):
        # Labels with no rival are one column, even if called y_train here and test_labels there.
        name = next((name for columns in by_stack for name in columns), "")
        by_stack = [dict(zip([name], columns.values(), strict=False)) for columns in by_stack]
    return [
        _ArraySheet(
            name=stack.images.name,
            split=stack.name.split or "train",
            columns={_IMAGES: Column(Kind.IMAGE)}
            | {name: Column(_kind_of(array)) for name, array in arrays.items()},
            images=stack.images,
            arrangement=arrangement,
            arrays=arrays,
        )
        for stack, arrangement, arrays in zip(stacks, arrangements, by_stack, strict=True)
    ]


def _kind_of(array: StoredArray) -> Kind:
    row_shape = array.shape[1:]
    if array.dtype == object:
        return _kind_of_objects(list(array.rows()))
    if array.dtype.kind not in "biufSU":
        return Kind.OTHER
    if all(side == 1 for side in row_shape):
        return Kind.VALUE
    if len(row_shape) == 1:
        return Kind.LIST
    return Kind.MASK if pixels.may_be_images(array) else Kind.OTHER


def _kind_of_objects(cells: Sequence[Any]) -> Kind:
    try:
        are_lists = {isinstance(as_label(cell), tuple) for cell in cells if cell is not None}
    except ValueError:
        return Kind.OTHER
    return Kind.OTHER if len(are_lists) != 1 else Kind.LIST if True in are_lists else Kind.VALUE


def _class_list(array: StoredArray) -> ClassNames:
    texts = [str(as_label(row)) for row in array.rows()]
    return ClassNames(array.name, distinct_names(texts), is_numbered=False)


def _unused(arrays: Sequence[str]) -> Iterator[Finding]:
    if arrays:
        yield Finding(
            Code.UNUSED_ARRAYS,
            f"These arrays were left out: {listed(arrays, 10)}.",
            "to use one, give it a row for each image and a name that pairs it, as y_train does "
            "with x_train.",
            len(arrays),
        )


def _transposed(stacks: Sequence[Stack]) -> Iterator[Finding]:
    if any("emnist" in stack.name.topic for stack in stacks):
        yield Finding(
            Code.ASSUMED_SHAPE,
            "EMNIST publishes its images with rows and columns swapped, and they were kept so.",
            "to serve upright images, save the array again after transpose(0, 2, 1).",
        )
