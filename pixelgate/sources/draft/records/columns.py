"""Drafts the roles of the features that lie beside a record's image and target."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.fields import TargetField
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.records import keys
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.draft import file_names, groups, roles, unused
from pixelgate.sources.draft.data_files import profile_of
from pixelgate.sources.draft.records.series import RecordSeries
from pixelgate.sources.guesses import Draft
from pixelgate.sources.read.data_files import CellKind, ColumnType, DataSheet
from pixelgate.sources.read.records import RecordFile, value_of
from pixelgate.sources.read.sheets import cell_text

# Best first.
_FILE_NAMES = (
    r"file[\W_]?(name|path)$",
    r"(image|img)[\W_]?(name|path)$",
    r"(^|[\W_])(file|path|name|id)$",
)
# What conversion works out afresh from the image.
_REWRITTEN = re.compile(
    r"(^|[\W_])(format|colou?r_?space|dtype|value_range|format_version)$", re.IGNORECASE
)


def _column_name(key: str) -> str:
    """A feature's column: `id` for train/id, val/id and the image/meta/id that we keep."""
    first, _, rest = key.partition("/")
    return rest if rest and splits.named_by(first) else key.removeprefix(keys.META_PREFIX)


class RecordSheet(DataSheet):
    """Its columns are counted in a sample, since each pass over one parses every record."""

    def __init__(self, series: Sequence[RecordSeries], shown: Mapping[str, str]) -> None:
        """`shown` has the name of each file, by its path, in their order."""
        self.series_of = {path: each for each in series for path in each.paths}
        described = {id(each): _describe(each) for each in series}
        self.records = [
            RecordFile(name, splits.mentioned_in(name), columns, path, own.schema, features, stored)
            for path, name in shown.items()
            if (own := self.series_of.get(path))
            for columns, features, stored in [described[id(own)]]
        ]
        super().__init__(self.records)
        self._samples = [(each.sample, described[id(each)][1]) for each in series]

    def counts(self, column: int) -> collections.Counter[str]:
        name = self.header[column]
        values = (value_of(x, own.get(name)) for sample, own in self._samples for x in sample)
        return collections.Counter(map(cell_text, values))

    def find(self, wanted: str | None) -> tuple[int, ...]:
        return super().find(wanted and _column_name(wanted))


def _describe(series: RecordSeries) -> tuple[dict[str, ColumnType], dict[str, str], str | None]:
    """The columns, the feature of each, and the feature with the images' file names."""
    columns = {
        _column_name(key): ColumnType(
            CellKind.VALUE if most <= 1 and key not in series.other_images else CellKind.OTHER
        )
        for key, most in sorted(series.most_values.items())
        if key != series.schema.key
    }
    texts = {key for each in series.sample for key in each if each[key].kind == "bytes_list"}
    name_key = next(iter(conventions.best_first(sorted(texts), _FILE_NAMES)), None)
    return columns, {_column_name(key): key for key in series.most_values}, name_key


def _accounted_for(series: RecordSeries) -> set[str]:
    schema = series.schema
    used = {*schema.image.feature_kinds, *schema.target.feature_kinds, keys.FILENAME_KEY}
    for first in series.sample[:1]:  # Shape features that are false are rewritten too.
        used.update(filter(None, conventions.shape_keys(first, schema.key)))
    return set(map(_column_name, {*used, *filter(_REWRITTEN.search, series.most_values)}))


def draft_columns(
    sheet: RecordSheet, series: Sequence[RecordSeries], draft: Draft, keeps_whole: bool
) -> None:
    """Drafts the columns' roles. The label is the schema's, or else any one-hot features."""
    accounted_for = {name for each in series for name in _accounted_for(each)}
    profile = profile_of(sheet, draft, accounted_for)
    has_target, options = any(each.schema.has_target for each in series), draft.options
    if options.label_column and not has_target and len(sheet.find(options.label_column)) < 2:
        raise DataError(
            f"--label-column {options.label_column!r} holds no classes, numbers or masks"
            f"{f' that fit --task {options.task}' if options.task else ''}; see its values with "
            "`pixelgate inspect`."
        )
    may_guess = options.label_column is None and not (options.label_pattern or keeps_whole)
    if may_guess and not has_target:
        choice = roles.choose_labels(profile, options)
        if choice.basis is roles.Basis.ONE_HOT:
            draft.guess("label_column", choice.titles, choice.basis.value)
            profile.take(*choice.columns)
    groups.from_columns([profile], draft)
    if keeps_whole:
        return
    kept = {name for each in series for name in each.schema.meta_fields}
    profile.take(*(column for column in profile.columns if column.title in kept))
    described = zip(sheet.header, sheet.columns, strict=True)
    others = [x for x, own in described if own.kind is CellKind.OTHER and x not in accounted_for]
    others += [column.title for column in profile.free if not column.is_notable]
    draft.warnings += [*_doubts(series), *unused.columns([profile], others, Code.UNUSED_FEATURES)]
    is_ours = all(keys.VERSION_KEY in each for each in series[0].sample)  # It was offered then.
    if not (has_target or is_ours or draft.options.label_column or options.label_pattern):
        draft.warnings += file_names.offer_for_data_files(sheet)


def _doubts(series: Sequence[RecordSeries]) -> Iterator[Finding]:
    taken = sorted(filter(None, {each.schema.target.main_key for each in series}))
    others = {
        x.main_key: x for each in series for x in each.other_targets if x.main_key not in taken
    }
    if others:
        yield Finding(
            Code.GUESSED_COLUMN,
            f"The target is {listed(taken) or 'none'}, but could also be {listed(others)}.",
            f"to take another, give {' or '.join(dict.fromkeys(map(_flag_for, others.values())))}.",
            len(others),
        )
    for what, found in [("images", sorted({x.schema.key for x in series})), ("targets", taken)]:
        if len(set(map(splits.decoration_of, found))) > 1:  # train/image and val/image are plain.
            yield Finding(
                Code.GUESSED_COLUMN,
                f"The files have their {what} under different keys, {listed(found)}, which were "
                "taken to mean the same.",
                "if they do not, convert each kind of file on its own, or give --label-column.",
            )


def _flag_for(target: TargetField) -> str:
    is_drawn = target.task in (TaskName.SEGMENT, TaskName.DETECT)
    return f"--task {target.task}" if is_drawn else shell_flag("--label-column", target.main_key)
