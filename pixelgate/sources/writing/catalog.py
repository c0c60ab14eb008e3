"""Plans a dataset in a temporary SQLite file, so that memory does not grow with its size."""

from __future__ import annotations

import functools
import hashlib
import json
import marshal
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources import splits
from pixelgate.sources.example import Example, Target
from pixelgate.sources.pictures.extras import Extras
from pixelgate.sources.targets.annotation import Annotation, Placed
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.labels import Label
from pixelgate.sources.text import as_bytes, as_name
from pixelgate.sources.writing.fingerprints import Fingerprint

# A group that had images in both splits is new as a group, and is drawn again.
_LOTS_THAT_WERE = "SELECT lot FROM known GROUP BY lot HAVING min(was) = '{0}' AND max(was) = '{0}'"
_LIST = "(SELECT value FROM json_each(?))"
_MEMBER = "lot, label, height * width, name"


class Stored(NamedTuple):
    """Where a verified payload waits: in the user's own file, or in a spool."""

    path: str
    offset: int
    size: int
    type: PayloadType | None  # None for a whole record that is copied as it is.
    checksum: int | None = None  # The CRC-32C of a user's file, which may change while it waits.
    verified: bytes = b""  # What a later conversion must know of it.

    def packed(self) -> bytes:
        """For this process alone. Pickle would look up two classes for every image."""
        return marshal.dumps((*self[:3], self.type and tuple(self.type), *self[4:]))

    @classmethod
    def unpacked(cls, content: bytes) -> Stored:
        path, offset, size, kind, checksum, verified = marshal.loads(content)
        return cls(path, offset, size, kind and _payload_type(kind), checksum, verified)


# Equal types are then one object, which a task's pickle holds once.
_payload_type = functools.lru_cache(maxsize=4096)(PayloadType._make)


class Item(NamedTuple):
    """The verdict on one example: it is stored, or has a problem."""

    example: Example[Stored | None]
    digest: bytes | None = None
    problem: str | None = None
    is_reused: bool = False
    fingerprint: Fingerprint | None = None
    extras: Extras | None = None


class Member(NamedTuple):
    """A training image that has copies."""

    lot: bytes
    label: str | bytes | None
    area: int
    name: bytes


class Catalog:
    """Every item found. Names are kept as bytes, since a file's name need not be Unicode.

    An item's `lot` is the hash of its group, or else of its image, and decides if it is held out.
    Its `content` is equal for identical pixels.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # An empty name is a private file, deleted on close.
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE item (
                name, stored, digest, problem, label, annotation, kept, split, grouping, lot, rank,
                height, width, extras, size, thumbnail, brightness, pixels
            );
            CREATE TABLE change (old PRIMARY KEY, new, reason);
            CREATE TABLE earlier (key PRIMARY KEY, split) WITHOUT ROWID;
            CREATE TABLE verified (row);
            CREATE TABLE decoded (digest PRIMARY KEY, pixels) WITHOUT ROWID;
            CREATE VIEW sound AS SELECT rowid AS id, * FROM item WHERE problem ISNULL;
            CREATE VIEW seen AS
                SELECT sound.*, coalesce(sound.pixels, decoded.pixels, digest) AS content
                FROM sound LEFT JOIN decoded USING (digest);
            CREATE VIEW known AS SELECT * FROM (
                SELECT *, coalesce(
                    (SELECT split FROM earlier WHERE key = digest),
                    (SELECT split FROM earlier WHERE key = rank)
                ) AS was FROM sound
            ) WHERE EXISTS (SELECT * FROM earlier) AND was NOTNULL;
            """
        )

    def close(self) -> None:
        self._db.close()

    def add(self, items: Iterable[Item]) -> None:
        self._db.executemany(f"INSERT INTO item VALUES ({', '.join('?' * 18)})", map(_row, items))

    def sort_by_name(self) -> None:
        """Puts items that came in no order into the one in which a folder of them is walked."""
        self._db.create_function("path_order", 1, lambda name: name.replace(b"/", b"\0"))
        self._db.executescript(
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
        return ((_as_label(label), count) for label, count in self._db.execute(query))

    def relabel(self, change: Callable[[Label], Label | None]) -> None:
        """Where `change` raises ValueError, the label's images are rejected for that reason."""
        for (old,) in self._db.execute("SELECT DISTINCT label FROM item WHERE label NOTNULL"):
            try:
                new, reason = change(_as_label(old)), None
            except ValueError as error:
                new, reason = None, f"The image {error}."
            if new != _as_label(old):
                row = old, None if new is None else _as_column(new), reason
                self._db.execute("INSERT INTO change VALUES (?, ?, ?)", row)
        self._db.executescript(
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
        for key, name, split, label, is_sound in self._db.execute(query):
            yield key, as_name(name), split, label and _as_label(label), bool(is_sound)

    def correct(self, labels: Iterable[tuple[int, Label | None]]) -> None:
        """Gives the item of each key its new label, or removes it if that is None."""
        for key, label in labels:
            if label is None:
                self._db.execute("DELETE FROM item WHERE rowid = ?", [key])
            else:
                self._db.execute(
                    "UPDATE item SET label = ? WHERE rowid = ?", [_as_column(label), key]
                )

    def annotations(self) -> Iterator[tuple[str, Any]]:
        """The name and annotation of each sound image that has one."""
        query = "SELECT name, annotation FROM sound WHERE annotation NOTNULL"
        return ((as_name(name), pickle.loads(each)) for name, each in self._db.execute(query))

    def kept_rows(self) -> Iterator[Mapping[str, KeptValue]]:
        query = "SELECT kept FROM sound WHERE (SELECT count(kept) FROM item)"
        return (pickle.loads(row) if row else {} for (row,) in self._db.execute(query))

    def targets_by_split(self) -> dict[str, int]:
        """How many sound images of each split have a target."""
        query = "SELECT split, count(label) + count(annotation) FROM sound GROUP BY split"
        return dict(self._db.execute(query))

    def reject_unlabelled(self, problem: str) -> None:
        query = "UPDATE item SET problem = ? WHERE coalesce(problem, label, annotation) ISNULL"
        self._db.execute(query, [problem])

    def reject(self, problems: Mapping[str, str]) -> None:
        """Rejects the sound images of these names, each for its reason."""
        by_name = {as_bytes(name): problem for name, problem in problems.items()}
        self._db.create_function("problem_of", 1, by_name.get)
        self._db.execute("UPDATE item SET problem = problem_of(name) WHERE problem ISNULL")

    def remove_split(self, split: str) -> int:
        return self._db.execute("DELETE FROM item WHERE split = ?", [split]).rowcount

    def rename_splits(self, names: dict[str, str]) -> None:
        self._db.executemany("UPDATE item SET split = ?2 WHERE split = ?1", names.items())

    def note_earlier(self, split: str, keys: Iterable[bytes]) -> None:
        """Takes the digests and ranks of images that were in `split`. The first note holds."""
        rows = ((key, split) for key in keys)
        self._db.executemany("INSERT OR IGNORE INTO earlier VALUES (?, ?)", rows)

    def moved_to_train(self) -> list[str]:
        """A copy of an image that is still in eval has not moved."""
        query = """SELECT name FROM known WHERE split = 'train' AND was = 'eval'
            AND name NOT IN (SELECT name FROM sound WHERE split = 'eval')
            AND digest NOT IN (SELECT digest FROM sound WHERE split = 'eval')"""
        return [as_name(name) for (name,) in self._db.execute(query)]

    def hold_out(self, fraction: float, by_class: bool, takes_trained: bool = True) -> None:
        """Moves the training images with the lowest lots to eval.

        Only an image's content or group counts. So identical files share a split, and a new file
        moves no other, except to give a class an image in both splits. An image that was in eval
        stays there, and one that was in train does too, unless it `takes_trained`.
        """
        held, trained = map(_LOTS_THAT_WERE.format, ("eval", "train"))
        # Hashes compare as bytes, so their first eight are an even draw from 0 to 2**64.
        threshold = min(int(fraction * 2**64), 2**64 - 1).to_bytes(8, "big")
        self._db.execute(
            f"""UPDATE item SET split = 'eval' WHERE split = 'train'
                AND (lot IN ({held}) OR lot < ? AND (? OR lot NOT IN ({trained})))""",
            [threshold, takes_trained],
        )
        if 0 < fraction < 1:
            each_class = "label" if by_class else "NULL"
            # Eval may not take the only training images of a class.
            spare = f"""lot NOT IN (SELECT min(lot) FROM sound WHERE split = 'train'
                GROUP BY {each_class} HAVING count(DISTINCT lot) = 1)"""
            free = f"lot NOT IN ({held})"
            self._give_each_class_a_lot("train", each_class, f"max(CASE WHEN {free} THEN lot END)")
            self._give_each_class_a_lot("eval", each_class, f"min(CASE WHEN {spare} THEN lot END)")

    def _give_each_class_a_lot(self, split: str, each_class: str, nearest_lot: str) -> None:
        """A class with no image in `split` gets the lot that came nearest to falling there."""
        self._db.execute(
            f"""
            UPDATE item SET split = :split WHERE split != 'test' AND lot IN (
                SELECT {nearest_lot} FROM sound WHERE split != 'test' GROUP BY {each_class}
                HAVING sum(split = :split) = 0
            )
            """,
            {"split": split},
        )

    def thumbnails(self) -> Iterator[tuple[int, tuple[int, int], bytes]]:
        """The key, size and thumbnail of each distinct image, from the darkest to the brightest."""
        query = """SELECT min(id), height, width, thumbnail FROM sound WHERE thumbnail NOTNULL
            GROUP BY brightness, digest, split ORDER BY brightness, digest, split"""
        return (
            (key, (height, width), each) for key, height, width, each in self._db.execute(query)
        )

    def lacks_pixels(self) -> bool:
        query = "SELECT count(thumbnail) > count(pixels) FROM sound"
        return bool(self._db.execute(query).fetchone()[0])

    def without_pixels(self, keys: Sequence[int]) -> list[tuple[bytes, Stored]]:
        """The digest and the place of those images whose pixels have no hash yet."""
        query = f"SELECT digest, stored FROM seen WHERE content = digest AND id IN {_LIST}"
        rows = self._db.execute(query, [json.dumps(keys)])
        return [(digest, Stored.unpacked(stored)) for digest, stored in rows]

    def note_pixels(self, by_digest: Iterable[tuple[bytes, bytes | None]]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO decoded VALUES (?, ?)", by_digest)

    def training_members(self, keys: Sequence[int]) -> list[Member]:
        query = f"SELECT {_MEMBER} FROM sound WHERE split = 'train' AND id IN {_LIST}"
        return list(map(Member._make, self._db.execute(query, [json.dumps(keys)])))

    def identical_training_images(self) -> list[list[Member]]:
        """The sets that do not share a lot yet."""
        query = """SELECT json_group_array(id) FROM seen WHERE split = 'train'
            GROUP BY content HAVING min(lot) != max(lot)"""
        return [self.training_members(json.loads(keys)) for (keys,) in self._db.execute(query)]

    def training_class_sizes(self) -> dict[str | bytes | None, int]:
        query = "SELECT label, count(*) FROM sound WHERE split = 'train' GROUP BY label"
        return dict(self._db.execute(query))

    def training_group_sizes(self) -> dict[bytes, int]:
        """By lot."""
        query = """SELECT lot, count(*) FROM sound WHERE split = 'train' AND grouping NOTNULL
            GROUP BY lot"""
        return dict(self._db.execute(query))

    def change_lots(self, changes: Iterable[tuple[bytes, bytes]]) -> None:
        self._db.executemany("INSERT INTO change (old, new) VALUES (?, ?)", changes)
        self._db.executescript(
            """
            UPDATE item SET lot = (SELECT new FROM change WHERE old = lot)
                WHERE lot IN (SELECT old FROM change);
            DELETE FROM change;
            """
        )

    def remove_training_copies(self) -> list[str]:
        """Gives the names of the training images whose pixels were in another split too."""
        query = """SELECT id, name FROM seen WHERE split = 'train'
            AND content IN (SELECT content FROM seen WHERE split != 'train') ORDER BY id"""
        rows = self._db.execute(query).fetchall()
        self.correct((key, None) for key, _ in rows)
        return [as_name(name) for _, name in rows]

    def has_groups(self) -> bool:
        return bool(self._db.execute("SELECT count(grouping) FROM sound").fetchone()[0])

    def groups_across_splits(self) -> list[str]:
        query = """SELECT grouping FROM sound WHERE grouping NOTNULL GROUP BY grouping
            HAVING count(DISTINCT split) > 1"""
        return [as_name(group) for (group,) in self._db.execute(query)]

    def splits(self) -> list[str]:
        """Those that hold a sound image, in the order train, eval, test."""
        query = "SELECT DISTINCT split FROM sound ORDER BY split != 'train', split"
        return [split for (split,) in self._db.execute(query)]

    def sound(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM sound").fetchone()[0])

    def rejected(self) -> list[tuple[str, str]]:
        query = "SELECT name, problem FROM item WHERE problem NOTNULL ORDER BY name, rowid"
        return [(as_name(name), problem) for name, problem in self._db.execute(query)]

    def targets(self, are_sound: bool) -> Iterator[tuple[str, Target | None, int]]:
        """Each split and target of the sound or of the rejected images, and how many have it."""
        query = """SELECT split, label, annotation, count(*) FROM item WHERE (problem ISNULL) = ?
            GROUP BY split, label, annotation"""
        for split, label, annotation, count in self._db.execute(query, [are_sound]):
            yield split, _as_target(label, annotation), count

    def sizes_in_order(self, split: str) -> Iterator[int]:
        """The bytes of each example's image and mask."""
        query = f"SELECT size FROM sound WHERE split = ? ORDER BY {_order(split)}"
        return (size for (size,) in self._db.execute(query, [split]))

    def in_order(self, split: str) -> Iterator[Example[Stored]]:
        query = f"""SELECT name, stored, label, annotation, kept FROM sound WHERE split = ?
            ORDER BY {_order(split)}"""
        for name, stored, label, annotation, kept in self._db.execute(query, [split]):
            yield Example(
                as_name(name),
                Stored.unpacked(stored),
                split,
                _as_target(label, annotation),
                kept=kept and pickle.loads(kept),
            )

    def add_verified(self, rows: Iterable[bytes]) -> None:
        self._db.executemany("INSERT INTO verified VALUES (?)", zip(rows))

    def sorted_verified(self) -> Iterator[bytes]:
        return (row for (row,) in self._db.execute("SELECT row FROM verified ORDER BY row"))

    def extras(self) -> Iterator[tuple[str, Extras]]:
        """The name of each sound image that is deep or animated, and what was measured of it."""
        query = "SELECT name, extras FROM sound WHERE extras NOTNULL"
        return ((as_name(name), pickle.loads(each)) for name, each in self._db.execute(query))

    def duplicates(self) -> Iterator[Finding]:
        for column, code, where, fix in [
            (
                "split",
                Code.DUPLICATE_ACROSS_SPLITS,
                "in two splits",
                "keep one copy, so that test is independent of eval.",
            ),
            (
                "label",
                Code.DUPLICATE_ACROSS_LABELS,
                "under two labels",
                "keep the copy with the right label.",
            ),
        ]:
            count, content = self._db.execute(
                f"""SELECT count(*), min(content) FROM (
                    SELECT content FROM seen GROUP BY 1 HAVING count(DISTINCT {column}) > 1)"""
            ).fetchone()
            if count:
                query = f"SELECT min(name) FROM seen WHERE content = ? GROUP BY {column} LIMIT 2"
                first, second = (as_name(name) for (name,) in self._db.execute(query, [content]))
                message = (
                    f"Identical images lie {where} ({count:,} in all), such as {first!r} "
                    f"and {second!r}."
                )
                yield Finding(code, message, fix, count)


def _order(split: str) -> str:
    """Training images come mixed. Others come by size, so that equal shapes batch together."""
    return "rank, id" if split == "train" else "height, width, id"


def _row(item: Item) -> tuple[Any, ...]:
    example, stored = item.example, item.example.picture
    height, width, _ = stored.type.shape if stored and stored.type else (0, 0, 0)
    extras = item.extras and pickle.dumps(item.extras)
    group = None if example.group is None else as_bytes(example.group)
    kept = pickle.dumps(example.kept) if example.kept else None
    mask_bytes = example.target.annotation.nbytes if isinstance(example.target, Placed) else 0
    thumbnail, pixels = item.fingerprint or (None, None)
    lot = item.digest if group is None else hashlib.sha256(group).digest()
    return (
        as_bytes(example.name), stored and stored.packed(), item.digest, item.problem,
        *_label_and_annotation(example.target), kept,
        example.split, group, lot, splits.rank(example.name), height, width, extras,
        (stored.size if stored else 0) + mask_bytes,
        thumbnail, thumbnail and sum(thumbnail), pixels,
    )  # fmt: skip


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
    """A list is bytes, so that it cannot be taken for a name."""
    return label if isinstance(label, str) else json.dumps(label).encode()


def _as_label(column: str | bytes) -> Label:
    return column if isinstance(column, str) else tuple(json.loads(column))
