"""Finds the ways to read a folder as annotated images."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from pixelgate.core.errors import DataError
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.draft.box_tables import find_box_tables
from pixelgate.sources.draft.boxes import draft_boxes
from pixelgate.sources.draft.masks.folders import find_masks
from pixelgate.sources.draft.offer import TARGETS_IN_WORDS, Offer
from pixelgate.sources.guesses import Draft, prefer
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files, coco
from pixelgate.sources.read.annotation_formats import ANNOTATION_FORMATS, MASKS, NO_ANNOTATIONS
from pixelgate.sources.read.annotations import stated_files
from pixelgate.sources.read.box_tables import TABLE
from pixelgate.sources.read.gathering import AnnotationFormat
from pixelgate.sources.read.matching import image_lookup
from pixelgate.sources.read.yolo import YOLO
from pixelgate.sources.rules import as_glob, matcher
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.text import in_brief

# Where Ultralytics saves its plots, and copies of images with its predictions drawn on them.
_RUNS = re.compile(r"(.*/)?runs/(?=(detect|segment|pose|obb|classify|train|val|predict)(-seg)?/)")


def find_offers(survey: Survey, draft: Draft) -> list[Offer]:
    """The ways to read annotations. It also excludes the images that none has as examples."""
    options = draft.options
    if options.annotations == NO_ANNOTATIONS:
        return []
    if options.annotations in ANNOTATION_FORMATS and options.annotation_files:
        of = ANNOTATION_FORMATS[options.annotations]
        if of is TABLE:
            return list(find_box_tables(survey, options))
        return [_stated(survey, draft, of)]
    is_stated = options.annotations == MASKS and options.annotation_files
    offers = [
        x for of in ANNOTATION_FORMATS.values() if not is_stated for x in _find(survey, draft, of)
    ]
    has_rule = any(rule.has_shapes for rule in options.tables)
    # A table beside other files of boxes was made from them.
    if options.annotations == TABLE.name or (not is_stated and (has_rule or not offers)):
        offers += find_box_tables(survey, options)
    return [*find_masks(survey, options), *offers]


def _stated(survey: Survey, draft: Draft, of: AnnotationFormat) -> Offer:
    options = draft.options
    entries = stated_files(survey, options)
    if of is YOLO:  # A detector may have been run here since the plan was written.
        entries = _without_runs(survey, draft, entries, {each.folder for each in entries})
    tasks = [options.task] if options.task else of.tasks_of(survey, entries[0], options)
    task = next(filter(tasks.__contains__, TARGETS_IN_WORDS), TaskName.DETECT)
    return _offer(survey, of, entries, task)


def _find(survey: Survey, draft: Draft, of: AnnotationFormat) -> Iterator[Offer]:
    options = draft.options
    is_stated = matcher(options.annotation_files) if options.annotation_files else bool
    entries = [each for each in survey.others() if of.is_named(each.name) and is_stated(each.name)]
    lookup = functools.cache(lambda: image_lookup(survey))
    tasks: set[TaskName] = set()

    def is_of_format(entry: SurveyEntry) -> bool:
        own = of.tasks_of(survey, entry, options)
        if of is YOLO and own and not lookup().beside(entry.name).images:
            return False  # Rows of numbers are also written for much else.
        tasks.update(own)
        return bool(own)

    folders = [
        x for x in box_files.by_folder(entries).values() if box_files.has_any(x, is_of_format)
    ]
    found = [x for some in folders for x in some if of.has_file_per_image or is_of_format(x)]
    others: Sequence[SurveyEntry] = ()
    if of is YOLO and found:
        with_labels = {each.folder for each in found}
        found = [
            each  # The others in a folder of labels may all be of images with no object.
            for each in _without_runs(survey, draft, entries, with_labels)
            if each.folder in with_labels
            or not each.size
            or "labels" in each.name.lower().split("/")
        ]
    elif of is coco.COCO:
        found, others = _coco_files(survey, draft, entries, found)
        tasks = {task for each in found for task in of.tasks_of(survey, each, options)}
        if not found:
            yield from _panoptic(survey, others, options)
    globs = _globs(survey, found) if found and not options.annotation_files else ()
    for task in TARGETS_IN_WORDS:
        if task in tasks:
            yield _offer(survey, of, found, task, globs, others)


def _offer(
    survey: Survey,
    of: AnnotationFormat,
    entries: Sequence[SurveyEntry],
    task: TaskName,
    globs: Sequence[str] = (),
    others: Sequence[SurveyEntry] = (),
) -> Offer:
    places = dict.fromkeys(
        f"{each.folder or '.'}/*{posixpath.splitext(each.name)[1]}"
        if of.has_file_per_image
        else each.name
        for each in entries
    )
    has_settings = of is YOLO and any(x.base_name == "data.yaml" for x in survey.others(".yaml"))
    return Offer(
        format=of.name,
        task=task,
        layout=f"{of.title} {TARGETS_IN_WORDS[task]}",
        origin=in_brief(places),
        files=globs,
        state=functools.partial(draft_boxes, survey, of, entries[0]),
        others=[each.name for each in others],
        outranks_folders=has_settings,
    )


def _globs(survey: Survey, entries: Sequence[SurveyEntry]) -> list[str]:
    """The widest that fit these files and no others, so that they fit files that are added too."""
    names = {entry.name for entry in entries}
    others = [entry.name for entry in survey.others() if entry.name not in names]
    suffixes = sorted({posixpath.splitext(name)[1] for name in names})
    stars = [f"*{as_glob(suffix).lstrip('/')}" for suffix in suffixes]
    folders = dict.fromkeys(entry.folder for entry in entries)
    shared = [x for x in entries[0].folder.split("/") if all(x in y.split("/") for y in folders)]
    starts = ["**/", *(f"**/{as_glob(f'{each}/')}/" for each in shared if each)]
    for start in starts:
        if not any(map(matcher(globs := [start + star for star in stars]), others)):
            return globs
    globs = [f"{as_glob(f'{folder}/')[:-2]}{star}" for folder in folders for star in stars]
    strays = list(filter(matcher(globs), others))
    if len(names) <= len(globs) + len(strays):
        return sorted(map(as_glob, names))
    return [*globs, *(f"!{as_glob(each)}" for each in strays)]


def _without_runs(
    survey: Survey, draft: Draft, entries: list[SurveyEntry], with_labels: Collection[str]
) -> list[SurveyEntry]:
    """Excludes a detector's output, unless its predictions are the only labels."""
    if all(_RUNS.match(f"{folder}/") for folder in with_labels):
        return entries
    folders = {*survey.image_folders(), *(entry.folder for entry in entries)}
    runs = tuple(sorted({match[0] for each in folders if (match := _RUNS.match(f"{each}/"))}))
    exclude_now(
        survey, draft, map(as_glob, runs), "A detector's plots and predictions are no examples."
    )
    return [entry for entry in entries if not entry.name.startswith(runs)]


def _coco_files(
    survey: Survey, draft: Draft, entries: Sequence[SurveyEntry], found: list[SurveyEntry]
) -> tuple[list[SurveyEntry], list[SurveyEntry]]:
    """The files to read, and COCO's others. Those of keypoints or "stuff" have boxes too."""

    def is_named(entry: SurveyEntry, word: str) -> bool:
        return word in entry.base_name.lower()

    def place(entry: SurveyEntry) -> tuple[str, str | None]:
        return entry.folder, splits.mentioned_in(entry.name)

    def holds(entry: SurveyEntry) -> coco.CocoContent | None:
        return coco.holds(survey, entry, draft.options)

    chosen = prefer(found, lambda entry: not is_named(entry, "keypoints"))
    taken = {place(entry) for entry in chosen if is_named(entry, "instances")}
    chosen = [each for each in chosen if is_named(each, "instances") or place(each) not in taken]
    folders = (x for x in box_files.by_folder(entries).values() if box_files.has_any(x, holds))
    others = list({each for some in folders for each in some if holds(each)} - set(chosen))
    segments = (x.name[: -len(".json")] for x in others if holds(x) == coco.CocoContent.PANOPTIC)
    segment_folders = sorted(f"{x}/" for x in segments if any(survey.images(x)))
    exclude_now(survey, draft, map(as_glob, segment_folders), "Panoptic segments are no examples.")
    return chosen, others


def _panoptic(
    survey: Survey, others: Sequence[SurveyEntry], options: ConvertOptions
) -> Iterator[Offer]:
    def refuse(_: Draft) -> None:
        raise DataError(
            f"The panoptic segments of {origin} are not read; give COCO's instances files, or "
            "masks of class ids with --masks."
        )

    names = [x.name for x in others if coco.holds(survey, x, options) == coco.CocoContent.PANOPTIC]
    if origin := in_brief(sorted(names)):
        layout = "COCO panoptic segments"
        yield Offer(
            format="coco", task=TaskName.SEGMENT, layout=layout, origin=origin, state=refuse
        )


def exclude_now(survey: Survey, draft: Draft, globs: Iterable[str], reason: str) -> None:
    """Excludes files in the plan, and from the survey that the rest of the drafting looks at."""
    if globs := list(globs):
        draft.exclude(globs, reason)
        survey.exclude(globs)
