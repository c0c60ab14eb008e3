"""Labels the images of a folder that lie in no class folders, from the tables beside them."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Sequence

from pixelgate.core.errors import Finding
from pixelgate.sources.job import Job
from pixelgate.sources.layouts.folder_tree import Branch, Tree
from pixelgate.sources.tables.label_files import Image, LabelFinder, may_hold_labels
from pixelgate.sources.text import tidy
from pixelgate.sources.writing.catalog import Catalog

_GENERIC_NAMES = {"images", "imgs", "img"}


def label_from_tables(source: str, tree: Tree, catalog: Catalog, job: Job) -> list[Finding]:
    """Class folders win, so only branches without them are changed. Gives the warnings."""
    flat = [branch for branch in tree.branches if not branch.has_class_folders]
    if not flat:
        return []
    in_classes = [branch for branch in tree.branches if branch.has_class_folders]
    known = {name for branch in in_classes for name in branch.class_names}
    images = [_images_of(branch, catalog) for branch in flat]
    tables = _possible_tables(catalog)
    finder = LabelFinder(
        (image for own in images for image in own) if tables else (),
        job.options.label_column,
        job.options.encoding,
        other_folders=[*tree.left_out, *(folder for each in in_classes for folder in each.classes)],
        classes=known.union(job.curated.classes if job.curated else ()),
    )
    finder.read(source, *tables)
    if not any(branch.class_names for branch in tree.branches):
        finder.require_labels(source)
    for branch, own in zip(flat, images, strict=True):
        if any(image.key in finder.labels for image in own):
            branch.is_labelled_by_table = True
            _apply_labels(finder, own, catalog)
        elif (known or finder.labels) and _only_holds_images(branch, known):
            _remove_class(branch, catalog)
    return finder.warnings


def _images_of(branch: Branch, catalog: Catalog) -> list[Image]:
    return [
        Image(key, name, branch.split)
        for folder in branch.classes
        for key, name in catalog.images_in(folder)
    ]


def _possible_tables(catalog: Catalog) -> list[str]:
    """Not a text file that is named after an image, which is its caption or its boxes."""

    @functools.cache
    def image_stems(folder: str) -> set[str]:
        return {posixpath.splitext(name)[0] for _, name in catalog.images_in(folder)}

    return [
        name
        for name in filter(may_hold_labels, catalog.skipped_names())
        if posixpath.splitext(name)[0] not in image_stems(posixpath.dirname(name))
    ]


def _apply_labels(finder: LabelFinder, images: Sequence[Image], catalog: Catalog) -> None:
    problem = f"The file has no label in {tidy(', '.join(finder.used))}."
    for image in images:
        if image.key in finder.labels:
            catalog.set_target(image.key, finder.labels[image.key])
        else:
            catalog.reject(image.key, problem)


def _only_holds_images(branch: Branch, known: set[str]) -> bool:
    """Whether a branch's one folder is no class, like test/unknown/ and val/images/."""
    is_generic = branch.class_names <= _GENERIC_NAMES
    return (branch.split == "test" or is_generic) and not branch.class_names & known


def _remove_class(branch: Branch, catalog: Catalog) -> None:
    for folder in branch.classes:
        branch.classes[folder] = None
        catalog.place(folder, branch.split, None)
