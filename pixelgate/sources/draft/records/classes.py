"""Names the ids that records store, and orders their classes."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.fields import BoxesField, LabelField, MaskField, TargetField
from pixelgate.schemas.fields.label import UNLABELLED
from pixelgate.schemas.fields.multi_hot import MultiHotField
from pixelgate.schemas.identification.conventions import CLASS_NAME_NAMES, best_first
from pixelgate.schemas.identification.stored_classes import (
    StoredClass,
    are_one_to_one,
    stored_classes,
)
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.draft.labels import draft_labels
from pixelgate.sources.draft.records.series import RecordSeries
from pixelgate.sources.draft.records.side_files import SideFiles
from pixelgate.sources.guesses import Draft
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.labels import Labels, read_labels
from pixelgate.sources.read.records import Names
from pixelgate.sources.targets.labels import names_in
from pixelgate.sources.targets.legend import Legend


@dataclasses.dataclass(frozen=True)
class RecordClasses:
    task: TaskName | None = None  # None leaves it to the labels, as where they are only text.
    names: Names = dataclasses.field(default_factory=dict)
    in_order: Sequence[str] = ()  # Empty where the source has no order for them.
    files: Sequence[str] = ()  # The class lists that agree.
    listed: Mapping[int, str] = dataclasses.field(default_factory=dict)  # By the list in use.
    legend: Legend = dataclasses.field(default_factory=Legend)


def is_one_or_multi_hot(field: TargetField) -> bool:
    """Whether it is stored as a 0 or 1 for every class."""
    return isinstance(field, MultiHotField) or (isinstance(field, LabelField) and field.is_one_hot)


def settle(
    series: Sequence[RecordSeries], side: SideFiles, draft: Draft, known: Collection[str] = ()
) -> RecordClasses:
    """Drafts the class list for all record files together. Raises DataError."""
    labelled = [each for each in series if each.schema.has_target]
    if not labelled:
        return RecordClasses()
    lead, target = labelled[0], labelled[0].schema.target
    if target.task == TaskName.REGRESS:
        return RecordClasses(target.task)
    key = str((target.id_key if isinstance(target, BoxesField) else None) or target.main_key)
    lists = side.class_lists(key, draft.options)
    if lead.labels is None and target.classes:
        return _of_schema(target, lists)
    if isinstance(target, MaskField):
        return _of_masks(lists, draft)
    # A one-hot label has a place for each class, whether or not any image has it.
    stored = {pair for each in labelled for pair in each.labels or ()}
    stored.update((id_, None) for id_ in range(len(target.classes)) if is_one_or_multi_hot(target))
    sampled = (pair for features in lead.sample for pair in stored_classes(target, features))
    stored.update(pair for pair in sampled if pair == (UNLABELLED, None))
    _refuse_contradiction(stored, key, lead)
    described = side.described_classes(key)
    found = _of_labels(stored, target, lists, described, draft, known)
    draft.warnings += _renumbered(found, target.first_id)
    is_text = target.task == TaskName.CLASSIFY and not found.in_order
    return dataclasses.replace(found, task=None if is_text else target.task)


def _of_labels(
    stored: Collection[StoredClass],
    target: TargetField,
    lists: Sequence[ClassNames],
    described: ClassNames | None,
    draft: Draft,
    known: Collection[str],
) -> RecordClasses:
    """The classes of stored ids or text, each of which is read as a table's cell would be."""
    own = {id_: _text(name) for id_, name in stored if id_ is not None and name}
    own = dict(sorted(own.items())) if are_one_to_one(stored) else {}
    cells = {
        name if id_ is None else id_: _text(name) if id_ is None else own.get(id_, str(id_))
        for id_, name in stored
    }

    def read(options: ConvertOptions) -> Labels:
        if target.task != TaskName.CLASSIFY or options.task == TaskName.MULTILABEL:
            options = dataclasses.replace(options, task=TaskName.CLASSIFY)  # A cell is one name.
        return read_labels(cells.values, options, known=[*known, *own.values()])

    # Only boxes have a rule for where ids start.
    files = draft_labels(draft, read, "", lists, usual_first=target.first_id or None)
    options, labels = draft.options, read(draft.options)
    chosen = next((each for each in lists if each.file == options.class_list), None)
    if not chosen and described and labels.ids and labels.ids <= described.by_id.keys():
        chosen = described
    labels = labels.named_by(chosen := chosen and chosen.from_first(options.first_id))
    draft.warnings += [*labels.warnings, *(chosen.warnings if chosen else ())]
    names = {key: name for key, cell in cells.items() if isinstance(name := labels.read(cell), str)}
    in_order = labels.classes or _by_id(names, labels, target.first_id)
    in_order = [name for name in in_order if name not in (options.missing or ())]
    return RecordClasses(None, names, in_order, files, chosen.by_id if chosen and not own else {})


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _by_id(names: Names, labels: Labels, first: int) -> list[str]:
    """The names in the order of their ids. A few gaps are absent classes, and keep their places."""
    if ids := labels.ids:
        whole = range(first, max(ids) + 1)
        is_dense = min(ids) == first and len(ids) > len(whole) / 2
        spelt = {int(name): name for name in labels.names}
        return [spelt.get(id_, str(id_)) for id_ in (whole if is_dense else sorted(ids))]
    with_ids = sorted((key, name) for key, name in names.items() if isinstance(key, int))
    return list(dict.fromkeys(name for _, each in with_ids for name in names_in(each)))


def _refuse_contradiction(
    stored: Collection[StoredClass], id_key: str, series: RecordSeries
) -> None:
    """Refuses names that cross the ids. Those that are finer or coarser are another label."""
    pairs = sorted((id_, name) for id_, name in stored if id_ is not None and name)
    ids, names = (collections.Counter(pair[at] for pair in pairs) for at in (0, 1))
    for id_, name in pairs:
        if ids[id_] > 1 and names[name] > 1:
            name_keys = best_first(sorted(series.most_values.keys() - {id_key}), CLASS_NAME_NAMES)
            choices = " or ".join(shell_flag("--label-column", x) for x in [*name_keys[:1], id_key])
            raise DataError(
                f"The records' ids and names contradict each other: the id {id_:,} has several "
                f"names, and {_text(name)!r} has several ids. Choose with {choices}."
            )


def _of_schema(target: TargetField, lists: Sequence[ClassNames]) -> RecordClasses:
    names: Names = {
        key: name
        for id_, name in enumerate(target.classes, target.first_id)
        for key in (id_, name.encode())
    }
    agreeing = [each.file for each in lists if tuple(each.by_id.values()) == target.classes]
    legend = Legend(dict(enumerate(target.classes)), is_exact=True)
    return RecordClasses(target.task, names, target.classes, agreeing, legend=legend)


def _of_masks(lists: Sequence[ClassNames], draft: Draft) -> RecordClasses:
    if not lists:
        return RecordClasses(TaskName.SEGMENT)
    first = lists[0]
    draft.guess("class_list", first.file, "It lies beside the records.")
    draft.warnings += first.warnings
    legend = Legend(first.by_id, origin=first.file)
    return RecordClasses(TaskName.SEGMENT, files=[first.file], legend=legend)


def _renumbered(found: RecordClasses, first: int) -> list[Finding]:
    new_ids = {name: id_ for id_, name in enumerate(found.in_order, first)}
    by_id = sorted((key, name) for key, name in found.names.items() if isinstance(key, int))
    moved = [(old, name) for old, name in by_id if new_ids.get(name, old) != old]
    if not moved:
        return []
    (old, name), start = moved[0], by_id[0][0]
    fault = f"begin at {start:,}" if start != first else "have gaps"
    message = (
        f"The records' class ids {fault}, so the {len(new_ids):,} classes were numbered again from "
        f"{first}, and kept their names: {name!r} was {old:,}, and is {new_ids[name]:,}."
    )
    fix = "to keep the ids, give as --schema what `pixelgate inspect --write-schema` writes."
    return [Finding(Code.RENUMBERED_CLASSES, message, fix, len(moved))]
