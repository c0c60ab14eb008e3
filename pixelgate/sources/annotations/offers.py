"""All the ways to read a folder as annotated images. A new format is a file, and a line below."""

from __future__ import annotations

from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.annotations.base import Finder, Offer
from pixelgate.sources.annotations.box_tables import find_box_tables
from pixelgate.sources.annotations.coco import find_coco
from pixelgate.sources.annotations.mask_folders import find_masks
from pixelgate.sources.annotations.voc import find_voc
from pixelgate.sources.annotations.yolo import find_yolo
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey

FINDERS: tuple[Finder, ...] = (find_masks, find_voc, find_coco, find_yolo)


def find_offers(survey: Survey, options: ConvertOptions) -> list[Offer]:
    offers = [offer for find in FINDERS for offer in find(survey, options)]
    if any(offer.task == TaskName.DETECT for offer in offers):
        return offers  # A table beside other files of boxes was made from them.
    return [*offers, *find_box_tables(survey, options)]
