"""Settles a dataset's task and classes, from all the targets in its catalog."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection
from typing import Any

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.schemas.fields.label import sorted_classes
from pixelgate.schemas.fields.mask import MAX_MASK_CLASSES
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.job import Job
from pixelgate.sources.options import STORED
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
from pixelgate.sources.writing.outline import Outline, Resolved

_NOUNS = {
    None: "no labels",
    TaskName.SEGMENT: "masks",
    TaskName.DETECT: "boxes",
}
_TASK_REASONS = {
    TaskName.CLASSIFY: "Each image has one name or whole number.",
    TaskName.MULTILABEL: "Some images have a list of labels.",
    TaskName.REGRESS: "The labels are numbers, and some are fractions.",
    TaskName.SEGMENT: "The images have masks.",
    TaskName.DETECT: "The images have boxes.",
}
_MANY_IMAGES = 10


def settle(catalog: Catalog, outline: Outline, job: Job) -> Resolved:
    """Rejects the images whose targets do not fit the task, and completes the outline."""
    if schema := outline.kept_schema:
        task = choose_task(schema.task if schema.has_target else None, outline, job)
        return dataclasses.replace(outline, task=task), ClassEncoder()
    outline = _without_placeholders(catalog, _as_stated(catalog, outline, job), job)
    task = choose_task(_evident_task(catalog, outline, job), outline, job)
    if task is None:
        return dataclasses.replace(outline, task=None), ClassEncoder()
    if not job.options.task:
        outline = outline.guessed("task", str(task), _TASK_REASONS[task])
    outline = _without_unlabelled(catalog, outline)
    outline, encoder = _SETTLERS[task](catalog, outline, job)
    return dataclasses.replace(outline, task=task), encoder


def choose_task(evident: TaskName | None, outline: Outline, job: Job) -> TaskName | None:
    """The task. --task may read labels in another way, but cannot make masks or boxes of them."""
    options = job.options
    asked = TaskName(options.task) if options.task else None
    if asked and _NOUNS.get(asked) != _NOUNS.get(evident):
        raise DataError(
            f"--task {asked} does not fit the source, which was read as {outline.layout}, with "
            f"{_NOUNS.get(evident, 'labels but no masks or boxes')}; leave it out, or see what "
            "was found with --dry-run."
        )
    task = asked or evident
    if options.ignore_label is not None and task != TaskName.SEGMENT:
        raise DataError("--ignore-label is for masks, and the source has none; leave it out.")
    if options.annotated_on and task not in (TaskName.SEGMENT, TaskName.DETECT):
        raise DataError("--annotated-on is for masks and boxes, and none were read; leave it out.")
    return task


def _as_stated(catalog: Catalog, outline: Outline, job: Job) -> Outline:
    """Applies the plan's `missing` and `class_names`, and leaves out the split that it skips."""
    missing, new_names = set(job.options.missing or ()), job.options.class_names
    outline = outline.skipping(catalog.remove_split(splits.SKIP))
    if missing.intersection(label for label, _ in catalog.labels()):
        keys = [key for key, _, _, label, _ in catalog.labelled_names() if label in missing]
        catalog.correct((key, None) for key in keys)
        images = counted(len(keys), "image was", "images were")
        message = f"{images} skipped for having {listed(sorted(missing))} as a label."
        fix = "if that is a class, put `missing: []` in the plan."
        warning = Finding(Code.UNLABELLED_IMAGES, message, fix, len(keys))
        outline = outline.skipping(len(keys), warning)
    if new_names and any(catalog.labels()):
        catalog.relabel(lambda label: labels.renamed(label, new_names))
        classes = dict.fromkeys(new_names.get(each, each) for each in outline.classes)
        outline = dataclasses.replace(outline, classes=list(classes))
    return outline


def _without_placeholders(catalog: Catalog, outline: Outline, job: Job) -> Outline:
    """Takes away a whole split's -1, "?" or dummy, which people give tools that want a label."""
    if not any(catalog.labels()) or len(catalog.splits()) < 2:
        return outline
    by_split = collections.defaultdict[str, dict[Any, int]](dict)
    for split, label, count in catalog.targets(are_sound=True):
        if label is not None and len(by_split[split]) < 2:
            by_split[split][label] = count
    may_be_dummy = len(by_split.get("train", ())) > 1 and not (job.options.task or outline.task)
    for split, counts in by_split.items():
        (label, count), *others = counts.items()
        if others or split == "train":
            continue
        if all(map(labels.is_placeholder, labels.names_in(label))):
            outline = _without_split(catalog, outline, split)
        elif split == "test" and count >= _MANY_IMAGES and may_be_dummy:
            raise DataError(
                f"All {count:,} test images have the label {label!r}. If that is real, give --task "
                "classify; if it only holds a label's place, leave their files out with --exclude, "
                "or put `split_values: {test: skip}` in the plan."
            )
    return outline


def _evident_task(catalog: Catalog, outline: Outline, job: Job) -> TaskName | None:
    if not any(catalog.targets_by_split().values()):
        return None
    for _, target in catalog.annotations():
        annotation = target.annotation if isinstance(target, Placed) else target
        return TaskName.DETECT if isinstance(annotation, Boxes) else TaskName.SEGMENT
    task = outline.task or labels.task_of(label for label, _ in catalog.labels())
    if task == TaskName.REGRESS and outline.classes:
        return TaskName.CLASSIFY
    earlier = job.precedent.guesses.get("task")
    if not outline.task and task == TaskName.REGRESS and earlier == TaskName.CLASSIFY:
        found = {label for label, _ in catalog.labels()}
        if found.intersection(job.precedent.classes):  # One new fraction must not change the task.
            raise labels.unclear(
                sorted(map(str, found.difference(job.precedent.classes))), "numbers", task
            )
    return task


def _without_unlabelled(catalog: Catalog, outline: Outline) -> Outline:
    """Leaves out a split with no targets, such as a competition's test.

    A part of one is a fault.
    """
    for split, labelled in catalog.targets_by_split().items():
        if not labelled:
            outline = _without_split(catalog, outline, split)
    catalog.reject_unlabelled(
        "The image has no target, or -1, unlike others. In the plan, `missing: [-1]` skips such "
        "labels, and -1 among `classes` makes a class of them."
    )
    return outline


def _without_split(catalog: Catalog, outline: Outline, split: str) -> Outline:
    count, origin = catalog.remove_split(split), outline.origins[split]
    warning = Finding(
        Code.UNLABELLED_IMAGES,
        f"The {counted(count, f'{split} image')} ({origin}) "
        f"{'has no target, and was' if count == 1 else 'have no target, and were'} skipped.",
        "give them targets, or label them with `pixelgate predict`.",
        count,
    )
    origins = {each: text for each, text in outline.origins.items() if each != split}
    return dataclasses.replace(outline.skipping(count, warning), origins=origins)


def _classes(catalog: Catalog, outline: Outline, job: Job) -> Resolved:
    is_stated = job.options.task or outline.task or outline.classes
    catalog.relabel(labels.as_class if is_stated else labels.as_unlisted_class)
    _respell(catalog, outline, job)
    counts = {labels.as_class(label): count for label, count in catalog.labels()}
    doubts = () if is_stated else labels.doubts(counts)
    return outline.warned(*doubts), ClassEncoder(classes=_in_order(counts, outline, job))


def _label_lists(catalog: Catalog, outline: Outline, job: Job) -> Resolved:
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
    known = {*outline.classes, *job.curated_classes}
    catalog.relabel(labels.one_spelling((label for label, _ in catalog.labels()), known))


def _values(catalog: Catalog, outline: Outline, job: Job) -> Resolved:
    if not (job.options.task or outline.task):
        labels.refuse_codes(dict(catalog.labels()))
    catalog.relabel(lambda label: repr(labels.as_number(label)))
    return outline, ValueEncoder()


def _view(catalog: Catalog, outline: Outline) -> tuple[str, Outline]:
    """What annotations were drawn on, where a rotated photo's own sizes do not tell."""
    if view := annotating.assumed_view(catalog):
        reason = "The sizes that are stated for the other rotated photos show it."
        return view, outline.guessed("annotated_on", view, reason)
    return STORED, outline


def _masks(catalog: Catalog, outline: Outline, job: Job) -> Resolved:
    view, outline = _view(catalog, outline)
    curated = () if outline.curated_describes_source else job.curated_classes
    meanings = outline.legend.or_else(curated).settle(annotating.mask_values(catalog), job.options)
    for name, guess in meanings.guesses.items():
        outline = outline.guessed(name, *guess)
    classes = _in_order((), dataclasses.replace(outline, classes=meanings.classes), job)
    if len(classes) > MAX_MASK_CLASSES:
        raise DataError(
            f"The masks have {len(classes):,} classes, but a mask holds at most "
            f"{MAX_MASK_CLASSES}; merge or drop some."
        )
    encoder = MaskEncoder(classes=classes, class_of=meanings.class_of, assumed_view=view)
    return outline.warned(*meanings.warnings), encoder


def _boxes(catalog: Catalog, outline: Outline, job: Job) -> Resolved:
    view, outline = _view(catalog, outline)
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
