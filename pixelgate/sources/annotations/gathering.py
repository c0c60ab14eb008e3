"""Gathers what the files of any box format say of images, and reports where they disagree."""

from __future__ import annotations

import collections
import dataclasses
import posixpath
from collections.abc import Collection, Container, Iterable, Iterator
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.annotations.base import Annotations
from pixelgate.sources.annotations.box_files import origin_of
from pixelgate.sources.annotations.drawn_masks import DrawnMask
from pixelgate.sources.annotations.image_lookup import Found, ImageLookup
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.text import tidy

Said = Boxes | DrawnMask | str  # Text is a problem, and completes "The file ...".
# Past these, the source is beyond use, and naming every doubtful pair would take square time.
_MOST_DOUBTS, _MOST_DOUBTS_OF_AN_IMAGE = 10_000, 10


@dataclasses.dataclass(frozen=True, slots=True)
class _Claim:
    said: Said
    by: str
    is_in_place: bool


class Gathering:
    def __init__(self, survey: Survey, no_examples: Container[str] = ()) -> None:
        """`no_examples` are folders."""
        images = (entry.name for entry in survey.images() if entry.folder not in no_examples)
        self.lookup = ImageLookup(images)
        self._doubts = 0
        self.used: set[str] = set()
        self.warnings: list[Finding] = []
        self._claims: dict[str, _Claim] = {}
        self._strays: list[str] = []
        self._members: dict[str, set[str]] = collections.defaultdict(set)  # By split.
        self._train_or_eval: set[str] = set()  # As in trainval.txt.
        self._split_origins: dict[str, dict[str, None]] = collections.defaultdict(dict)

    @property
    def images(self) -> Collection[str]:
        """Those of which something was said."""
        return self._claims.keys()

    def add(self, found: Found, said: Said, by: str) -> None:
        """`by` is the file or entry that says it."""
        if not found.images:
            self._strays.append(by)
        if len(found.images) > 1:
            said = f"is one of {listed(map(tidy, found.images))}, any of which {by} may mean"
            self._doubts += len(found.images)
            if self._doubts > _MOST_DOUBTS_OF_AN_IMAGE * len(self._claims) + _MOST_DOUBTS:
                raise DataError(
                    f"Many annotations fit several images: {by} may mean any of "
                    f"{listed(map(tidy, found.images))}. Give the annotations their images' "
                    "folders, or the images names of their own."
                )
        for image in found.images:
            claim = _Claim(said, by, found.is_in_place)
            earlier = self._claims.get(image)
            self._claims[image] = self._settled(earlier, claim) if earlier else claim

    def _settled(self, first: _Claim, second: _Claim) -> _Claim:
        if _unsigned(first.said) == _unsigned(second.said):
            return first
        if first.is_in_place == second.is_in_place:
            problem = f"is annotated differently by {first.by} and {second.by}; keep one of them"
            return dataclasses.replace(first, said=problem)
        winner, namesake = (first, second) if first.is_in_place else (second, first)
        self._strays.append(namesake.by)
        return winner

    def add_split(self, split: str | None, images: Iterable[str], origin: str) -> None:
        """`origin` is the file or folder that states it."""
        if split and (members := set(images)):
            is_union = splits.all_mentioned_in(posixpath.basename(origin)) == {"train", "eval"}
            is_train_or_eval = is_union and split == "train"
            (self._train_or_eval if is_train_or_eval else self._members[split]).update(members)
            self._split_origins[split][origin] = None

    def listed_in(self, text: str, file: str, context: str) -> set[str]:
        """The images of a list with one on each line. `context` is the path that they lie near."""
        images, missing = set(), []
        for line in filter(None, map(str.strip, text.splitlines())):
            # A name may hold spaces, or be followed by something else.
            found = self.lookup.named(line, context).images
            found = found or self.lookup.named(line.split()[0], context).images
            images.update(found)
            if not found:
                missing.append(line)
        self.used.add(file)
        if missing:
            message = f"{len(missing):,} listed images are not there: {listed(missing, 3)}."
            fix = "add them, or remove their lines."
            self.warnings.append(
                Finding(Code.MISSING_FILES, message, fix, len(missing), tidy(file))
            )
        return images

    def stated_split(self, image: str) -> str | None:
        return next((split for split, some in self._members.items() if image in some), None)

    def annotations(self, **facts: Any) -> Annotations:
        """`facts` are the other fields of the result."""
        if not self._claims:
            raise DataError("No annotation is of an image in the source.", [*self._missing()])
        said = {image: claim.said for image, claim in self._claims.items()}
        split_of, overlaps = self._splits()
        return Annotations(
            targets={image: each for image, each in said.items() if not isinstance(each, str)},
            problems={image: each for image, each in said.items() if isinstance(each, str)},
            used=self.used,
            splits=split_of,
            split_origins={split: self._origin(split) for split in set(split_of.values())},
            warnings=[*self.warnings, *self._missing(), *overlaps],
            **facts,
        )

    def _splits(self) -> tuple[dict[str, str], list[Finding]]:
        """An image of two splits is held out, unless that would leave nothing to train on."""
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
        return split_of, overlaps

    def _overlap(self, images: Collection[str], lost: str, kept: str) -> Finding:
        return Finding(
            Code.DUPLICATE_ACROSS_SPLITS,
            f"{len(images):,} images are in both {lost} ({self._origin(lost)}) and {kept} "
            f"({self._origin(kept)}), such as {tidy(min(images))!r}. They were left out of {lost}.",
            "put each image in one split.",
            len(images),
        )

    def _origin(self, split: str) -> str:
        return origin_of(self._split_origins[split])

    def _missing(self) -> Iterator[Finding]:
        if self._strays:
            yield Finding(
                Code.MISSING_FILES,
                f"{len(self._strays):,} annotations have no image of their own in the source, and "
                f"were not used: {origin_of(self._strays)}.",
                "add the images, or give the folder that holds both them and the annotations.",
                len(self._strays),
            )


def _unsigned(said: Said) -> Said:
    return said if isinstance(said, str) else dataclasses.replace(said, origin="")
