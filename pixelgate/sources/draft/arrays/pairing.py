"""Pairs each array of images with the arrays that describe its rows."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

from pixelgate.core.errors import DataError
from pixelgate.sources.draft.arrays import names
from pixelgate.sources.draft.arrays.names import ArrayRole, Name
from pixelgate.sources.draft.arrays.pixels import may_be_images
from pixelgate.sources.guesses import prefer
from pixelgate.sources.read.arrays import StoredArray

LABEL = "label"  # What labels are called that have no name of their own.
_SPLITS_BY_COUNT = {2: ("train", "test"), 3: ("train", "eval", "test")}
_MOST_COMPARED = 100  # Among more arrays of images, only equal names make a pair.

_Named = tuple[StoredArray, Name]


@dataclasses.dataclass(eq=False)
class Stack:
    """An array of images."""

    images: StoredArray
    name: Name
    columns: dict[str, StoredArray] = dataclasses.field(default_factory=dict)
    is_labelled: bool = False
    is_split_by_place: bool = False
    misfit: StoredArray | None = None  # Labels that are meant for it, but differ in number.

    @property
    def count(self) -> int:
        return self.images.shape[0]

    def offer(self, array: StoredArray, name: Name) -> None:
        """Takes an array as a column, if it has a row for each image."""
        is_target = name.role is ArrayRole.TARGET
        if array.shape == (1, self.count):
            array = array.reshaped(self.count)
        if array.shape[:1] != (self.count,):
            if is_target and not names.holds_class_names(array):
                self.misfit = array
            return
        shared = self.name.marks
        own = [word for word in name.own_words if names.as_mark(word) not in shared]
        column = "_".join(own or name.own_words) or array.name
        self.columns[array.name if column in self.columns else column] = array
        self.is_labelled |= is_target

    def require_equal_counts(self) -> None:
        if self.misfit and not self.is_labelled:
            raise DataError(
                f"{self.images.name} has the shape {self.images.shape}, but {self.misfit.name} has "
                f"{self.misfit.shape}; give both a first axis with one place for each image."
            )


def pair_arrays(arrays: Sequence[StoredArray]) -> list[Stack]:
    """Stacks with their columns: first from the same file and split, and then from others."""
    counts = collections.Counter(array.file for array in arrays)
    groups = collections.defaultdict(list)
    for array in arrays:
        name = names.read_name(array.file, array.key, is_alone=counts[array.file] == 1)
        groups[array.file, name.split].append((array, name))
    stacks, loose = [], []
    for named in groups.values():
        own = _stacks_among(named)
        images = {stack.images for stack in own}
        others = [(array, name) for array, name in named if array not in images]
        if not own:
            loose += others
        elif all(names.is_place(array.key) for array, _ in named):
            _pair_by_place(own, others)
        else:
            _pair_by_name(own, others)
        stacks += own
    _pair_by_name(prefer(stacks, lambda stack: not stack.is_labelled), loose)
    return stacks


def _stacks_among(named: Sequence[_Named]) -> list[Stack]:
    """One file's stacks. Arrays called images outrank others, and the largest the rest."""
    found = [
        each for each in named if each[1].role is not ArrayRole.TARGET and may_be_images(each[0])
    ]
    found = prefer(found, lambda each: each[1].role is ArrayRole.IMAGES)
    largest = max((_row_size(array) for array, _ in found), default=0)
    return [Stack(array, name) for array, name in found if _row_size(array) == largest]


def _row_size(array: StoredArray) -> int:
    return math.prod(array.shape[1:])


def _pair_by_place(stacks: Sequence[Stack], others: Sequence[_Named]) -> None:
    """The first labels go with the first images, in x, y, x, y as in x, x, y, y."""
    for stack, (array, name) in zip(stacks, others, strict=False):
        stack.offer(array, name._replace(role=ArrayRole.TARGET, own_words=[LABEL]))
    if len(stacks) == 1:
        for array, name in others[1:]:
            stacks[0].offer(array, name._replace(own_words=[array.key]))
    elif len(stacks) == len(others) and stacks[0].name.split is None:
        for stack, split in zip(stacks, _SPLITS_BY_COUNT.get(len(stacks), ()), strict=False):
            stack.name, stack.is_split_by_place = stack.name._replace(split=split), True


def _pair_by_name(stacks: Sequence[Stack], others: Iterable[_Named]) -> None:
    by_marks = collections.defaultdict(list)
    for stack in stacks:
        by_marks[stack.name.split, stack.name.marks].append(stack)
    for array, name in others:
        equal = by_marks.get((name.split, name.marks))
        for stack in equal or _nearest(stacks if len(stacks) <= _MOST_COMPARED else (), name):
            stack.offer(array, name)


def _nearest(stacks: Sequence[Stack], name: Name) -> Iterator[Stack]:
    """The stacks whose names are nearest to `name`, which may add words, as "fine_labels" does."""
    candidates = [stack for stack in stacks if stack.name.split == name.split]
    distances = {
        stack: len(stack.name.marks ^ name.marks)
        for stack in candidates
        if len(candidates) == 1 or stack.name.marks <= name.marks or stack.name.marks >= name.marks
    }
    return (stack for stack, each in distances.items() if each == min(distances.values()))
