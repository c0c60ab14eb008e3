"""Drafts the groups, such as patients, whose images must share a split."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence

from pixelgate.sources.draft import words
from pixelgate.sources.draft.columns import ColumnProfile
from pixelgate.sources.guesses import Draft
from pixelgate.sources.read.paths import found_in
from pixelgate.sources.survey import SurveyImages
from pixelgate.sources.tables.lists import truth_of

_SAMPLE = 2000
# Each has the reason that the plan gives. The coarsest comes first. A stored plan's pattern is
# recognised by its exact text.
_GROUPS = {
    rf"(?i)(?:^|/)((?:{words.PERSON}|sub)(?:[-_ ][^/]*|\d[^/]*))/": (
        "A level of folders names patients or subjects, whose images must share a split."
    ),
    rf"(?i)(?:^|/)(?:{'|'.join(f'{each}s' for each in words.PEOPLE)})/([^/]+)/": (
        "A level of folders holds patients or subjects, whose images must share a split."
    ),
    rf"(?i)(?<![a-z])((?:{words.PERSON})[-_ ]?\d+)": (
        "The paths number patients or subjects, whose images must share a split."
    ),
    r"(?i)^(.*?(?<![^/])(?:case|study|rec(?:ording)?|vid(?:eo)?|clip|seq(?:uence)?|session)"
    r"[-_ ]?\d[^/]*)/": "A level of folders names recordings, whose images must share a split.",
    r"([^/]+)\.rf\.[0-9a-f]{16,}\.\w+$": (
        "Roboflow's copies of a photo have one name before .rf., and must share a split."
    ),
}


def from_columns(profiles: Sequence[ColumnProfile], draft: Draft) -> None:
    """One that only restates the labels would leave no eval split, and is not taken."""
    columns = {
        column.title: (profile, column)
        for profile in profiles
        for column in profile.columns
        if column.is_notable and len(column.cells) > 1
        if column not in profile.labels
        if words.is_id_heading(column.title) or any(truth_of(cell) is None for cell in column.cells)
    }
    if draft.options.group_column is None and (title := coarsest(columns)):
        profile, column = columns[title]
        if not profile.restates_labels(column):
            reason = "Its heading names groups, whose images must share a split."
            draft.guess("group_column", title, reason)
            for profile in profiles:
                profile.take(*(each for each in profile.columns if each.title == title))


def coarsest(headings: Iterable[str]) -> str | None:
    """The heading that names the largest groups, as "patient" does beside "study_id"."""
    found = ((rank, x) for x in headings if (rank := words.group_rank(x)) is not None)
    return min(found, default=(0, None))[1]


def from_paths(draft: Draft, images: SurveyImages, earlier: str | None) -> None:
    """Drafts a group pattern. The `earlier` one holds for as long as it finds any group."""
    options = draft.options
    if options.group_column is not None or options.group_pattern is not None:
        return
    if earlier in _GROUPS and any(found_in(re.compile(earlier), x) for x in images.names()):
        draft.guess("group_pattern", earlier, _GROUPS[earlier])
        return
    step = images.survey.count_images() // _SAMPLE + 1
    sample = list(itertools.islice(images.names(), 0, None, step))
    labels = re.compile(options.label_pattern) if options.label_pattern else None
    counts = {text: _count_grouped(re.compile(text), labels, sample) for text in _GROUPS}
    if most := max(counts.values()):
        text = next(text for text, count in counts.items() if 2 * count > most)
        draft.guess("group_pattern", text, _GROUPS[text])


def _count_grouped(
    groups: re.Pattern[str], labels: re.Pattern[str] | None, names: Sequence[str]
) -> int:
    """How many images have a group: 0 for a lone one, or for groups that are the classes."""
    found = [(group, found_in(labels, name)) for name in names if (group := found_in(groups, name))]
    pairs = set(found)
    is_one_each = len({label for _, label in pairs}) == len(pairs)
    are_classes = is_one_each and all(label and label in group for group, label in pairs)
    return len(found) if len(dict(pairs)) > 1 and not are_classes else 0
