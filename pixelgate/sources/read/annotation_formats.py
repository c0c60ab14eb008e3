"""Reads the annotations that a plan states. A new format is a file, and a line below."""

from __future__ import annotations

from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_tables, coco, cvat, label_studio, labelme, masks, voc, yolo
from pixelgate.sources.read.annotations import Annotations
from pixelgate.sources.read.box_classes import with_classes
from pixelgate.sources.read.gathering import Gathering
from pixelgate.sources.survey import Survey

# Of two that cover the same images, the earlier is read.
_TOOLS = (labelme.LABELME, cvat.CVAT, label_studio.LABEL_STUDIO)
ANNOTATION_FORMATS = {
    each.name: each for each in (voc.VOC, coco.COCO, yolo.YOLO, *_TOOLS, box_tables.TABLE)
}
MASKS, NO_ANNOTATIONS = "masks", "none"


def read_annotations(survey: Survey, options: ConvertOptions) -> Annotations:
    """Those of `options.annotations`, for `options.task`. Raises DataError."""
    if options.annotations != MASKS:
        return with_classes(gathered(survey, options), options)
    key = (
        MASKS, options.masks, tuple(options.annotation_files), frozenset(options.exclude),
        options.class_list, options.first_id,
    )  # fmt: skip
    return survey.once(key, lambda: masks.read(survey, options))


def gathered(survey: Survey, options: ConvertOptions) -> Gathering:
    """What the files say, which the draft and the reader share if their options agree."""

    def gather() -> Gathering:
        of = ANNOTATION_FORMATS[str(options.annotations)]
        of.gather(gathering := Gathering(survey, options, of))
        gathering.finish()
        return gathering

    rules = [
        (box_tables.as_flagged(rule, options), options.split_column, options.split_values)
        for rule in options.tables
        if rule.has_shapes
    ]
    key = (
        options.annotations, options.task, tuple(options.annotation_files), options.box_format,
        options.box_units, repr(rules), survey.count_images(),
    )  # fmt: skip
    return survey.once(key, gather)
