"""Converts an image folder: verifies every file, finds splits and labels, then writes shards."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterator, Sequence

from pixelgate.core import files, progress
from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding, listed
from pixelgate.core.threads import in_groups
from pixelgate.schemas.fields.label import sorted_classes
from pixelgate.sources.job import Job, Written, class_order
from pixelgate.sources.layouts.folder_tree import Layout, Part, find_layout
from pixelgate.sources.pictures.image_files import Survey, survey
from pixelgate.sources.tables import label_files
from pixelgate.sources.text import tidy
from pixelgate.sources.writing import shards
from pixelgate.sources.writing.catalog import Catalog

_TASK_FILES, _TASK_BYTES = 2000, 1 << 26


def write_folder(folder: str, job: Job) -> Written:
    with contextlib.closing(Catalog()) as catalog:
        tables = _survey(folder, job, catalog)
        if not catalog.image_folders():
            shards.accepted_rejections(catalog, job)
        layout = find_layout(catalog.image_folders())
        warnings = [*layout.warnings, *_label(folder, tables, layout, catalog, job)]
        counts = catalog.counts()
        found = {label for split in counts if split for label in counts[split] if label}
        origins: dict[str, str] = {}
        left_out = list(layout.left_out)
        for part in layout.parts:
            loose = [name for name, label in part.classes.items() if found and label is None]
            left_out += loose
            if len(loose) < len(part.classes):
                origins[part.split] = ", ".join(
                    filter(None, [origins.get(part.split), part.origin])
                )
        if skipped := sum(map(catalog.skip, left_out)):
            warnings.append(_unlabelled(left_out, skipped))
        classes = class_order(sorted_classes(found), job.curated) if found else []
        return shards.write_catalog(catalog, job, classes, origins, warnings)


def _survey(folder: str, job: Job, catalog: Catalog) -> list[str]:
    """Fills the catalog, and gives the files that might be tables of labels."""
    tables: list[str] = []
    total = 0

    def tasks() -> Iterator[Survey]:
        nonlocal total
        groups = in_groups(files.walk(folder), lambda file: file.size, _TASK_FILES, _TASK_BYTES)
        for number, members in enumerate(groups):
            total += len(members)
            yield Survey(
                folder, members, files.join(job.workers.scratch, f"spool-{number}"), job.options
            )
        progress.expect(total)

    with progress.bar("Verifying", None, "files"):
        for items in job.workers.map("VerifyImages", survey, tasks()):
            catalog.add(items)
            # A text file beside each image is a caption or a list of boxes.
            stems = {
                posixpath.splitext(item.name)[0] for item in items if item.stored or item.problem
            }
            tables += [
                item.name
                for item in items
                if label_files.may_hold_labels(item.name)
                and posixpath.splitext(item.name)[0] not in stems
            ]
    return tables


def _label(
    folder: str, tables: Sequence[str], layout: Layout, catalog: Catalog, job: Job
) -> list[Finding]:
    """Class folders win; a part without them takes its labels from the tables."""
    parts = layout.parts
    for part in parts:
        for name, label in part.classes.items():
            catalog.place(name, part.split, label)
    flat = [part for part in parts if len(part.class_names) < 2]
    if not flat:
        return []
    images = {
        part.origin: [
            label_files.Image(*each, part.split)
            for name in part.classes
            for each in catalog.images_in(name)
        ]
        for part in flat
    }
    in_classes = [part for part in parts if part not in flat]
    known = {name for part in in_classes for name in part.class_names}
    finder = label_files.LabelFinder(
        (each for part in images.values() for each in part) if tables else (),
        job.options.label_column,
        job.options.encoding,
        other_folders=[*layout.left_out, *(name for part in in_classes for name in part.classes)],
        classes=known.union(job.curated.classes if job.curated else ()),
    )
    finder.read(folder, *tables)
    if not any(part.class_names for part in parts):
        finder.require_labels(folder)
    for part in flat:
        if any(image.key in finder.labels for image in images[part.origin]):
            part.classes = dict.fromkeys(part.classes, "")
            for image in images[part.origin]:
                if image.key in finder.labels:
                    catalog.label(image.key, finder.labels[image.key])
                else:
                    catalog.reject(
                        image.key, f"The file has no label in {tidy(', '.join(finder.used))}."
                    )
        elif (known or finder.labels) and _only_holds_images(part, known):
            part.classes = dict.fromkeys(part.classes)
            for name in part.classes:
                catalog.place(name, part.split, None)
    return finder.warnings


def _only_holds_images(part: Part, known: set[str]) -> bool:
    """Whether a part's one folder is no class, like test/unknown/ and val/images/."""
    is_generic = part.class_names <= {"images", "imgs", "img"}
    return (part.split == "test" or is_generic) and not part.class_names & known


def _unlabelled(folders: Sequence[str], count: int) -> Finding:
    return Finding(
        Code.UNLABELLED_IMAGES,
        f"{count:,} images have no label or lie in no split, and were skipped: those in "
        f"{listed(f'{tidy(folder)}/' if folder else 'the top folder' for folder in folders)}.",
        "move them into class folders, or label them with `pixelgate predict`.",
        count,
    )
