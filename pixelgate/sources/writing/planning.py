"""Between the two passes: settles the targets, rejections, value range and splits."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import extras, value_ranges
from pixelgate.sources.targets import kept
from pixelgate.sources.text import tidy
from pixelgate.sources.writing import correcting, earlier_splits, labelling, leakage, rejections
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline, Plan


def plan(catalog: Catalog, outline: Outline, job: Job) -> Plan:
    """Gives each example in the catalog its final target and split, and completes the outline."""
    options = job.options
    if not catalog.sound():
        rejections.accepted(catalog, options)  # Says what is wrong with each.
    outline, encoder = labelling.settle(catalog, outline, job)
    outline = correcting.correct_catalog(catalog, outline, encoder.classes, job)
    if not job.dry_run:
        outline = _settle_pixels(catalog, outline, options)
    outline = dataclasses.replace(outline, rejected=rejections.accepted(catalog, options, encoder))
    encoder = dataclasses.replace(encoder, kept_fields=_kept_fields(catalog, job))
    outline = _settle_splits(catalog, outline, options.eval_fraction, job.precedent.datasets)
    outline = outline.warned(*_moved_to_train(catalog))
    return outline if job.dry_run else outline.warned(*catalog.duplicates()), encoder


def _settle_pixels(catalog: Catalog, outline: Outline, options: ConvertOptions) -> Outline:
    total, measured = catalog.sound(), list(catalog.extras())
    extras.require_still_images([name for name, each in measured if each.is_animated], total)
    deep = [(name, each.depth) for name, each in measured if each.depth]
    value_range, warnings, odd = value_ranges.choose(deep, total, options)
    if odd:
        catalog.reject(dict(odd))
    source_range = value_range or outline.source_range
    return dataclasses.replace(outline.warned(*warnings), source_range=source_range)


def _kept_fields(catalog: Catalog, job: Job) -> kept.KeptFields:
    curated = job.curated.meta_fields if job.curated else {}
    kinds = {column: field.kind for column, field in curated.items()}
    return kept.choose_fields(catalog.kept_rows(), kinds)


def _settle_splits(
    catalog: Catalog, outline: Outline, eval_fraction: float, earlier: Sequence[str]
) -> Outline:
    """Sees that a labelled dataset has an eval split, and says where each split came from."""
    for split in ("eval", "train"):
        catalog.note_earlier(split, earlier_splits.keys_in(split, earlier))
    near_duplicates = leakage.find_copies(catalog)
    outline = leakage.without_repeats(catalog, outline)
    final = splits.final_names(outline.origins)
    catalog.rename_splits(final)
    origins = {final[split]: origin for split, origin in outline.origins.items()}
    _refuse_divided_groups(catalog)
    if "eval" not in origins and outline.task:
        by_class = outline.task == TaskName.CLASSIFY
        takes_trained = earlier_splits.holds_out_more(eval_fraction, earlier)
        leakage.share_draws(catalog, near_duplicates, by_class)
        catalog.hold_out(eval_fraction, by_class, takes_trained)
        whole = origins["train"]
        if catalog.has_groups():
            outline = leakage.without_repeats(catalog, outline)
            whole = f"the groups of {whole}"
            if eval_fraction and "eval" not in catalog.splits():
                outline = outline.warned(_too_few_groups())
        origins["eval"] = f"about {eval_fraction:.0%} of {whole}"
        origins["train"] = f"about {1 - eval_fraction:.0%} of {whole}"
    return dataclasses.replace(outline, origins=origins)


def _refuse_divided_groups(catalog: Catalog) -> None:
    if groups := catalog.groups_across_splits():
        raise DataError(
            f"{len(groups):,} groups, such as patients, have images in more than one of the "
            f"source's own splits, which would inflate the score: {listed(map(tidy, groups))}. Put "
            "all of a group's images in one split, or keep the splits as they are with "
            f"{shell_flag('--group-column', '')}."
        )


def _moved_to_train(catalog: Catalog) -> Iterator[Finding]:
    if names := catalog.moved_to_train():
        yield Finding(
            Code.MOVED_TO_TRAIN,
            f"The source's own splits or groups put {len(names):,} images in train that were in "
            f"eval, such as {listed(map(tidy, names), 2)}. Scores cannot be compared with those "
            "of earlier runs.",
            "if that was not meant, restore the earlier splits or groups.",
            len(names),
        )


def _too_few_groups() -> Finding:
    return Finding(
        Code.TOO_FEW_GROUPS,
        "There is no eval split, since training needs every group to see every class.",
        "add images of other groups, or name a finer --group-column.",
    )
