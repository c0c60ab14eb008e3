"""Drafts the plan of arrays of images, each with the arrays that describe its rows."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources.class_names import ClassNames, distinct_names
from pixelgate.sources.draft.arrays import names, pixels, sets, tables
from pixelgate.sources.draft.arrays.pairing import Stack, pair_arrays
from pixelgate.sources.draft.data_files import DataLayout
from pixelgate.sources.draft.layout import Contents
from pixelgate.sources.guesses import Draft
from pixelgate.sources.job import Job
from pixelgate.sources.options import ARRAY_OPTIONS, ConvertOptions
from pixelgate.sources.read import archives
from pixelgate.sources.read import arrays as stored
from pixelgate.sources.read.array_rows import Arrangement, ArrayRows, hold_bytes
from pixelgate.sources.read.arrays import StoredArray
from pixelgate.sources.read.data_files import PART_ROWS, CellKind, ColumnType
from pixelgate.sources.read.reading import Reading, in_parts
from pixelgate.sources.tables.files import may_be_table
from pixelgate.sources.targets.labels import as_label

_IMAGES = "images"  # What the column of images is called.


@dataclasses.dataclass(frozen=True)
class Arrays(DataLayout):
    kind = "arrays"
    description = "arrays"
    own_options = ARRAY_OPTIONS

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
        """The tables by name. Beside files that were picked, only those called labels count."""
        paths = self.contents.tables
        if self.contents.is_picked:
            nearby = files.in_folder(self.path)
            paths = [x for x in nearby if names.is_named_as_target(x) and may_be_table(x)]
        return {self.contents.name_of(path): path for path in paths}

    def _outweighs_the_rest(self) -> bool:
        """Whether the arrays are the source, and no mere features or cache beside its images."""
        try:
            arrays, _ = self._arrays(self.data_files, ConvertOptions())
        except DataError:
            return False
        rows = sum(stack.count for stack in pair_arrays(arrays) if stack.is_labelled)
        return self.contents.are_previews_of(rows)

    def read(self, job: Job) -> Reading:
        draft = Draft(options := job.options)
        stacks, spare = self._find(draft)
        sheets = _sheets(stacks, pixels.arrange([stack.images for stack in stacks], draft))
        class_lists = [_class_list(array) for array in spare if names.holds_class_names(array)]
        used = {array.file for stack in stacks for array in stack.columns.values()}
        draft.warnings += _unused([x.name for x in spare if not names.holds_class_names(x)])
        reader, outline, unused_files = self.interpret(sheets, draft, job, class_lists, used)
        holds_bytes = not job.dry_run and hold_bytes([stack.images for stack in stacks], options)
        examples = itertools.chain.from_iterable(
            sheet.examples(reader, holds_bytes, job.dry_run) for sheet in sheets
        )
        # The rows travel inside their part, since a compressed file cannot be entered midway.
        parts = in_parts(examples, sum(stack.count for stack in stacks), PART_ROWS)
        return Reading(parts, outline).drafted_by(draft, unused_files)

    def _find(self, draft: Draft) -> tuple[list[Stack], list[StoredArray]]:
        """The dataset's arrays of images, and the arrays that are no part of it."""
        options = draft.options
        own_files = self.data_files[:1] if self.contents.is_one_file else self.data_files
        arrays, unread = self._arrays(own_files, options)
        stacks = pair_arrays(arrays)
        if self.contents.is_one_file and stacks and not any(each.columns for each in stacks):
            nearby, _ = self._arrays(self.data_files[1:], options, needed=False)
            stacks = [each for each in pair_arrays([*arrays, *nearby]) if each.images in arrays]
            arrays += filter(names.holds_class_names, nearby)
        stacks, warnings = sets.one_set(stacks, arrays, self.contents.shown)
        draft.warnings += [*warnings, *unread]
        tables.attach(stacks, self._tables, draft)
        used = {array.name for x in stacks for array in (x.images, *x.columns.values())}
        return stacks, [array for array in arrays if array.name not in used]

    def _arrays(
        self, paths: Sequence[str], options: ConvertOptions, needed: bool = True
    ) -> tuple[list[StoredArray], list[Finding]]:
        """A file that cannot be read is passed over only if it seems no part of a dataset."""
        arrays: list[StoredArray] = []
        errors = []
        present = set(paths)
        for path in paths:
            name = self.contents.name_of(path)
            if path.endswith(".gz") and path.removesuffix(".gz") in present:
                continue  # What was downloaded lies beside what was unpacked from it.
            try:
                found = stored.arrays_in(path, name, options)
                arrays += (pixels.in_stated_shape(array, options) for array in found)
            except DataError as error:
                meaning = names.read_name(name, "", is_alone=True)
                is_vital = meaning.role or meaning.split or meaning.numbers
                if is_vital if needed else meaning.role is names.ArrayRole.TARGET:
                    raise
                errors.append(error)
        if needed and errors and not any(map(pixels.may_be_images, arrays)):
            raise errors[0]
        fix = "if it is no part of the dataset, nothing is lost."
        return arrays, [
            Finding(Code.UNUSED_ARRAYS, self.contents.name_of(x.message), fix) for x in errors
        ]


def _neighbours(path: str) -> Iterator[str]:
    """The files that may hold labels for `path`, or have a better claim to them."""
    for other in files.in_folder(posixpath.dirname(path)):
        if other == path or not stored.is_named_as_arrays(other):
            continue
        # A pickle is loaded whole.
        if names.is_named_as_target(other) or not stored.is_pickle(other):
            yield other


def _sheets(stacks: Sequence[Stack], arrangements: Sequence[Arrangement]) -> list[ArrayRows]:
    by_stack = [stack.columns for stack in stacks]
    if all(len(stack.columns) == stack.is_labelled for stack in stacks):
        # A split's only labels are one column, even if called y_train here and test_labels there.
        name = next((name for columns in by_stack for name in columns), "")
        by_stack = [dict(zip([name], columns.values(), strict=False)) for columns in by_stack]
    return [
        ArrayRows(
            name=stack.images.name,
            split=stack.name.split,
            columns={_IMAGES: ColumnType(CellKind.IMAGE)}
            | {name: ColumnType(_kind_of(array)) for name, array in arrays.items()},
            images=stack.images,
            arrangement=arrangement,
            arrays=arrays,
        )
        for stack, arrangement, arrays in zip(stacks, arrangements, by_stack, strict=True)
    ]


def _kind_of(array: StoredArray) -> CellKind:
    row_shape = array.shape[1:]
    if array.dtype == object:
        return _kind_of_objects(list(array.rows()))
    if array.dtype.kind not in "biufSU":
        return CellKind.OTHER
    if all(side == 1 for side in row_shape):
        return CellKind.VALUE
    if len(row_shape) == 1:
        return CellKind.LIST
    return CellKind.MASK if pixels.may_be_images(array) else CellKind.OTHER


def _kind_of_objects(cells: Sequence[Any]) -> CellKind:
    try:
        are_lists = {isinstance(as_label(cell), tuple) for cell in cells if cell is not None}
    except ValueError:
        return CellKind.OTHER
    if len(are_lists) != 1:
        return CellKind.OTHER
    return CellKind.LIST if True in are_lists else CellKind.VALUE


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
