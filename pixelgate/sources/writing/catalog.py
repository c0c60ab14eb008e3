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
from pixelgate.sources.example import Example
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
    """The verdict on one example. With neither `stored` nor `problem`, it is skipped."""

    name: str
    stored: Stored | None = None
    digest: bytes | None = None
    problem: str | None = None
    target: str | None = None
    split: str | None = None


class Catalog:
    """Every item found. Names are kept as bytes, since a file's name need not be Unicode."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # An empty name is a private file, deleted on close.
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE item (
                name, folder, stored, digest, problem, target, split, rank, height, width, low, high
            );
            CREATE INDEX by_folder ON item (folder);
            CREATE VIEW sound AS SELECT rowid AS id, * FROM item WHERE stored NOTNULL;
            """
        )

    def close(self) -> None:
        self._db.close()

    def add(self, items: Iterable[Item]) -> None:
        self._db.executemany(f"INSERT INTO item VALUES ({', '.join('?' * 12)})", map(_row, items))

    def sort_by_name(self) -> None:
        """Puts items that came in no order into the one in which a folder of them is walked."""
        self._db.create_function("path_order", 1, lambda name: name.replace(b"/", b"\0"))
        self._db.executescript(
            """
            CREATE TABLE unsorted AS SELECT * FROM item;
            DELETE FROM item;
            INSERT INTO item SELECT * FROM unsorted
                ORDER BY path_order(name), digest, target, problem;
            DROP TABLE unsorted;
            """
        )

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

    def place(self, folder: str, split: str | None, target: str | None) -> None:
        query = "UPDATE item SET split = ?, target = ? WHERE folder = ?"
        self._db.execute(query, [split, target, as_bytes(folder)])

    def skip(self, folder: str) -> int:
        query = (
            "UPDATE item SET stored = NULL, problem = NULL WHERE folder = ? AND (stored "
            "NOTNULL OR problem NOTNULL)"
        )
        return self._db.execute(query, [as_bytes(folder)]).rowcount

    def set_target(self, key: int, target: str) -> None:
        self._db.execute("UPDATE item SET target = ? WHERE rowid = ?", [target, key])

    def reject(self, key: int, problem: str) -> None:
        query = "UPDATE item SET stored = NULL, problem = coalesce(problem, ?) WHERE rowid = ?"
        self._db.execute(query, [problem, key])

    def reject_unlabelled(self, split: str, problem: str) -> None:
        query = (
            "UPDATE item SET stored = NULL, problem = coalesce(problem, ?) "
            "WHERE split = ? AND target ISNULL"
        )
        self._db.execute(query, [problem, split])

    def skip_split(self, split: str) -> int:
        query = "UPDATE item SET stored = NULL, problem = NULL WHERE split = ?"
        return self._db.execute(query, [split]).rowcount

    def rename_splits(self, names: dict[str, str]) -> None:
        self._db.executemany("UPDATE item SET split = ?2 WHERE split = ?1", names.items())

    def hold_out(self, fraction: float) -> None:
        """Moves the training images with the lowest digests to eval.

        Only an image's content counts. So identical files share a split, and a new file moves no
        other, except to give a class an image in both splits.
        """
        # Digests compare as bytes, so their first eight are an even draw from 0 to 2**64.
        threshold = min(int(fraction * 2**64), 2**64 - 1).to_bytes(8, "big")
        self._db.execute(
            "UPDATE item SET split = 'eval' WHERE split = 'train' AND digest < ?", [threshold]
        )
        if 0 < fraction < 1:
            self._give_each_class_an_image("train", nearest_digest="max", fewest_images=1)
            # Eval may not take the only image of a class.
            self._give_each_class_an_image("eval", nearest_digest="min", fewest_images=2)

    def _give_each_class_an_image(
        self, split: str, nearest_digest: str, fewest_images: int
    ) -> None:
        """A class with none in `split` gets the image that came nearest to falling there."""
        self._db.execute(
            f"""
            UPDATE item SET split = :split WHERE split != 'test' AND digest IN (
                SELECT {nearest_digest}(digest) FROM sound WHERE split != 'test' GROUP BY target
                HAVING sum(split = :split) = 0 AND count(DISTINCT digest) >= :fewest_images
            )
            """,
            {"split": split, "fewest_images": fewest_images},
        )

    def counts(self) -> dict[str, collections.Counter[str | None]]:
        """By split, in the order train, eval, test, and then by class."""
        counts: dict[str, Any] = collections.defaultdict(collections.Counter)
        query = (
            "SELECT split, target, count(*) FROM sound GROUP BY split, target "
            "ORDER BY split != 'train', split, target"
        )
        for split, target, count in self._db.execute(query):
            counts[split][target] = count
        return dict(counts)

    def classes(self) -> set[str]:
        """The targets of the sound images that lie in a split."""
        query = "SELECT DISTINCT target FROM sound WHERE split NOTNULL AND target != ''"
        return {target for (target,) in self._db.execute(query)}

    def sound(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM sound").fetchone()[0])

    def skipped(self) -> int:
        return sum(1 for _ in self.skipped_names())

    def skipped_names(self) -> Iterator[str]:
        query = "SELECT name FROM item WHERE stored ISNULL AND problem ISNULL ORDER BY rowid"
        return (as_name(name) for (name,) in self._db.execute(query))

    def rejected(self) -> list[tuple[str, str]]:
        query = "SELECT name, problem FROM item WHERE problem NOTNULL ORDER BY name, rowid"
        return [(as_name(name), problem) for name, problem in self._db.execute(query)]

    def in_order(self, split: str) -> Iterator[Example[Stored]]:
        """Training images come mixed. Others come by size, so that equal shapes batch together."""
        order = "rank" if split == "train" else "height, width"
        query = f"SELECT name, stored, target FROM sound WHERE split = ? ORDER BY {order}, id"
        for name, stored, target in self._db.execute(query, [split]):
            yield Example(as_name(name), pickle.loads(stored), split, target)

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
                "target",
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
        stored and pickle.dumps(stored), item.digest, item.problem, item.target, item.split,
        splits.rank(item.name), height, width, low, high,
    )  # fmt: skip
