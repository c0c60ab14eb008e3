"""Gives each image its split, from its folder, its name, its annotation and the tables."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.annotations.base import Annotations
from pixelgate.sources.layouts.folders.images import Images
from pixelgate.sources.layouts.folders.tree import Tree
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry
from pixelgate.sources.tables.facts import Facts
from pixelgate.sources.text import tidy

_ORIGINS_SHOWN = 4


class PathSplits:
    """The splits that folders state or, where there are none, that most of the files' names do."""

    def __init__(self, images: Images, tree: Tree) -> None:
        self._tree = tree
        self.present = {branch.split for branch in tree.branches if branch.split}
        self.warnings: list[Finding] = []
        self.is_by_name = False
        # The first test is cheap, and spares most sources the second.
        if len(self.present) < 2 and images.survey.has_image_named("train"):
            self._weigh(collections.Counter(map(_split_in_name, images)))

    def _weigh(self, counts: collections.Counter[str | None]) -> None:
        named = {split for split in counts if split}
        if "train" not in named or len(named) < 2 or counts[None] > counts.total() / 2:
            return
        if self.present:
            self.warnings.append(_unused_names(counts.total() - counts[None]))
        else:
            self.present, self.is_by_name = named, True

    def of(self, image: Entry) -> str | None:
        if self.is_by_name:
            return _split_in_name(image)
        return self._tree.split_of(image.folder)

    def origin(self, image: Entry) -> str:
        if self.is_by_name:
            return f"the files with {self.of(image) or 'no split'} in their names"
        return self._tree.branch_of[image.folder].origin


class Splitting:
    """--split-column outranks annotations, which outrank paths. A list must agree with both."""

    def __init__(
        self,
        images: Images,
        tree: Tree,
        paths: PathSplits,
        annotations: Annotations | None,
        facts: Facts,
        options: ConvertOptions,
    ) -> None:
        self._tree, self._paths, self._facts = tree, paths, facts
        self._annotated = annotations.splits if annotations else {}
        self._annotated_origins = annotations.split_origins if annotations else {}
        self._origins: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self._stated = {*facts.splits.values(), *self._annotated.values()}
        self._trained_unlisted = 0
        # A lone val.csv or test.json is the name of a table, and divides nothing.
        self._is_undivided = (
            len(self._stated) == 1
            and not (paths.present or options.split_column)
            and all(each.key in facts.splits or each.name in self._annotated for each in images)
        )
        if facts.splits and not options.split_column:
            self._require_agreement(images)

    def of(self, image: Entry) -> str | None:
        """None for an image beside the split folders, or left out of a list of training images."""
        if self._is_undivided:
            return "train"
        if split := self._facts.splits.get(image.key) or self._without_tables(image):
            return split
        return "train" if "train" not in self._stated and self.is_unlisted(image) else None

    def is_unlisted(self, image: Entry) -> bool:
        """Whether only a list could give the image a split, and none does."""
        is_stated = image.key in self._facts.splits or self._without_tables(image)
        return image.folder in self._tree.branch_of and not is_stated

    def note_origin(self, image: Entry, split: str) -> None:
        """Is called for each image that is kept."""
        own = self._without_tables(image)
        if (in_table := self._facts.splits.get(image.key)) and in_table != own:
            origin = self._facts.split_origins[in_table]
        elif own and image.name in self._annotated:
            origin = self._annotated_origins.get(own, "the annotations")
        elif own or not self._stated or self._paths.present:
            origin = self._paths.origin(image)
        else:
            origin = "the images that no list names"
        self._origins[split][origin] = None
        self._trained_unlisted += (
            split == "train" and not in_table and image.name not in self._annotated
        )

    @property
    def origins(self) -> dict[str, str]:
        return {split: _joined(list(each)) for split, each in self._origins.items()}

    def warnings(self) -> Iterator[Finding]:
        yield from self._paths.warnings
        if self._is_undivided and "train" not in self._stated:
            (split,) = self._stated
            yield Finding(
                Code.UNUSED_SPLITS,
                f"Every image is in {split} by {self.origins['train']}, which leaves none to train "
                "on, so they were split afresh.",
                f"to keep them all for scoring, put them in a folder named {split}.",
            )
        has_own_folder = "train" in self._paths.present
        listed_splits = set(self._facts.splits.values()) if has_own_folder else self._stated
        is_covered = "train" in listed_splits or (listed_splits and not self._paths.present)
        if is_covered and self._trained_unlisted:
            yield Finding(
                Code.UNLISTED_IMAGES,
                f"{self._trained_unlisted:,} images are in no split's list, unlike the others, and "
                "were taken as training images.",
                "if some are not for training, list them under another split, or remove them.",
                self._trained_unlisted,
            )

    def _without_tables(self, image: Entry) -> str | None:
        return self._annotated.get(image.name) or self._paths.of(image)

    def _require_agreement(self, images: Images) -> None:
        present = self._paths.present | set(self._annotated.values())
        conflicts = [
            (image.name, own, in_table)
            for image in images
            if (in_table := self._facts.splits.get(image.key))
            and (own := self._without_tables(image))
            and in_table != own
            and not _refines(own, in_table, present)
        ]
        if conflicts:
            name, own, in_table = conflicts[0]
            raise DataError(
                f"The source gives {len(conflicts):,} images two splits: {tidy(name)!r} is in "
                f"{own} by its path or annotation, but in {in_table} by "
                f"{self._facts.split_origins[in_table]}. To follow a table, name its column with "
                "--split-column; to follow the paths, take the table or list out of the source."
            )


def _split_in_name(image: Entry) -> str | None:
    """The one split that a file's own name mentions, as train_001.jpg does."""
    mentioned = splits.all_mentioned_in(image.base_name)
    return next(iter(mentioned)) if len(mentioned) == 1 else None


def _refines(own: str, in_table: str, present: set[str]) -> bool:
    """Whether a table only adds a split that the folders lack, as val.csv takes from train/."""
    is_held_out = own != "train" or in_table == "eval" or present == {"train"}
    return in_table != "train" and in_table not in present and is_held_out


def _joined(origins: list[str]) -> str:
    more = len(origins) - _ORIGINS_SHOWN
    return ", ".join(origins[:_ORIGINS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _unused_names(count: int) -> Finding:
    return Finding(
        Code.UNUSED_FILE_NAMES,
        f"{count:,} images have a split in their names, which was not used, since all lie in "
        "one split's folder.",
        f"sort the images into folders named {listed(splits.IN_ORDER)}, or give each a split in a "
        "table and name its column with --split-column.",
        count,
    )
