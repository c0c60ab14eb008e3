"""All that the tables and lists of a source say of its images."""

from __future__ import annotations

import contextlib
import dataclasses
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from pixelgate.core import files
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.options import COLUMN_OPTIONS, ConvertOptions
from pixelgate.sources.tables import groups, joins, kept_columns, leftovers
from pixelgate.sources.tables.columns import Holds
from pixelgate.sources.tables.image_index import Image, ImageIndex
from pixelgate.sources.tables.label_columns import label_candidates
from pixelgate.sources.tables.labelling import Labelling
from pixelgate.sources.tables.listings import Listing, Unmatched, read_listings
from pixelgate.sources.tables.splitting import read_splits
from pixelgate.sources.targets.kept import KeptValue
from pixelgate.sources.targets.labels import Label
from pixelgate.sources.text import tidy

__all__ = ["Facts", "Image", "may_be_table", "read_facts"]

_TABLE_SUFFIXES = (
    ".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods",
    ".parquet",
)  # fmt: skip
_SUFFIXES = (*_TABLE_SUFFIXES, ".json", ".txt", ".lst", ".list")  # These may be anything.
_NEVER_TABLES = re.compile(r"submission|licen[cs]e(?!.?plate)|readme|^~\$", re.IGNORECASE)


@dataclasses.dataclass
class Facts:
    """The dictionaries go by the images' keys, but for `split_origins`."""

    labels: dict[int, Label] = dataclasses.field(default_factory=dict)
    label_files: list[str] = dataclasses.field(default_factory=list)
    label_column: str | None = None  # As --label-column would name it.
    task: TaskName | None = None  # Only where the form of a table says so.
    classes: tuple[str, ...] = ()  # In their order, from one-hot headings.
    # Why no labels could be taken. The caller raises it only if it needs labels from tables.
    refusal: DataError | None = None
    choices: list[str] = dataclasses.field(default_factory=list)  # For --label-column.
    label_warnings: list[Finding] = dataclasses.field(default_factory=list)  # If labels are used.
    splits: dict[int, str] = dataclasses.field(default_factory=dict)
    split_origins: dict[str, str] = dataclasses.field(default_factory=dict)
    groups: dict[int, str] = dataclasses.field(default_factory=dict)
    kept: Mapping[int, Mapping[str, KeptValue]] = dataclasses.field(default_factory=dict)
    used: set[str] = dataclasses.field(default_factory=set)  # Read, or spoken of in a warning.
    warnings: list[Finding] = dataclasses.field(default_factory=list)


def may_be_table(name: str) -> bool:
    base = posixpath.basename(name)
    return (
        base.lower().endswith(_SUFFIXES)
        and not files.is_junk(name)
        and not _NEVER_TABLES.search(base)
    )


def read_facts(
    root: str,
    names: Iterable[str],
    images: Iterable[Image],
    options: ConvertOptions,
    classes: Collection[str] = (),
    wants_labels: bool = True,
) -> Facts:
    """Reads the files `names` under `root`. The spelling of the `classes` in use wins.

    Raises DataError where a flag that names a column cannot be honoured, or an image is in two
    splits.
    """
    names = list(names)
    index = ImageIndex(images if names else (), classes)
    apart = [each for name in names for each in read_listings(root, name, index, options)]
    found = joins.by_id(root, apart, index, options)
    listings = list(joins.by_class([each for each in found if isinstance(each, Listing)]))
    unmatched = [each for each in found if isinstance(each, Unmatched)]
    if any(getattr(options, option) for option in COLUMN_OPTIONS):
        for each in unmatched:  # It may be the table that the flag is meant for.
            if each.error and (_is_table(each.name) or not listings):
                raise each.error

    facts = Facts()
    _add_kept_columns(facts, listings, index, options)
    facts.splits, facts.split_origins = read_splits(listings, options, facts.warnings)
    facts.warnings += leftovers.of_use([listing for listing in listings if listing.is_used])
    read = wants_labels and _add_labels(facts, listings, unmatched, index, options, classes)
    _add_default_groups(facts, listings, index, options)
    if read:
        unused = list(_unused(read, unmatched, has_labels=bool(facts.labels or classes)))
        facts.warnings += leftovers.unused_tables(unused)
        facts.used.update((listing.name for listing in listings), (name for name, _ in unused))
    used = [listing for listing in listings if listing.is_used]
    facts.warnings += leftovers.unused_columns(used, wants_labels)
    broken = {each.name: each.error.message for each in unmatched if each.error}
    broken |= {listing.name: listing.fault for listing in listings if listing.fault}
    facts.warnings += leftovers.unreadable(broken, facts.refusal)
    facts.used.update(broken, *((listing.name, *listing.joined) for listing in used))
    return facts


def _add_kept_columns(
    facts: Facts, listings: Sequence[Listing], index: ImageIndex, options: ConvertOptions
) -> None:
    facts.kept = kept_columns.read_kept(listings, options.keep_column)
    if options.group_column:
        facts.groups = kept_columns.read_groups(listings, options.group_column)
        facts.warnings += kept_columns.ungrouped(index.images, facts.groups)


def _add_default_groups(
    facts: Facts, listings: Sequence[Listing], index: ImageIndex, options: ConvertOptions
) -> None:
    """Of the columns that give no labels. One that only restates them would leave no eval split."""
    columns = {
        column.title: (listing, column)
        for listing in listings
        for column in listing.columns
        if column.holds is not Holds.BOOKKEEPING and column.distinct > 1
        if column.title not in (facts.label_column, *facts.classes)
    }

    def cells(title: str) -> list[str]:
        listing, column = columns[title]
        return listing.table.column(column.number)

    group = groups.default_group(columns, cells, options)
    if group and not leftovers.restates(*columns[group]):
        with contextlib.suppress(DataError):  # Such as several values for one image.
            facts.groups = kept_columns.read_groups(listings, group)
            facts.warnings += groups.announce(group, options)
            facts.warnings += kept_columns.ungrouped(index.images, facts.groups)


def _add_labels(
    facts: Facts,
    listings: Sequence[Listing],
    unmatched: Sequence[Unmatched],
    index: ImageIndex,
    options: ConvertOptions,
    classes: Collection[str],
) -> Labelling | None:
    choices = (column.title for listing in listings for column in label_candidates(listing))
    facts.choices = list(dict.fromkeys(choices))
    labelling = Labelling(index, options)
    try:
        labelling.read(listings, classes, facts.splits)
        _require_labels(labelling, unmatched, index, options)
    except DataError as error:
        if options.label_column:
            raise
        facts.refusal = error
        for listing in listings:  # So that a warning names their columns.
            listing.is_used = not listing.fault
        return None
    used = [choice.listing for choice in labelling.used]
    facts.labels, facts.task, facts.classes = labelling.labels, labelling.task, labelling.classes
    facts.label_files = list(dict.fromkeys(listing.name for listing in used))
    facts.label_column = ",".join(labelling.used[0].titles) if used else None
    only_for_labels = [listing for listing in used if not listing.is_used]
    facts.label_warnings = [*leftovers.of_use(only_for_labels), *labelling.warnings]
    for choice in labelling.used:
        choice.listing.take(*choice.columns)
        choice.listing.label_column = choice.columns[0]
    return labelling


def _require_labels(
    labelling: Labelling, unmatched: Sequence[Unmatched], index: ImageIndex, options: ConvertOptions
) -> None:
    """Refuses tables that were surely meant to give labels, where images lack them."""
    labels = labelling.labels
    lacking = (image for image in index.images if image.key not in labels)
    errors = [each.error for each in unmatched if each.error]
    if errors and not (labels and all(map(index.classes_of, lacking))):
        raise errors[0]
    if labels:
        return
    if options.label_column:
        raise DataError(f"--label-column {options.label_column!r} is empty for every image.")
    is_otherwise_used = any(listing.is_used for listing in labelling.unused)
    for each in unmatched:
        if _is_table(each.name) and not is_otherwise_used:
            raise DataError(
                f"{tidy(each.name)!r} gives none of the images a label, since it {each.reason}; "
                "it needs a column of their file names and a column of labels."
            )


def _unused(
    labelling: Labelling, unmatched: Sequence[Unmatched], has_labels: bool
) -> Iterator[tuple[str, str]]:
    """The files from which someone might have expected labels, and why each gave none."""
    for listing, reason in labelling.unused.items():
        titles = [column.title for column in leftovers.notable_columns(listing)]
        is_notable = titles or _is_table(listing.name) or not has_labels
        if is_notable and not (listing.is_used or listing.fault):
            yield (
                listing.name,
                f"{reason} (its columns: {listed(titles, 12)})" if titles else reason,
            )
    trains = [each for each in labelling.unused if each.splits == {"train"} and not each.columns]
    if not has_labels and len(trains) > 1:  # As cat_train.txt and dog_train.txt are.
        yield from (
            (each.name, "only names images, though perhaps of one class") for each in trains
        )
    for each in unmatched:
        is_missed = "label" in posixpath.basename(each.name).casefold() and not has_labels
        if not each.error and (_is_table(each.name) or each.names_images or is_missed):
            yield each.name, each.reason


def _is_table(name: str) -> bool:
    return name.lower().endswith(_TABLE_SUFFIXES)
