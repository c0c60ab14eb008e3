"""Pascal VOC's boxes: an XML file for each image, and the splits of ImageSets."""

from __future__ import annotations

import contextlib
import functools
import posixpath
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pixelgate.core import files
from pixelgate.core.beam import Workers
from pixelgate.core.errors import DataError, Finding, merge_findings
from pixelgate.core.lazy import lazy_module
from pixelgate.core.threads import in_groups
from pixelgate.schemas.pixels.turns import Size
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources import splits
from pixelgate.sources.exported import Export, ExportedExample, ExportFormat
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files
from pixelgate.sources.read.annotations import stated_files
from pixelgate.sources.read.box_classes import spellings
from pixelgate.sources.read.box_files import SPLIT_NAMES, BadFileError, as_number, is_set
from pixelgate.sources.read.box_formats import PIXELS, Corners, in_pixels, rotated
from pixelgate.sources.read.gathering import AnnotationFormat, Gathering
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.targets.boxes import Box, Boxes
from pixelgate.sources.text import decode, tidy

safe_xml = lazy_module("defusedxml.ElementTree")
xml_errors = lazy_module("defusedxml.common")

_ROOT = re.compile(r"\s*(<[?!][^>]*>\s*)*<(!DOCTYPE\s+)?annotation[\s>\[]", re.IGNORECASE)
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["'](?!utf)([\w-]+)""", re.IGNORECASE)
_IN_IMAGE_SETS = re.compile(r"(?P<root>(.*/)?)ImageSets/(?P<task>(.*/)?)[^/]*", re.IGNORECASE)
_PAIR = re.compile(r"\s*\S+[ \t]+\S+\.xml\s*$", re.MULTILINE)
_PIECE = 1 << 15
_BATCH_FILES, _BATCH_BYTES = 256, 1 << 22
_TOO_DEEP = f"is nested more than {box_files.MAX_DEPTH} levels deep"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _is_named(name: str) -> bool:
    folder, base = posixpath.split(name.lower())
    return base.endswith(".xml") or ("." not in base and "annot" in folder)


def _tasks_of(survey: Survey, entry: SurveyEntry, options: ConvertOptions) -> Collection[TaskName]:
    return [TaskName.DETECT] if _ROOT.match(box_files.head(survey, entry)) else ()


class _ParsedFile(NamedTuple):
    """What one file states."""

    image: str
    size: Size | None
    objects: list[tuple[str, list[float], float, bool, bool]]  # Name, numbers, rotation and marks.
    unreadable: list[str]
    doubts: list[Finding]


def _gather(gathering: Gathering) -> None:
    survey, lookup = gathering.survey, gathering.lookup
    entries = stated_files(survey, gathering.options)
    doubts: list[Finding] = []
    for entry, document in zip(entries, _documents(gathering, entries), strict=True):
        origin = tidy(entry.name)
        if not isinstance(document, BadFileError):
            target = _boxes(gathering, document, origin)
            gathering.add(lookup.beside(entry.name, document.image), target, origin)
            if not all(box.name.isascii() for box in target.boxes):  # Often only a <path> is not.
                doubts += document.doubts
        elif (found := lookup.beside(entry.name)).images:
            gathering.add(found, f"has its boxes in {origin}, which {document}", origin)
        else:
            continue  # It is some other XML.
        gathering.used.add(entry.name)
    gathering.warnings += merge_findings(doubts)
    _add_splits(gathering)


def _documents(
    gathering: Gathering, entries: Iterable[SurveyEntry]
) -> Iterator[_ParsedFile | BadFileError]:
    """Parses the files on all cores, in order."""
    read = functools.partial(_read_batch, gathering.survey.root, gathering.options)
    batches = in_groups(entries, lambda entry: entry.size, _BATCH_FILES, _BATCH_BYTES)
    with tempfile.TemporaryDirectory() as scratch:
        for documents in Workers(scratch).map("ParseXml", read, batches):
            yield from documents


def _read_batch(
    folder: str, options: ConvertOptions, entries: list[SurveyEntry]
) -> list[_ParsedFile | BadFileError]:
    def read(entry: SurveyEntry) -> _ParsedFile | BadFileError:
        origin = tidy(entry.name)
        try:
            return _contents(*_parse(box_files.read_small(folder, entry), origin, options), origin)
        except BadFileError as error:
            return error

    return list(box_files.map_files(read, folder, entries))


def _parse(content: bytes, name: str, options: ConvertOptions) -> tuple[Element, list[Finding]]:
    """A file's root. The text is decoded first, since the parser knows no encoding such as GBK."""
    encoding = options.encoding
    if declared := _DECLARED_ENCODING.match(content):
        with contextlib.suppress(LookupError, ValueError):
            "a".encode(declared[1].decode())
            encoding = encoding or declared[1].decode()
    try:
        text = decode(content, name, encoding)
        root = _with_plain_tags(_root_of(text.content.strip()))
    except DataError:
        raise BadFileError(f"is not {encoding} text; give its encoding with --encoding") from None
    except xml_errors.DefusedXmlException:
        raise BadFileError("declares XML entities; these are never expanded") from None
    except (ElementTree.ParseError, safe_xml.ParseError) as error:
        raise BadFileError(f"is not well-formed XML ({error})") from None
    if root.tag != "annotation":
        raise BadFileError(f"starts with <{root.tag}>, and not with VOC's <annotation>")
    return root, [] if declared else text.warnings


def _root_of(text: str) -> Element:
    """Parses it in pieces, so that endless nesting is refused before it fills the memory."""
    builder = ElementTree.TreeBuilder()
    document = builder.start("document", {})
    # Only a DOCTYPE can declare entities, and the parser that guards against them is slow.
    parser = (safe_xml if "<!DOCTYPE" in text else ElementTree).XMLParser(target=builder)
    for start in range(0, len(text), _PIECE):
        last, depth = document, 0
        while len(last):
            last, depth = last[-1], depth + 1
        if depth > box_files.MAX_DEPTH:
            raise BadFileError(_TOO_DEEP)
        parser.feed(text[start : start + _PIECE])
    parser.close()
    return document[0]


def _with_plain_tags(root: Element) -> Element:
    """Puts its tags in lower case, with no namespace."""
    level = [root]
    for _ in range(box_files.MAX_DEPTH):
        for element in level:
            element.tag = _plain(element.tag)
        if not (level := [child for each in level if len(each) for child in each]):
            return root
    raise BadFileError(_TOO_DEEP)


@functools.lru_cache(maxsize=256)
def _plain(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def _contents(root: Element, doubts: list[Finding], origin: str) -> _ParsedFile:
    size = box_files.as_size(root.findtext("size/height"), root.findtext("size/width"))
    document = _ParsedFile(_text(root, "filename"), size, [], [], doubts)
    # A <part>, such as a person's hand, has a box too, but lies inside its object.
    for number, element in enumerate(root.iter("object"), 1):
        name, outlines = _text(element, "name"), element.findall("bndbox")
        if not (name and outlines):
            lacking = "<bndbox>" if name else "<name>"
            document.unreadable.append(f"Object {number} of {origin} has no {lacking}.")
            continue
        marks = is_set(element.findtext("iscrowd")), is_set(element.findtext("difficult"))
        for outline in outlines:
            numbers = list(map(as_number, map(outline.findtext, _CORNERS)))
            document.objects.append((name, numbers, _rotation(element), *marks))
    return document


def _boxes(gathering: Gathering, document: _ParsedFile, origin: str) -> Boxes:
    boxes = []
    for name, numbers, rotation, is_crowd, difficult in document.objects:
        corners = gathering.corners(numbers, document.size)
        corners = _widened(corners) if gathering.in_pixels else corners
        boxes.append(Box(name, *rotated(corners, rotation), is_crowd, difficult))
    return Boxes(boxes, origin, gathering.in_pixels, document.size, document.unreadable)


def _widened(corners: Corners) -> Corners:
    """The corners, with equal ones a pixel apart: VOC counts from 1 and includes both ends."""
    top, left, bottom, right = corners
    if left == right and top < bottom:
        return top, max(left - 1, 0), bottom, max(right, 1)
    if top == bottom and left < right:
        return max(top - 1, 0), left, max(bottom, 1), right
    return corners


def _rotation(element: Element) -> float:
    """An object's rotation, which CVAT states among the attributes."""
    for attributes in element.findall("attributes"):
        for each in attributes:
            if _text(each, "name") == "rotation":
                return as_number(_text(each, "value") or 0)
    stated = element.findtext("rotation")
    return as_number(stated.strip() or 0) if stated else 0


def _text(element: Element, path: str) -> str:
    return tidy(element.findtext(path) or "")


def _add_splits(gathering: Gathering) -> None:
    """Takes splits from ImageSets/Main, and from lists that name each image with its XML file."""
    survey, roots = gathering.survey, set()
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
        text = box_files.read_list(survey, entry, gathering.options)
        gathering.add_list(split, text, entry.name, context)
    for entry in survey.others():
        if (place := _IN_IMAGE_SETS.fullmatch(entry.name)) and place["root"] in roots:
            gathering.used.add(entry.name)


def _write(export: Export) -> dict[str, Any]:
    names, class_names = spellings(export.classes)
    for split in export.splits:
        path = files.join(export.folder, f"ImageSets/Main/{SPLIT_NAMES[split]}.txt")
        with files.create(path) as listing:
            for example in export.examples(split):
                export.save(f"JPEGImages/{example.name}", example.content)
                export.save(f"Annotations/{example.stem}.xml", _document(example, names))
                listing.write(f"{example.stem}\n".encode())
    export.save("labels.txt", "".join(f"{name}\n" for name in names))
    return {
        "annotations": VOC.name,
        "annotation_files": ("Annotations/*.xml",),
        "box_units": PIXELS,
        "class_names": class_names,
        "exclude": ("/labels.txt",),  # The plan has the classes, in any spelling.
    }


def _document(example: ExportedExample, names: Sequence[str]) -> str:
    def add(parent: Element, tag: str, **texts: object) -> Element:
        element = ElementTree.SubElement(parent, tag)
        for name, text in texts.items():
            ElementTree.SubElement(element, name).text = str(text)
        return element

    height, width, depth = example.shape
    root = add(Element(""), "annotation", folder="JPEGImages", filename=example.name)
    add(root, "size", width=width, height=height, depth=depth)
    for box in example.target:
        marks = {"difficult": int(box.difficult), **({"iscrowd": 1} if box.is_crowd else {})}
        element = add(
            root, "object", name=names[box.label], pose="Unspecified", truncated=0, **marks
        )
        corners = map(in_pixels, (box.xmin, box.ymin, box.xmax, box.ymax), (width, height) * 2)
        add(element, "bndbox", **dict(zip(_CORNERS, corners, strict=True)))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


EXPORT_FORMAT = ExportFormat(_write, {TaskName.DETECT})
VOC = AnnotationFormat(
    name="voc",
    title="VOC",
    gather=_gather,
    is_named=_is_named,
    tasks_of=_tasks_of,
    has_file_per_image=True,
)
