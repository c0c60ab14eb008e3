"""Chooses among the ways to read a folder as annotated images."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.draft.boxes import draft_class_list
from pixelgate.sources.draft.finders import exclude_now, find_offers
from pixelgate.sources.draft.offer import MASKS_ARE_NO_EXAMPLES, TARGETS_IN_WORDS, Offer
from pixelgate.sources.guesses import Draft, undecided
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.annotation_formats import (
    MASKS,
    NO_ANNOTATIONS,
    gathered,
    read_annotations,
)
from pixelgate.sources.read.annotations import Annotations
from pixelgate.sources.survey import Survey
from pixelgate.sources.text import tidy

_NEEDED = {
    TaskName.DETECT: "name a table's columns in the plan, as in `tables: [{path: boxes.csv, "
    "box_columns: [x1, y1, x2, y2], box_format: corners}]`",
    TaskName.SEGMENT: "give --masks with their folder",
}


class _DraftedOffer(NamedTuple):
    """An offer, drafted and read. An error is due only if the offer is taken."""

    offer: Offer
    draft: Draft
    found: Annotations | DataError

    @property
    def marked(self) -> set[str]:
        found = self.found
        return set() if isinstance(found, DataError) else set(found.targets).difference(found.blank)


class Offers:
    """All of a folder's offers. The best is the one to take, unless labels outrank it."""

    def __init__(self, survey: Survey, options: ConvertOptions) -> None:
        self._survey, self._options, self._shared = survey, options, Draft(options)
        asked = _asked_task(options)
        is_required = asked in _NEEDED or options.annotations not in (None, NO_ANNOTATIONS)
        has_rule = any(rule.has_shapes for rule in options.tables)
        self.is_asked = is_required or bool(options.annotated_on)
        self.is_asked |= has_rule and not (asked or options.annotations)
        gives_labels = bool(options.label_column or options.label_pattern)

        def fits(offer: Offer) -> bool:
            is_named = offer.is_in_flag or not options.masks
            is_named = is_named and options.annotations in (None, offer.format)
            names_classes = bool(self.is_asked and options.label_column and offer.tables)
            return asked in (None, offer.task) and is_named and (names_classes or not gives_labels)

        offers = find_offers(survey, self._shared)
        self._all = sorted(offers, key=lambda each: (not fits(each), each.task != TaskName.DETECT))
        fitting = [each for each in self._all if fits(each) and each.task == self._all[0].task]
        if self.is_asked and gives_labels and not fitting:
            raise DataError(
                "--label-column and --label-pattern give labels, which do not fit masks or "
                "boxes; leave them out, or keep a column with --keep-column."
            )
        if is_required and not fitting:
            raise self._none_fits(asked or TaskName.DETECT)
        self.mask_folders = {folder for each in offers for folder in each.mask_folders}
        self.used: set[str] = set()  # By any offer. None is taken for an example or a table.
        self._trials = self._try_all(fitting)
        best = self._trials[0].offer if self._trials else None
        self.has_choice = best is not None
        self.outrank_folders = self.is_asked or bool(best and best.outranks_folders)
        tables = set(best.tables if best else ())
        self.flagged_tables = tables  # Their other columns may be flagged, or name groups.
        self.tables_of_labels = tables if best and best.are_labels and not self.is_asked else set()

    def _try_all(self, fitting: list[Offer]) -> list[_DraftedOffer]:
        """Gives those that fit, with the one that marks the most images first."""
        trials = []
        # The boxes and masks of one origin use the same files, so one of them is read.
        offers = {each.origin: each for each in reversed(self._all)}.values()
        for offer in sorted(offers, key=lambda each: each.format != MASKS):
            trial = self._try(offer)
            self.used.update(offer.others, offer.tables)
            self.used.update(() if isinstance(trial.found, DataError) else trial.found.used)
            if offer in fitting:
                trials.append(trial)
            else:  # At once, so that boxes are matched to the same images as later.
                exclude_now(self._survey, self._shared, offer.images, MASKS_ARE_NO_EXAMPLES)
        trials.sort(key=lambda each: fitting.index(each.offer))
        if len(trials) > 1 and isinstance(trials[0].found, Annotations):
            trials.sort(key=lambda each: -len(each.marked))
        return trials

    def _try(self, offer: Offer) -> _DraftedOffer:
        # An offer that was not asked for is read too, for the files that it uses.
        stated = dataclasses.replace(self._options, task=None, annotations=None)
        if offer.task != TaskName.SEGMENT:
            stated = dataclasses.replace(stated, masks=None, ignore_label=None)
        draft = Draft(stated)
        reason = f"The source holds {offer.layout}."
        draft.guess("annotations", offer.format, reason)
        draft.guess("task", str(offer.task), reason)
        if offer.files:
            draft.guess("annotation_files", tuple(offer.files), "They are in that format.")
        try:
            offer.state(draft)
            if offer.format != MASKS:
                draft_class_list(draft, gathered(self._survey, draft.options))
            return _DraftedOffer(offer, draft, read_annotations(self._survey, draft.options))
        except DataError as error:
            return _DraftedOffer(offer, draft, error)

    def _none_fits(self, task: TaskName) -> DataError:
        options = self._options
        stated = (x for x in ("masks", "annotations", "task") if getattr(options, x))
        name = next((f"--{each} {getattr(options, each)}" for each in stated), "--ignore-label")
        others = "".join(f" It has {x.layout}, for {_flags_for(x)}." for x in self._all)
        return DataError(
            f"{name} does not fit the source, since no such {TARGETS_IN_WORDS[task]} were found "
            f"for its images; leave it out, or {_NEEDED[task]}.{others}"
        )

    def take(self, draft: Draft) -> tuple[Annotations, str]:
        """States the best offer in the plan. Gives its annotations and what they are called."""
        (offer, trial, found), *others = self._trials
        if isinstance(found, DataError):
            raise found
        for other in others:
            lost = sorted(
                x for x in other.marked if not (x in found.targets or x in found.problems)
            )
            if lost:
                raise undecided(
                    f"The {other.offer.layout} ({other.offer.origin}) cover "
                    f"{counted(len(lost), 'image')} that the {offer.layout} ({offer.origin}) do "
                    f"not, such as {listed(map(tidy, lost), 2)}, and only one format is read.",
                    {
                        f"For the {x.layout}": ("annotations", x.format)
                        for x in (offer, other.offer)
                    },
                )
        _copy(trial, draft)
        self._leave_out(draft, offer)
        return found, offer.layout

    def decline(self, draft: Draft) -> None:
        """States in the plan that no annotations are read, and that no mask is an example."""
        if self._all:
            draft.guess("annotations", NO_ANNOTATIONS, "The images' labels are read instead.")
        self._leave_out(draft, None)

    def _leave_out(self, draft: Draft, taken: Offer | None) -> None:
        _copy(self._shared, draft)
        if taken and taken.others:
            message = f"These files were not read: {listed(map(tidy, sorted(taken.others)), 8)}."
            fix = "if one holds boxes or masks, add it to `annotation_files` in the plan."
            draft.warnings.append(Finding(Code.UNUSED_ANNOTATIONS, message, fix, len(taken.others)))
        for offer in self._all:
            if offer is not taken:
                draft.exclude(offer.images, MASKS_ARE_NO_EXAMPLES)
                message = f"The {offer.layout} ({offer.origin}) were not used."
                fix = f"to use them, give {_flags_for(offer)}."
                draft.warnings.append(Finding(Code.UNUSED_ANNOTATIONS, message, fix))


def _flags_for(offer: Offer) -> str:
    return f"{shell_flag('--task', offer.task)} {shell_flag('--annotations', offer.format)}"


def _copy(trial: Draft, draft: Draft) -> None:
    for name, (value, reason) in trial.guesses.items():
        if name == "tables":
            draft.describe_table(*value)
        elif name == "exclude":
            draft.exclude(value, reason)
        else:
            draft.guess(name, value, reason)
    draft.warnings += trial.warnings


def _asked_task(options: ConvertOptions) -> TaskName | None:
    if options.masks or options.ignore_label is not None or options.annotations == MASKS:
        return TaskName.SEGMENT
    return TaskName(options.task) if options.task else None
