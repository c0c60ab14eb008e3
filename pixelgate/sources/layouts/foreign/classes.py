"""Settles the task and the classes of all record files together."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Sequence

from pixelgate.core.errors import DataError
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.fields import BoxesField, MaskField, TargetField
from pixelgate.schemas.fields.label import UNLABELLED
from pixelgate.schemas.identification.conventions import CLASS_NAME_NAMES, best_first
from pixelgate.schemas.identification.stored_classes import StoredClass, first_id, stored_classes
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.layouts.foreign import naming
from pixelgate.sources.layouts.foreign.naming import Naming
from pixelgate.sources.layouts.foreign.series import Series
from pixelgate.sources.layouts.foreign.side_files import SideFiles
from pixelgate.sources.layouts.foreign.targets import SchemaLegend, is_hot
from pixelgate.sources.targets.legend import Legend


@dataclasses.dataclass(frozen=True)
class Classes:
    task: TaskName | None = None  # None leaves it to the labels, as where they are only text.
    naming: Naming = dataclasses.field(default_factory=lambda: Naming({}))
    legend: Legend = dataclasses.field(default_factory=Legend)


def settle(series: Sequence[Series], side: SideFiles, encoding: str | None) -> Classes:
    labelled = [each for each in series if each.schema.has_target]
    if not labelled:
        return Classes()
    lead, target = labelled[0], labelled[0].schema.target
    if target.task == TaskName.REGRESS:
        return Classes(target.task)
    key = str((target.id_key if isinstance(target, BoxesField) else None) or target.main_key)
    lists = side.class_lists(key, encoding)
    if lead.labels is None and target.classes:
        return _of_schema(target, lists)
    if isinstance(target, MaskField):
        return _of_masks(lists)
    # A one-hot label has a place for each class, whether or not any image has it.
    stored = {pair for each in labelled for pair in each.labels or ()}
    stored.update((id_, None) for id_ in range(len(target.classes)) if is_hot(target))
    if stored == {(1, None)} and any(
        (UNLABELLED, None) in stored_classes(target, x) for x in lead.sample
    ):
        stored.add((UNLABELLED, None))  # As the opposite of 1, -1 is a class.
    _refuse_contradiction(stored, key, lead)
    found = naming.as_found(stored, first_id(target), lists)
    if not found.files and (described := side.described_classes(key)):
        found = naming.as_found(stored, first_id(target), [described])
    is_text = target.task == TaskName.CLASSIFY and not found.classes
    return Classes(None if is_text else target.task, found)


def _refuse_contradiction(stored: Collection[StoredClass], id_key: str, series: Series) -> None:
    """Names that are finer or coarser than the ids are another label. Crossed ones are a fault."""
    pairs = sorted((id_, name) for id_, name in stored if id_ is not None and name)
    ids, names = (collections.Counter(pair[at] for pair in pairs) for at in (0, 1))
    for id_, name in pairs:
        if ids[id_] > 1 and names[name] > 1:
            name_keys = best_first(sorted(series.most_values.keys() - {id_key}), CLASS_NAME_NAMES)
            choices = " or ".join(shell_flag("--label-column", x) for x in [*name_keys[:1], id_key])
            raise DataError(
                f"The records' ids and names contradict each other: the id {id_:,} has several "
                f"names, and {name.decode(errors='replace')!r} has several ids. "
                f"Choose with {choices}."
            )


def _of_schema(target: TargetField, lists: Sequence[ClassNames]) -> Classes:
    agreeing = [each.file for each in lists if tuple(each.by_id.values()) == target.classes]
    legend = SchemaLegend(dict(enumerate(target.classes)))
    return Classes(target.task, naming.as_listed(target)._replace(files=agreeing), legend)


def _of_masks(lists: Sequence[ClassNames]) -> Classes:
    if not lists:
        return Classes(TaskName.SEGMENT)
    first = lists[0]
    used = Naming({}, files=[first.file], warnings=first.warnings)
    return Classes(TaskName.SEGMENT, used, Legend(first.by_id, origin=first.file))
