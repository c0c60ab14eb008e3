"""Finds labels in the paths of images, by --label-pattern, and suggests such a pattern."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pixelgate.core.errors import DataError, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.layouts.folders import names
from pixelgate.sources.layouts.folders.images import Images
from pixelgate.sources.layouts.folders.targets import Targets
from pixelgate.sources.survey import Entry
from pixelgate.sources.text import tidy

_WORD, _NUMBER = r"[^/\d]+?", r"\d+"
# What a label is made of, and where it stands in a name.
_FORMS = (
    (_WORD, r"(?:^|/)({})[-_. (]*\d[^/]*$"),  # Maine_Coon_12.jpg
    (_WORD, r"\d[-_. ]+({})\.\w+$"),  # 12_cat.jpg
    (_NUMBER, r"(?:^|/)({})[-_][^/]*$"),  # 3_00012.png
    (_NUMBER, r"[-_]({})\.\w+$"),  # 00012_3.png
)
_NO_LABEL = re.compile(
    r"(?i)[\W_]*(img|dsc[fn]?|dcim|pxl|mvimg|gopr|dji|p|pic(ture)?|photo|frame|scan|file|download"
    r"|screen ?shot|untitled|whatsapp image|copy|(jpe?g|png)\.rf.*)?[\W_]*"
)
_FEWEST_EACH = 3  # Images a label, on average, for a word to count as repeating.
_MOST_LABELS = {_WORD: 5000, _NUMBER: 20}  # More numbers than this count frames or patients.
_SHARE = 0.9  # Of a folder's images that must fit a pattern.
_Counts = collections.Counter[str | None]  # The images with each label, and with none.


class Suggestion(NamedTuple):
    pattern: str
    labels: Sequence[str]
    is_doubtful: bool  # Numbers repeat for many reasons.


def by_pattern(images: Images, text: str) -> Targets:
    pattern = re.compile(text)
    if not any(label_in(pattern, image.name) for image in images):
        some = listed(tidy(image.name) for image in itertools.islice(images, 3))
        raise DataError(
            f"{shell_flag('--label-pattern', text)} finds no label in any image's path, such "
            f"as {some}; its first group must match the label."
        )
    return Targets(
        layout="images with labels in their paths",
        of=lambda image: label_in(pattern, image.name),
        lack="has a path in which --label-pattern finds no label",
    )


def label_in(pattern: re.Pattern[str], name: str) -> str | None:
    found = pattern.search(tidy(name))
    label = found[1] if found else None
    return (label or "").strip() or None


def suggest_pattern(images: Iterable[Entry]) -> Suggestion | None:
    """A --label-pattern that finds a few repeating labels. `images` is walked several times."""
    for label, form in _FORMS:
        by_folder = _count_labels(re.compile(form.format(label)), images, _MOST_LABELS[label])
        counts: _Counts = collections.Counter()
        for own in filter(_are_labels, by_folder):
            counts.update(own)
        labels = sorted(filter(_may_be_label, filter(None, counts)))
        if len(labels) > 1 and counts.total() >= _FEWEST_EACH * len(labels):
            # Where other names fit too, as test/img_1.jpg does, the pattern lists the labels.
            has_strays = any(own.keys() - {None, *labels} for own in by_folder)
            pattern = form.format("|".join(map(re.escape, labels)) if has_strays else label)
            return Suggestion(pattern, labels, is_doubtful=label == _NUMBER)
    return None


def _count_labels(pattern: re.Pattern[str], images: Iterable[Entry], most: int) -> list[_Counts]:
    """For each folder. Is empty if there are too many labels."""
    by_folder: dict[str, _Counts] = collections.defaultdict(collections.Counter)
    for image in images:
        counts = by_folder[image.folder]
        counts[label_in(pattern, image.name)] += 1
        if len(counts) > most:
            return []
    return list(by_folder.values())


def _are_labels(counts: _Counts) -> bool:
    fitting = sum(count for label, count in counts.items() if label and _may_be_label(label))
    return fitting >= _SHARE * counts.total()


def _may_be_label(word: str) -> bool:
    return not (_NO_LABEL.fullmatch(word) or names.is_role(word) or splits.named_by(word))
