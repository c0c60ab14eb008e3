"""Gives an inspection's classes the names that conversion would take from a class list."""

from __future__ import annotations

import dataclasses

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.inference.infer import Inspection
from pixelgate.sources.draft.records import classes
from pixelgate.sources.draft.records.layout import Records
from pixelgate.sources.draft.records.series import RecordSeries
from pixelgate.sources.guesses import Draft
from pixelgate.sources.options import ConvertOptions


def with_class_names(found: Inspection, source: Records) -> Inspection:
    """The inspection with class names. Every id keeps its place, as it has in the records."""
    if not (found.images and found.schema.classes) or source.dataset:
        return found
    schema, series = found.schema, RecordSeries.of(source.record_files, found, found.schema)
    draft = Draft(ConvertOptions())
    try:
        settled = classes.settle([series], source.side_files([series]), draft)
    except DataError as error:
        unused = Finding(Code.UNUSED_FILES, error.message, "settle that in a conversion.")
        return dataclasses.replace(found, findings=[*found.findings, unused])
    names = {**settled.listed, **settled.names, **settled.legend.names}
    old = dict(enumerate(schema.classes, schema.target.first_id))
    ids = range(min(old), max(each for each in (*old, *names) if isinstance(each, int)) + 1)
    new = {id_: names.get(id_, old.get(id_, str(id_))) for id_ in ids}
    has_ids = any(id_ is not None for id_, _ in found.labels)
    if not (settled.files and has_ids) or len(set(new.values())) < len(new):
        return found
    main, *others = found.images
    named = schema.with_target(schema.target.with_classes(list(new.values())))
    doubts = (each for each in draft.warnings if each.code != Code.RENUMBERED_CLASSES)
    return dataclasses.replace(
        found,
        images=[dataclasses.replace(main, readings=[named, *main.readings[1:]]), *others],
        class_counts={
            name: found.class_counts[old[id_]] if id_ in old else 0 for id_, name in new.items()
        },
        findings=[*found.findings, *doubts],
    )
