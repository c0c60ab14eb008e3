"""The page on which a person accepts or rejects what an audit found."""

from __future__ import annotations

import base64
import hashlib
import importlib.resources
from collections.abc import Mapping
from typing import NamedTuple

from pixelgate.audit.images import Images
from pixelgate.audit.records import Record, Records
from pixelgate.audit.remedies import Remedies, Remedy
from pixelgate.audit.results import Audit, Entry, LabelIssue, Twins, is_flagged
from pixelgate.core.escaping import one_line
from pixelgate.reports import audit_text, pages

_MOST_CARDS = 1000  # Of one kind, unless --top asks for more. So many photos take about 10 MB.
_THUMBNAIL_SIDE = 176


class _Figure(NamedTuple):
    picture: str  # A data URI.
    name: str
    facts: str


class _Choice(NamedTuple):
    words: str
    remedy: Remedy


class _Card(NamedTuple):
    figures: list[_Figure]
    fault: str
    score: float
    is_flagged: bool
    proposed: _Choice
    other: _Choice | None


def audit_page(audit: Audit, remedies: Remedies, records: Records, dataset: str) -> str:
    """`dataset` is what the page calls it."""
    images = audit.images
    shown = {name: entries[: audit.top or _MOST_CARDS] for name, entries in audit.lists.items()}
    rows = {row for entries in shown.values() for each in entries for row in _rows(each)}
    figures = dict(records.map(lambda record: (record.row, _figure(images, record)), rows))
    script = (
        importlib.resources.files(__package__).joinpath("templates/audit.js").read_text("utf-8")
    )
    return pages.render(
        "audit.html",
        dataset=one_line(dataset),
        count=len(images),
        leaks=list(audit_text.leaks(audit)),
        warnings=audit.warnings,
        titles=audit_text.TITLES,
        flagged=audit.flagged_counts(),
        cards={
            name: [_card(images, each, figures, remedies) for each in entries]
            for name, entries in shown.items()
        },
        remedies=remedies,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _rows(entry: Entry) -> tuple[int, ...]:
    return (entry.kept, entry.spare) if isinstance(entry, Twins) else (entry.row,)


def _figure(images: Images, record: Record) -> _Figure:
    label, (height, width) = images.label(record.row), record.size
    facts = [record.split, f"{width}×{height}"]
    if label is not None:
        facts.insert(0, audit_text.label_words(label))
    picture = pages.thumbnail(record.pixels, _THUMBNAIL_SIDE)
    return _Figure(picture, one_line(record.name), one_line(" · ".join(facts)))


def _card(
    images: Images, entry: Entry, figures: Mapping[int, _Figure], remedies: Remedies
) -> _Card:
    fault, words, other = audit_text.fault(images, entry), "Drop", None
    if isinstance(entry, Twins):
        fault, words = _kind_of_pair(images, entry), "Drop the right one"
        other = _Choice("Drop the left one", remedies.dropping(entry.kept))
    elif isinstance(entry, LabelIssue):
        words = f"Relabel as {audit_text.label_words(entry.suggested)}"
        other = _Choice("Drop", remedies.dropping(entry.row))
    own = [figures[row] for row in _rows(entry)]
    proposed = _Choice(one_line(words), remedies.proposed(entry))
    return _Card(own, one_line(fault), entry.score, is_flagged(entry), proposed, other)


def _kind_of_pair(images: Images, pair: Twins) -> str:
    is_leak = images.splits[pair.kept] != images.splits[pair.spare]
    differ = images.label(pair.kept) != images.label(pair.spare)
    return ("in two splits" if is_leak else "in one split") + ", under two labels" * differ
