"""Plans a dataset in a temporary SQLite file, so that memory does not grow with its size."""

from __future__ import annotations

import collections
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources import splits
from pixelgate.sources.pictures import value_ranges
from pixelgate.sources.text import as_bytes, as_name


class Stored(NamedTuple):
    """Where a verified payload waits: in the user's own file, or in a spool."""

    path: str
    offset: int
    size: int
    type: PayloadType | None  # None for a whole record that is copied as it is.
    checksum: int | None = None  # The CRC-32C of a user's file, which may change while it waits.


class Item(NamedTuple):
    """One file of a folder, or one record. With neither `stored` nor `problem`, it is skipped."""

    name: str
    stored: Stored | None = None
    digest: bytes | None = None
    problem: str | None = None
    label: str | None = None
    split: str | None = None


class Catalog:
    """Every item found. Names are kept as bytes, since a file's name need not be Unicode."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # An empty name is a private file, deleted on close.
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE item (
                name, folder, stored, digest, problem, label, split, rank, height, width, low, high
            );
            CREATE INDEX by_folder ON item (folder);
            CREATE VIEW sound AS SELECT rowid AS id, * FROM item WHERE stored NOTNULL;
            """
        )

    def close(self) -> None:
        self._db.close()

    def add(self, items: Iterable[Item]) -> None:
        self._db.executemany(f"INSERT INTO item VALUES ({', '.join('?' * 12)})", map(_row, items))

    def image_folders(self) -> list[str]:
        """The folders that directly hold a sound image."""
        return [
            as_name(folder) for (folder,) in self._db.execute("SELECT DISTINCT folder FROM sound")
        ]

    def images_in(self, folder: str) -> Iterator[tuple[int, str]]:
        """The id and name of each image in a folder, broken ones too."""
        query = (
            "SELECT rowid, name FROM item WHERE folder = ? AND (stored NOTNULL OR problem NOTNULL)"
        )
        return ((key, as_name(name)) for key, name in self._db.execute(query, [as_bytes(folder)]))

    def place(self, folder: str, split: str | None, label: str | None) -> None:
        query = "UPDATE item SET split = ?, label = ? WHERE folder = ?"
        self._db.execute(query, [split, label, as_bytes(folder)])

    def skip(self, folder: str) -> int:
        query = (
            "UPDATE item SET stored = NULL, problem = NULL WHERE folder = ? AND (stored "
            "NOTNULL OR problem NOTNULL)"
        )
        return self._db.execute(query, [as_bytes(folder)]).rowcount

    def label(self, key: int, label: str) -> None:
        self._db.execute("UPDATE item SET label = ? WHERE rowid = ?", [label, key])

    def reject(self, key: int, problem: str) -> None:
        query = "UPDATE item SET stored = NULL, problem = coalesce(problem, ?) WHERE rowid = ?"
        self._db.execute(query, [problem, key])

    def rename_splits(self, names: dict[str, str]) -> None:
        self._db.executemany("UPDATE item SET split = ?2 WHERE split = ?1", names.items())

    def hold_out(self, fraction: float) -> None:
        """Moves a share of the training images to eval, by their content alone.

        So identical files stay together, and a new file moves no other, except to put a class on
        both sides.
        """
        threshold = min(int(fraction * 2**64), 2**64 - 1).to_bytes(8, "big")
        self._db.execute(
            "UPDATE item SET split = 'eval' WHERE split = 'train' AND digest < ?", [threshold]
        )
        if not 0 < fraction < 1:
            return
        for side, choice, fewest in [("train", "max", 1), ("eval", "min", 2)]:
            self._db.execute(
                f"""
                UPDATE item SET split = :side WHERE split != 'test' AND digest IN (
                    SELECT {choice}(digest) FROM sound WHERE split != 'test' GROUP BY label
                    HAVING sum(split = :side) = 0 AND count(DISTINCT digest) >= :fewest
                )
                """,
                {"side": side, "fewest": fewest},
            )

    def counts(self) -> dict[str, collections.Counter[str | None]]:
        """By split, in the order train, eval, test, and then by class."""
        counts: dict[str, Any] = collections.defaultdict(collections.Counter)
        query = (
            "SELECT split, label, count(*) FROM sound GROUP BY 1, 2 ORDER BY split != 'train', 1, 2"
        )
        for split, label, count in self._db.execute(query):
            counts[split][label] = count
        return dict(counts)

    def skipped(self) -> int:
        return int(
            self._db.execute(
                "SELECT count(*) FROM item WHERE stored ISNULL AND problem ISNULL"
            ).fetchone()[0]
        )

    def rejected(self) -> list[tuple[str, str]]:
        query = "SELECT name, problem FROM item WHERE problem NOTNULL ORDER BY name"
        return [(as_name(name), problem) for name, problem in self._db.execute(query)]

    def in_order(self, split: str) -> Iterator[Item]:
        """Training images come mixed. Others come by size, so that equal shapes batch together."""
        order = "rank" if split == "train" else "height, width"
        query = f"SELECT name, stored, label FROM sound WHERE split = ? ORDER BY {order}, id"
        for name, stored, label in self._db.execute(query, [split]):
            yield Item(as_name(name), pickle.loads(stored), label=label)

    def unscaled(self) -> Iterator[tuple[str, ValueRange]]:
        """The name and extremes of each image that waits for the dataset's value range."""
        query = "SELECT name, low, high FROM sound WHERE low NOTNULL"
        return ((as_name(name), (low, high)) for name, low, high in self._db.execute(query))

    def duplicates(self) -> Iterator[Finding]:
        for column, code, where, fix in [
            (
                "split",
                Code.DUPLICATE_ACROSS_SPLITS,
                "in two splits",
                "keep one copy; the other inflates the score.",
            ),
            (
                "label",
                Code.DUPLICATE_ACROSS_LABELS,
                "under two labels",
                "keep the copy with the right label.",
            ),
        ]:
            count, digest = self._db.execute(
                f"""SELECT count(*), min(digest) FROM (
                    SELECT digest FROM sound GROUP BY digest HAVING count(DISTINCT {column}) > 1)"""
            ).fetchone()
            if count:
                query = f"SELECT min(name) FROM sound WHERE digest = ? GROUP BY {column} LIMIT 2"
                first, second = (as_name(name) for (name,) in self._db.execute(query, [digest]))
                message = (
                    f"Identical images lie {where} ({count:,} in all), such as {first!r} "
                    f"and {second!r}."
                )
                yield Finding(code, message, fix, count)


def _row(item: Item) -> tuple[Any, ...]:
    stored = item.stored
    height, width, _ = stored.type.shape if stored and stored.type else (0, 0, 0)
    low, high = value_ranges.extremes_if_unscaled(stored.type if stored else None) or (None, None)
    return (
        as_bytes(item.name), as_bytes(item.name.rpartition("/")[0]),
        stored and pickle.dumps(stored), item.digest, item.problem, item.label, item.split,
        splits.rank(item.name), height, width, low, high,
    )  # fmt: skip
