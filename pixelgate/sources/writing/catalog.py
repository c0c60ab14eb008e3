"""Lists a dataset's examples in a database, so that memory does not grow with its size."""

from __future__ import annotations

import functools
import hashlib
import json
import marshal
import operator
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from pixelgate.schemas.writer import PayloadType
from pixelgate.sources import splits
from pixelgate.sources.database import open_database
from pixelgate.sources.example import Example, Target
from pixelgate.sources.pictures.value_ranges import Depth
from pixelgate.sources.targets.annotation import Annotation, Placed
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.labels import Label
from pixelgate.sources.text import as_bytes, as_name
from pixelgate.sources.writing.fingerprints import Fingerprint

CatalogRow = tuple[Any, ...]


class PayloadLocation(NamedTuple):
    """Where a verified payload waits: in the user's own file, or in a spool."""

    path: str
    offset: int
    size: int
    type: PayloadType | None  # None for a whole record that is copied as it is.
    checksum: int | None = None  # The CRC-32C of a user's file, which may change while it waits.
    verified: bytes = b""  # What a later conversion must know of it.

    def packed(self) -> bytes:
        """The location as bytes. Pickle would look up two classes for every image."""
        return marshal.dumps((*self[:3], self.type and tuple(self.type), *self[4:]))

    @classmethod
    def unpacked(cls, content: bytes) -> PayloadLocation:
        path, offset, size, kind, checksum, verified = marshal.loads(content)
        return cls(path, offset, size, kind and _payload_type(kind), checksum, verified)


# Equal types are then one object, which a task's pickle holds once.
_payload_type = functools.lru_cache(maxsize=4096)(PayloadType._make)


class Item(NamedTuple):
    """The verdict on one example: it is stored, or has a problem."""

    example: Example[PayloadLocation | None]
    digest: bytes | None = None
    problem: str | None = None
    is_reused: bool = False
    fingerprint: Fingerprint | None = None
    depth: Depth | None = None
    loses_frames: bool = False

    def row(self) -> CatalogRow:
        """The row for `Catalog.add`. Plain values travel far quicker than objects do."""
        example, stored = self.example, self.example.picture
        height, width, _ = stored.type.shape if stored and stored.type else (0, 0, 0)
        group = None if example.group is None else as_bytes(example.group)
        kept = pickle.dumps(example.kept) if example.kept else None
        mask_bytes = example.target.annotation.nbytes if isinstance(example.target, Placed) else 0
        thumbnail, pixels = self.fingerprint or (None, None)
        is_train_only = example.split == splits.TRAIN_ONLY
        holdout_key = self.digest if group is None else hashlib.sha256(group).digest()
        label, annotation = _label_and_annotation(example.target)
        return (
            self.problem, "train" if is_train_only else example.split, label, is_train_only,
            group, holdout_key, splits.rank(example.name), self.digest, height, width,
            (stored.size if stored else 0) + mask_bytes, thumbnail and sum(thumbnail), pixels,
            self.is_reused, self.loses_frames, self.depth and pickle.dumps(self.depth),
            as_bytes(example.name), thumbnail, stored and stored.packed(), kept, annotation,
        )  # fmt: skip


class Columns(NamedTuple):
    names: list[str]
    stored: list[PayloadLocation]
    targets: list[Target | None]
    kept: list[Mapping[str, KeptValue] | None]


def columns(rows: Sequence[CatalogRow]) -> Columns:
    """Unpacks some of the rows that `Catalog.in_order` gave."""
    _, names, stored, labels, annotations, kept = zip(*rows, strict=True)
    return Columns(
        list(map(as_name, names)),
        list(map(PayloadLocation.unpacked, stored)),
        list(map(_as_target, labels, annotations)),
        [each and pickle.loads(each) for each in kept],
    )


size_of_row = operator.itemgetter(0)


class Catalog:
    """Every item found. Names are kept as bytes, since a file's name need not be Unicode.

    An item's `holdout_key` is the hash of its group, or else of its image. One that
    `is_train_only` has the split "train". `holding_out` and `leakage` query `db` themselves.
    """

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self.db = database or open_database()
        self.db.executescript(
            """
            CREATE TABLE item (
                problem, split, label, is_train_only, grouping, holdout_key, rank, digest, height,
                width, size, brightness, pixels, is_reused, loses_frames, depth, name, thumbnail,
                stored, kept, annotation  -- What may be long comes last, where scans pass it by.
            );
            CREATE TABLE change (old PRIMARY KEY, new, reason);
            CREATE TABLE verified (row);
            CREATE TABLE decoded (digest PRIMARY KEY, pixels) WITHOUT ROWID;
            CREATE VIEW sound AS SELECT rowid AS id, * FROM item WHERE problem ISNULL;
            """
        )

    def close(self) -> None:
        self.db.close()

    def add(self, rows: Iterable[CatalogRow]) -> None:
        self.db.executemany(f"INSERT INTO item VALUES ({', '.join('?' * 21)})", rows)

    def sort_by_name(self) -> None:
        """Puts items that came in no order into the one in which a folder of them is walked."""
        self.db.create_function("path_order", 1, lambda name: name.replace(b"/", b"\0"))
        self.db.executescript(
            """
            CREATE TABLE unsorted AS SELECT * FROM item;
            DELETE FROM item;
            INSERT INTO item SELECT * FROM unsorted
                ORDER BY path_order(name), digest, label, problem;
            DROP TABLE unsorted;
            """
        )

    def labels(self) -> Iterator[tuple[Label, int]]:
        """Each label, and how many sound images have it."""
        query = "SELECT label, count(*) FROM sound WHERE label NOTNULL GROUP BY label"
        return ((_as_label(label), count) for label, count in self.db.execute(query))

    def relabel(self, change: Callable[[Label], Label | None]) -> None:
        """Where `change` raises ValueError, the label's images are rejected for that reason."""
        for (old,) in self.db.execute("SELECT DISTINCT label FROM item WHERE label NOTNULL"):
            try:
                new, reason = change(_as_label(old)), None
            except ValueError as error:
                new, reason = None, f"The image {error}."
            if new != _as_label(old):
                row = old, None if new is None else _as_column(new), reason
                self.db.execute("INSERT INTO change VALUES (?, ?, ?)", row)
        self.db.executescript(
            """
            UPDATE item SET (label, problem) = (
                SELECT new, coalesce(problem, reason) FROM change WHERE old = label
            ) WHERE label IN (SELECT old FROM change);
            DELETE FROM change;
            """
        )

    def labelled_names(self) -> Iterator[tuple[int, str, str, Label | None, bool]]:
        """Each item's key, name, split and label, and whether it is sound."""
        query = "SELECT rowid, name, split, label, problem ISNULL FROM item"
        for key, name, split, label, is_sound in self.db.execute(query):
            yield key, as_name(name), split, label and _as_label(label), bool(is_sound)

    def correct(self, labels: Iterable[tuple[int, Label | None]]) -> None:
        """Gives the item of each key its new label, or removes it if that is None."""
        for key, label in labels:
            if label is None:
                self.db.execute("DELETE FROM item WHERE rowid = ?", [key])
            else:
                self.db.execute(
                    "UPDATE item SET label = ? WHERE rowid = ?", [_as_column(label), key]
                )

    def annotations(self) -> Iterator[tuple[str, Any]]:
        """The name and annotation of each sound image that has one."""
        query = "SELECT name, annotation FROM sound WHERE annotation NOTNULL"
        return ((as_name(name), pickle.loads(each)) for name, each in self.db.execute(query))

    def kept_rows(self) -> Iterator[Mapping[str, KeptValue]]:
        query = "SELECT kept FROM sound WHERE (SELECT count(kept) FROM item)"
        return (pickle.loads(row) if row else {} for (row,) in self.db.execute(query))

    def targets_by_split(self) -> dict[str, int]:
        """How many sound images of each split have a target."""
        query = "SELECT split, count(label) + count(annotation) FROM sound GROUP BY split"
        return dict(self.db.execute(query))

    def reject_unlabelled(self, problem: str, is_train_only: bool = False) -> None:
        query = """UPDATE item SET problem = ?
            WHERE coalesce(problem, label, annotation) ISNULL AND is_train_only = ?"""
        self.db.execute(query, [problem, is_train_only])

    def reject(self, problems: Mapping[str, str]) -> None:
        """Rejects the sound images of these names, each for its reason."""
        by_name = {as_bytes(name): problem for name, problem in problems.items()}
        self.db.create_function("problem_of", 1, by_name.get)
        self.db.execute("UPDATE item SET problem = problem_of(name) WHERE problem ISNULL")

    def remove_split(self, split: str) -> int:
        return self.db.execute("DELETE FROM item WHERE split = ?", [split]).rowcount

    def rename_splits(self, names: dict[str, str]) -> None:
        self.db.executemany("UPDATE item SET split = ?2 WHERE split = ?1", names.items())

    def splits(self) -> list[str]:
        """Those that hold a sound image, in the order train, eval, test."""
        query = "SELECT DISTINCT split FROM sound ORDER BY split != 'train', split"
        return [split for (split,) in self.db.execute(query)]

    def sound(self, condition: str = "TRUE") -> int:
        """The number of sound images, or of those that meet a condition in SQL."""
        return int(self.db.execute(f"SELECT count(*) FROM sound WHERE {condition}").fetchone()[0])

    def rejected(self) -> list[tuple[str, str]]:
        query = "SELECT name, problem FROM item WHERE problem NOTNULL ORDER BY name, rowid"
        return [(as_name(name), problem) for name, problem in self.db.execute(query)]

    def targets(self, are_sound: bool) -> Iterator[tuple[str, Target | None, int]]:
        """Each split and target of the sound or of the rejected images, and how many have it."""
        query = """SELECT split, label, annotation, count(*) FROM item WHERE (problem ISNULL) = ?
            GROUP BY split, label, annotation"""
        for split, label, annotation, count in self.db.execute(query, [are_sound]):
            yield split, _as_target(label, annotation), count

    def sizes_in_order(self, split: str) -> Iterator[int]:
        """The bytes of each example's image and mask."""
        query = f"SELECT size FROM sound WHERE split = ? ORDER BY {_order(split)}"
        return (size for (size,) in self.db.execute(query, [split]))

    def in_order(self, split: str) -> sqlite3.Cursor:
        query = f"""SELECT size, name, stored, label, annotation, kept FROM sound WHERE split = ?
            ORDER BY {_order(split)}"""
        return self.db.execute(query, [split])

    def add_verified(self, rows: Iterable[bytes]) -> None:
        self.db.executemany("INSERT INTO verified VALUES (?)", zip(rows))

    def sorted_verified(self) -> Iterable[tuple[bytes, bytes | None]]:
        """Each row, which starts with a digest, and any hash that the search for copies made."""
        return self.db.execute(
            """SELECT row, pixels FROM verified LEFT JOIN decoded ON digest = substr(row, 1, 16)
            ORDER BY row"""
        )

    def depths(self) -> list[tuple[str, Depth]]:
        """The name and the values of each sound image of more than 8 bits."""
        query = "SELECT name, depth FROM sound WHERE depth NOTNULL"
        return [(as_name(name), pickle.loads(each)) for name, each in self.db.execute(query)]

    def animations(self) -> list[str]:
        query = "SELECT name FROM sound WHERE loses_frames"
        return [as_name(name) for (name,) in self.db.execute(query)]


def _order(split: str) -> str:
    """A split's SQL order: mixed for train, and else by size, so that equal shapes batch."""
    return "rank, id" if split == "train" else "height, width, id"


def _label_and_annotation(target: Target | None) -> tuple[str | bytes | None, bytes | None]:
    if target is None:
        return None, None
    if isinstance(target, Annotation | Placed):
        return None, pickle.dumps(target)
    return _as_column(target), None


def _as_target(label: str | bytes | None, annotation: bytes | None) -> Target | None:
    if annotation:
        return cast(Target, pickle.loads(annotation))
    return None if label is None else _as_label(label)


def _as_column(label: Label) -> str | bytes:
    """A label for the database. A list is bytes, so that it cannot be taken for a name."""
    return label if isinstance(label, str) else json.dumps(label).encode()


def _as_label(column: str | bytes) -> Label:
    return column if isinstance(column, str) else tuple(json.loads(column))
