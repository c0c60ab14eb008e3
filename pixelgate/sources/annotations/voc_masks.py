"""What Pascal VOC's layout adds to a folder of masks: lists of splits, and the classes' names."""

from __future__ import annotations

import contextlib
import dataclasses
import posixpath
import re
from collections.abc import Mapping

from pixelgate.core import files
from pixelgate.schemas.fields.mask import IGNORE
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.sources import splits
from pixelgate.sources.annotations.base import Annotations
from pixelgate.sources.annotations.mask_search import spread
from pixelgate.sources.annotations.mask_words import folder_of, stem_of
from pixelgate.sources.annotations.stated_splits import StatedSplits
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.targets.mask_files import MaskFile
from pixelgate.sources.text import decode, tidy

_NAMES = (
    "background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip
_OWN_MASK = re.compile(r"(.*/)?SegmentationClass\w*/20(0[7-9]|1[0-2])_\d{6}\.png")
_OBJECT_NAME = re.compile(rb"<name>\s*(\w+)\s*</name>")
_LIST = re.compile(r"(?P<root>(.*/)?)ImageSets/Segmentation/(?P<stem>[^/]*)\.txt", re.IGNORECASE)
_FIRST_FILE = re.compile(r"\.(jpe?g|png)\b.*", re.IGNORECASE)  # A line may name the mask too.
_SAMPLES, _XML_BYTES = 8, 1 << 20


def completed(
    annotations: Annotations, masks: Mapping[str, MaskFile], survey: Survey, options: ConvertOptions
) -> Annotations:
    """Changes nothing in a source of another layout."""
    if not annotations.legend.names and _has_vocs_ids(masks, survey, options):
        legend = Legend(dict(enumerate(_NAMES)), origin="VOC's class list")
        annotations = dataclasses.replace(annotations, legend=legend)
    return _with_splits(annotations, survey, options)


def _has_vocs_ids(masks: Mapping[str, MaskFile], survey: Survey, options: ConvertOptions) -> bool:
    """Other datasets copy the layout, so the files must be VOC's own, or agree with their XML."""
    if masks and all(_OWN_MASK.fullmatch(mask.name) for mask in masks.values()):
        return True
    documents = {stem_of(each.name): each.name for each in survey.others(".xml") if each.size > 0}
    found = set()
    for image in spread([image for image in masks if stem_of(image) in documents], _SAMPLES):
        xml = files.read(survey.path(documents[stem_of(image)]), _XML_BYTES)
        named = {name.decode() for name in _OBJECT_NAME.findall(xml)}
        with contextlib.suppress(DamagedImageError):
            ids = {value.number for value in masks[image].pixels(options).values.values()}
            ids -= {0, IGNORE}
            if not ids <= {number for number, name in enumerate(_NAMES) if name in named}:
                return False
            found |= ids
    return bool(found)


def _with_splits(annotations: Annotations, survey: Survey, options: ConvertOptions) -> Annotations:
    matches = (_LIST.fullmatch(each.name) for each in survey.others(".txt") if each.size >= 0)
    lists = [match for match in matches if match]
    if not lists:
        return annotations
    stated = StatedSplits()
    for match in lists:
        name = match[0]
        if split := splits.mentioned_in(posixpath.basename(name)):
            text = decode(files.read(survey.path(name)), name, options.encoding).content
            stems = {tidy(posixpath.basename(_FIRST_FILE.sub("", x))) for x in text.splitlines()}
            images = (
                image
                for image in (*annotations.targets, *annotations.problems)
                if image.startswith(match["root"]) and tidy(stem_of(image)) in stems
            )
            stated.add(split, images, name)
    split_of, origins, overlaps = stated.settled()
    image_sets = tuple(folder_of(folder_of(match[0])) + "/" for match in lists)
    read = (each.name for each in survey.others() if each.name.startswith(image_sets))
    return dataclasses.replace(
        annotations,
        used={*annotations.used, *read},
        splits={**annotations.splits, **split_of},
        split_origins={**origins, **annotations.split_origins},
        warnings=[*annotations.warnings, *overlaps],
    )
