"""All the ways to read a folder as annotated images. A new format is a file, and a line below."""

from __future__ import annotations

from pixelgate.sources.annotations.base import Finder, Offer
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey

FINDERS: tuple[Finder, ...] = ()


def find_offers(survey: Survey, options: ConvertOptions) -> list[Offer]:
    return [offer for find in FINDERS for offer in find(survey, options)]
