"""A corrections file that is changed decision by decision, and keeps whatever else it holds."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pixelgate.core import files
from pixelgate.core.errors import require
from pixelgate.sources import splits
from pixelgate.sources.corrections import cells
from pixelgate.sources.corrections.sheet import loose, read_corrections
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.corrections import ACTION, COLUMNS, FILE, LABEL, SPLIT
from pixelgate.sources.tables.header import headed


class ImageReference(NamedTuple):
    """How a row names an image. The split is given only where images share the name."""

    name: str
    split: str | None = None


class Decision(NamedTuple):
    action: str
    label: str = ""  # As `label_text` gives it.


class CorrectionsFile:
    """It is read again whenever something else has changed it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._header: list[str] = list(COLUMNS)
        # A row that repeats another is kept under its line.
        self._rows: dict[ImageReference | int, list[str]] = {}
        self._decisions: dict[ImageReference, Decision] = {}
        self._state: files.FileInfo | None = None
        self.refresh()

    def refresh(self) -> None:
        state = files.info(self.path) if files.is_file(self.path) else None
        if state == self._state:
            return
        sheet = read_corrections(self.path, ConvertOptions()) if state and state.size else None
        self._header = list(sheet.table.header if sheet else COLUMNS)
        self._rows, self._decisions, self._state = {}, {}, state
        for request, row in zip(sheet.requests, sheet.table.rows, strict=True) if sheet else ():
            place = ImageReference(loose(cells.readings(request.file)[0]), request.split)
            self._rows[request.line if place in self._rows else place] = list(row.cells)
            if request.action:
                label = cells.readings(request.label)[0]
                self._decisions.setdefault(place, Decision(request.action, label))

    def get(self, place: ImageReference, split: str | None) -> Decision | None:
        """An image's decision. A person's row may state its `split`, although it need not."""
        return self._decisions.get(self._key(place, split))

    def decisions(self) -> dict[ImageReference, Decision]:
        return dict(self._decisions)

    def update(self, changes: Iterable[tuple[ImageReference, str | None, Decision | None]]) -> None:
        """Saves all of the changes or none. None takes a decision back."""
        self.refresh()
        self._state = files.FileInfo("", -1, 0)  # After a failure, it is read again.
        for place, split, decision in changes:
            key = self._key(place, split)
            self._decisions.pop(key, None)
            row = self._rows.setdefault(key, [])
            self._set(row, {FILE: place.name, **({SPLIT: key.split} if key.split else {})})
            self._set(row, dict(zip((ACTION, LABEL), decision or ("", ""), strict=True)))
            if decision:
                self._decisions[key] = decision
            elif sum(map(bool, row)) == 1 + bool(key.split):  # It has no note that would be lost.
                del self._rows[key]
        width, text = len(self._header), io.StringIO()
        rows = (row + [""] * (width - len(row)) for row in self._rows.values())
        csv.writer(text).writerows([self._header, *rows])
        files.write(self.path, cells.as_file(text.getvalue()))
        self._state = files.info(self.path)

    def _key(self, place: ImageReference, split: str | None) -> ImageReference:
        stated = ImageReference(loose(place.name), split)
        return stated if stated in self._rows else stated._replace(split=place.split)

    def _set(self, row: list[str], texts: Mapping[str, str]) -> None:
        for heading, text in texts.items():
            if (column := headed(self._header, [heading])) is None:
                column, self._header = len(self._header), [*self._header, heading]
            row += [""] * (column + 1 - len(row))
            row[column] = cells.as_cell(text)


def require_csv(path: str) -> None:
    require(
        path.lower().endswith(".csv") and not files.is_folder(path),
        f"Decisions are saved as CSV, so {path} cannot take them; give --corrections a file that "
        "ends in .csv. The dataset's corrections are carried over to it.",
    )


def applied(entries: Sequence[Mapping[str, Any]]) -> dict[ImageReference, Decision]:
    """The corrections that a dataset's manifest lists."""
    return {
        ImageReference(loose(each[FILE]), splits.named_by(each.get(SPLIT, ""))): Decision(
            each[ACTION], cells.label_text(each[LABEL] or "")
        )
        for each in entries
    }
