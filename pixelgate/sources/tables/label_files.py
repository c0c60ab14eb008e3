"""Collects labels from the CSV and JSON files of an image folder, as people save them."""

from __future__ import annotations

import collections
import posixpath
import re
from collections.abc import Collection, Iterable

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, merge_findings
from pixelgate.sources import splits
from pixelgate.sources.tables.matching import Image, ImageIndex, Matches, match
from pixelgate.sources.tables.reading import LabelTable, Unused, is_named_for_labels, read_table
from pixelgate.sources.tables.spelling import meaning, respell
from pixelgate.sources.text import tidy

__all__ = ["Image", "LabelFinder", "may_hold_labels"]

_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xls", ".xlsx", ".ods", ".parquet")
_SUFFIXES = (*_TABLE_SUFFIXES, ".json", ".txt")
_NEVER_LABELS = re.compile("submission|licen[cs]e|readme", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")


def may_hold_labels(name: str) -> bool:
    base = posixpath.basename(name)
    return (
        base.lower().endswith(_SUFFIXES)
        and not files.is_junk(name)
        and not _NEVER_LABELS.search(base)
    )


class LabelFinder:
    """Collects the labels that some files give to a set of images.

    `other_folders` hold the source's other images, and `classes` are the names already in use.
    """

    def __init__(
        self,
        images: Iterable[Image],
        label_column: str | None,
        encoding: str | None = None,
        other_folders: Iterable[str] = (),
        classes: Collection[str] = (),
    ) -> None:
        self.labels: dict[int, str] = {}
        self.used: list[str] = []
        self.warnings: list[Finding] = []
        self._images = ImageIndex(images, other_folders)
        self._label_column, self._encoding, self._classes = label_column, encoding, classes
        self._labelled_by: dict[int, LabelTable] = {}
        self._unused: list[Unused] = []

    def read(self, folder: str, *names: str) -> None:
        """Reads the most certain tables first, so that a side file cannot contradict them."""
        readings = [
            read_table(folder, name, self._images, self._label_column, self._encoding)
            for name in names
        ]
        self._unused += [each for each in readings if isinstance(each, Unused)]
        tables = [each for each in readings if isinstance(each, LabelTable)]
        for table in sorted(tables, key=lambda table: table.certainty, reverse=True):
            self._use(table)
        classes, merged = respell(set(self.labels.values()), self._classes)
        self.labels = {key: classes[label] for key, label in self.labels.items()}
        self.warnings += merge_findings(merged)
        self.warnings += _unused_tables(filter(self._is_notable, self._unused))

    def require_labels(self, folder: str) -> None:
        """Refuses tables that were surely meant to give labels, if none does."""
        meant = [
            each
            for each in self._unused
            if _is_table(each.name) and (self._label_column or not each.is_side_file)
        ]
        if meant and not self.used:
            raise DataError(
                f"{tidy(meant[0].name)!r} in {folder} gives none of the images a label, since it "
                f"{meant[0].reason}; it must be CSV or JSON Lines, with a column of their file "
                "names and a column of labels"
                + (f" headed {self._label_column!r}." if self._label_column else ".")
            )

    def _is_notable(self, unused: Unused) -> bool:
        """Whether someone might have expected labels from the file."""
        is_harmless = unused.is_side_file and bool(self.used)
        is_missed = is_named_for_labels(unused.name) and not (self.used or self._classes)
        return _is_table(unused.name) or is_missed or (unused.names_images and not is_harmless)

    def _use(self, table: LabelTable) -> None:
        lines: dict[str, int] = {}
        for row in table.table.rows:
            if cell := row.cell(table.file_column):
                lines.setdefault(cell, row.line)
        matches = match(self._images, table.name, lines)
        if reason := self._why_not_use(table, matches):
            self._unused.append(Unused(table.name, reason))
            return
        if table.fault:
            raise DataError(table.fault)
        if table.label_column is None:
            raise _unclear_label_column(table)
        for row in table.table.rows:
            image = matches.images.get(row.cell(table.file_column))
            if image and (label := row.cell(table.label_column)):
                self._label(image, label, table, row.line)
        self.used.append(table.name)
        self.warnings += table.warnings
        if missing := [cell for cell in lines if cell in matches.missing]:
            self.warnings.append(_missing_files(table.name, missing))

    def _why_not_use(self, table: LabelTable, matches: Matches) -> str | None:
        if not matches.images:
            return "names only files of other folders"
        if table.label_column is None and splits.mentioned_in(table.name) == "test":
            return "has no column that is headed as labels"
        agreements, rival = [], ""
        for row in table.table.rows:
            image = matches.images.get(row.cell(table.file_column))
            earlier = self._labelled_by.get(image.key) if image else None
            if image and earlier and earlier.certainty > table.certainty:
                label = "" if table.label_column is None else row.cell(table.label_column)
                agreements.append(meaning(label) == meaning(self.labels[image.key]))
                rival = earlier.name
        if sum(agreements) < len(agreements) / 2:
            return f"says something else of the images that {tidy(rival)} labels"
        return None

    def _label(self, image: Image, label: str, table: LabelTable, line: int) -> None:
        if _SURROGATE.search(label):
            raise DataError(
                f"{tidy(table.name)} line {line} has the label {label!r}, which holds half of a "
                "Unicode character (a lone surrogate); mend that label."
            )
        earlier = self.labels.setdefault(image.key, label)
        giver = self._labelled_by.setdefault(image.key, table)
        if earlier != label and meaning(earlier) != meaning(label):
            raise DataError(
                f"{tidy(table.name)} line {line} labels {image.name!r} {label!r}, but it is "
                f"already {earlier!r} in {tidy(giver.name)}; give each image one label."
            )


def _is_table(name: str) -> bool:
    return name.lower().endswith(_TABLE_SUFFIXES)


def _unclear_label_column(table: LabelTable) -> DataError:
    header = table.table.header
    return DataError(
        f"{tidy(table.name)} does not make clear which column holds the labels"
        + (f" (it has {listed(filter(None, header), 12)})" if header else ", and has no header")
        + "; head that column 'label', or name it with --label-column."
    )


def _missing_files(name: str, missing: Collection[str]) -> Finding:
    return Finding(
        Code.MISSING_FILES,
        f"{len(missing):,} rows name no image that is there, such as {listed(missing, 3)}.",
        "add the files or remove the rows.",
        len(missing),
        tidy(name),
    )


def _unused_tables(unused: Iterable[Unused]) -> list[Finding]:
    """One warning for each reason, since a source may have a side file for every image."""
    by_reason = collections.defaultdict(list)
    for each in unused:
        by_reason[each.reason].append(tidy(each.name))
    return [
        Finding(
            Code.UNUSED_TABLE,
            f"No labels were taken from {listed(names, 3)}, since "
            f"{'it' if len(names) == 1 else 'each'} {reason}.",
            "if it holds labels, head their column 'label' or name it with --label-column, and "
            "give each image's path.",
            len(names),
            names[0],
        )
        for reason, names in by_reason.items()
    ]
