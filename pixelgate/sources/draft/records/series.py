"""Finds out what record files hold. Files with other keys than the rest get their own schema."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Collection, Mapping, Sequence

from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.fields import TargetField
from pixelgate.schemas.identification.guess_target import Wish
from pixelgate.schemas.identification.stored_classes import StoredClass
from pixelgate.schemas.inference.infer import Inspection, inspect_records
from pixelgate.schemas.inference.sampling import files_by_keys, first_features
from pixelgate.schemas.pixels.ranges import narrowest_range
from pixelgate.schemas.records.keys import META_PREFIX
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.schema import ImageSchema
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions

_SAMPLED_RECORDS = 32  # Where a schema is known and nothing else needs a pass over all.


@dataclasses.dataclass(frozen=True)
class RecordSeries:
    """Record files that one schema describes."""

    paths: Sequence[str]
    schema: ImageSchema
    sample: Sequence[Features]
    most_values: Mapping[str, int]  # In a record, for each feature.
    # All that occur. None where the schema was given, and its target and class list rule.
    labels: Collection[StoredClass] | None = None
    other_targets: Sequence[TargetField] = ()
    other_images: Sequence[str] = ()

    @classmethod
    def of(cls, paths: Sequence[str], found: Inspection, schema: ImageSchema) -> RecordSeries:
        return cls(
            paths,
            schema,
            found.sample.features,
            {key: each.most_values for key, each in found.features.items()},
            found.labels,
            found.other_targets,
            [each.best.key for each in found.images[1:]],
        )

    def without_target(self) -> RecordSeries:
        return dataclasses.replace(
            self, schema=self.schema.with_target(None), labels=(), other_targets=()
        )


def key_for(column: str | None, keys: Collection[str]) -> str | None:
    """The feature that a flag names, which may be a kept column, or have a split in its name."""
    if not column:
        return None
    words = splits.decoration_of(column)
    alike = (key for key in keys if splits.mentioned_in(key) and splits.decoration_of(key) == words)
    return next((key for key in (column, META_PREFIX + column, *alike) if key in keys), column)


def of_known_schema(
    paths: Sequence[str], schema: ImageSchema, options: ConvertOptions
) -> RecordSeries:
    sample = first_features(paths[0], _SAMPLED_RECORDS)
    target = schema.target
    lists_classes = schema.task not in (TaskName.REGRESS, TaskName.SEGMENT)
    if options.label_column or (target.feature_kinds and lists_classes and not schema.classes):
        key = key_for(options.label_column, {key for each in sample for key in each})
        found = inspect_records(paths, Wish(key, options.task), schema, reads_masks=False)
        return RecordSeries.of(paths, found, found.schema)
    lengths = sorted((len(values), key) for each in sample for key, (_, values) in each.items())
    return RecordSeries(paths, schema, sample, {key: length for length, key in lengths})


def inferred(paths: Sequence[str], options: ConvertOptions) -> list[RecordSeries]:
    """The one with the most records comes first. Raises DataError rather than guess."""
    groups = files_by_keys(paths)
    found = _inspected(groups, options.label_column, options.task)
    tasks = [each.schema.task for _, each in found if each.schema.has_target]
    if len(set(tasks)) > 1:  # A small file may happen to have no fraction, or no second label.
        wider = [each for each in tasks if each in (TaskName.REGRESS, TaskName.MULTILABEL)]
        found = _inspected(groups, options.label_column, [*wider, *tasks][0])
    inspections = [each for _, each in found]
    series = [RecordSeries.of(own, each, _schema(each, inspections)) for own, each in found]
    return _with_one_range(_with_one_target(series))


def _inspected(
    groups: Mapping[frozenset[str], Sequence[str]], label_column: str | None, task: str | None
) -> list[tuple[Sequence[str], Inspection]]:
    found = [
        (paths, inspect_records(paths, Wish(key_for(label_column, keys), task), reads_masks=False))
        for keys, paths in groups.items()
    ]
    return sorted(found, key=lambda each: -each[1].sample.total)


def _schema(found: Inspection, all_found: Sequence[Inspection]) -> ImageSchema:
    """The records' schema. Those that state no shape take that of surer ones, if it fits."""
    own = found.schema
    surest = max(all_found, key=lambda each: (each.images[0].stated, each.images[0].certain))
    model = surest.dependable_schema()
    if not (found.sample.damage or found.images[0].stated) and own.storage == model.storage:
        value_range = own.value_range if own.dtype == model.dtype else model.value_range
        borrowed = dataclasses.replace(
            own, dtype=model.dtype, shape=model.shape, layout=model.layout, value_range=value_range
        )
        if all(model.shape) and list(borrowed.image.readable(found.sample.features[:1])):
            return borrowed
    return found.dependable_schema()


def _with_one_target(series: Sequence[RecordSeries]) -> list[RecordSeries]:
    """What lost to the label in some files does not become the label of those that lack that."""
    labelled = (each for each in series if each.schema.has_target)
    lost = {
        key for x in labelled for key in x.most_values if key not in x.schema.target.feature_kinds
    }
    return [x.without_target() if x.schema.target.main_key in lost else x for x in series]


def _with_one_range(series: Sequence[RecordSeries]) -> list[RecordSeries]:
    schemas = [each.schema for each in series]
    if len({(each.image.stored.is_compressed, each.dtype) for each in schemas}) > 1:
        readings = (f"{posixpath.basename(x.paths[0])}: {x.schema.describe()}" for x in series)
        raise DataError(
            f"The files store their images in different ways: {listed(readings)}. Convert each "
            "kind on its own, by naming its files with a glob."
        )
    ranges = [each.value_range for each in schemas if each.value_range]
    if len({each.value_range for each in schemas}) == 1:
        return list(series)
    bounds = [bound for each in ranges for bound in each]
    joint = narrowest_range(min(bounds), max(bounds)) if len(ranges) == len(schemas) else None
    return [
        dataclasses.replace(each, schema=dataclasses.replace(each.schema, value_range=joint))
        for each in series
    ]
