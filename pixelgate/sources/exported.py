"""What a format's writer is given: a dataset as plain examples, and a folder to fill."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pixelgate.core import files
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.corrections.cells import as_cell
from pixelgate.sources.database import open_database
from pixelgate.sources.pictures.image_files import is_named_as_image
from pixelgate.sources.targets.kept import KeptValue

EXPORT_FILE = "pixelgate-export.json"  # It marks an export, whose plan then applies by itself.
FILE_NAME = "file_name"  # Hugging Face's heading for an image's path.
_LONGEST_NAME = 150  # In bytes. File systems allow 255, of which a number and a suffix take some.
# Windows' devices, and the list that YOLO puts among its files of boxes.
_RESERVED = re.compile(r"(con|prn|aux|nul|(com|lpt)\d|classes)(\.|$)", re.IGNORECASE)
# A spreadsheet would run it, or a table's reader change it. Some countries end a cell at ";".
_NEEDS_GUARD = re.compile(r"(^|[;\t\r\n])\s*[-=+@＝＋－＠]|^['\s]|\s$|[\0\ud800-\udfff]")  # noqa: RUF001


class ExportedBox(NamedTuple):
    """Its edges are fractions of the image, as the record's float32 values."""

    label: int  # A place in the classes, from 0.
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    is_crowd: bool
    difficult: bool


class ExportedExample(NamedTuple):
    stem: str  # Safe in a path, a list or a table, and unique in the export in any letter case.
    suffix: str  # ".jpg", ".png" or ".tif".
    content: bytes  # Of the image file.
    shape: tuple[int, int, int]  # Height, width and channels.
    # By task: a class id or None, a list of ids, a number, a PNG of ids, or a list of boxes.
    target: Any
    kept: Mapping[str, KeptValue]

    @property
    def name(self) -> str:
        return self.stem + self.suffix


@dataclasses.dataclass(frozen=True)
class Export:
    folder: str  # Empty, and perhaps in an object store.
    task: TaskName | None  # None for images with no target.
    classes: Sequence[str]  # In the order of their ids. They may hold any character.
    columns: Mapping[str, type]  # The kept ones, each str, int or float.
    splits: Sequence[str]  # Of train, eval and test, in that order.
    examples: Callable[[str], Iterator[ExportedExample]]  # Streams one split. Call it once each.

    @property
    def mask_reading(self) -> dict[str, Any]:
        """The options that say what the values of its masks mean."""
        names = {str(number): name for number, name in enumerate(self.classes)}
        return {"mask_values": "classes", "class_names": names, "ignore_label": IGNORE}

    def save(self, name: str, content: bytes | str) -> None:
        files.write(files.join(self.folder, name), content)

    @contextlib.contextmanager
    def table(self, name: str, headings: Iterable[str]) -> Iterator[Callable[..., None]]:
        """Yields a function that adds a row to a CSV file. Its plan's rule must be `guarded`."""
        with files.create(files.join(self.folder, name)) as file:

            def add(*cells: KeptValue) -> None:
                csv.writer(line := io.StringIO()).writerow(map(guarded, cells))
                file.write(line.getvalue().encode())

            add(*headings)
            yield add

    def free_heading(self, wanted: str) -> str:
        """One that no kept column has, in any spelling."""
        taken = {re.sub(r"[\W_]", "", each).casefold() for each in self.columns}
        while wanted.replace("_", "") in taken:
            wanted = f"own_{wanted}"
        return wanted


class ExportFormat(NamedTuple):
    """One format that datasets can be exported in.

    `write` fills the export's folder. It gives the options, by name, with which `convert` reads the
    same targets and splits back. The task, the order of the classes and the pixels are seen to.
    """

    write: Callable[[Export], Mapping[str, Any]]
    tasks: Collection[TaskName | None]
    holds_columns: bool = False  # Otherwise the kept columns get a table beside its files.


def guarded(cell: KeptValue) -> str:
    """A cell's text, such that a spreadsheet takes none for a formula."""
    if isinstance(cell, str):
        return as_cell(cell) if _NEEDS_GUARD.search(cell) else cell
    return "" if cell is None or math.isnan(cell) else str(cell)


class FileNames:
    """Makes names that are one plain part of a path, and that differ on any file system."""

    def __init__(self) -> None:
        self._db = open_database()
        self._db.execute("CREATE TABLE taken (key PRIMARY KEY, uses) WITHOUT ROWID")

    def close(self) -> None:
        self._db.close()

    def new(self, text: str) -> str:
        plain = "".join(map(_plain, unicodedata.normalize("NFC", text)))
        plain = plain.encode()[:_LONGEST_NAME].decode(errors="ignore").strip(".-") or "unnamed"
        if is_named_as_image(plain):  # Otherwise a.jpg.txt would seem to be about a.jpg.
            plain = "_".join(plain.rsplit(".", 1))
        name = f"_{plain}" if _RESERVED.match(plain) or files.is_junk(plain) else plain
        while (uses := self._use(name)) > 1:
            name = f"{name}-{uses}"
        return name

    def _use(self, name: str) -> int:
        key = [unicodedata.normalize("NFKC", name).casefold()]
        self._db.execute("INSERT OR IGNORE INTO taken VALUES (?, 0)", key)
        self._db.execute("UPDATE taken SET uses = uses + 1 WHERE key = ?", key)
        return int(self._db.execute("SELECT uses FROM taken WHERE key = ?", key).fetchone()[0])


def _plain(character: str) -> str:
    """Letters, marks and digits of any script stay."""
    return character if character in ".-" or unicodedata.category(character)[0] in "LMN" else "_"
