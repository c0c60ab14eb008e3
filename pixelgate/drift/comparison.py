"""Compares two profiles, and says in plain words what has changed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, counted, listed, merge_findings
from pixelgate.drift import swaps
from pixelgate.drift.matching import Changes, match_profiles
from pixelgate.drift.profile import Profile
from pixelgate.drift.shifts import Shift, find_shift, matching_weights, proven_rises
from pixelgate.drift.topics import COLOUR, NATURALNESS, SWAPS, TOPICS, Gauge, Topic

# The chances of an alarm where nothing has changed. They add up to 2%, which is an upper bound.
_RISE_RATE, _FALL_RATE = 0.006, 0.002  # Of a class's share.
_RATE_OF_EACH = 0.012 / len(TOPICS)


@dataclasses.dataclass(frozen=True)
class GaugeValues:
    """One gauge's values for the measured images of both sides."""

    topic: Topic
    gauge: Gauge
    old: np.ndarray
    new: np.ndarray
    shift: Shift | None = None
    finding: Finding | None = None


@dataclasses.dataclass(frozen=True)
class DriftTrial:
    """Some images of the newer dataset, held against all of the older."""

    old: Profile
    new: Profile
    readings: Sequence[GaugeValues]  # One for each topic.
    of_classes: Sequence[Finding]

    @property
    def findings(self) -> list[Finding]:
        return [*(each.finding for each in self.readings if each.finding), *self.of_classes]


@dataclasses.dataclass(frozen=True)
class Comparison:
    changes: Changes
    trial: DriftTrial
    notes: Sequence[Finding]  # What is worth knowing, but is no reason to stop.
    new: Profile  # All of it, of which the trial may have only a part.

    @property
    def findings(self) -> list[Finding]:
        return [*self.trial.findings, *self.notes]


def compare(old: Profile, new: Profile) -> Comparison:
    """Compares two datasets. New images are tested alone, since old ones would mask a change."""
    changes = match_profiles(old, new)
    known = old.class_counts()
    new_classes = {name: count for name, count in new.class_counts().items() if name not in known}
    # A new class may look any way it likes. If none was known, there is nothing else to compare.
    is_comparable = ~new.shows(new_classes if known else ())
    trial = _trial(old, new.where(changes.is_new & is_comparable), "new images")
    has_lost = changes.removed or changes.relabelled
    if not trial.findings and not changes.is_new.all() and (has_lost or not len(trial.new)):
        trial = _trial(old, new.where(is_comparable), "images")
    notes = [*_new_classes(new_classes), *_moved_to_eval(changes.moved_to_eval)]
    return Comparison(changes, trial, merge_findings(notes), new)


def read_gauges(old: Profile, new: Profile, noun: str) -> list[GaugeValues]:
    """Each gauge's values on both sides. `noun` is what findings call the images of `new`."""
    weights = matching_weights(old.sole_classes(), new.sole_classes(), len(old.measured))
    readings = {topic: _read(topic, old, weights, new, noun) for topic in TOPICS}
    if readings[SWAPS].finding:  # It is the cause of any change of colour.
        readings[COLOUR] = dataclasses.replace(readings[COLOUR], shift=None, finding=None)
    return list(readings.values())


def _trial(old: Profile, new: Profile, noun: str) -> DriftTrial:
    return DriftTrial(old, new, read_gauges(old, new, noun), list(_class_shares(old, new, noun)))


def _read(topic: Topic, old: Profile, weights: np.ndarray, new: Profile, noun: str) -> GaugeValues:
    quiet = []
    for gauge in topic.gauges:
        if gauge.column == NATURALNESS:
            before, after = swaps.naturalness(old, new)
        else:
            before, after = old.column(gauge.column), new.column(gauge.column)
        reading = GaugeValues(topic, gauge, before, after)
        rate = _RATE_OF_EACH / len(topic.gauges)
        shift = find_shift(before, weights, after, rate, gauge.tolerance)
        if shift and (finding := _finding(reading, weights, shift, noun)):
            return dataclasses.replace(reading, shift=shift, finding=finding)
        quiet.append(reading)
    return max(quiet, key=lambda each: np.isfinite(each.new).any())


def _finding(reading: GaugeValues, weights: np.ndarray, shift: Shift, noun: str) -> Finding | None:
    topic, gauge, share = reading.topic, reading.gauge, shift.new_share
    counted = int(np.isfinite(reading.new).sum())
    if topic is SWAPS:
        share, counted = (
            swaps.swapped_share(reading.old, weights, reading.new, shift),
            len(reading.new),
        )
        message = f"Red and blue look swapped in {share:.0%} of the {noun}."
    elif gauge.column == "grey":
        now, before = (each if shift.is_higher else 1 - each for each in (share, shift.old_share))
        message = f"{now:.0%} of the {noun} are grey, against {before:.0%} of the old."
    else:
        verdict, side = (gauge.higher, "more") if shift.is_higher else (gauge.lower, "less")
        message = (
            f"The {noun} {verdict}: {share:.0%} of them have {gauge.title} of {shift.cut:.4g} or "
            f"{side}, against {shift.old_share:.0%} of the old."
        )
    return Finding(topic.code, message, topic.fix, round(share * counted)) if share else None


def _class_shares(old: Profile, new: Profile, noun: str) -> Iterator[Finding]:
    known, counts = old.class_counts(), new.class_counts()
    if not (known and counts):
        return
    before = np.array(list(known.values())) / len(old)
    after = np.array([counts.get(name, 0) for name in known]) / len(new)
    rises = proven_rises(before, len(old), after, len(new), _RISE_RATE / len(known))
    falls = proven_rises(1 - before, len(old), 1 - after, len(new), _FALL_RATE / len(known))
    if shifted := [*_largest_first(rises), *_largest_first(falls)]:
        names = list(known)
        shares = [
            f"{names[each]!r} is in {after[each]:.0%} of the {noun}, against {before[each]:.0%} "
            "of the old"
            for each in shifted[:3]
        ]
        yield Finding(
            Code.CLASS_SHARE_DRIFT,
            f"The classes' shares have changed: {'; '.join(shares)}.",
            "check that the images are labelled as before, and that none are missing.",
            len(shifted),
        )


def _largest_first(effects: np.ndarray) -> list[int]:
    return np.argsort(-effects, kind="stable")[: np.count_nonzero(effects)].tolist()


def _new_classes(counts: dict[str, int]) -> Iterator[Finding]:
    if counts:
        yield Finding(
            Code.NEW_CLASS,
            f"There are new classes: {listed(sorted(counts))}. Their images have nothing to be "
            "compared with, and were not tested for drift.",
            "none is needed, unless one is a misspelt name; tell the model's clients.",
            len(counts),
        )


def _moved_to_eval(count: int) -> Iterator[Finding]:
    if count:
        yield Finding(
            Code.MOVED_TO_EVAL,
            f"{counted(count, 'eval image was', 'eval images were')} in the old train split. "
            "A model that was trained on that split scores better than it should.",
            "none is needed for `run`, whose comparison with that model leaves them out.",
            count,
        )
