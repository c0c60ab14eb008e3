"""Between the two passes: settles the targets, value range and splits."""

from __future__ import annotations

import collections
import dataclasses

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.escaping import one_line
from pixelgate.sources.job import Job
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import pages, value_ranges
from pixelgate.sources.targets import kept
from pixelgate.sources.text import tidy
from pixelgate.sources.writing import correcting, labelling, leakage, splitting
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.encoders import Encoder
from pixelgate.sources.writing.outline import Outline, Resolved

_REJECTIONS_LISTED = 20


def resolve(catalog: Catalog, outline: Outline, job: Job) -> Resolved:
    """Gives each example in the catalog its final target and split, and completes the outline."""
    options = job.options
    outline = dataclasses.replace(outline, reused=catalog.sound("is_reused"))
    if not catalog.sound():
        _accepted_rejections(catalog, options)  # Says what is wrong with each.
    outline, encoder = labelling.settle(catalog, outline, job)
    outline = splitting.with_training_images(catalog, outline, job)
    outline = correcting.correct_catalog(catalog, outline, encoder.classes, job)
    if not job.dry_run:
        outline = _settle_pixels(catalog, outline, options)
    outline = dataclasses.replace(outline, rejected=_accepted_rejections(catalog, options, encoder))
    encoder = dataclasses.replace(encoder, kept_fields=_kept_fields(catalog, job))
    outline = splitting.settle(catalog, outline, job)
    return outline if job.dry_run else outline.warned(*leakage.duplicates(catalog)), encoder


def _settle_pixels(catalog: Catalog, outline: Outline, options: ConvertOptions) -> Outline:
    total, deep = catalog.sound(), catalog.depths()
    pages.require_still_images(catalog.animations(), total)
    value_range, warnings, odd = value_ranges.choose(deep, total, options)
    if odd:
        catalog.reject(odd)
    # Once stated, it would also apply to images that have a range of their own.
    if value_range and not (options.value_range or any(each.own_range for _, each in deep)):
        reason = "It is the narrowest usual range that holds the images' values."
        outline = outline.guessed("value_range", value_range, reason)
    source_range = options.source_range or value_range or outline.source_range
    outline = dataclasses.replace(outline, value_range=value_range, source_range=source_range)
    return outline.warned(*warnings)


def _kept_fields(catalog: Catalog, job: Job) -> kept.KeptFields:
    curated = job.curated.meta_fields if job.curated else {}
    kinds = {column: field.kind for column, field in curated.items()}
    return kept.choose_fields(catalog.kept_rows(), kinds)


def _accepted_rejections(
    catalog: Catalog, options: ConvertOptions, encoder: Encoder | None = None
) -> list[dict[str, str]]:
    """The rejected files, unless they are too many: of all, of one class or of one split."""
    rejected = [{"path": tidy(name), "reason": problem} for name, problem in catalog.rejected()]
    sound = catalog.sound()
    allowed = options.max_rejected
    if allowed is None:
        allowed = (sound + len(rejected)) // 100
    message = None
    if len(rejected) > allowed or not sound:
        message = (
            f"{len(rejected):,} of {sound + len(rejected):,} images were rejected; the limit "
            f"is {allowed:,}."
        )
    elif rejected and encoder and options.max_rejected is None:
        message = _mostly_rejected(catalog, encoder)
    if not message:
        return rejected
    lines = [
        one_line(f"{each['path']}: {each['reason']}") for each in rejected[:_REJECTIONS_LISTED]
    ]
    if len(rejected) > len(lines):
        lines.append(f"... and {len(rejected) - len(lines):,} more, which --json lists.")
    finding = Finding(
        Code.TOO_MANY_REJECTED,
        "\n".join(lines),
        "fix them, leave them out with --exclude"
        + (f", or go without them: --max-rejected {len(rejected)}." if sound else "."),
        count=len(rejected),
    )
    raise DataError(message, [finding], {"rejected": rejected})


def _mostly_rejected(catalog: Catalog, encoder: Encoder) -> str | None:
    """Names a class or a split that loses most of its images."""
    lost, kept = (_counts(catalog, encoder, are_sound) for are_sound in (False, True))
    for (part, name), count in lost.most_common():
        if count > kept[part, name]:
            total = count + kept[part, name]
            return f"{count:,} of the {total:,} images of the {part} {tidy(name)!r} were rejected."
    return None


def _counts(
    catalog: Catalog, encoder: Encoder, are_sound: bool
) -> collections.Counter[tuple[str, str]]:
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for split, target, count in catalog.targets(are_sound):
        counts["split", split] += count
        for name in encoder.stated_classes(target):
            counts["class", name] += count
    return counts
