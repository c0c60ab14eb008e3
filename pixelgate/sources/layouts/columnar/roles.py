"""Chooses the columns that give the target, the split and the group, and those that are kept."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.layouts.columnar.sheets import Column, Kind, Sheet, all_columns, all_values
from pixelgate.sources.options import ConvertOptions, flag
from pixelgate.sources.tables import groups, header
from pixelgate.sources.tables.matching import prefer
from pixelgate.sources.tables.split_columns import conflict
from pixelgate.sources.targets.labels import as_label

TARGET_WORDS = frozenset({
    *header.LABEL_HEADINGS, "y", "ys", "lbl", "lbls", "cls", "targets", "classes", "categories",
    "tags", "gt", "mask", "masks", "seg", "segmentation", "segmentations", "annotation",
    "annotations", "objects",
})  # fmt: skip
_PROSE_WORDS = frozenset({
    "text", "caption", "captions", "prompt", "description", "sentence", "question", "answer",
    "title", "url", "id", "ids", "names", "filenames", "paths", "source", "license",
})  # fmt: skip
_TARGET_KINDS = (Kind.VALUE, Kind.LIST, Kind.MASK, Kind.BOXES)
_KINDS_OF_TASK = {TaskName.SEGMENT: (Kind.MASK,), TaskName.DETECT: (Kind.BOXES,)}
_SAMPLED_ROWS, _FEW_ROWS, _DISTINCT_SHARE = 5000, 10, 0.9
_SENTENCE_WORDS = 4
_COLUMNS_LISTED = 20


@dataclasses.dataclass(frozen=True)
class Roles:
    target: str | None
    split: str | None
    group: str | None
    kept: Sequence[str]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.target, self.split, self.group, *self.kept])))


def choose(
    sheets: Sequence[Sheet], options: ConvertOptions, source: str
) -> tuple[Roles, list[Finding]]:
    columns = all_columns(sheets)

    def asked(option: str, wanted: str, kinds: Sequence[Kind] = (Kind.VALUE,)) -> str:
        name = _named(list(columns), wanted, option, source)
        if columns[name].kind not in kinds:
            needed = "labels or masks" if Kind.MASK in kinds else "one number or text an image"
            raise DataError(f"{flag(option)} {wanted!r} does not hold {needed}; name another.")
        return name

    split = options.split_column and asked("split_column", options.split_column)
    roles = Roles(
        target=options.label_column and asked("label_column", options.label_column, _TARGET_KINDS),
        split=split or _evident_split(sheets, columns, options),
        group=options.group_column and asked("group_column", options.group_column),
        kept=[asked("keep_column", each) for each in options.keep_column],
    )

    def spare() -> dict[str, Column]:
        return {name: each for name, each in columns.items() if name not in roles.columns}

    if not (roles.target or options.label_pattern):
        target = _evident_target(sheets, columns, spare(), options, source)
        roles = dataclasses.replace(roles, target=target)
    values = (x for x, each in columns.items() if each.kind is Kind.VALUE and x != roles.target)
    group = groups.default_group(values, lambda name: all_values(sheets, name), options)
    roles = dataclasses.replace(roles, group=roles.group or group)
    warnings = list(groups.announce(group, options))
    if not (roles.target or options.label_pattern) and (target := _only_candidate(sheets, spare())):
        warnings.append(_guessed(target))
        roles = dataclasses.replace(roles, target=target)
    return roles, [*warnings, *_unused(columns, roles, bool(roles.target or options.label_pattern))]


def _named(names: Sequence[str], wanted: str, option: str, source: str) -> str:
    """`y_train` means the column `y`, which the arrays of every split make up."""
    found = header.find_column(names, wanted)
    if found is None and splits.mentioned_in(wanted):
        found = header.find_column(names, "_".join(splits.decoration_of(wanted)))
    if found is None:
        found = header.require_column(names, wanted, flag(option), source)
    return names[found]


def _evident_split(
    sheets: Sequence[Sheet], columns: Mapping[str, Column], options: ConvertOptions
) -> str | None:
    """Files that are named for several splits outrank a column, unless it holds more out."""
    are_named = len({sheet.split for sheet in sheets}) > 1
    trained = [sheet for sheet in sheets if sheet.split == "train" or not are_named]
    for name, column in columns.items():
        if column.kind is Kind.VALUE and header.plain(name) in header.SPLIT_HEADINGS:
            cells = set(all_values(trained, name))
            names = dict(enumerate(column.class_names))
            found = {splits.named_by(str(as_label(names.get(cell, cell)))) for cell in cells}
            if not are_named and any(found):
                return name
            if found & {"eval", "test"} and name not in options.keep_column:
                raise conflict(trained[0].name, name)
    return None


def _evident_target(
    sheets: Sequence[Sheet], columns: Mapping[str, Column], spare: Mapping[str, Column],
    options: ConvertOptions, source: str,
) -> str | None:  # fmt: skip
    named = [
        name
        for name, column in columns.items()
        if column.kind in _TARGET_KINDS
        and (column.class_names or TARGET_WORDS.intersection(splits.words_of(name)))
        and header.plain(name) not in header.SPLIT_HEADINGS
        and not _is_prose(sheets, name, column)
    ]
    if options.task:
        kinds = _KINDS_OF_TASK.get(TaskName(options.task), (Kind.VALUE, Kind.LIST))
        named = [name for name in named if columns[name].kind in kinds]
    named = prefer(named, lambda name: name in spare)
    if options.labels == "coarse":
        named = [name for name in named if "coarse" in splits.words_of(name)]
        if not named:
            raise DataError(f"{source} has no coarse labels; leave --labels out.")
    if len({columns[name].kind for name in named}) == 1:
        named = prefer(named, lambda name: header.plain(name) in ("label", "labels", "y"))
    if len(named) > 1:
        raise DataError(
            f"{source} has several targets ({listed(named, _COLUMNS_LISTED)}); choose one with "
            "--label-column."
        )
    return next(iter(named), None)


def _only_candidate(sheets: Sequence[Sheet], spare: Mapping[str, Column]) -> str | None:
    candidates = [
        name
        for name, column in spare.items()
        if column.kind is Kind.VALUE
        and header.role_of(name) is header.Role.UNKNOWN
        and not _PROSE_WORDS.intersection(splits.words_of(name))
        and not _is_prose(sheets, name, column)
    ]
    if len(candidates) != 1:
        return None
    cells = _sample(sheets, candidates[0])
    are_measurements = any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)
    return candidates[0] if are_measurements or not _mostly_differ(cells) else None


def _is_prose(sheets: Sequence[Sheet], name: str, column: Column) -> bool:
    """Captions and transcripts differ from image to image, as the names of classes do not."""
    if column.class_names or column.kind not in (Kind.VALUE, Kind.LIST):
        return False
    texts = [cell for cell in _sample(sheets, name) if isinstance(cell, str)]
    are_sentences = all(len(text.split()) >= _SENTENCE_WORDS for text in texts)
    return _mostly_differ(texts) or (are_sentences and len(set(texts)) == len(texts) > 1)


def _sample(sheets: Sequence[Sheet], name: str) -> list[object]:
    return list(itertools.islice(all_values(sheets, name), _SAMPLED_ROWS))


def _mostly_differ(cells: Sequence[object]) -> bool:
    return len(cells) > _FEW_ROWS and len(set(cells)) > _DISTINCT_SHARE * len(cells)


def _guessed(name: str) -> Finding:
    return Finding(
        Code.GUESSED_COLUMN,
        f"Nothing is named as labels are, so {name!r} was taken for them.",
        f"give {shell_flag('--label-column', name)} if that is right, and "
        f"{shell_flag('--keep-column', name)} if it is no label.",
    )


def _unused(columns: Mapping[str, Column], roles: Roles, has_labels: bool) -> Iterator[Finding]:
    used = roles.columns
    names = [
        name for name, each in columns.items() if each.kind is not Kind.IMAGE and name not in used
    ]
    if names:
        result = "" if has_labels else " The images have no labels."
        yield Finding(
            Code.UNUSED_COLUMNS,
            f"These were left out: {listed(names, _COLUMNS_LISTED)}.{result}",
            "use one with --label-column, --split-column or --group-column, or keep it with "
            "--keep-column.",
            len(names),
        )
