"""Names numbered labels from a class list beside them, such as classes.txt."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.fields.label import sorted_classes
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.class_names import ClassNames, is_class_list, read_class_names
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey
from pixelgate.sources.tables.facts import Facts
from pixelgate.sources.targets import labels
from pixelgate.sources.targets.labels import Label


class Named(NamedTuple):
    labels: Mapping[int, Label]
    classes: Sequence[str]
    files: Sequence[str]
    warnings: Sequence[Finding]


class ClassLists:
    def __init__(self, survey: Survey, used: Collection[str], job: Job) -> None:
        self.lists: list[ClassNames] = []
        self.unreadable: list[str] = []  # Called as lists are, but not text.
        for _, name, _ in survey.others():
            if is_class_list(name) and name not in used:
                try:
                    if names := read_class_names(survey.root, name, job.options.encoding):
                        self.lists.append(names)
                except DataError:
                    self.unreadable.append(name)
        self._curated = set(job.curated.classes if job.curated else ())

    def by_id(self, found: Collection[Label]) -> dict[str, str]:
        """The name of each id among some labels. Is empty unless all fit without doubt."""
        ids = _names_in(found)
        fitting = self._fitting(ids)
        return {id_: fitting[0][1][int(id_)] for id_ in ids} if fitting else {}

    def name(self, facts: Facts, options: ConvertOptions) -> Named | None:
        """Labels that are names already stay as they are, and so do those of a curated schema."""
        found = set(facts.labels.values())
        if TaskName.REGRESS in (options.task, facts.task) or found & self._curated:
            return None
        separator = labels.separator_in(found) if options.task == TaskName.MULTILABEL else None
        parts = {label: labels.as_tuple(label, separator) for label in found}
        ids = _names_in(parts.values())
        if not (fitting := self._fitting(ids)):
            return Named(facts.labels, facts.classes, self.agreeing_with(ids), ())
        source, name_of = fitting[0]
        renamed: dict[Label, Label] = {
            label: name_of[int(label)]
            if isinstance(label, str) and not separator
            else tuple(sorted(name_of[int(id_)] for id_ in own))
            for label, own in parts.items()
        }
        return Named(
            {key: renamed[label] for key, label in facts.labels.items()},
            list(name_of.values()),
            [each.file for each, _ in fitting],
            source.warnings,
        )

    def agreeing_with(self, classes: Collection[str]) -> list[str]:
        """The lists that say nothing new of these classes or their order."""
        in_order = list(sorted_classes(set(classes)))
        return [each.file for each in self.lists if list(each.by_id.values()) == in_order]

    def _fitting(self, ids: Collection[str]) -> list[tuple[ClassNames, dict[int, str]]]:
        """The lists that name all these ids, if they do so alike."""
        if not (ids and all(id_.isascii() and id_.isdecimal() and len(id_) < 10 for id_ in ids)):
            return []
        numbers = set(map(int, ids))
        fitting = [(each, by_id) for each in self.lists if (by_id := each.naming(numbers))]
        return fitting if all(by_id == fitting[0][1] for _, by_id in fitting) else []


def _names_in(found: Collection[Label]) -> set[str]:
    return {name for label in found for name in labels.as_tuple(label, None)}
