"""Finds the features that may be an image's target: a label, a mask or boxes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pixelgate.schemas.fields import ImageField, LabelField, LabelListField, TargetField
from pixelgate.schemas.identification import conventions
from pixelgate.schemas.identification.conventions import (
    CLASS_NAME_NAMES,
    LABEL_NAMES,
    best_first,
    rank,
)
from pixelgate.schemas.identification.guess_drawn import find_boxes, find_mask_fields, holds_ids
from pixelgate.schemas.identification.guess_label import guess_label
from pixelgate.schemas.identification.own_target import own_target
from pixelgate.schemas.identification.stored_classes import are_one_to_one, stored_classes
from pixelgate.schemas.records import keys
from pixelgate.schemas.records.protos import Features, scalar
from pixelgate.schemas.task_names import TaskName

_SMALLEST_MAP = 256  # Fewer numbers than this, though one for each pixel, may well be classes.


class Wish(NamedTuple):
    """What the user has said of the target."""

    key: str | None = None
    task: str | None = None


NO_WISH = Wish()


class GuessedTargets(NamedTuple):
    chosen: TargetField | None
    others: Sequence[TargetField] = ()  # Where there was a choice.


def find_targets(image: ImageField, samples: Sequence[Features], wish: Wish) -> GuessedTargets:
    """One label an image outranks boxes and masks, since ImageNet's records have both."""
    samples = [each for each in samples if image.key in each]
    if not wish.key and (own := own_target(samples)):
        return GuessedTargets(own)
    found = {key for each in samples for key in each if not key.startswith(keys.META_PREFIX)}
    free = sorted(found - image.feature_kinds.keys())
    labels = _labels(image, free, samples, wish)
    masks = list(find_mask_fields(image, free, samples, wish.key))
    plain_masks = [each for each in masks if holds_ids(each, samples)]
    ranked = [
        *(each for each in labels if each.task != TaskName.MULTILABEL),
        *find_boxes(free, samples, wish.key),
        *plain_masks,
        *(each for each in labels if each.task == TaskName.MULTILABEL),
    ]
    # A picture in colours, or an array, may be anything: it is a mask if the user says so.
    possible = _without_overlap(each for each in [*ranked, *masks] if _grants(each, wish))
    is_asked = wish.key or wish.task == TaskName.SEGMENT
    chosen = next((each for each in possible if each in ranked or is_asked), None)
    return GuessedTargets(chosen, [] if wish.key else [each for each in possible if each != chosen])


def _grants(target: TargetField, wish: Wish) -> bool:
    """Whether a target serves the wish. Conversion can read one task's labels as another's."""
    drawn = (TaskName.SEGMENT, TaskName.DETECT)
    if wish.task and wish.task != target.task and (wish.task in drawn or target.task in drawn):
        return False
    return wish.key is None or wish.key in target.feature_kinds


def _without_overlap(targets: Iterable[TargetField]) -> list[TargetField]:
    """Leaves out each that is only a part of a better one, such as its class names."""
    kept: list[TargetField] = []
    for target in targets:
        if not any(target.feature_kinds.keys() <= each.feature_kinds.keys() for each in kept):
            kept.append(target)
    return kept


def _labels(
    image: ImageField, free: Sequence[str], samples: Sequence[Features], wish: Wish
) -> list[TargetField]:
    """The fields that may be the label, best first."""
    named = [key for key in free if _is_named_as_label(key)]
    guesses = {
        key: guess
        for key in ([wish.key, *named] if wish.key else named)
        if not _is_pixel_map(key, image, samples)
        and (guess := guess_label(key, samples, wish.task))
    }
    texts = best_first((key for key in guesses if _is_text(guesses[key])), CLASS_NAME_NAMES)
    numbers = best_first((key for key in guesses if not _is_text(guesses[key])), LABEL_NAMES)
    if wish.key in guesses:
        return [_with_names(guesses[wish.key], texts, samples)]
    # A plain id, which its names may go with, is the surest. A mere hint loses to all else.
    hints = [key for key in numbers if rank(key, LABEL_NAMES[:-1]) is None]
    ids = [key for key in numbers if _can_take_names(guesses[key]) and key not in hints]
    paired = {key: _with_names(guess, texts, samples) for key, guess in guesses.items()}
    ids += [key for key in hints if paired[key] != guesses[key]]
    order = [*ids, *texts, *(key for key in numbers if key not in hints), *hints]
    return [paired[key] for key in dict.fromkeys(order)]


def _is_named_as_label(key: str) -> bool:
    if conventions.OF_A_BOX.search(key) or conventions.NOT_A_LABEL.search(key):
        return False
    return rank(key, (*LABEL_NAMES, *CLASS_NAME_NAMES)) is not None


def _is_pixel_map(key: str, image: ImageField, samples: Sequence[Features]) -> bool:
    """Whether it is an unencoded mask, which would pass for a label with a class a pixel."""
    features = next((each for each in samples if key in each), None)
    size = image.size(features) if features else None
    if not (features and size):
        return False
    length = len(scalar(features, key, "bytes_list") or features[key].values)
    area = size[0] * size[1]
    return length >= area >= _SMALLEST_MAP and length % area == 0


def _is_text(label: TargetField) -> bool:
    return isinstance(label, LabelField | LabelListField) and not label.id_key


def _can_take_names(label: TargetField) -> bool:
    is_one_hot = bool(label.classes)
    return isinstance(label, LabelField | LabelListField) and not (_is_text(label) or is_one_hot)


def _with_names(
    label: TargetField, texts: Sequence[str], samples: Sequence[Features]
) -> TargetField:
    """Adds the first feature of text that has one name for each of the sample's ids."""
    if isinstance(label, LabelField | LabelListField) and _can_take_names(label):
        for key in texts:
            named = dataclasses.replace(label, name_key=key)
            pairs = {pair for each in samples for pair in stored_classes(named, each)}
            if are_one_to_one(pairs):
                return named
    return label
