"""Reads Pascal VOC's boxes: an XML file for each image, and the splits of ImageSets."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pixelgate.core import files
from pixelgate.core.errors import DataError, Finding, merge_findings
from pixelgate.core.lazy import lazy_module
from pixelgate.core.threads import map_reads
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.annotations import box_files
from pixelgate.sources.annotations.base import Annotations, Offer
from pixelgate.sources.annotations.box_files import BadFileError
from pixelgate.sources.annotations.gathering import Gathering
from pixelgate.sources.annotations.image_lookup import Found
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import decode, tidy

safe_xml = lazy_module("defusedxml.ElementTree")
xml_errors = lazy_module("defusedxml.common")

_ROOT = re.compile(r"\s*(<[?!][^>]*>\s*)*<(!DOCTYPE\s+)?annotation[\s>\[]", re.IGNORECASE)
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["'](?!utf)([\w-]+)""", re.IGNORECASE)
_IN_IMAGE_SETS = re.compile(r"(?P<root>(.*/)?)ImageSets/(?P<task>(.*/)?)[^/]*", re.IGNORECASE)
_PAIR = re.compile(r"\s*\S+[ \t]+\S+\.xml\s*$", re.MULTILINE)
_CORNERS = ("ymin", "xmin", "ymax", "xmax")


class _Document(NamedTuple):
    file: str
    said: Boxes | str  # A problem completes "The file ...".
    stated_image: str = ""
    warnings: Sequence[Finding] = ()


def find_voc(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    def is_voc(entry: Entry) -> bool:
        return bool(_ROOT.match(box_files.head(survey, entry)))

    likely = box_files.by_folder(each for each in survey.others() if _is_named_so(each.name))
    folders = {folder: some for folder, some in likely.items() if box_files.has_any(some, is_voc)}
    if folders:
        entries = [entry for some in folders.values() for entry in some]
        yield Offer(
            task=TaskName.DETECT,
            layout="VOC boxes",
            origin=box_files.origin_of(f"{folder or '.'}/*.xml" for folder in folders),
            read=functools.partial(_read, survey, entries, options),
        )


def _is_named_so(name: str) -> bool:
    folder, base = posixpath.split(name.lower())
    return base.endswith(".xml") or ("." not in base and "annot" in folder)


def _read(survey: Survey, entries: Sequence[Entry], options: ConvertOptions) -> Annotations:
    gathering = Gathering(survey)
    read_one = functools.partial(_read_document, survey, options)
    is_remote = files.is_url(survey.root)
    documents = list(map_reads(read_one, entries, lambda entry: entry.size, lambda _: is_remote))
    boxes = [box for each in documents if isinstance(each.said, Boxes) for box in each.said.boxes]
    names = {box.name for box in boxes}
    in_pixels = not box_files.are_fractions(value for box in boxes for value in box.corners)
    for document in documents:
        found, said = _image_of(document, gathering), document.said
        if isinstance(said, Boxes):
            said = dataclasses.replace(said, in_pixels=in_pixels)
        elif not found.images:
            continue  # Some other XML, which the layout names.
        gathering.add(found, said, tidy(document.file))
        gathering.used.add(document.file)
    gathering.warnings += merge_findings(doubt for each in documents for doubt in each.warnings)
    if not in_pixels:
        gathering.warnings.append(box_files.relative_boxes(tidy(documents[0].file)))
    _add_splits(gathering, survey, options)
    for listing in box_files.class_lists(survey, options):
        if names <= set(listing.by_id.values()):
            gathering.used.add(listing.file)
            classes = box_files.without_background(listing.by_id.values(), names)
            return gathering.annotations(classes=classes)
    return gathering.annotations()


def _image_of(document: _Document, gathering: Gathering) -> Found:
    """The name inside a file goes stale when images are renamed, so the file's own comes first."""
    own = gathering.lookup.beside(document.file)
    if len(own.images) == 1:
        return own
    stated = gathering.lookup.named(document.stated_image, f"{posixpath.dirname(document.file)}/")
    if not own.images:
        return Found(stated.images)
    return own._replace(images=[each for each in own.images if each in stated.images] or own.images)


def _read_document(survey: Survey, options: ConvertOptions, entry: Entry) -> _Document:
    origin = tidy(entry.name)
    try:
        root, doubts = _parse(box_files.read_small(survey, entry), origin, options)
    except BadFileError as error:
        return _Document(entry.name, f"has its boxes in {origin}, which {error}")
    boxes, unreadable = [], []
    # A <part>, such as a person's hand, has a box too, but lies inside its object.
    for number, element in enumerate(root.iter("object"), 1):
        try:
            boxes += _boxes(element)
        except ValueError as error:
            unreadable.append(f"Object {number} of {origin} {error}.")
    size = box_files.as_size(_number(root, "size/height"), _number(root, "size/width"))
    said = Boxes(boxes, origin, in_pixels=True, size=size, unreadable=unreadable)
    is_ascii = all(box.name.isascii() for box in boxes)  # Often only a <path> is not.
    return _Document(entry.name, said, _text(root, "filename"), () if is_ascii else doubts)


def _parse(content: bytes, name: str, options: ConvertOptions) -> tuple[Element, list[Finding]]:
    """The text is decoded first, since the XML parser knows no encoding such as GBK."""
    encoding = options.encoding
    if declared := _DECLARED_ENCODING.match(content):
        with contextlib.suppress(LookupError, ValueError):
            "a".encode(declared[1].decode())
            encoding = encoding or declared[1].decode()
    try:
        text = decode(content, name, encoding)
        # Only a DOCTYPE can declare entities, and the parser that guards against them is slow.
        parser = safe_xml if "<!DOCTYPE" in text.content else ElementTree
        root = _root_of(parser.iterparse(io.StringIO(text.content.strip()), ("start", "end")))
    except DataError:
        raise BadFileError(f"is not {encoding} text; give its encoding with --encoding") from None
    except xml_errors.DefusedXmlException:
        raise BadFileError("declares XML entities; these are never expanded") from None
    except (ElementTree.ParseError, safe_xml.ParseError) as error:
        raise BadFileError(f"is not well-formed XML ({error})") from None
    if root.tag != "annotation":
        raise BadFileError(f"starts with <{root.tag}>, and not with VOC's <annotation>")
    return root, [] if declared else text.warnings


def _root_of(events: Iterable[tuple[str, Element]]) -> Element:
    """Its tags are in lower case, and have no namespace."""
    depth = 0
    for event, element in events:
        depth += 1 if event == "start" else -1
        if depth > box_files.MAX_DEPTH:
            raise BadFileError(f"is nested more than {box_files.MAX_DEPTH} levels deep")
        if event == "end":
            element.tag = element.tag.rpartition("}")[2].lower()
    return element


def _boxes(element: Element) -> list[Box]:
    """Raises ValueError, whose message completes "The object ..."."""
    name, outlines = _text(element, "name"), element.findall("bndbox")
    if not (name and outlines):
        raise ValueError(f"has no {'<bndbox>' if name else '<name>'}")
    difficult = _text(element, "difficult").lower() in ("1", "true")
    boxes = []
    for outline in outlines:
        top, left, bottom, right = (_number(outline, corner) for corner in _CORNERS)
        boxes.append(Box(name, top, left, bottom, right, difficult=difficult))
    return boxes


def _text(element: Element, path: str) -> str:
    return tidy(element.findtext(path) or "")


def _number(element: Element, path: str) -> float:
    return box_files.as_number(element.findtext(path))


def _add_splits(gathering: Gathering, survey: Survey, options: ConvertOptions) -> None:
    """From ImageSets/Main, and from lists that name each image with its XML file."""
    roots = set()
    for entry in survey.others(".txt"):
        stem, place = posixpath.basename(entry.name)[:-4], _IN_IMAGE_SETS.fullmatch(entry.name)
        if not (split := splits.named_by(stem)) or entry.size < 0:
            continue
        # The lists of one class, such as cat_val.txt, and those of other tasks give no splits.
        if place and place["task"].lower() in ("main/", "") and not splits.decoration_of(stem):
            roots.add(context := place["root"])
        elif not place and _PAIR.match(box_files.head(survey, entry)):
            context = entry.name
        else:
            continue
        text = box_files.read_list(survey, entry, options)
        gathering.add_list(split, text, entry.name, context)
    for entry in survey.others():
        if (place := _IN_IMAGE_SETS.fullmatch(entry.name)) and place["root"] in roots:
            gathering.used.add(entry.name)
