"""Settles whether some arrays of images are one dataset, and which of them make it up."""

from __future__ import annotations

import collections
import posixpath
from collections.abc import Sequence

import numpy as np

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.sources import splits
from pixelgate.sources.draft.arrays import names, pixels
from pixelgate.sources.draft.arrays.pairing import LABEL, Stack
from pixelgate.sources.draft.layout import CHOICES_LISTED, NoSourceError
from pixelgate.sources.draft.words import is_container, is_recording
from pixelgate.sources.guesses import prefer
from pixelgate.sources.read import arrays as stored
from pixelgate.sources.read.arrays import StoredArray
from pixelgate.sources.text import tidy


def one_set(
    stacks: Sequence[Stack], arrays: Sequence[StoredArray], source: str
) -> tuple[list[Stack], list[Finding]]:
    """The stacks that make one dataset, among all the source's `arrays`, and any warning."""
    has_columns = any(stack.columns for stack in stacks)
    if not has_columns and (in_folders := _stacks_by_class(arrays)):
        return _labelled(in_folders, "folder")
    if not stacks or any(map(_is_one_image_and_its_mask, stacks)):
        raise _no_stack(source, arrays)
    for stack in stacks:
        stack.require_equal_counts()
    if not has_columns:
        if _are_classes(stacks):
            return _labelled(list(map(_with_own_name, stacks)), "array")
        if _are_single_images(stacks, arrays):
            raise _no_stack(source, arrays)
    by_split = collections.defaultdict(list)
    for stack in stacks:
        by_split[stack.name.split or "train"].append(stack)
    chosen = []
    for candidates in by_split.values():
        members = prefer(candidates, lambda stack: stack.is_labelled)
        members = prefer(members, lambda stack: stack.name.split or stack.is_labelled)
        if not _are_shards(members):
            raise _several_sets(source, members)
        chosen += sorted(members, key=lambda stack: stack.name.numbers)
    placed = [stack for stack in chosen if stack.is_split_by_place]
    return chosen, [_split_by_place(placed)] if placed else []


def _is_one_image_and_its_mask(stack: Stack) -> bool:
    """Whether it is one image and its mask, whose lines would pass for images and labels."""
    shape = stack.images.shape
    may_be_one = len(shape) == 2 or (len(shape) == 3 and shape[0] == shape[1] > shape[2])
    return may_be_one and any(each.shape == shape[:2] for each in stack.columns.values())


def _are_single_images(stacks: Sequence[Stack], arrays: Sequence[StoredArray]) -> bool:
    """Whether many unlabelled files hold an image each, as they do unless they have four axes."""
    file_count = len({array.file for array in arrays if len(array.shape) > 1})
    is_many = file_count > len({stack.name.split for stack in stacks})
    return is_many and any(len(stack.images.shape) < 4 for stack in stacks)


def _are_classes(stacks: Sequence[Stack]) -> bool:
    """Whether each array is named for what it shows, as cat.npy and dog.npy are."""
    classes = set(map(_class_of, stacks))
    places = {(stack.name.split, posixpath.dirname(stack.images.file)) for stack in stacks}
    return (
        not any(stack.name.role or names.is_place(stack.images.key) for stack in stacks)
        and len({stack.images.shape[1:] for stack in stacks}) == 1
        and len({folder for split, folder in places if split is None}) <= 1
        and not any(character.isdigit() for name in classes for character in name)
        and sum(not splits.named_by(name) for name in classes) > 1
    )


def _class_of(stack: Stack) -> str:
    name = stack.images.key or names.bare_name(stack.images.file)
    others = splits.decoration_of(name)
    return tidy("_".join(others) if others and splits.mentioned_in(name) else name)


def _with_own_name(stack: Stack) -> tuple[Stack, str]:
    name = _class_of(stack)
    if splits.named_by(name):  # Among classes, a train is one more.
        folder = posixpath.dirname(stack.images.file)
        stack.name = stack.name._replace(split=splits.mentioned_in(folder))
    return stack, name


def _labelled(
    classed: Sequence[tuple[Stack, str | None]], holder: str
) -> tuple[list[Stack], list[Finding]]:
    for stack, name in classed:
        if name:
            labels = np.broadcast_to(np.array(name), stack.count)
            stack.columns[LABEL] = stored.in_memory(stack.images.file, LABEL, labels)
    warning = Finding(
        Code.DOUBTFUL_CLASSES,
        f"There are no labels, so each {holder} was taken for the images of one class: "
        f"{listed(dict.fromkeys(name for _, name in classed if name))}.",
        "if they are not classes, save an array of labels beside the images.",
    )
    return [stack for stack, _ in classed], [warning]


def _are_shards(stacks: Sequence[Stack]) -> bool:
    """Whether they are alike in all but a number, which counts up."""
    kinds = {(each.name.topic, each.name.split, each.images.shape[1:]) for each in stacks}
    numbers = sorted(sum(stack.name.numbers) for stack in stacks)
    return len(kinds) == 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _no_stack(source: str, arrays: Sequence[StoredArray]) -> DataError:
    shapes = [f"{array.name} {array.shape} {array.dtype.name}" for array in arrays]
    return NoSourceError(
        f"The source {source} holds no array of several images, but {listed(shapes, 4) or 'none'}. "
        "For flat rows, give --image-shape. A file for each image is read in a folder for each "
        "class, or else as PNG or TIFF."
    )


def _several_sets(source: str, stacks: Sequence[Stack]) -> DataError:
    choices = listed((stack.images.name for stack in stacks), CHOICES_LISTED)
    is_one_file = len({stack.images.file for stack in stacks}) == 1
    fix = (
        "save them under names such as x_train and x_test, and any masks as y_train"
        if is_one_file
        else "name one file, or the files of one set with a quoted pattern such as 'DIR/digits-*'"
    )
    return NoSourceError(f"The source {source} holds several sets of images ({choices}); {fix}.")


def _split_by_place(stacks: Sequence[Stack]) -> Finding:
    taken = ", ".join(f"{stack.images.name} as {stack.name.split}" for stack in stacks)
    return Finding(
        Code.GUESSED_COLUMN,
        f"The arrays have no names, and were read in the usual order: {taken}.",
        "if that is wrong, save them under names such as x_train and y_train.",
    )


def _stacks_by_class(arrays: Sequence[StoredArray]) -> list[tuple[Stack, str | None]]:
    """A stack for each file, if each holds one image or all those of its class and split."""
    places = {array: _place(array.file) for array in arrays}
    file_counts = collections.Counter(places.values())
    found = []
    for array, (split, class_) in places.items():
        name = names.read_name(array.file, array.key, is_alone=True)._replace(split=split)
        if name.role is names.ArrayRole.TARGET or not (class_ or split == "test"):
            return []
        is_whole_class = file_counts[split, class_] == 1 and pixels.may_be_images(array)
        # Three grey images and one of three planes have the same shape.
        if pixels.may_be_one_image(array) and not (is_whole_class and len(array.shape) == 2):
            found.append((Stack(array.reshaped(1, *array.shape), name), class_))
        elif is_whole_class:
            found.append((Stack(array, name), class_))
        else:
            return []
    has_one_array_a_file = len({array.file for array in arrays}) == len(arrays)
    classes = {class_ for _, class_ in found if class_}
    return found if has_one_array_a_file and len(classes) > 1 else []


def _place(file: str) -> tuple[str | None, str | None]:
    """The split that its folders name, and the innermost of the others that may be a class."""
    folders = file.split("/")[:-1]
    named = [(at, split) for at, each in enumerate(folders) if (split := splits.named_by(each))]
    at, split = named[0] if named else (-1, None)
    classes = [each for each in folders[at + 1 :] if not (is_container(each) or is_recording(each))]
    return split, tidy(classes[-1]) if classes else None
