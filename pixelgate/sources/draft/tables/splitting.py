"""Drafts the splits that tables give: by a column, or by being named for one."""

from __future__ import annotations

import collections
import dataclasses
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.draft import roles
from pixelgate.sources.draft.tables.finding import Candidate, Candidates
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read.tables import columns_for, stated_splits

_Claims = Mapping[Candidate, str | None]  # The split that each list is named for.


def draft_split_rules(tables: Candidates) -> None:
    """Drafts the splits. Raises DataError where it is not clear how a column gives them."""
    draft = tables.draft
    sound = [
        x for x in tables.found if not (x.sheet.fault or x.rule.train_only or x.rule.has_shapes)
    ]

    def is_divided() -> bool:
        named = (x.named_for for x in tables.found if not roles.ABOUT_SPLITS.search(x.base_name))
        in_folders = {tables.split_of(folder) for each in tables.found for folder in each.folders}
        return not {"eval", "test"}.isdisjoint(in_folders.union(*named))

    for each in sound:
        taken = len(each.profile.taken)
        if each.rule.split_column is not None:
            roles.state_codes(each.sheet, each.rule.split_column, draft)
        elif title := roles.choose_splits(each.profile, draft, each.named_for, is_divided):
            each.state("A column names the splits.", split_column=title)
        elif len(each.profile.taken) > taken and roles.ABOUT_SPLITS.search(each.base_name):
            each.named_for = frozenset()  # "eval_partition" is not all eval.
    with_column = {x for x in sound if columns_for("split_column", x.listing, draft.options)}
    lists = [x for x in sound if x.named_for and x not in with_column and x.rule.split is None]
    _choose_lists(tables, lists, bool(with_column))


def _choose_lists(tables: Candidates, lists: Sequence[Candidate], has_column: bool) -> None:
    families = collections.defaultdict(list)  # Such as train1.txt and val1.txt.
    for each in lists:
        families[splits.decoration_of(posixpath.splitext(each.rule.path)[0])].append(each)
        each.is_list = True
    claims, options = _claims(families, has_column), tables.draft.options
    if _are_alternative_folds(families.values(), claims, options):
        tables.draft.warnings.append(_alternative_folds(families.values()))
        tests = (each for each in lists if claims[each] == "test")  # All folds may share one.
        lists = [x for x in tests if not any(_overlap([x, y], claims, options) for y in claims)]
    for each in lists:
        in_folders = set(map(tables.split_of, each.folders))
        is_narrowed = len(each.named_for) > 1 and in_folders <= each.named_for
        if claims[each] and not is_narrowed:
            each.state("It is named for a split.", split=claims[each])


def _claims(families: Mapping[tuple[str, ...], Sequence[Candidate]], has_column: bool) -> _Claims:
    """A competition's train.csv gives way to a column or to lists that go on to divide it."""
    claims = {each: _split_of_list(each) for family in families.values() for each in family}
    are_divided = any({claims[each] for each in own} > {"train"} for own in families.values())
    for words, family in families.items():
        is_alone = {claims[each] for each in family} == {"train"}
        if not any(map(str.isdecimal, words)) and (has_column or (are_divided and is_alone)):
            claims |= {each: splits.TRAIN_OR_EVAL for each in family if claims[each] == "train"}
    return claims


def _split_of_list(each: Candidate) -> str | None:
    if splits.named_by(posixpath.splitext(each.base_name)[0]) == "test":  # As "test-dev" is.
        return "test"
    if each.named_for == {"train", "eval"}:
        return splits.TRAIN_OR_EVAL
    return next(iter(each.named_for)) if len(each.named_for) == 1 else None


def _are_alternative_folds(
    families: Collection[Sequence[Candidate]], claims: _Claims, options: ConvertOptions
) -> bool:
    """Whether several families list one split, and only the families together disagree."""
    named = [claim for family in families for claim in {claims[each] for each in family}]
    return (
        len(named) > len(set(named))
        and _overlap(claims, claims, options)
        and not any(_overlap(family, claims, options) for family in families)
    )


def _overlap(lists: Iterable[Candidate], claims: _Claims, options: ConvertOptions) -> bool:
    listings = ((dataclasses.replace(x.rule, split=claims[x]), x.sheet) for x in lists)
    _, _, overlaps = stated_splits(listings, options).settled()
    return bool(overlaps)


def _alternative_folds(families: Iterable[Sequence[Candidate]]) -> Finding:
    choices = [" + ".join(each.sheet.name for each in family) for family in families]
    return Finding(
        Code.UNUSED_SPLITS,
        f"The lists divide the images in several ways, so no fold was used: {listed(choices, 4)}.",
        "to use one, leave the other lists out with --exclude.",
        len(choices),
    )
