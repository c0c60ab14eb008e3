"""Suggests a --label-pattern for images whose names seem to hold their labels."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.draft import words
from pixelgate.sources.read.data_files import DataSheet
from pixelgate.sources.read.paths import found_in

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
_HASH = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{4,}\b")
_FEWEST_EACH = 3  # Images a label, on average, for a word to count as repeating.
_MOST_LABELS = {_WORD: 5000, _NUMBER: 20}  # More numbers than this count frames or patients.
_SHARE = 0.9  # Of a folder's images that must fit a pattern.
_Counts = collections.Counter[str | None]  # The images with each label, and with none.


class Suggestion(NamedTuple):
    pattern: str
    labels: Sequence[str]
    is_doubtful: bool  # Numbers repeat for many reasons.

    def offer(self, where: str) -> Finding:
        return Finding(
            Code.UNUSED_FILE_NAMES,
            f"The {where} hold what look like labels: {listed(self.labels)}.",
            f"to use them, give {shell_flag('--label-pattern', self.pattern)}.",
            len(self.labels),
        )


def offer_for_data_files(sheet: DataSheet) -> Iterator[Finding]:
    """Offers a label pattern for unlabelled images, from a sample of their stored names."""
    stored = sheet.stored_names()
    if found := suggest_pattern(lambda: stored):
        yield found.offer("stored file names")
    elif found := _differing_words([file.name for file in sheet.files]):
        yield found.offer("names of the files")


def _differing_words(names: Collection[str]) -> Suggestion | None:
    """A pattern for names such as cats.tfrecord and dogs.tfrecord, but not splits or hashes."""
    by_name = [set(splits.decoration_of(_HASH.sub("", name))) for name in names]
    differing = set.union(*by_name) - set.intersection(*by_name)
    labels = sorted(word for word in differing if word.isalpha())
    pattern = f"(?i)({'|'.join(sorted(labels, key=len, reverse=True))})"
    return Suggestion(pattern, labels, is_doubtful=True) if len(labels) > 1 else None


def suggest_pattern(paths: Callable[[], Iterable[str]]) -> Suggestion | None:
    """A --label-pattern that finds a few repeating labels."""
    for label, form in _FORMS:
        by_folder = _count_labels(re.compile(form.format(label)), paths(), _MOST_LABELS[label])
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


def _count_labels(pattern: re.Pattern[str], paths: Iterable[str], most: int) -> list[_Counts]:
    """Each folder's counts of labels, or nothing if there are too many labels."""
    by_folder: dict[str, _Counts] = collections.defaultdict(collections.Counter)
    for path in paths:
        counts = by_folder[path.rpartition("/")[0]]
        counts[found_in(pattern, path)] += 1
        if len(counts) > most:
            return []
    return list(by_folder.values())


def _are_labels(counts: _Counts) -> bool:
    fitting = sum(count for label, count in counts.items() if label and _may_be_label(label))
    return fitting >= _SHARE * counts.total()


def _may_be_label(word: str) -> bool:
    return not (_NO_LABEL.fullmatch(word) or words.is_role(word) or splits.named_by(word))
