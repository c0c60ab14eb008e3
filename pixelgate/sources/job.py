"""What a conversion is asked to do."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pixelgate.core.beam import Workers
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.schema import ImageSchema
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.precedent import Precedent


@dataclasses.dataclass(frozen=True)
class Job:
    out: str
    options: ConvertOptions
    curated: ImageSchema | None
    workers: Workers
    # For records that `curated` describes: split and shard them, but leave each as it is.
    keep_records: bool = False
    dry_run: bool = False  # Plan the dataset, but decode and write nothing.
    earlier: str | None = None  # A dataset whose images need not be decoded again.
    precedent: Precedent = dataclasses.field(default_factory=Precedent)

    @property
    def curated_classes(self) -> Sequence[str]:
        return self.curated.classes if self.curated else ()

    @property
    def known_classes(self) -> list[str]:
        """Those of the schema, the plan and earlier datasets. Labels take their spelling."""
        return [*self.curated_classes, *self.options.classes, *self.precedent.classes]

    def class_order(self, found: Sequence[str]) -> Sequence[str]:
        """A curated schema's order wins, so that ids survive the arrival of a new class."""
        if self.curated is None or not self.curated.classes:
            return self._remembered_order(found)
        known = set(self.curated.classes)
        if new := [name for name in found if name not in known]:
            finding = Finding(
                Code.UNKNOWN_CLASS,
                f"The schema does not list {listed(new)}.",
                "append each to the schema's class list, so that the other ids stay as they are.",
                count=len(new),
            )
            raise DataError("The source has classes that the schema does not.", [finding])
        return self.curated.classes

    def _remembered_order(self, found: Sequence[str]) -> Sequence[str]:
        """A class that is renamed hands its id to its new name."""
        present, names = set(found), self.options.class_names
        earlier = self.options.classes or self.precedent.classes
        renamed = [each if each in present else names.get(each, each) for each in earlier]
        renamed = list(filter(None, renamed))
        if not self.options.classes:
            return dataclasses.replace(self.precedent, classes=renamed).class_order(found)
        if found and present.isdisjoint(renamed):
            raise DataError(
                f"The plan's `classes` are {listed(earlier)}, but the source has {listed(found)}. "
                "That key only orders the ids, so delete it. To rename classes, put "
                f"`class_names: {{{found[0]!r}: {earlier[0]!r}}}` and so on in the plan."
            )
        return list(dict.fromkeys([*renamed, *found]))
