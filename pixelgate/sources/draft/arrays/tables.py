"""Gives arrays without labels the columns of a table that has a row for each image."""

from __future__ import annotations

import collections
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError, listed
from pixelgate.sources import splits
from pixelgate.sources.draft.arrays.pairing import LABEL, Stack
from pixelgate.sources.guesses import Draft, prefer, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import arrays as stored
from pixelgate.sources.rules import TableRule
from pixelgate.sources.tables import header
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.rows import Table, make_row, require_small_table
from pixelgate.sources.targets.labels import is_number
from pixelgate.sources.text import decode

_SEPARATOR, _HEAD_BYTES = re.compile(rb"[,;\t|]"), 1 << 16
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def attach(stacks: Sequence[Stack], paths: Mapping[str, str], draft: Draft) -> None:
    """Gives a split's one array its one fitting table. `paths` has each table by its name."""
    stacks_in = collections.Counter(stack.name.split for stack in stacks)
    stated = {rule.path for rule in draft.stated.tables}
    for stack in stacks:
        if stack.columns or stacks_in[stack.name.split] > 1:
            continue
        names = [name for name in paths if splits.mentioned_in(name) == stack.name.split]
        fitting = [
            (name, table)
            for name in prefer(names, stated.__contains__)
            for table in _tables(paths[name], name, draft.options)
            if len(table.rows) == stack.count
        ]
        if len(fitting) > 1:
            raise undecided(
                f"Several tables have a row for each image of {stack.images.name}.",
                {f"If {name} describes them": f"tables: [{name}]" for name, _ in fitting},
            )
        for name, table in fitting:
            for at in range(table.width):
                column = _typed([row.cell(at) for row in table.rows])
                title = table.title(at) if table.header or table.width > 1 else LABEL
                stack.columns[title] = stored.in_memory(name, title, column)
            reason = f"It has a row for each image of {stack.images.name}, in their order."
            draft.describe_table(TableRule(path=name, reason=reason))
            draft.warnings += table.warnings
        if lost := stated.intersection(names).difference(name for name, _ in fitting):
            raise DataError(
                f"{listed(sorted(lost))} must have a row for each of the {stack.count:,} images of "
                f"{stack.images.name}; correct the table or the plan."
            )


def _tables(path: str, name: str, options: ConvertOptions) -> Iterator[Table]:
    """One that cannot be read is among the unused files, which a warning names."""
    with contextlib.suppress(DataError):
        is_text = name.lower().endswith((".csv", ".tsv", ".txt"))
        is_one_column = is_text and not _SEPARATOR.search(files.read(path, _HEAD_BYTES))
        for table in (_whole_lines if is_one_column else read_tables)(path, name, options):
            if not (table.fault or table.wide_rows()):
                yield _with_lone_heading(table)


def _whole_lines(path: str, name: str, options: ConvertOptions) -> list[Table]:
    """A table of one column, so that "Fat Hen" is one label: no image names show a separator."""
    require_small_table(name, files.info(path).size, options)
    text = decode(files.read(path), name, options.encoding)
    rows = (make_row(at, [line.strip('"')]) for at, line in enumerate(text.content.splitlines(), 1))
    return [Table([row for row in rows if row.cells], warnings=text.warnings)]


def _with_lone_heading(table: Table) -> Table:
    if table.header or table.width != 1:
        return table
    first, *others = table.column(0)
    are_numbers = all(map(is_number, others)) and not is_number(first)
    is_heading = are_numbers or header.role_of(first) is header.HeadingRole.LABEL
    return table._replace(header=[first], rows=table.rows[1:]) if is_heading else table


def _typed(cells: Sequence[str]) -> np.ndarray:
    """Numbers such as "007" are codes, and stay text. So does 1.10 beside 1.1."""
    if all(map(_INTEGER.fullmatch, cells)):
        return np.array(list(map(int, cells)))
    if all(map(is_number, filter(None, cells))) and any("." in cell for cell in cells):
        fractions = {cell for cell in cells if cell and float(cell) % 1}
        if len(set(map(float, fractions))) == len(fractions):
            return np.array([float(cell or "nan") for cell in cells])
    return np.array(cells)
