"""Gathers what the files of any box format say of images, and reports where they disagree."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Container, Iterator
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources.annotations.base import Annotations
from pixelgate.sources.annotations.box_files import origin_of
from pixelgate.sources.annotations.drawn_masks import DrawnMask
from pixelgate.sources.annotations.image_lookup import Found, ImageLookup
from pixelgate.sources.annotations.stated_splits import StatedSplits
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
        self.splits = StatedSplits()
        self._lists: dict[str, set[str]] = {}  # The images of each file that lists some.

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

    def add_list(self, split: str, text: str, file: str, context: str) -> None:
        """Takes a list with an image on each line. `context` is the path that they lie near."""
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
        self.splits.add(split, images, file)
        self._lists[file] = images

    def _unannotated(self) -> dict[str, str]:
        """Problems, by image. A list with no annotation at all is of an unlabelled split."""
        return {
            image: f"is listed in {tidy(file)}, but its file of annotations is missing"
            for file, images in self._lists.items()
            if not images.isdisjoint(self.images)
            for image in images.difference(self.images)
        }

    def annotations(self, **facts: Any) -> Annotations:
        """`facts` are the other fields of the result."""
        if not self._claims:
            raise DataError("No annotation is of an image in the source.", [*self._missing()])
        said = {image: claim.said for image, claim in self._claims.items()}
        said |= self._unannotated()
        split_of, origins, overlaps = self.splits.settled()
        return Annotations(
            targets={image: each for image, each in said.items() if not isinstance(each, str)},
            problems={image: each for image, each in said.items() if isinstance(each, str)},
            used=self.used,
            splits=split_of,
            split_origins=origins,
            warnings=[*self.warnings, *self._missing(), *overlaps],
            **facts,
        )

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
