"""What the earlier conversions of a dataset oblige the next one to."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, counted, listed


@dataclasses.dataclass(frozen=True)
class Precedent:
    """Classes keep their ids, and images keep their splits."""

    classes: Sequence[str] = ()  # In the order of their ids.
    datasets: Sequence[str] = ()  # Those that give the splits, the newest first.
    is_span: bool = False  # One part of a larger dataset, which need not have every class.
    is_retargeted: bool = False  # Other labels were named, so a class without images is stale.
    # By option, the last conversion's guesses that are drafted again, since they follow the files.
    guesses: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def class_order(self, found: Sequence[str]) -> Sequence[str]:
        """The earlier classes and then the new. A source with none of them starts anew."""
        present = set(found)
        is_stale = self.is_retargeted and not present.issuperset(self.classes)
        if is_stale or (not self.is_span and present.isdisjoint(self.classes)):
            return found
        return list(dict.fromkeys([*self.classes, *found]))

    def warnings(self, classes: Sequence[str], used: Sequence[str]) -> Iterator[Finding]:
        """Warnings of changed `classes`, of which `used` have images."""
        known, present = set(self.classes), set(used)
        if known and classes and known.isdisjoint(classes):
            yield Finding(
                Code.CLASS_IDS_MOVED,
                f"None of the earlier classes is left ({listed(self.classes)}), so the ids start "
                "again from 0.",
                "tell the model's clients, or use another output folder for another problem.",
                len(known),
            )
            return
        yield from _moved_ids(self.classes, classes)
        gone = [name for name in classes if name in known and name not in present]
        if gone and not self.is_span:
            yield Finding(
                Code.CLASS_WITHOUT_IMAGES,
                f"The source has no image of {listed(gone)}. Each keeps its id and its output.",
                "add images of each, or delete it from `classes` in the plan.",
                len(gone),
            )


def _moved_ids(before: Sequence[str], after: Sequence[str]) -> Iterator[Finding]:
    new_ids = {name: number for number, name in enumerate(after)}
    moves = [
        f"{name!r} from {old} to {new_ids[name]}"
        for old, name in enumerate(before)
        if new_ids.get(name, old) != old
    ]
    if moves:
        message = (
            f"{counted(len(moves), 'class has another id', 'classes have other ids')} than in "
            f"the earlier dataset, such as {' and '.join(moves[:2])}. "
            "Whatever goes by id will mix them up."
        )
        fix = "to hold the ids, list the earlier classes first in the plan's `classes` or a schema."
        yield Finding(Code.CLASS_IDS_MOVED, message, fix, len(moves))
