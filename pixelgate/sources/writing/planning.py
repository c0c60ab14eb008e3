"""Between the two passes: settles the rejections, the value range and the splits."""

from __future__ import annotations

import dataclasses

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.core.escaping import one_line
from pixelgate.sources import splits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import value_ranges
from pixelgate.sources.text import tidy
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.outline import Outline

_REJECTIONS_LISTED = 20


def plan(catalog: Catalog, outline: Outline, options: ConvertOptions) -> Outline:
    """Gives each example in the catalog its final split, and completes the outline."""
    rejected = accepted_rejections(catalog, options)
    value_range, range_warnings = value_ranges.choose(catalog.unscaled(), options.value_range)
    origins = _settle_splits(catalog, outline, options.eval_fraction)
    return dataclasses.replace(
        outline,
        origins=origins,
        warnings=[*outline.warnings, *range_warnings, *catalog.duplicates()],
        source_range=value_range or outline.source_range,
        skipped=catalog.skipped(),
        rejected=rejected,
    )


def _settle_splits(catalog: Catalog, outline: Outline, eval_fraction: float) -> dict[str, str]:
    """Sees that a labelled dataset has an eval split. Gives the origin of each split."""
    final = splits.final_names(outline.origins)
    catalog.rename_splits(final)
    origins = {final[split]: origin for split, origin in outline.origins.items()}
    if "eval" not in origins and outline.classes:
        catalog.hold_out(eval_fraction)
        origins["eval"] = f"about {eval_fraction:.0%} of {origins['train']}"
        origins["train"] = f"about {1 - eval_fraction:.0%} of {origins['train']}"
    return origins


def accepted_rejections(catalog: Catalog, options: ConvertOptions) -> list[dict[str, str]]:
    """The rejected files, unless there are too many, or nothing else."""
    rejected = [{"path": tidy(name), "reason": problem} for name, problem in catalog.rejected()]
    sound = catalog.sound()
    allowed = options.max_rejected
    if allowed is None:
        allowed = (sound + len(rejected)) // 100
    if len(rejected) <= allowed and sound:
        return rejected
    lines = [
        one_line(f"{each['path']}: {each['reason']}") for each in rejected[:_REJECTIONS_LISTED]
    ]
    if len(rejected) > len(lines):
        lines.append(f"... and {len(rejected) - len(lines):,} more, which --json lists.")
    finding = Finding(
        Code.TOO_MANY_REJECTED,
        "\n".join(lines),
        "mend or remove them"
        + (f", or go without them: --max-rejected {len(rejected)}." if sound else "."),
        count=len(rejected),
    )
    message = (
        f"{len(rejected):,} of {sound + len(rejected):,} images were rejected; the limit "
        f"is {allowed:,}."
    )
    raise DataError(message, [finding], {"rejected": rejected})
