"""Gives images their splits, from columns and from lists that are named for a split."""

from __future__ import annotations

import collections
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.tables.image_index import Image
from pixelgate.sources.tables.listings import Listing
from pixelgate.sources.tables.split_columns import SplitColumn, find_split_columns

_TRAIN = frozenset(["train"])
_TRAIN_OR_EVAL = frozenset(["train", "eval"])


class _Claim(NamedTuple):
    """That an image is in one of some splits. "trainval.txt" allows two."""

    allowed: frozenset[str]
    origin: str


class _TwoSplitsError(DataError):
    """An image is claimed for two splits."""


def read_splits(
    listings: Sequence[Listing], options: ConvertOptions, warnings: list[Finding]
) -> tuple[dict[int, str], dict[str, str]]:
    """The split of each image, by its key, and where each split came from.

    An image that is listed for training and for another split is not trained on. Raises DataError
    for one in both eval and test.
    """
    columns = find_split_columns(listings, options, warnings)
    with_column = {column.listing for column in columns}
    lists = [
        each for each in listings if each.splits and not each.fault and each not in with_column
    ]
    for listing in lists:
        listing.is_used = True
    families = _families(lists)
    yielding = set(lists if options.split_column else _mere_training_sets(families, bool(columns)))
    firm = [each for each in lists if each not in yielding]
    if _are_rival_folds(folds := _families(firm)):
        warnings.append(_rival_folds(folds))
        tests = (each for each in firm if each.splits == {"test"})  # All folds may share one.
        firm = [each for each in tests if all(_is_consistent([each, other]) for other in firm)]
    repeated: set[str] = set()
    claims = _combined([*map(_column_claims, columns), *map(_list_claims, firm)], repeated)
    if repeated:
        warnings.append(_repeated(repeated))
    for listing in lists:
        if listing in yielding:
            for image, claim in _list_claims(listing):
                claims.setdefault(image.key, claim)
    return _settled(claims)


def _families(lists: Sequence[Listing]) -> list[list[Listing]]:
    """The lists that belong together, as "train1.txt" and "val1.txt" do."""
    families = collections.defaultdict(list)
    for listing in lists:
        families[splits.decoration_of(posixpath.splitext(listing.name)[0])].append(listing)
    return list(families.values())


def _mere_training_sets(families: list[list[Listing]], has_column: bool) -> Iterator[Listing]:
    """A competition's "train.csv", which a column or a family of lists goes on to divide."""
    named = [{listing.splits for listing in family} for family in families]
    if has_column or any(_TRAIN in each and len(each) > 1 for each in named):
        for family, each in zip(families, named, strict=True):
            is_fold = any(map(str.isdecimal, splits.words_of(family[0].base_name)))
            if each == {_TRAIN} and not is_fold:
                yield from family
            elif has_column and not is_fold:
                yield from (listing for listing in family if listing.splits == _TRAIN)


def _column_claims(column: SplitColumn) -> Iterator[tuple[Image, _Claim]]:
    origin = f"the column {column.title!r} of {column.listing.title}"
    claims = {split: _Claim(frozenset([split]), origin) for split in splits.IN_ORDER}
    for image, row in column.listing.rows():
        if split := column.split_of(row):
            yield image, claims[split]


def _list_claims(listing: Listing) -> Iterator[tuple[Image, _Claim]]:
    claim = _Claim(listing.splits, listing.title)
    if splits.named_by(posixpath.splitext(listing.base_name)[0]) == "test":  # As "test-dev" is.
        claim = claim._replace(allowed=frozenset(["test"]))
    for image, _ in listing.rows():
        is_narrowed = len(claim.allowed) > 1 and image.split in claim.allowed
        if not is_narrowed:  # By its folder, which leaves the list nothing to add.
            yield image, claim


def _combined(
    sources: Iterable[Iterable[tuple[Image, _Claim]]], repeated: set[str]
) -> dict[int, _Claim]:
    """Adds to `repeated` the images whose claim for training gave way to another."""
    claims: dict[int, _Claim] = {}
    for source in sources:
        for image, claim in source:
            earlier = claims.setdefault(image.key, claim)
            if earlier.allowed <= claim.allowed:
                continue
            if allowed := earlier.allowed & claim.allowed:
                claims[image.key] = _Claim(allowed, claim.origin)
            elif "train" in earlier.allowed | claim.allowed:
                claims[image.key] = claim if "train" in earlier.allowed else earlier
                repeated.add(image.name)
            else:
                raise _TwoSplitsError(
                    f"{image.name!r} is in two splits: {' or '.join(sorted(earlier.allowed))} by "
                    f"{earlier.origin}, and {' or '.join(sorted(claim.allowed))} by "
                    f"{claim.origin}. Take it out of one, or name the column that decides with "
                    "--split-column."
                )
    return claims


def _are_rival_folds(families: list[list[Listing]]) -> bool:
    """Whether several families list one split, and only the families together disagree."""
    named = [split for family in families for split in {each.splits for each in family}]
    everything = (listing for family in families for listing in family)
    are_rivals = len(named) > len(set(named)) and all(map(_is_consistent, families))
    return are_rivals and not _is_consistent(everything)


def _is_consistent(lists: Iterable[Listing]) -> bool:
    repeated: set[str] = set()
    try:
        _combined(map(_list_claims, lists), repeated)
    except _TwoSplitsError:
        return False
    return not repeated


def _repeated(names: set[str]) -> Finding:
    return Finding(
        Code.DUPLICATE_ACROSS_SPLITS,
        f"{len(names):,} images are listed both for training and for another split, and were left "
        f"out of train: {listed(sorted(names), 3)}.",
        "list each image once.",
        len(names),
    )


def _rival_folds(families: list[list[Listing]]) -> Finding:
    choices = (" + ".join(listing.title for listing in family) for family in families)
    return Finding(
        Code.UNUSED_SPLITS,
        f"The lists divide the images in several ways, so no fold was used: {listed(choices, 4)}.",
        "keep the lists of one of these in the source, and move the others out.",
        len(families),
        families[0][0].title,
    )


def _settled(claims: dict[int, _Claim]) -> tuple[dict[int, str], dict[str, str]]:
    by_key = {}
    origins: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for key, (allowed, origin) in claims.items():
        if len(allowed) == 1 or allowed == _TRAIN_OR_EVAL:
            by_key[key] = split = min(allowed, key=splits.IN_ORDER.index)
            origins[split][origin] = None
    return by_key, {split: _in_brief(list(each)) for split, each in origins.items()}


def _in_brief(origins: list[str]) -> str:
    return ", ".join(origins) if len(origins) < 4 else f"{origins[0]} and {len(origins) - 1:,} more"
