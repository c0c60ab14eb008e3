"""Reads COCO's JSON files as boxes or as masks."""

from __future__ import annotations

import collections
import functools
import math
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.annotations import box_files, drawn_masks
from pixelgate.sources.annotations.base import Annotations, Offer
from pixelgate.sources.annotations.coco_files import (
    Category,
    CocoFile,
    Holds,
    Image,
    Instance,
    looks_like_coco,
)
from pixelgate.sources.annotations.drawn_masks import DrawnMask, Region
from pixelgate.sources.annotations.gathering import Gathering, Said
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import tidy


def find_coco(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    is_likely = functools.partial(looks_like_coco, survey)
    found = [
        file
        for entries in box_files.by_folder(survey.others(".json")).values()
        if box_files.has_any(entries, is_likely)
        for entry in filter(is_likely, entries)
        if (file := CocoFile(survey.root, entry, options)).holds
    ]
    chosen = _choose(found)
    others = [file for file in found if file not in chosen]
    panoptic = [file.name for file in others if file.holds == Holds.PANOPTIC]
    mask_folders = [name[: -len(".json")] for name in panoptic]
    if panoptic and not chosen:
        origin = box_files.origin_of(panoptic)
        yield Offer(
            task=TaskName.SEGMENT,
            layout="COCO panoptic segments",
            origin=origin,
            read=functools.partial(_refuse_panoptic, origin),
            mask_folders=mask_folders,
        )
    layouts = {TaskName.DETECT: "COCO boxes"} if chosen else {}
    if any(file.holds == Holds.SHAPES for file in chosen):
        layouts[TaskName.SEGMENT] = "COCO masks"
    for task, layout in layouts.items():
        yield Offer(
            task=task,
            layout=layout,
            origin=box_files.origin_of(file.name for file in chosen),
            read=functools.partial(_read, survey, chosen, others, task),
            mask_folders=mask_folders,
        )


def _refuse_panoptic(origin: str) -> Annotations:
    raise DataError(
        f"The panoptic segments of {origin} are not read; give COCO's instances files, or masks "
        "of class ids with --masks."
    )


def _choose(found: Sequence[CocoFile]) -> list[CocoFile]:
    """Files of keypoints or of "stuff" have boxes too, for the very images of the instances."""

    def is_named(file: CocoFile, word: str) -> bool:
        return word in posixpath.basename(file.name).lower()

    def place(file: CocoFile) -> tuple[str, str | None]:
        return posixpath.dirname(file.name), splits.mentioned_in(file.name)

    chosen = [file for file in found if file.holds in (Holds.BOXES, Holds.SHAPES)]
    chosen = [file for file in chosen if not is_named(file, "keypoints")] or chosen
    taken = {place(file) for file in chosen if is_named(file, "instances")}
    return [file for file in chosen if is_named(file, "instances") or place(file) not in taken]


class _Content(NamedTuple):
    """One file, read whole."""

    origin: str
    images: list[Image]
    instances: dict[str, list[Instance]]  # By the id of their image.
    names: dict[str, str]  # Of the categories, by id.
    in_pixels: bool
    stray_ids: list[str]  # The image_id of each annotation whose image is not listed.


def _read(
    survey: Survey, chosen: Sequence[CocoFile], others: Sequence[CocoFile], task: TaskName
) -> Annotations:
    gathering = Gathering(survey)
    gathering.used.update(file.name for file in (*chosen, *others))
    gathering.warnings += _not_read([file for file in others if file.holds != Holds.NOTHING])
    with_masks = task == TaskName.SEGMENT
    contents = [_content(file, with_masks, gathering.warnings) for file in chosen]
    categories = [category for each in contents for category in each.names.items()]
    categories.sort(key=lambda category: _id_order(category[0]))
    classes = list(dict.fromkeys(name for _, name in categories))
    legend = drawn_masks.legend_of(classes if with_masks else ())
    numbers = {name: number for number, name in legend.names.items()}
    for file, content in zip(chosen, contents, strict=True):
        members: dict[str | None, list[str]] = collections.defaultdict(list)
        uses = collections.Counter(image.id for image in set(content.images))
        for image in content.images:
            found = gathering.lookup.named(image.reference, file.name)
            said: Said
            if uses[image.id] > 1:
                said = f"shares its id {image.id} with another image in {content.origin}"
            elif content.stray_ids and image.id not in content.instances:
                said = (
                    f"has no annotation in {content.origin}, but may be meant by one whose "
                    f"image_id no image has, such as {content.stray_ids[0]!r}"
                )
            elif with_masks:
                said = _mask(content, image, numbers)
            else:
                said = _boxes(content, image)
            gathering.add(found, said, f"{tidy(image.reference)!r} in {content.origin}")
            members[image.split] += found.images
        for split, images in members.items():
            gathering.splits.add(split or box_files.split_of(file.name, images), images, file.name)
    if with_masks:
        return gathering.annotations(legend=legend)
    return gathering.annotations(classes=classes)


def _id_order(id_: str) -> float:
    """Ids that are no numbers keep their order, after the others."""
    number = box_files.as_number(id_)
    return math.inf if math.isnan(number) else number


def _content(file: CocoFile, with_masks: bool, warnings: list[Finding]) -> _Content:
    images = list(file.images())
    if not any(image.reference for image in images):
        raise DataError(f'{tidy(file.name)} has no "images" with a "file_name"; add them.')
    instances = collections.defaultdict(list)
    for instance in file.instances(with_masks):
        if not instance.image_id:  # Any image might then keep an unlabelled object.
            raise DataError(f'Annotation {instance.id} of {tidy(file.name)} needs an "image_id".')
        instances[instance.image_id].append(instance)
    everything = [instance for some in instances.values() for instance in some]
    names = _class_names(file, {instance.category_id for instance in everything}, warnings)
    corners = (value for each in everything for value in each.corners or ())
    in_pixels = not box_files.are_fractions(corners)
    known = {image.id for image in images}
    strays = [each.image_id for each in everything if each.image_id not in known]
    content = _Content(tidy(file.name), images, dict(instances), names, in_pixels, strays)
    warnings += _doubts(content, everything, with_masks)
    return content


def _class_names(file: CocoFile, used: set[str], warnings: list[Finding]) -> dict[str, str]:
    categories, origin = file.categories(), tidy(file.name)
    if not categories:
        message = "It names no categories, so their ids are the classes' names."
        warnings.append(Finding(Code.NO_CLASS_NAMES, message, 'add "categories".', file=origin))
        return {id_: id_ for id_ in sorted(used - {""})}
    parents = {each.parent for each in categories}
    names: dict[str, str] = {}
    for each in categories:
        # Roboflow lists the heading of all the classes as the first of them.
        is_heading = each.id == "0" and each.parent == "none" and each.name in parents
        if each.id not in used and (is_heading or box_files.is_background(each.name)):
            continue
        if names.setdefault(each.id, each.name) != each.name:
            raise DataError(
                f"{origin} gives the id {each.id} to the categories {names[each.id]!r} and "
                f"{each.name!r}; give each its own."
            )
    _require_one_parent([each for each in categories if each.id in used], origin)
    if twins := [name for name, count in collections.Counter(names.values()).items() if count > 1]:
        message = f"Categories that share a name were made one class: {listed(twins)}."
        fix = "if they are different things, rename them."
        warnings.append(Finding(Code.MERGED_LABELS, message, fix, len(twins), origin))
    return names


def _require_one_parent(categories: Sequence[Category], origin: str) -> None:
    """Categories of one name become one class, which a mouse and a computer's mouse are not."""
    parent_of: dict[str, str] = {}
    for _, name, parent in categories:
        if parent not in ("", "none", name) and parent_of.setdefault(name, parent) != parent:
            raise DataError(
                f"{origin} has a category {name!r} under both {parent_of[name]!r} and {parent!r}; "
                "give them different names, or the same supercategory."
            )


def _boxes(content: _Content, image: Image) -> Boxes:
    boxes, unreadable = [], []
    for each in content.instances.get(image.id, ()):
        name = content.names.get(each.category_id)
        if name and each.corners:
            boxes.append(Box(name, *each.corners, is_crowd=each.is_crowd))
        else:
            fault = "no bbox of four numbers" if name else f"no known category ({each.category_id})"
            unreadable.append(f"Annotation {each.id} of {content.origin} has {fault}.")
    return Boxes(boxes, content.origin, content.in_pixels, image.size, unreadable)


def _mask(content: _Content, image: Image, numbers: Mapping[str, int]) -> Said:
    regions = []
    for each in content.instances.get(image.id, ()):
        if each.shape:
            regions.append(Region(content.names.get(each.category_id), each.shape))
        elif each.corners:
            regions.append(Region(None, drawn_masks.rectangle(*each.corners)))
        else:
            return f"has the annotation {each.id} in {content.origin}, with no shape and no box"
    return DrawnMask(regions, numbers, content.origin, content.in_pixels, image.size)


def _doubts(content: _Content, instances: list[Instance], with_masks: bool) -> Iterator[Finding]:
    if strays := content.stray_ids:
        message = (
            f"{len(strays):,} annotations are of images that the file does not list, and were not "
            f"used: those with the image_id {listed(dict.fromkeys(strays))}."
        )
        fix = 'add the images to "images".'
        yield Finding(Code.MISSING_FILES, message, fix, len(strays), content.origin)
    if not content.in_pixels:
        yield box_files.relative_boxes(content.origin)
    vague = [
        each.id for each in instances if not (each.shape and each.category_id in content.names)
    ]
    if with_masks and vague:
        message = (
            f"{len(vague):,} annotations have no sound segmentation or no known category, so their "
            f"pixels are marked to be ignored: those with the id {listed(vague)}."
        )
        fix = "mend them, or read the boxes with --task detect."
        yield Finding(Code.IGNORED_REGIONS, message, fix, len(vague), content.origin)


def _not_read(files: Sequence[CocoFile]) -> Iterator[Finding]:
    if files:
        yield Finding(
            Code.UNUSED_COCO_FILES,
            f"These COCO files were not read: {listed((tidy(each.name) for each in files), 8)}. "
            "Captions, keypoints and panoptic segments never are.",
            "to read the boxes or masks of one of them, move the other COCO files away.",
            len(files),
        )
