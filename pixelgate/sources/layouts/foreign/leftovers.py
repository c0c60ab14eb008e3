"""Warns of all in the records that conversion does not use, and of each choice that it made."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.fields import TargetField
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.records import keys
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.layouts import named_labels
from pixelgate.sources.layouts.foreign.columns import Columns, text_of
from pixelgate.sources.layouts.foreign.series import Series
from pixelgate.sources.options import ConvertOptions

# What conversion works out afresh from the image.
_REWRITTEN = re.compile(
    r"(^|[\W_])(format|colou?r_?space|dtype|value_range|format_version)$", re.IGNORECASE
)


Tables = Sequence[tuple[Series, Columns]]


def warnings(
    tables: Tables, record_files: Collection[str], options: ConvertOptions
) -> Iterator[Finding]:
    series = [each for each, _ in tables]
    yield from _other_targets(series)
    yield from _differing_keys("images", [each.schema.key for each in series])
    yield from _differing_keys("targets", [each.schema.target.main_key for each in series])
    if not (options.label_pattern or any(each.schema.has_target for each in series)):
        yield from _labels_in_names(series[0], record_files)
    yield from _unused_features(tables)


def _other_targets(series: Sequence[Series]) -> Iterator[Finding]:
    taken = sorted(filter(None, {each.schema.target.main_key for each in series}))
    others = {
        x.main_key: x for each in series for x in each.other_targets if x.main_key not in taken
    }
    if others:
        yield Finding(
            Code.GUESSED_COLUMN,
            f"The target is {listed(taken) or 'none'}, but could also be {listed(others)}.",
            f"to take another, give {' or '.join(dict.fromkeys(map(_offer, others.values())))}.",
            len(others),
        )


def _offer(target: TargetField) -> str:
    is_drawn = target.task in (TaskName.SEGMENT, TaskName.DETECT)
    return f"--task {target.task}" if is_drawn else shell_flag("--label-column", target.main_key)


def _differing_keys(what: str, taken: Sequence[str | None]) -> Iterator[Finding]:
    """Keys that differ only by a split's name, as train/image and val/image do, are plain."""
    distinct = sorted(set(filter(None, taken)))
    if len(set(map(splits.decoration_of, distinct))) > 1:
        yield Finding(
            Code.GUESSED_COLUMN,
            f"The files have their {what} under different keys, {listed(distinct)}, which were "
            "taken to mean the same.",
            "if they do not, convert each kind of file on its own, or give --label-column.",
        )


def _labels_in_names(series: Series, record_files: Collection[str]) -> Iterator[Finding]:
    """Our own records had this warning when they were made."""
    foreign = (each for each in series.sample if keys.VERSION_KEY not in each)
    names = (text_of(each, keys.FILENAME_KEY) for each in foreign)
    return named_labels.offer(list(filter(None, names)), record_files)


def _left_out(series: Series, columns: Columns) -> set[str]:
    schema = series.schema
    used = {
        *schema.image.feature_kinds,
        *schema.target.feature_kinds,
        *columns.keys,
        keys.FILENAME_KEY,
    }
    for first in series.sample[:1]:  # Shape features that are false are rewritten too.
        used.update(filter(None, conventions.shape_keys(first, schema.key)))
    return {key for key in series.most_values if key not in used and not _REWRITTEN.search(key)}


def _unused_features(tables: Tables) -> Iterator[Finding]:
    unused = {key for series, columns in tables for key in _left_out(series, columns)}
    images = {key for series, _ in tables for key in series.other_images}
    if not unused:
        return
    message = f"These features were left out: {listed(sorted(unused), 50)}."
    if pictures := sorted(images & unused):
        message += f" Among them are further images or bands: {listed(pictures, 50)}."
    yield Finding(
        Code.UNUSED_FEATURES,
        message,
        "keep one that has a single value with --keep-column KEY, or use it with --label-column, "
        "--split-column or --group-column.",
        len(unused),
    )
