"""Labels the images of a folder that lie in no class folders, from the tables beside them."""

from __future__ import annotations

import functools
import posixpath

from pixelgate.sources.job import Job
from pixelgate.sources.layouts.folder_tree import Branch, Tree
from pixelgate.sources.survey import Survey
from pixelgate.sources.tables.label_files import Image, LabelFinder, may_hold_labels

_GENERIC_NAMES = {"images", "imgs", "img"}


def label_from_tables(tree: Tree, survey: Survey, job: Job) -> LabelFinder:
    """Class folders win, so only branches without them are changed."""
    flat = [branch for branch in tree.branches if not branch.has_class_folders]
    in_classes = [branch for branch in tree.branches if branch.has_class_folders]
    known = {name for branch in in_classes for name in branch.class_names}
    images = [_images_of(branch, survey) for branch in flat]
    tables = _possible_tables(survey) if flat else []
    finder = LabelFinder(
        (image for own in images for image in own) if tables else (),
        job.options.label_column,
        job.options.encoding,
        other_folders=[*tree.left_out, *(folder for each in in_classes for folder in each.classes)],
        classes=known.union(job.curated.classes if job.curated else ()),
    )
    finder.read(survey.root, *tables)
    if not any(branch.class_names for branch in tree.branches):
        finder.require_labels(survey.root)
    for branch, own in zip(flat, images, strict=True):
        if any(image.key in finder.labels for image in own):
            branch.is_labelled_by_table = True
        elif (known or finder.labels) and _only_holds_images(branch, known):
            branch.classes = dict.fromkeys(branch.classes)
    return finder


def _images_of(branch: Branch, survey: Survey) -> list[Image]:
    return [
        Image(key, name, branch.split)
        for folder in branch.classes
        for key, name, _ in survey.images(folder)
    ]


def _possible_tables(survey: Survey) -> list[str]:
    """Not a text file that is named after an image, which is its caption or its boxes."""

    @functools.cache
    def image_stems(folder: str) -> set[str]:
        return {posixpath.splitext(name)[0] for _, name, _ in survey.images(folder)}

    return [
        name
        for name in filter(may_hold_labels, (each.name for each in survey.others()))
        if posixpath.splitext(name)[0] not in image_stems(posixpath.dirname(name))
    ]


def _only_holds_images(branch: Branch, known: set[str]) -> bool:
    """Whether a branch's one folder is no class, like test/unknown/ and val/images/."""
    is_generic = branch.class_names <= _GENERIC_NAMES
    return (branch.split == "test" or is_generic) and not branch.class_names & known
