"""Names the tables, columns and rows that were not used."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed, merge_findings
from pixelgate.core.escaping import shell_flag
from pixelgate.sources.tables.columns import Column, Holds, has_corners
from pixelgate.sources.tables.listings import Listing
from pixelgate.sources.text import tidy

_MOST_NAMED = 20
_GROUPS = (Holds.GROUPS, Holds.RECURRING_IDS)


def of_use(listings: Sequence[Listing]) -> list[Finding]:
    """The warnings that are due once these tables are used."""
    warnings = merge_findings(each for listing in listings for each in listing.warnings)
    missing = {listing.title: listing.missing for listing in listings if listing.missing}
    if cells := [cell for each in missing.values() for cell in each]:
        where = f" of {listed(missing, 3)}" if len(missing) > 1 else ""
        warnings.append(
            Finding(
                Code.MISSING_FILES,
                f"{len(cells):,} rows{where} name no image that is there, such as "
                f"{listed(cells, 3)}.",
                "add the files or remove the rows.",
                len(cells),
                next(iter(missing)),
            )
        )
    return warnings


def notable_columns(listing: Listing) -> list[Column]:
    """The free columns that could be labels or groups, or are worth keeping."""
    return [column for column in listing.free_columns() if column.holds is not Holds.BOOKKEEPING]


def unused_columns(listings: Iterable[Listing], wants_labels: bool) -> Iterator[Finding]:
    """Beside masks or boxes, the columns of boxes and of bare lists are the annotations' own."""
    found: dict[str, tuple[Column, Listing]] = {}
    for listing in listings:
        is_annotation = has_corners(listing.table) or not listing.table.header
        for column in notable_columns(listing):
            is_news = column.distinct > 1 and not restates(listing, column)
            if is_news and (wants_labels or not is_annotation or column.holds in _GROUPS):
                found.setdefault(column.title, (column, listing))
    if not found:
        return
    groups = [title for title, (column, _) in found.items() if column.holds in _GROUPS]
    titles = [
        f"{title!r} ({column.content})" if column.holds is Holds.OTHER_FACTS else repr(title)
        for title, (column, _) in found.items()
    ]
    more = f" and {len(titles) - _MOST_NAMED:,} more" if len(titles) > _MOST_NAMED else ""
    fixes = ["store a column in the records with --keep-column"]
    if wants_labels:
        fixes.append("take the labels from it with --label-column")
    if groups:
        fixes.append(f"keep each group in one split with {shell_flag('--group-column', groups[0])}")
    yield Finding(
        Code.UNUSED_COLUMNS,
        f"These columns were not used: {', '.join(titles[:_MOST_NAMED])}{more}."
        + (f" The values of {listed(groups)} repeat, as those of a group do." if groups else ""),
        f"{', or '.join(fixes)}.",
        len(found),
        next(iter(found.values()))[1].title,
    )


def restates(listing: Listing, column: Column) -> bool:
    """Whether a column is the labels in other words, as a class's id is beside its name."""
    label = listing.label_column
    if label is None or column.distinct == len(listing.table.rows):
        return False
    pairs = {(row.cell(label), row.cell(column.number)) for row in listing.table.rows}
    return len(pairs) == column.distinct == len({first for first, _ in pairs})


def unused_tables(reasons: Iterable[tuple[str, str]]) -> Iterator[Finding]:
    """One warning for each reason, since a source may have a side file for every image."""
    by_reason = collections.defaultdict(list)
    for name, reason in reasons:
        by_reason[reason].append(tidy(name))
    for reason, names in by_reason.items():
        yield Finding(
            Code.UNUSED_TABLE,
            f"No labels were taken from {listed(names, 3)}, since "
            f"{'it' if len(names) == 1 else 'each'} {reason}.",
            "if it holds labels, name their column with --label-column, and give each image's "
            "path. Other columns can be used with --keep-column, --group-column or --split-column.",
            len(names),
            names[0],
        )


def unreadable(errors: Mapping[str, str], refusal: DataError | None) -> Iterator[Finding]:
    """`errors` holds what is wrong with each file. The caller tells of the `refusal`."""
    names = [name for name, error in errors.items() if not refusal or error != refusal.message]
    if names:
        yield Finding(
            Code.UNUSED_TABLE,
            f"Nothing was taken from {listed(map(tidy, names), 3)}: {errors[names[0]]}",
            "see to that if it holds labels or splits.",
            len(names),
            tidy(names[0]),
        )
