"""Reads a corrections file as far as is possible without its source."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import one_line
from pixelgate.sources import splits
from pixelgate.sources.corrections import cells
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.corrections import ACTION, ACTIONS, COLUMNS, FILE, SPLIT, is_action
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.header import headed, heading_key
from pixelgate.sources.tables.rows import Table
from pixelgate.sources.text import tidy

_FAULTS_LISTED = 20
_HOW_TO_WRITE = "give each row a file, the action relabel or drop, and for relabel the new label."


class Request(NamedTuple):
    """One row. Its action is empty if a reviewer has struck it out."""

    line: int
    file: str
    action: str
    label: str
    split: str | None


@dataclasses.dataclass(frozen=True)
class Corrections:
    path: str
    requests: Sequence[Request]
    table: Table  # It has a row for each request.

    @functools.cached_property
    def _by_name(self) -> dict[str, Request]:
        acting = (each for each in self.requests if each.action)
        return {loose(name): each for each in acting for name in cells.readings(each.file)}

    def about(self, name: str) -> Request | None:
        """The row about an image of a folder, whose name is its own."""
        return self._by_name.get(loose(name))

    def refuse(self, faults: Sequence[tuple[int, str]], fix: str) -> None:
        """Raises DataError if there are `faults`, each of which is a line and what it does."""
        lines = [one_line(f"Line {line:,} {fault}.") for line, fault in sorted(faults)]
        if len(lines) > _FAULTS_LISTED:
            lines[_FAULTS_LISTED:] = [f"... and {len(lines) - _FAULTS_LISTED:,} more."]
        if lines:
            finding = Finding(Code.BAD_CORRECTIONS, "\n".join(lines), fix, len(faults), self.path)
            raise DataError(f"The corrections in {self.path} cannot be applied.", [finding])


def loose(name: str) -> str:
    """What is left of a name that was typed on another system."""
    return tidy(name).replace("\\", "/").removeprefix("./")


def read_corrections(path: str, options: ConvertOptions) -> Corrections:
    table = _table(path, options)
    columns = [headed(table.header, [name]) for name in (*COLUMNS, SPLIT)]
    requests = []
    for row in table.rows:
        file, action, label, split = ("" if at is None else row.cell(at) for at in columns)
        requests.append(Request(row.line, file, action.casefold(), label, splits.named_by(split)))
    sheet = Corrections(path, requests, table)
    faults = {
        **{each.line: "names no file" for each in requests if not each.file},
        **{
            each.line: f"has the action {each.action!r}"
            for each in requests
            if each.action not in ("", *ACTIONS)
        },
        **{row.line: "has more cells than the header" for row in table.wide_rows()},
    }
    sheet.refuse(list(faults.items()), _HOW_TO_WRITE)
    return sheet


def _table(path: str, options: ConvertOptions) -> Table:
    if not files.is_file(path):
        raise DataError(f"The corrections file {path} does not exist; check the path.")
    # An image's name need not look like one, so the actions show where the rows are.
    tables = read_tables(path, path, options, is_action)
    fitting = [each for each in tables if {FILE, ACTION} <= set(map(heading_key, each.header))]
    for table in fitting or tables:
        if table.fault:
            raise DataError(table.fault)
    if not fitting:
        raise DataError(
            f"{path} has no header with the columns of a corrections file; put the line "
            f"{','.join(COLUMNS)} above its rows."
        )
    if len(fitting) > 1:
        sheets = listed(each.sheet for each in fitting)
        raise DataError(f"{path} has corrections in the sheets {sheets}; keep them in one.")
    headings = list(map(heading_key, fitting[0].header))
    if repeated := [name for name in (*COLUMNS, SPLIT) if headings.count(name) > 1]:
        raise DataError(f"{path} has more than one column {listed(repeated)}; keep one.")
    return fitting[0]
