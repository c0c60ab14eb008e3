"""The features that flags name, and the warning about those that nothing uses."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.fields import TargetField
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.records import keys
from pixelgate.schemas.records.protos import Features
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.layouts.folders.file_names import label_in, suggest_pattern
from pixelgate.sources.layouts.foreign.series import Series, key_for
from pixelgate.sources.options import COLUMN_OPTIONS, ConvertOptions, flag
from pixelgate.sources.survey import Entry
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.text import as_name

# Best first.
_FILE_NAMES = (
    r"file[\W_]?(name|path)$",
    r"(image|img)[\W_]?(name|path)$",
    r"(^|[\W_])(file|path|name|id)$",
)
_SPLIT_NAME = re.compile(r"(^|[\W_])(split|subset|set|partition|usage|phase)$", re.IGNORECASE)
# What conversion works out afresh from the image.
_REWRITTEN = re.compile(
    r"(^|[\W_])(format|colou?r_?space|dtype|value_range|format_version)$", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class Columns:
    """The keys of what an example takes from its record, besides its image and target."""

    kept: Mapping[str, str]  # By column.
    split: str | None
    group: str | None
    file_name: str | None  # For --label-pattern.

    @classmethod
    def of(cls, series: Series, options: ConvertOptions, files_name_splits: bool) -> Columns:
        present = series.most_values
        kept = {name: field.key for name, field in series.schema.meta_fields.items()}
        for name in options.keep_column:
            kept[name.removeprefix(keys.META_PREFIX)] = key_for(name, present) or name
        # To keep a feature of splits is the way to go by the files' names instead.
        evident = _evident_split(series, kept.values() if files_name_splits else ())
        return cls(
            kept=kept,
            split=key_for(options.split_column, present) or evident,
            group=key_for(options.group_column, present),
            file_name=_file_name_key(series) if options.label_pattern else None,
        )

    @property
    def keys(self) -> set[str]:
        return {*self.kept.values(), *filter(None, (self.split, self.group, self.file_name))}


def value_of(features: Features, key: str | None) -> KeptValue:
    if key not in features or len(features[key].values) != 1:
        return None
    kind, values = features[key]
    if kind == "float_list":
        return float(str(values[0]))  # The shortest number that is this float32.
    return as_name(values[0]) if kind == "bytes_list" else values[0]


def text_of(features: Features, key: str | None) -> str | None:
    value = value_of(features, key)
    return None if value in (None, "") else str(value)


def _evident_split(series: Series, excluded: Collection[str]) -> str | None:
    for key in filter(_SPLIT_NAME.search, sorted(series.most_values.keys() - set(excluded))):
        if all(splits.named_by(text_of(each, key) or "") for each in series.sample):
            return key
    return None


def _file_name_key(series: Series) -> str:
    texts = {key for each in series.sample for key in each if each[key].kind == "bytes_list"}
    if found := conventions.best_first(sorted(texts), _FILE_NAMES):
        return found[0]
    raise DataError(
        "--label-pattern needs file names, and the records store none; name a feature with "
        "--label-column instead."
    )


def require_named_features(series: Sequence[Series], options: ConvertOptions) -> None:
    """A flag that was given is used or fails."""
    for option in COLUMN_OPTIONS:
        value = getattr(options, option)
        for name in value if isinstance(value, tuple) else filter(None, [value]):
            counts = [
                each.most_values.get(key_for(name, each.most_values) or name, 0) for each in series
            ]
            said = f"{flag(option)} {name!r}"
            if not any(counts):
                present = sorted({key for each in series for key in each.most_values})
                raise DataError(f"{said} names no feature; the records have {listed(present, 20)}.")
            if option != "label_column" and max(counts) > 1:
                raise DataError(f"{said} has up to {max(counts):,} values a record, but needs one.")
    if options.label_pattern and not any(_matches(options.label_pattern, each) for each in series):
        names = (text_of(each, _file_name_key(series[0])) for each in series[0].sample)
        raise DataError(f"--label-pattern matches no stored file name, such as {listed(names, 2)}.")
    if options.label_column and not any(each.schema.has_target for each in series):
        raise DataError(
            f"--label-column {options.label_column!r} holds no classes, numbers or masks"
            f"{f' that fit --task {options.task}' if options.task else ''}; see its values with "
            "`pixelgate inspect`."
        )


def _matches(pattern: str, series: Series) -> bool:
    key = _file_name_key(series)
    return any(label_in(re.compile(pattern), text_of(each, key) or "") for each in series.sample)


def choices(series: Sequence[Series]) -> Iterator[Finding]:
    """Says which target was taken, where there were several."""
    taken = {
        each.schema.target.main_key: each.schema.target for each in series if each.schema.has_target
    }
    others = {other.main_key: other for each in series for other in each.other_targets}
    if offers := [_offer(each) for key, each in others.items() if key not in taken]:
        yield Finding(
            Code.GUESSED_COLUMN,
            f"The target is {listed(taken) or 'none'}, but could also be {listed(others)}.",
            f"to take another, give {' or '.join(dict.fromkeys(offers))}.",
            len(offers),
        )
    if len({splits.decoration_of(key or "") for key in taken}) > 1:
        yield Finding(
            Code.GUESSED_COLUMN,
            f"The files have their targets under different keys, {listed(taken)}, which were "
            "taken to mean the same.",
            "if they do not, name the right one with --label-column.",
        )


def labels_in_names(series: Series) -> Iterator[Finding]:
    """For records with no target, whose stored file names may hold one."""
    names = (text_of(each, keys.FILENAME_KEY) for each in series.sample)
    if found := suggest_pattern([Entry(0, name, 0) for name in names if name]):
        yield Finding(
            Code.UNUSED_FILE_NAMES,
            f"The stored file names hold what look like labels: {listed(found.labels)}.",
            f"to use them, give --label-pattern {shlex.quote(found.pattern)}.",
            len(found.labels),
        )


def _offer(target: TargetField) -> str:
    is_drawn = target.task in (TaskName.SEGMENT, TaskName.DETECT)
    return f"--task {target.task}" if is_drawn else f"--label-column {target.main_key}"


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


def unused_features(tables: Sequence[tuple[Series, Columns]]) -> Iterator[Finding]:
    unused = {key for series, columns in tables for key in _left_out(series, columns)}
    images = {key for series, _ in tables for key in series.other_images}
    if not unused:
        return
    message = f"These features were left out: {listed(sorted(unused), 50)}."
    if pictures := sorted(images & unused):
        message += f" Of these, {listed(pictures, 50)} are images or bands, and a record holds one."
    yield Finding(
        Code.UNUSED_FEATURES,
        message,
        "keep one that has a single value with --keep-column KEY, or use it with --label-column, "
        "--split-column or --group-column.",
        len(unused),
    )
