"""Settles a dataset's task and classes, from all the targets in its catalog."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding
from pixelgate.schemas.fields.label import sorted_classes
from pixelgate.schemas.fields.mask import MAX_MASK_CLASSES
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.job import Job
from pixelgate.sources.targets import labels
from pixelgate.sources.targets.annotation import Placed
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.writing import annotating
from pixelgate.sources.writing.catalog import Catalog
from pixelgate.sources.writing.encoders import (
    BoxesEncoder,
    ClassEncoder,
    LabelListEncoder,
    MaskEncoder,
    ValueEncoder,
)
from pixelgate.sources.writing.outline import Outline, Plan

_HELD = {
    None: "no labels",
    TaskName.SEGMENT: "masks",
    TaskName.DETECT: "boxes",
}


def settle(catalog: Catalog, outline: Outline, job: Job) -> Plan:
    """Rejects the images whose targets do not fit the task, and completes the outline."""
    if schema := outline.kept_schema:
        task = choose_task(schema.task if schema.has_target else None, outline, job)
        return dataclasses.replace(outline, task=task), ClassEncoder()
    task = choose_task(_evident_task(catalog, outline), outline, job)
    if task is None:
        return dataclasses.replace(outline, task=None), ClassEncoder()
    outline = _without_unlabelled(catalog, outline)
    outline, encoder = _SETTLERS[task](catalog, outline, job)
    return dataclasses.replace(outline, task=task), encoder


def choose_task(evident: TaskName | None, outline: Outline, job: Job) -> TaskName | None:
    """--task may read labels in another way, but cannot make masks or boxes of them."""
    options = job.options
    asked = TaskName(options.task) if options.task else None
    if asked and _HELD.get(asked) != _HELD.get(evident):
        raise DataError(
            f"--task {asked} does not fit the source, which was read as {outline.layout}, with "
            f"{_HELD.get(evident, 'labels but no masks or boxes')}; leave it out, or see what "
            "was found with --dry-run."
        )
    task = asked or evident
    if options.ignore_label is not None and task != TaskName.SEGMENT:
        raise DataError("--ignore-label is for masks, and the source has none; leave it out.")
    if options.annotated_on and task not in (TaskName.SEGMENT, TaskName.DETECT):
        raise DataError("--annotated-on is for masks and boxes, and none were read; leave it out.")
    return task


def _evident_task(catalog: Catalog, outline: Outline) -> TaskName | None:
    if not any(catalog.targets_by_split().values()):
        return None
    for _, target in catalog.annotations():
        annotation = target.annotation if isinstance(target, Placed) else target
        return TaskName.DETECT if isinstance(annotation, Boxes) else TaskName.SEGMENT
    return outline.task or labels.task_of(label for label, _ in catalog.labels())


def _without_unlabelled(catalog: Catalog, outline: Outline) -> Outline:
    """A whole split may lack targets, as a competition's test does. A part of one is a fault."""
    for split, labelled in catalog.targets_by_split().items():
        if not labelled:
            count = catalog.remove_split(split)
            outline = dataclasses.replace(
                outline.warned(_unlabelled(split, outline.origins[split], count)),
                origins={each: text for each, text in outline.origins.items() if each != split},
                skipped=outline.skipped + count,
            )
    catalog.reject_unlabelled("The image has no target, or -1, unlike others.")
    return outline


def _unlabelled(split: str, origin: str, count: int) -> Finding:
    return Finding(
        Code.UNLABELLED_IMAGES,
        f"The {count:,} {split} images ({origin}) have no target, and were skipped.",
        "give them targets, or label them with `pixelgate predict`.",
        count,
    )


def _classes(catalog: Catalog, outline: Outline, job: Job) -> Plan:
    is_stated = job.options.task or outline.task or outline.classes
    catalog.relabel(labels.as_class if is_stated else labels.as_unlisted_class)
    _respell(catalog, outline, job)
    counts = {labels.as_class(label): count for label, count in catalog.labels()}
    doubts = () if is_stated else labels.doubts(counts)
    return outline.warned(*doubts), ClassEncoder(classes=_in_order(counts, outline, job))


def _label_lists(catalog: Catalog, outline: Outline, job: Job) -> Plan:
    # The names that a source lists are whole, whatever characters they hold.
    texts = (label for label, _ in catalog.labels())
    separator = None if outline.classes else labels.separator_in(texts)
    catalog.relabel(lambda label: labels.as_tuple(label, separator))
    _respell(catalog, outline, job)
    found = {name for label, _ in catalog.labels() for name in label}
    if not (found or outline.classes):
        raise DataError("Every list of labels is empty; give at least one image a label.")
    return outline, LabelListEncoder(classes=_in_order(found, outline, job))


def _respell(catalog: Catalog, outline: Outline, job: Job) -> None:
    known = {*outline.classes, *(job.curated.classes if job.curated else ())}
    catalog.relabel(labels.one_spelling((label for label, _ in catalog.labels()), known))


def _values(catalog: Catalog, outline: Outline, job: Job) -> Plan:
    if not (job.options.task or outline.task):
        labels.refuse_codes(dict(catalog.labels()))
    catalog.relabel(lambda label: repr(labels.as_number(label)))
    return outline, ValueEncoder()


def _masks(catalog: Catalog, outline: Outline, job: Job) -> Plan:
    view = annotating.assumed_view(catalog)
    curated = job.curated.classes if job.curated and not outline.curated_describes_source else ()
    meanings = outline.legend.or_else(curated).settle(annotating.mask_values(catalog), job.options)
    classes = _in_order((), dataclasses.replace(outline, classes=meanings.classes), job)
    if len(classes) > MAX_MASK_CLASSES:
        raise DataError(
            f"The masks have {len(classes):,} classes, but a mask holds at most "
            f"{MAX_MASK_CLASSES}; merge or drop some."
        )
    encoder = MaskEncoder(classes=classes, class_of=meanings.class_of, assumed_view=view)
    return outline.warned(*meanings.warnings), encoder


def _boxes(catalog: Catalog, outline: Outline, job: Job) -> Plan:
    view = annotating.assumed_view(catalog)
    review = annotating.review_boxes(catalog, view)
    outline = dataclasses.replace(outline, left_out_boxes=review.left_out)
    encoder = BoxesEncoder(classes=_in_order(review.classes, outline, job), assumed_view=view)
    return outline.warned(*review.warnings), encoder


_SETTLERS = {
    TaskName.CLASSIFY: _classes,
    TaskName.MULTILABEL: _label_lists,
    TaskName.REGRESS: _values,
    TaskName.SEGMENT: _masks,
    TaskName.DETECT: _boxes,
}


def _in_order(found: Collection[str], outline: Outline, job: Job) -> tuple[str, ...]:
    """A curated schema's order wins over the source's, which wins over the alphabet's."""
    classes = [*outline.classes, *sorted_classes(set(found) - set(outline.classes))]
    return tuple(classes if outline.curated_describes_source else job.class_order(classes))
