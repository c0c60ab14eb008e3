"""Reads labels from CSV and JSON Lines files, as people save them.

The images themselves say which separator, row and column are meant: the file column is the one
whose cells name the most of them.
"""

from __future__ import annotations

import collections
import csv
import io
import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.image_files import is_named_as_image
from pixelgate.sources.text import read_text, tidy

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xls", ".xlsx", ".ods", ".parquet")
_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".txt")
_NOT_TEXT = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1")  # Workbooks and Parquet.
_NEVER_LABELS = re.compile("submission|licen[cs]e|readme", re.IGNORECASE)
_FILE_HEADINGS = re.compile("file|path|image|img|name|id", re.IGNORECASE)
# Best first, without spaces and underscores.
_LABEL_HEADINGS = (
    "label", "labels", "class", "classname", "labelname", "category", "breed", "species", "target",
    "diagnosis", "classid", "labelid", "categoryid",
)  # fmt: skip

_Row = tuple[int, list[str]]  # With its line number.


class Image(NamedTuple):
    key: int
    name: str
    split: str


def may_hold_labels(name: str) -> bool:
    base = posixpath.basename(name)
    return (
        base.lower().endswith(_SUFFIXES)
        and not files.is_junk(name)
        and not _NEVER_LABELS.search(base)
    )


class LabelFinder:
    """Collects the labels that some files give to a set of images."""

    def __init__(self, images: Iterable[Image], label_column: str | None) -> None:
        self.labels: dict[int, str] = {}
        self.used: list[str] = []
        self.warnings: list[Finding] = []
        self._label_column = label_column
        self._images: dict[str, list[Image]] = collections.defaultdict(list)
        for image in images:
            self._images[_lookup_key(image.name)].append(image)

    def read(self, folder: str, name: str) -> None:
        """Passes over a file that names none of the images."""
        path = files.join(folder, name)
        tables = [] if files.read(path, 4) in _NOT_TEXT else _tables(name, read_text(path))
        scored = [(self._file_column(rows), rows) for rows in tables]
        (matches, column), rows = max(scored, key=lambda each: each[0][0], default=((0, 0), []))
        if not matches:
            return
        first = next(
            at for at, (_, cells) in enumerate(rows) if self._candidates(_cell(cells, column))
        )
        header, rows = _headed(rows, first, column)
        label_column = self._choose_label_column(name, header, rows, column)
        if label_column is None:
            return
        self.used.append(name)
        absent = []
        for line, cells in rows:
            reference, label = _cell(cells, column), _cell(cells, label_column)
            if not reference or cells == header:
                continue
            image = self._resolve(reference, name, line)
            if image is None:
                absent.append(reference)
            elif label and self.labels.setdefault(image.key, label) != label:
                raise DataError(
                    f"{name} line {line} labels {image.name!r} {label!r}, but it is already "
                    f"{self.labels[image.key]!r}; give each image one label."
                )
        if absent:
            message = (
                f"{len(absent):,} rows name no image that is there, such as {listed(absent, 3)}."
            )
            self.warnings.append(
                Finding(
                    "missing-files", message, "add the files or remove the rows.", len(absent), name
                )
            )

    def _candidates(self, reference: str) -> list[Image]:
        return self._images.get(_lookup_key(reference), []) if reference else []

    def _file_column(self, rows: Sequence[_Row]) -> tuple[int, int]:
        """The number of images that the best column names, and that column."""
        named: dict[int, set[str]] = collections.defaultdict(set)
        for _, cells in rows:
            for column, cell in enumerate(cells if len(cells) > 1 else []):
                if self._candidates(cell):
                    named[column].add(cell)
        heading = rows[0][1] if rows else []
        best = max(
            named,
            # A spreadsheet's row numbers can name the same images as its ids do.
            key=lambda column: (
                len(named[column]),
                bool(_FILE_HEADINGS.search(_cell(heading, column))),
                -column,
            ),
            default=0,
        )
        return len(named[best]), best

    def _choose_label_column(
        self, name: str, header: list[str], rows: Sequence[_Row], file_column: int
    ) -> int | None:
        headings = [re.sub(r"[\W_]", "", cell).casefold() for cell in header]
        wanted = (
            [re.sub(r"[\W_]", "", self._label_column).casefold()]
            if self._label_column
            else _LABEL_HEADINGS
        )
        for heading in wanted:
            if heading in headings and headings.index(heading) != file_column:
                return headings.index(heading)
        filled = {column for _, cells in rows for column, cell in enumerate(cells) if cell}
        others = [
            column for column in filled - {file_column} if not header or _cell(header, column)
        ]
        if len(others) == 1 and not self._label_column:
            return others[0]
        if not others or splits.mentioned_in(name) == "test":
            return None
        raise DataError(
            f"{name} does not make clear which column holds the labels"
            + (f" (it has {listed(filter(None, header), 12)})" if header else ", and has no header")
            + "; head that column 'label', or name it with --label-column."
        )

    def _resolve(self, reference: str, label_file: str, line: int) -> Image | None:
        """Narrows images of one name down by all that the row and its file say of them."""
        candidates = self._candidates(reference)
        home, split = posixpath.dirname(label_file), splits.mentioned_in(label_file)
        if split and any(image.split != "train" for image in candidates):
            candidates = [image for image in candidates if image.split == split]
        path = "/" + posixpath.normpath(tidy(reference).replace("\\", "/")).lstrip("/")
        for fits in (
            lambda image: image.name.startswith(f"{home}/"),
            lambda image: f"/{tidy(image.name)}" == posixpath.join("/", home, path[1:]),
            lambda image: f"/{tidy(image.name)}".casefold().endswith(path.casefold()),
            lambda image: path.casefold().endswith(f"/{tidy(image.name)}".casefold()),
            lambda image: _stem(f"/{tidy(image.name)}").endswith(_stem(path)),
            lambda image: image.split == (splits.mentioned_in(posixpath.dirname(path)) or "train"),
        ):
            if len(candidates) > 1:
                candidates = list(filter(fits, candidates)) or candidates
        if len(candidates) > 1:
            raise DataError(
                f"{label_file} line {line} names {reference!r}, which could be "
                f"{listed(image.name for image in candidates)}; give the whole path."
            )
        return candidates[0] if candidates else None


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0] if is_named_as_image(name) else name


def _lookup_key(name: str) -> str:
    """What survives the ways people write a file's name: spreadsheets even drop leading zeros."""
    stem = _stem(tidy(name).replace("\\", "/").rpartition("/")[2]).casefold()
    number = re.fullmatch(r"0*(\d+)(\.0)?", stem)
    return number[1] if number else stem


def _cell(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _headed(rows: list[_Row], first_match: int, column: int) -> tuple[list[str], list[_Row]]:
    """Finds the header, below any title and above any rows whose files are missing."""
    width = sum(map(bool, rows[first_match][1]))
    above = [
        at
        for at, (_, cells) in enumerate(rows[:first_match])
        if _cell(cells, column)
        and sum(map(bool, cells)) >= min(width, 2)
        and not is_named_as_image(cells[column])
    ]
    titled = [
        at
        for at in above
        if _FILE_HEADINGS.search(rows[at][1][column]) and not re.search(r"\d", rows[at][1][column])
    ]
    if not above:
        return [], rows
    at = titled[-1] if titled else above[0]
    return rows[at][1], rows[at + 1 :]


def _tables(name: str, text: str) -> list[list[_Row]]:
    """Each way of reading the text as rows of cells, without the empty rows."""
    if text.lstrip().startswith(("{", "[")) and (rows := _json_rows(name, text)):
        return [rows]
    tables = []
    for separator in ",;\t| ":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [(reader.line_num, [tidy(cell) for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        tables.append([row for row in rows if any(row[1])])
    return tables


def _json_rows(name: str, text: str) -> list[_Row]:
    try:
        whole = json.loads(text)
        objects = list(enumerate(whole if isinstance(whole, list) else [whole], 1))
    except ValueError:
        objects = []
        for line, content in enumerate(io.StringIO(text, newline=None), 1):
            try:
                objects += [(line, json.loads(content))] if content.strip() else []
            except ValueError as error:
                if not name.lower().endswith((".jsonl", ".ndjson")):
                    return []
                raise DataError(
                    f"{name} line {line} is not JSON ({error}); mend that line."
                ) from None
    objects = [(line, each) for line, each in objects if isinstance(each, dict)]
    header = list(dict.fromkeys(key for _, each in objects for key in each))
    rows = [(line, [_json_cell(each.get(key)) for key in header]) for line, each in objects]
    return [(0, header), *rows]


def _json_cell(value: object) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return "" if value is None else tidy(str(value).encode(errors="replace").decode())
