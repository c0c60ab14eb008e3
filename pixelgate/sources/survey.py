"""Lists a folder's files in a temporary SQLite file, so that memory does not grow with them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.core.threads import map_reads
from pixelgate.sources.pictures.image_files import is_image
from pixelgate.sources.text import as_bytes, as_name


class Entry(NamedTuple):
    key: int
    name: str
    size: int

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def base_name(self) -> str:
        return self.name.rpartition("/")[2]


class Survey:
    """Every file under `root` that is not junk, by its relative name. Nothing is decoded."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._db = sqlite3.connect("")  # An empty name is a private file, deleted on close.
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE file (name, folder, size, is_image, is_junk);
            CREATE INDEX by_folder ON file (folder);
            """
        )
        rows = map_reads(self._row, files.walk(root), lambda _: 0, lambda _: files.is_url(root))
        try:
            self._db.executemany("INSERT INTO file VALUES (?, ?, ?, ?, ?)", rows)
        except BaseException:
            self.close()
            raise

    def _row(self, file: files.FileInfo) -> tuple[bytes, bytes, int, bool, bool]:
        is_junk = files.is_junk(file.name)
        is_read = not is_junk and is_image(self.path(file.name), file.size)
        folder = file.name.rpartition("/")[0]
        return as_bytes(file.name), as_bytes(folder), file.size, is_read, is_junk

    def close(self) -> None:
        self._db.close()

    def __len__(self) -> int:
        """Junk counts too."""
        return int(self._db.execute("SELECT count(*) FROM file").fetchone()[0])

    def count_images(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM file WHERE is_image").fetchone()[0])

    def path(self, name: str) -> str:
        return files.join(self.root, name)

    def image_folders(self) -> list[str]:
        """The folders that directly hold an image. The root itself is ""."""
        query = "SELECT DISTINCT folder FROM file WHERE is_image"
        return [as_name(folder) for (folder,) in self._db.execute(query)]

    def images(self, folder: str | None = None) -> Iterator[Entry]:
        """All of them, or those that lie directly in a folder, in the order of the walk."""
        if folder is None:
            return self._entries("is_image")
        return self._entries("is_image AND folder = ?", as_bytes(folder))

    def others(self, *suffixes: str) -> Iterator[Entry]:
        """The files that are no images: all, or those with one of some suffixes in any case."""
        found = self._entries("NOT is_image AND NOT is_junk")
        return (each for each in found if not suffixes or each.name.lower().endswith(suffixes))

    def first_in_each_folder(self) -> Iterator[tuple[Entry, int]]:
        """The first image of each folder, with the number of images there."""
        rows = self._db.execute(
            "SELECT min(rowid), name, size, count(*) FROM file WHERE is_image"
            " GROUP BY folder ORDER BY 1"
        )
        return ((Entry(key, as_name(name), size), count) for key, name, size, count in rows)

    def has_image_named(self, word: str) -> bool:
        """Whether the word is in any image's own name, in any letter case."""
        own_name = "CAST(substr(name, length(folder) + 1) AS TEXT)"
        return any(self._entries(f"is_image AND instr(lower({own_name}), ?)", word))

    def _entries(self, condition: str, *values: bytes | str) -> Iterator[Entry]:
        query = f"SELECT rowid, name, size FROM file WHERE {condition} ORDER BY rowid"
        rows = self._db.execute(query, values)
        return (Entry(key, as_name(name), size) for key, name, size in rows)
