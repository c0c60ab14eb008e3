"""--label-pattern where images lie in data files: in their stored names, or in the files' own."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.layouts.folders.file_names import Suggestion, label_in, suggest_pattern
from pixelgate.sources.survey import Entry

_HASH = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{4,}\b")


def reads_stored_names(pattern: str, stored: Sequence[str], data_files: Collection[str]) -> bool:
    """`stored` is a sample. Raises DataError if the names of the data files do not match either."""
    compiled = re.compile(pattern)
    if any(label_in(compiled, name) for name in stored):
        return True
    if any(label_in(compiled, name) for name in data_files):
        return False
    raise DataError(
        f"{shell_flag('--label-pattern', pattern)} finds no label in the names of the images or "
        f"of their files, such as {listed([*stored[:2], *data_files], 3)}; its first group must "
        "match the label."
    )


def offer(stored: Sequence[str], data_files: Collection[str]) -> Iterator[Finding]:
    """For images that have no target."""
    in_stored = suggest_pattern([Entry(0, name, 0) for name in stored])
    if found := in_stored or _differing_words(data_files):
        yield Finding(
            Code.UNUSED_FILE_NAMES,
            f"The {'stored file names' if in_stored else 'names of the files'} hold what look "
            f"like labels: {listed(found.labels)}.",
            f"to use them, give {shell_flag('--label-pattern', found.pattern)}.",
            len(found.labels),
        )


def _differing_words(names: Collection[str]) -> Suggestion | None:
    """As in cats.tfrecord and dogs.tfrecord. Splits, numbers and hashes do not count."""
    words = [set(splits.decoration_of(_HASH.sub("", name))) for name in names]
    differing = set.union(*words) - set.intersection(*words)
    labels = sorted(word for word in differing if word.isalpha())
    pattern = f"(?i)({'|'.join(sorted(labels, key=len, reverse=True))})"
    return Suggestion(pattern, labels, is_doubtful=True) if len(labels) > 1 else None
