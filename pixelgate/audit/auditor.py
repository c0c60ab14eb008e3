"""From records to an audit: the one function behind `audit` and ImageAuditor."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pixelgate.audit import description, quality
from pixelgate.audit.description import Description
from pixelgate.audit.images import SIDE, AuditedImages, read_images
from pixelgate.audit.labels import choices_of, judge_labels
from pixelgate.audit.near_duplicates import Pairs, find_near_duplicates, with_best_originals
from pixelgate.audit.options import AuditOptions
from pixelgate.audit.outliers import outlier_scores
from pixelgate.audit.records import AuditedRecords
from pixelgate.audit.results import LIMIT, TRAIN, Audit, LowQuality, NearDuplicate, Outlier, worst
from pixelgate.audit.store import usual_cache
from pixelgate.core import progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, counted
from pixelgate.training.recipe import TINY_SIDE

_FEWEST_IMAGES = 20  # Fewer show neither what a class looks like, nor what is usual.


def audit_records(records: AuditedRecords, options: AuditOptions) -> Audit:
    images, top = read_images(records), options.top
    choices = choices_of(images)
    described = _describe(records, images, choices, options)
    verdict = judge_labels(images, choices, described.logits if described else None, top)
    faults, fault_scores = quality.judge(images.measures)
    progress.say("  Looking for outliers and near-duplicates")
    outlying = outlier_scores(images, described) if described else np.zeros(0)
    pairs = find_near_duplicates(images, described.likeness if described else None)
    worth = _worth(images, pairs, verdict.doubts, fault_scores > LIMIT)
    pairs, near_duplicates = with_best_originals(images, pairs, worth), []
    for place, score in worst(pairs.scores, top):
        spare, kept = sorted(pairs.rows[place].tolist(), key=worth.__getitem__)
        near_duplicates.append(NearDuplicate(kept, spare, score))
    return Audit(
        images=images,
        near_duplicates=near_duplicates,
        worth=worth,
        label_issues=verdict.issues,
        outliers=[Outlier(*each) for each in worst(outlying, top)],
        low_quality=[
            LowQuality(row, faults[row], score) for row, score in worst(fault_scores, top)
        ],
        confused_classes=verdict.confusions,
        warnings=[*verdict.warnings, *_about_features(images, described, options)],
        reused=described.reused if described else 0,
        top=top,
    )


def _describe(
    records: AuditedRecords,
    images: AuditedImages,
    choices: np.ndarray | None,
    options: AuditOptions,
) -> Description | None:
    if len(images) < _FEWEST_IMAGES:
        return None
    cache = options.cache or usual_cache()
    if options.pretrained:
        return description.by_backbone(options.pretrained, records, images, choices, cache)
    return description.by_learning(images, choices, cache)


def _worth(
    images: AuditedImages, pairs: Pairs, doubts: np.ndarray, is_junk: np.ndarray
) -> np.ndarray:
    """Each image's rank. The lower of a pair is dropped, so one of any group is always left."""
    # Copies under one label share their doubt, so that its noise does not choose among them.
    shared_doubts, is_disputed = doubts.copy(), np.zeros(len(images), bool)
    for pair in np.tile(pairs.rows[pairs.scores > LIMIT], (2, 1)):
        if images.label(pair[0]) == images.label(pair[1]):
            shared_doubts[pair] = shared_doubts[pair].min()
        else:
            is_disputed[pair] = True
    # Of one size, the copy that was compressed least has lost least. Equal pixels tie.
    least_bytes = dict(sorted(zip(images.keys, images.stored_bytes, strict=True), reverse=True))
    least_important_first = [
        [-len(name) for name in images.names],  # A copy's name is mostly the longer.
        [least_bytes[key] for key in images.keys],
        images.sizes.prod(axis=1),
        -shared_doubts * is_disputed,
        ~is_junk,
        images.splits == "test",
        images.splits != TRAIN,
    ]
    return np.argsort(np.lexsort(least_important_first))


def _about_features(
    images: AuditedImages, described: Description | None, options: AuditOptions
) -> Iterator[Finding]:
    if described is None:
        yield Finding(
            Code.OUTLIERS_NOT_AUDITED,
            f"The dataset has only {counted(len(images), 'image')}, and a network needs "
            f"{_FEWEST_IMAGES}, so none was used, and no outlier was looked for.",
            "look through them yourself.",
        )
        return
    yield from described.warnings
    if not options.pretrained and np.median(images.sizes.min(axis=1)) > TINY_SIDE:
        yield Finding(
            Code.WEAK_FEATURES,
            f"The network started from nothing and saw the images at {SIDE}×{SIDE} pixels, so it "
            "misses the wrong labels and outliers that only detail or experience would show.",
            "if they are photos, audit with --pretrained facebook/dinov2-small.",
        )
