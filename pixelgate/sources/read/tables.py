"""Reads the tables that the plan lists, and what they say of a folder's images."""

from __future__ import annotations

import collections
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed, merge_findings
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.corrections.cells import readings
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.matching import ImageLookup, image_lookup
from pixelgate.sources.read.sheets import (
    OneHotColumns,
    Sheet,
    SplitColumns,
    as_group,
    no_column,
    require_columns,
)
from pixelgate.sources.read.stated_splits import StatedSplits
from pixelgate.sources.rules import NONE, TableRule
from pixelgate.sources.survey import SurveyImages
from pixelgate.sources.tables.files import read_tables
from pixelgate.sources.tables.lists import ListForm, truth_of
from pixelgate.sources.tables.rows import Row, Table, make_row, number_cell
from pixelgate.sources.tables.spelling import meaning
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.labels import Label, is_number, names_in
from pixelgate.sources.text import tidy

# Some of Kaggle's tables join the two in one cell, as in `001.jpg_3`.
IMAGE_AND_CLASS = re.compile(r"(.+\.(?:jpe?g|png|tiff?))_([^.,;\t]+)", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")


class TableSheet(Sheet):
    """The rows of one table. Once it is joined, only those whose images are there."""

    def __init__(self, rule: TableRule, table: Table) -> None:
        name = tidy(f"{rule.path} ({rule.sheet})" if rule.sheet else rule.path)
        super().__init__(name, table.header, table.width)
        self.table = table
        self.image_columns: Sequence[int] = ()
        self.rows = table.rows
        self.images: list[str] = []  # One for each row.
        self.missing: list[str] = []  # The cells that name no image.
        self.fault = table.fault  # The error that is due if the table is needed.

    def cells(self, column: int) -> Iterator[str]:
        return (row.cell(column) for row in self.rows)

    def pairs(self) -> Iterator[tuple[str, Row]]:
        return zip(self.images, self.rows, strict=True)


RuledSheet = tuple[TableRule, TableSheet]


class Tables:
    """Parses each of a folder's tables once, and joins its rows to the images."""

    def __init__(self, images: SurveyImages, options: ConvertOptions) -> None:
        self._survey, self._masks, self._options = images.survey, images.masks, options

    @functools.cached_property
    def lookup(self) -> ImageLookup:
        return image_lookup(self._survey, self._masks)

    def parsed(self, rule: TableRule) -> list[Table]:
        """One for each sheet of the file. Raises DataError."""
        path = self._survey.path(rule.path)

        def parse() -> list[Table]:
            if not files.is_file(path) or ".." in rule.path.split("/"):
                raise DataError(f"The table {rule.path!r} is not in the source; correct the plan.")
            # Without the images' names to go by, a cell that is a bare id shows the separator.
            names_image = _is_id if rule.ids_from else self._likeness
            # The plan's encoding of a file holds for all who read it, since it is parsed once.
            rules = (each for each in (rule, *self._options.tables) if each.path == rule.path)
            encoding = next((each.encoding for each in rules if each.encoding), None)
            return read_tables(path, rule.path, self._options, names_image, encoding)

        tables = self._survey.once((Table, rule.path, bool(rule.ids_from)), parse)
        return [_as_stated(table, rule) for table in tables]

    def _likeness(self, cell: str) -> int:
        return self.lookup.likeness(cell) or 2 * bool(IMAGE_AND_CLASS.fullmatch(cell))

    def joined(self, rule: TableRule) -> TableSheet:
        key = rule.path, rule.sheet, rule.image_column, rule.within, rule.ids_from, rule.guarded
        return self._survey.once((TableSheet, *key), lambda: self._join(rule))

    def whole(self, rule: TableRule) -> TableSheet:
        """A table with all its rows, whatever images they name. Raises DataError."""
        tables = self.parsed(rule)
        table = next((each for each in tables if each.sheet == (rule.sheet or "")), None)
        if table is None and not rule.sheet and len(tables) == 1:
            (table,) = tables
        if table is None:
            sheets = listed(each.sheet for each in tables)
            raise DataError(
                f"{rule.path} has the sheets {sheets}; name one as `sheet` in the plan."
            )
        if rule.guarded:
            rows = [make_row(x.line, (readings(cell)[0] for cell in x.cells)) for x in table.rows]
            table = table._replace(rows=rows)
        return TableSheet(rule, table)

    def _join(self, rule: TableRule) -> TableSheet:
        sheet = self.whole(rule)
        table, sheet.rows = sheet.table, []
        sheet.image_columns = sheet.find(rule.image_column)
        sheet.fault = sheet.fault or self._split_cell(sheet)
        if not sheet.image_columns:
            absent = no_column("The image column", rule.image_column or "", [sheet])
            raise DataError(sheet.fault) if sheet.fault else absent
        references = ["/".join(map(row.cell, sheet.image_columns)) for row in table.rows]
        if rule.ids_from:
            (key, *_) = self.parsed(TableRule(path=rule.ids_from))
            paths = {row.cell(0): row.cell(1) for row in key.rows}
            references = [paths.get(each, "") for each in references]
        within = f"{rule.within.strip('/')}/" if rule.within else ""
        found = self.lookup.named_together(references, rule.ids_from or rule.path, within)
        for reference, row in zip(references, table.rows, strict=True):
            if reference not in found:
                sheet.missing += filter(None, [reference])
                continue
            image, *others = found[reference].images
            sheet.images.append(image)
            sheet.rows.append(row)
            if others and not sheet.fault:
                sheet.fault = (
                    f"{sheet.name} line {row.line} names {reference!r}, which could be "
                    f"{listed([image, *others])}; give the whole path, or the table's folder as "
                    "`within` in the plan."
                )
        return sheet

    def _split_cell(self, sheet: TableSheet) -> str | None:
        for row in sheet.table.wide_rows():
            if any(map(self.lookup.likeness, row.cells)):
                cells = row.cells if len(row.cells) > sheet.width else row.with_empty_cells()
                return (
                    f"{sheet.name} line {row.line} has {len(cells)} cells ({listed(cells)}), but "
                    f"the header has {sheet.width}; put quotes round a cell that holds the "
                    "separator, or give every column a heading."
                )
        return None


def _is_id(cell: str) -> bool:
    return re.fullmatch(r"[\w-]*\d[\w-]*", cell) is not None


def _as_stated(table: Table, rule: TableRule) -> Table:
    if rule.header is False and table.header:
        return table._replace(header=(), rows=[make_row(1, table.header), *table.rows])
    if rule.header and table.rows and not table.header:
        return table._replace(header=table.rows[0].cells, rows=table.rows[1:])
    return table


def columns_for(option: str, listing: RuledSheet, options: ConvertOptions) -> tuple[int, ...]:
    """A table's label or split columns. An option of the whole plan outranks the table's own."""
    rule, sheet = listing
    own, general = getattr(rule, option), getattr(options, option)
    if general is not None and own != NONE and not rule.train_only:
        return tuple(each for each in sheet.find(general) if each not in sheet.image_columns)
    if own and not sheet.find(own):
        raise no_column(f"The plan's {option}", own, [sheet])
    return sheet.find(own)


@dataclasses.dataclass
class LabelCells:
    """What the tables give as each image's label, before the cells are read as labels."""

    by_image: dict[str, Label] = dataclasses.field(default_factory=dict)
    predicted: set[str] = dataclasses.field(default_factory=set)  # These are for training only.
    classes: list[str] = dataclasses.field(default_factory=list)  # Of one-hot columns, in order.
    files: list[str] = dataclasses.field(default_factory=list)


def label_cells(listings: Sequence[RuledSheet], options: ConvertOptions) -> LabelCells:
    """A model's predictions label only what no person has. Raises DataError for a conflict."""
    found, given_by = LabelCells(), dict[str, str]()
    for rule, sheet in sorted(listings, key=lambda each: bool(each[0].train_only)):
        if rule.has_shapes or not (columns := columns_for("label_column", (rule, sheet), options)):
            continue
        if sheet.fault:
            raise DataError(sheet.fault)
        found.files.append(sheet.name)
        for image, row, label in rows_with_labels((rule, sheet), columns, options):
            if _SURROGATE.search("".join(label)):
                raise DataError(
                    f"{sheet.name} line {row.line} has the label {label!r}, which holds half of a "
                    "Unicode character (a lone surrogate); correct that label."
                )
            earlier, giver = found.by_image.get(image), given_by.setdefault(image, sheet.name)
            if not earlier and (label or earlier is None):
                found.by_image[image] = label
                found.predicted.update([image] if rule.train_only else [])
            elif rule.marks and isinstance(earlier, tuple):
                found.by_image[image] = tuple(sorted({*earlier, *label}))
            elif label and not rule.train_only and not are_alike(earlier, label):
                other_way = "leave one table out with --exclude"
                if giver == sheet.name:
                    other_way = "give --task multilabel if it can have several"
                raise DataError(
                    f"{sheet.name} line {row.line} labels {image!r} {label!r}, but it is already "
                    f"{earlier!r} in {giver}; give each image one label, or {other_way}."
                )
        found.classes += [x for x in _one_hot(rule, sheet, columns) if x not in found.classes]
    return found


def _one_hot(rule: TableRule, sheet: Sheet, columns: Sequence[int]) -> dict[str, int]:
    if rule.marks:
        return {rule.marks: columns[0]}
    return {sheet.title(column): column for column in columns} if len(columns) > 1 else {}


def rows_with_labels(
    listing: RuledSheet, columns: Sequence[int], options: ConvertOptions
) -> Iterator[tuple[str, Row, Label]]:
    """Each image with its row and label. Under --task multilabel, its rows are one list."""
    rule, sheet = listing
    if one_hot := _one_hot(rule, sheet, columns):
        marked = OneHotColumns.of(sheet, one_hot, options)
        labels = ((image, row, marked(row.cell)) for image, row in sheet.pairs())
        return ((image, row, label) for image, row, label in labels if label is not None)
    verdicts = sheet.find(rule.present_column)

    def cell(row: Row) -> str:
        is_denied = any(truth_of(row.cell(each)) is False for each in verdicts)
        return "" if is_denied else row.cell(columns[0])

    names: dict[str, set[str]] = collections.defaultdict(set)
    if options.task == TaskName.MULTILABEL and len(set(sheet.images)) < len(sheet.images):
        lists = ListForm.of(
            set(filter(None, sheet.counts(columns[0]))), options.task, are_names=True
        )
        for image, row in sheet.pairs():
            names[image].update(filter(None, names_in(lists.parse(cell(row)))))
    if any(len(each) > 1 for each in names.values()):
        return ((image, row, tuple(sorted(names[image]))) for image, row in sheet.pairs())
    return ((image, row, cell(row)) for image, row in sheet.pairs())


def are_alike(one: Label | None, other: Label) -> bool:
    first, second = ({*map(meaning, names_in(each or ()))} for each in (one, other))
    return first == second


@dataclasses.dataclass
class TableFacts:
    """All that the tables say of the images."""

    labels: LabelCells
    splits: dict[str, str]
    split_origins: dict[str, str]  # By split.
    groups: dict[str, str]
    kept: Mapping[str, Mapping[str, str]]  # By column, which takes a third of the memory.
    warnings: list[Finding]

    def kept_of(self, image: str) -> dict[str, KeptValue]:
        return {title: cells[image] for title, cells in self.kept.items() if image in cells}


def read_facts(tables: Tables, options: ConvertOptions, wants_labels: bool) -> TableFacts:
    """The labels and other facts that the tables give the images. Raises DataError."""
    is_flagged = options.split_column or options.group_column or options.keep_column
    rules = [rule for rule in options.tables if is_flagged or not rule.has_shapes]
    listings = [(rule, tables.joined(rule)) for rule in rules]
    sheets = [sheet for _, sheet in listings]
    if faults := [sheet.fault for sheet in sheets if sheet.fault]:
        raise DataError(faults[0])
    require_columns(
        sheets, options if wants_labels else dataclasses.replace(options, label_column=None)
    )
    split_of, origins, overlaps = stated_splits(listings, options).settled()
    cells = _cells(sheets, options.group_column, "--group-column") if options.group_column else {}
    return TableFacts(
        labels=label_cells(listings, options) if wants_labels else LabelCells(),
        splits=split_of,
        split_origins=origins,
        groups={image: group for image, cell in cells.items() if (group := as_group(cell))},
        kept={
            _kept_title(sheets, x): _cells(sheets, x, "--keep-column") for x in options.keep_column
        },
        warnings=[
            *merge_findings(each for sheet in sheets for each in sheet.table.warnings),
            *_missing_files(sheets),
            *overlaps,
        ],
    )


def split_reader(listing: RuledSheet, options: ConvertOptions) -> SplitColumns | None:
    columns = columns_for("split_column", listing, options)
    return SplitColumns.of(listing[1], columns, options) if columns else None


def stated_splits(listings: Iterable[RuledSheet], options: ConvertOptions) -> StatedSplits:
    stated = StatedSplits()
    for rule, sheet in listings:
        if rule.has_shapes or rule.train_only:  # Shapes bring their splits with them.
            continue
        if split_of := split_reader((rule, sheet), options):
            members = collections.defaultdict(list)
            for image, row in sheet.pairs():
                members[split_of(row.cell)].append(image)
            for split, images in members.items():
                stated.add(split, images, split_of.origin)
        elif rule.split:
            is_firm = rule.split != splits.TRAIN_OR_EVAL and not options.split_column
            stated.add(splits.named_by(rule.split), sheet.images, sheet.name, is_firm)
    return stated


def _kept_title(sheets: Sequence[Sheet], wanted: str) -> str:
    """A column goes by the name that the flag gives it, or by its heading if that is a number."""
    titles = (sheet.title(column) for sheet in sheets for column in sheet.find(wanted))
    return next(titles) if wanted.rpartition(":")[2].isdecimal() else wanted


def _cells(sheets: Sequence[TableSheet], wanted: str, flag: str) -> dict[str, str]:
    """Each image's one cell that is not empty."""
    cells: dict[str, str] = {}
    for sheet in sheets:
        for column in sheet.find(wanted)[:1]:
            for image, row in sheet.pairs():
                if not (cell := row.cell(column)):
                    continue
                may_be_number = not sheet.table.has_types and is_number(cell)
                earlier = cells.setdefault(image, number_cell(cell) if may_be_number else cell)
                if earlier != cell and meaning(earlier) != meaning(cell):
                    raise DataError(
                        f"{sheet.name} line {row.line} gives {image!r} {cell!r} in the column "
                        f"{sheet.title(column)!r}, but it already has {earlier!r}; {flag} needs "
                        "one value for each image."
                    )
    if not cells:
        raise DataError(f"{flag} {wanted!r} is empty for every image; name another column.")
    return cells


def _missing_files(sheets: Sequence[TableSheet]) -> Iterator[Finding]:
    missing = {sheet.name: sheet.missing for sheet in sheets if sheet.missing}
    if cells := list(dict.fromkeys(cell for each in missing.values() for cell in each)):
        where = f" of {listed(missing, 3)}" if len(missing) > 1 else ""
        rows = counted(len(cells), f"row{where} names", f"rows{where} name")
        message = f"{rows} no image that is there, such as {listed(cells, 3)}."
        fix = "add the files or delete the rows."
        yield Finding(Code.MISSING_FILES, message, fix, len(cells), next(iter(missing)))
