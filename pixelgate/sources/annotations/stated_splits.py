"""The splits that files of annotations and their lists state, which may overlap."""

from __future__ import annotations

import collections
import posixpath
from collections.abc import Collection, Iterable

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.sources import splits
from pixelgate.sources.annotations.box_files import origin_of
from pixelgate.sources.text import tidy


class StatedSplits:
    def __init__(self) -> None:
        self._members: dict[str, set[str]] = collections.defaultdict(set)  # By split.
        self._train_or_eval: set[str] = set()  # As in trainval.txt.
        self._origins: dict[str, dict[str, None]] = collections.defaultdict(dict)

    def add(self, split: str | None, images: Iterable[str], origin: str) -> None:
        """`origin` is the file or folder that states it."""
        if split and (members := set(images)):
            is_union = splits.all_mentioned_in(posixpath.basename(origin)) == {"train", "eval"}
            is_train_or_eval = is_union and split == "train"
            (self._train_or_eval if is_train_or_eval else self._members[split]).update(members)
            self._origins[split][origin] = None

    def of(self, image: str) -> str | None:
        return next((split for split, some in self._members.items() if image in some), None)

    def settled(self) -> tuple[dict[str, str], dict[str, str], list[Finding]]:
        """Each image's split, each split's origin, and the overlaps.

        An image of two splits is left out of train, unless that would leave nothing to train on.
        """
        split_of: dict[str, str] = {}
        overlaps = []
        train = self._members["train"]
        train |= self._train_or_eval - self._members["eval"]
        for split in ("eval", "test", "train"):
            members = self._members[split]
            if split != "train" and train and train <= members:
                overlaps.append(self._overlap(train, split, "train"))
                split_of |= dict.fromkeys(members - train - split_of.keys(), split)
                continue
            shared = members & split_of.keys()
            for other in sorted({split_of[image] for image in shared}):
                both = [image for image in shared if split_of[image] == other]
                overlaps.append(self._overlap(both, split, other))
            split_of |= dict.fromkeys(members - shared, split)
        return split_of, {split: self._origin(split) for split in set(split_of.values())}, overlaps

    def _overlap(self, images: Collection[str], lost: str, kept: str) -> Finding:
        return Finding(
            Code.DUPLICATE_ACROSS_SPLITS,
            f"{len(images):,} images are in both {lost} ({self._origin(lost)}) and {kept} "
            f"({self._origin(kept)}), such as {tidy(min(images))!r}. They were left out of {lost}.",
            "put each image in one split.",
            len(images),
        )

    def _origin(self, split: str) -> str:
        return origin_of(self._origins[split])
