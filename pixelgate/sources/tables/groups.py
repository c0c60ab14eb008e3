"""Chooses the column whose values, such as patients, keep their images in one split."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.core.escaping import shell_flag
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.header import plain
from pixelgate.sources.tables.lists import truth_of

# The coarsest comes first. A bare "lesion" or "series" may hold kinds, so those need an id.
_NOUNS = (
    "patient", "subject", "participant", "case", "study", "exam", "lesion", "slide", "session",
    "recording", "video", "series", "sequence", "clip", "product",
)  # fmt: skip
_ALONE = ("patient", "subject", "participant", "case", "study", "slide", "recording", "video")
_HEADING = re.compile(f"({'|'.join(_NOUNS)})s?(ids?|(instance)?uid|no|nr|num|number|name|code)?")


def default_group(
    headings: Iterable[str], cells: Callable[[str], Iterable[object]], options: ConvertOptions
) -> str | None:
    """The heading that serves as --group-column where that is not given. An empty one bars it."""
    found = [
        (_NOUNS.index(match[1]), heading)
        for heading in (headings if options.group_column is None else ())
        if (match := _HEADING.fullmatch(plain(heading.rpartition("/")[2])))
        and (match[2] or match[1] in _ALONE)
        and (match[2] or any(truth_of(str(cell)) is None for cell in cells(heading) if cell))
    ]
    return min(found)[1] if found else None


def announce(group: str | None, options: ConvertOptions) -> Iterator[Finding]:
    """Says which column was taken without a flag."""
    if group and options.group_column is None:
        yield Finding(
            Code.GUESSED_COLUMN,
            f"Images with the same {group!r} are one group, and are held out together.",
            f"confirm that with {shell_flag('--group-column', group)}, or go without groups: "
            f"{shell_flag('--group-column', '')}.",
        )
