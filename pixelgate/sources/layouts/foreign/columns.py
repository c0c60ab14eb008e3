"""The features that serve as columns: the split, the group, and those that are kept."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence

from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.records import keys
from pixelgate.schemas.records.protos import Features
from pixelgate.sources import splits
from pixelgate.sources.layouts.foreign.series import Series, key_for
from pixelgate.sources.options import COLUMN_OPTIONS, ConvertOptions, flag
from pixelgate.sources.tables.groups import default_group
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.text import as_name

# Best first.
_FILE_NAMES = (
    r"file[\W_]?(name|path)$",
    r"(image|img)[\W_]?(name|path)$",
    r"(^|[\W_])(file|path|name|id)$",
)
_SPLIT_NAME = re.compile(r"(^|[\W_])(split|subset|set|partition|usage|phase)$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Columns:
    """The keys of what an example takes from its record, besides its image and target."""

    kept: Mapping[str, str]  # By column.
    split: str | None
    group: str | None
    file_name: str | None  # The stored names, if --label-pattern finds labels in them.

    @classmethod
    def of(
        cls, series: Series, options: ConvertOptions, files_name_splits: bool, reads_names: bool
    ) -> Columns:
        present = series.most_values
        kept = {name: field.key for name, field in series.schema.meta_fields.items()}
        for name in options.keep_column:
            kept[name.removeprefix(keys.META_PREFIX)] = key_for(name, present) or name
        # To keep a feature of splits is the way to go by the files' names instead.
        evident = _evident_split(series, kept.values() if files_name_splits else ())
        return cls(
            kept=kept,
            split=key_for(options.split_column, present) or evident,
            group=key_for(options.group_column or None, present) or _default_group(series, options),
            file_name=_file_name_key(series) if reads_names else None,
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


def _default_group(series: Series, options: ConvertOptions) -> str | None:
    target = series.schema.target.feature_kinds
    single = (key for key, most in series.most_values.items() if most == 1 and key not in target)
    return default_group(single, lambda key: (text_of(x, key) for x in series.sample), options)


def _file_name_key(series: Series) -> str | None:
    texts = {key for each in series.sample for key in each if each[key].kind == "bytes_list"}
    return next(iter(conventions.best_first(sorted(texts), _FILE_NAMES)), None)


def stored_names(series: Sequence[Series]) -> list[str]:
    """Those in the samples."""
    keyed = ((each.sample, _file_name_key(each)) for each in series)
    return [name for sample, key in keyed for each in sample if (name := text_of(each, key))]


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
    if options.label_column and not any(each.schema.has_target for each in series):
        raise DataError(
            f"--label-column {options.label_column!r} holds no classes, numbers or masks"
            f"{f' that fit --task {options.task}' if options.task else ''}; see its values with "
            "`pixelgate inspect`."
        )
