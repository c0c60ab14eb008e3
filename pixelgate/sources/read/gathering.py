"""Gathers what the files of any format of boxes or shapes say of images, and where they differ."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
import pickle
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.box_files import split_of
from pixelgate.sources.read.box_formats import CORNERS, PIXELS, Corners, StatedBox, corners_of
from pixelgate.sources.read.drawn_masks import DrawnMask
from pixelgate.sources.read.matching import Matches, image_lookup
from pixelgate.sources.read.stated_splits import StatedSplits
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.text import as_bytes, in_brief, tidy

# Past these, the source is beyond use, and naming every doubtful pair would take square time.
_MOST_DOUBTS, _MOST_DOUBTS_OF_AN_IMAGE = 10_000, 10
_MOST_SAMPLES = 1000
_TABLE_NUMBERS = itertools.count()
_Value = TypeVar("_Value")


@dataclasses.dataclass(frozen=True)
class ImageLabel:
    """The class or classes that a labelling tool gives a whole image."""

    label: str | tuple[str, ...]
    origin: str


Gathered = Boxes | DrawnMask | ImageLabel
TargetOrProblem = Gathered | str  # A problem completes "The file ...".


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnnotationFormat:
    """A format of boxes or shapes: its reader, and what its files look like."""

    name: str  # As --annotations takes it.
    title: str  # As in "COCO boxes".
    gather: Callable[[Gathering], None]  # Decodes no image. Raises DataError.
    is_named: Callable[[str], bool]  # Whether a file's name allows it to be of this format.
    # The tasks that such a file has targets for, by its start. Empty if it is of another format.
    tasks_of: Callable[[Survey, SurveyEntry, ConvertOptions], Collection[TaskName]]
    has_file_per_image: bool = False  # If so, a few files speak for all in their folder.
    shows_upright: bool = False  # Whether its tool always applies a photo's EXIF rotation.
    box_format: str = CORNERS
    box_units: str = PIXELS


class StoredLists(Generic[_Value]):
    """Lists of values by key, in the survey's database, so that memory does not grow with them."""

    def __init__(self, survey: Survey) -> None:
        self._db, self._table = survey.db, f"stored_{next(_TABLE_NUMBERS)}"
        self._db.execute(f"CREATE TABLE {self._table} (key, value)")
        self._db.execute(f"CREATE INDEX {self._table}_by_key ON {self._table} (key)")

    def add(self, pairs: Iterable[tuple[str, _Value]]) -> None:
        rows = ((as_bytes(key), pickle.dumps(value)) for key, value in pairs)
        self._db.executemany(f"INSERT INTO {self._table} VALUES (?, ?)", rows)

    def of(self, key: str) -> list[_Value]:
        query = f"SELECT value FROM {self._table} WHERE key = ? ORDER BY rowid"
        return [pickle.loads(value) for (value,) in self._db.execute(query, [as_bytes(key)])]


class _TargetClaim(NamedTuple):
    target: TargetOrProblem
    by: str
    is_in_place: bool


class Gathering:
    """A reader fills it. Classes go by the source's own names or ids."""

    def __init__(self, survey: Survey, options: ConvertOptions, of: AnnotationFormat) -> None:
        self.survey, self.options, self.lookup = survey, options, image_lookup(survey)
        self.with_masks = options.task == TaskName.SEGMENT
        self.in_pixels = (options.box_units or of.box_units) == PIXELS
        self.used: set[str] = set()
        self.warnings: list[Finding] = []
        self.splits = StatedSplits()
        self.classes: list[str] = []  # In order, where the files list them.
        self.has_ids = False  # Whether the format numbers its classes from 0, and names none.
        self.class_lists: list[ClassNames] = []  # Where the format says which files name them.
        self.images: dict[str, bool] = {}  # For each with a target, whether that marks anything.
        self.problems: dict[str, str] = {}
        self.names: set[str] = set()  # Of the classes that occur.
        self.samples: dict[str, list[StatedBox]] = collections.defaultdict(list)  # By origin.
        self._box_format = options.box_format or of.box_format
        self._claims = StoredLists[tuple[TargetOrProblem, str, bool]](survey)
        self._doubts = 0
        self._unmatched: list[str] = []
        self._lists: dict[str, set[str]] = {}  # The images of each file that lists some.

    def __contains__(self, image: str) -> bool:
        return image in self.images or image in self.problems

    def warn(
        self, code: Code, message: str, fix: str, count: int = 1, file: str | None = None
    ) -> None:
        self.warnings.append(Finding(code, message, fix, count, file))

    def corners(
        self,
        numbers: Sequence[float],
        size: Size | None,
        origin: str = "the source",
        area: float = math.nan,
    ) -> Corners:
        """Those of a box's numbers, in the plan's `box_format` or else in the format's own."""
        if len(samples := self.samples[origin]) < _MOST_SAMPLES:
            samples.append(StatedBox(numbers, size, area))
        return corners_of(numbers, self._box_format)

    def add(self, found: Matches, target: TargetOrProblem, by: str) -> None:
        """Takes the target of the images that were `found`.

        `by` is the file or entry that states it.
        """
        if not found.images:
            self._unmatched.append(by)
        if len(found.images) > 1:
            target = f"is one of {listed(map(tidy, found.images))}, any of which {by} may mean"
            self._doubts += len(found.images)
            count = len(self.images) + len(self.problems)
            if self._doubts > _MOST_DOUBTS_OF_AN_IMAGE * count + _MOST_DOUBTS:
                raise DataError(
                    f"Many annotations fit several images: {by} may mean any of "
                    f"{listed(map(tidy, found.images))}. Leave out those that are not meant with "
                    "--exclude, or give the annotations their images' folders."
                )
        for image in found.images:
            claim = _TargetClaim(target, by, found.is_in_place)
            self._keep(image, self._settled(self._claim(image), claim) if image in self else claim)

    def target(self, image: str) -> Gathered:
        if image not in self.images or isinstance(target := self._claim(image).target, str):
            raise KeyError(image)
        return target

    def _claim(self, image: str) -> _TargetClaim:
        return _TargetClaim(*self._claims.of(image)[-1])

    def _keep(self, image: str, claim: _TargetClaim) -> None:
        self._claims.add([(image, (*claim,))])  # A plain tuple is quicker to pickle.
        if isinstance(target := claim.target, str):
            self.images.pop(image, None)
            self.problems[image] = target
            return
        if isinstance(target, Boxes):
            if self.options.task != TaskName.DETECT:
                raise DataError(f"{target.origin} holds only boxes; give --task detect.")
            names = {box.name for box in target.boxes if not box.is_point}
        elif isinstance(target, ImageLabel):
            names = {target.label} if isinstance(target.label, str) else set(target.label)
        else:
            names = {region.name for region in target.regions if region.name is not None}
        self.problems.pop(image, None)
        self.images[image] = bool(names)
        self.names |= names

    def _settled(self, first: _TargetClaim, second: _TargetClaim) -> _TargetClaim:
        if _without_origin(first.target) == _without_origin(second.target):
            return first
        if first.is_in_place == second.is_in_place:
            problem = f"is annotated differently by {first.by} and {second.by}; --exclude one"
            return first._replace(target=problem)
        winner, namesake = (first, second) if first.is_in_place else (second, first)
        self._unmatched.append(namesake.by)
        return winner

    def add_file(self, file: str, members: Mapping[str | None, Sequence[str]]) -> None:
        """Notes a file that was read, with its images by split. For None, its path decides."""
        self.used.add(file)
        for split, images in members.items():
            self.splits.add(split or split_of(file, images), images, file)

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
            absent = counted(len(missing), "listed image is", "listed images are")
            message = f"{absent} not there: {listed(missing, 3)}."
            fix = "add them, or delete their lines."
            self.warn(Code.MISSING_FILES, message, fix, len(missing), tidy(file))
        self.splits.add(split, images, file)
        self._lists[file] = images

    def finish(self) -> None:
        """Reports what is missing. Raises DataError if nothing was gathered."""
        if self._unmatched:
            message = (
                f"{counted(len(self._unmatched), 'annotation has', 'annotations have')} no "
                f"matching image in the source, and went unused: {in_brief(self._unmatched)}."
            )
            fix = "add the images, or give the folder that holds both them and the annotations."
            self.warn(Code.MISSING_FILES, message, fix, len(self._unmatched))
        if not (self.images or self.problems):
            raise DataError("No annotation is of an image in the source.", self.warnings)
        # A list with no annotation at all is of an unlabelled split.
        self.problems |= {
            image: f"is listed in {tidy(file)}, but its file of annotations is missing"
            for file, images in self._lists.items()
            if any(image in self for image in images)
            for image in images
            if image not in self
        }


def _without_origin(target: TargetOrProblem) -> TargetOrProblem:
    return target if isinstance(target, str) else dataclasses.replace(target, origin="")
