"""What a folder's name tells of its purpose."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pixelgate.core.errors import listed
from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.text import tidy

INNERMOST_FOLDER = shell_flag("--label-pattern", "([^/]+)/[^/]+$")

_PLAIN_SPLIT = re.compile(
    r"(split-)?(train(ing)?|val(id(ation)?)?|eval|test(ing)?)([_ -]?(images|imgs|set|data))?"
)
_ROLE = re.compile(
    r"(jpeg|png)?images?|jpe?g|png|imgs?|data(set)?|files|inputs?|masks|labels|annotations?|gt"
    r"|ground(truth)?|thumb(nail)?s|unlabell?ed|pred(ict(ions?)?)?|meta(data)?"
    r"|samples?|examples|docs|figures|assets"
)
_BY_PRODUCT = re.compile(r"thumb(nail)?s|unlabell?ed|pred(ict(ions?)?)?")
# These may go with a role, as in "seg_pred" and "raw_images". Alone, each may be a class.
_QUALIFIER = re.compile(r"all|raw|original|resized|seg|single|truth|rgb|[a-z]|\d+")
_PART = re.compile(
    r"(^| )(part|batch|fold|chunk|shard|split|(sub)?set|folder|dir|dis[ck]|archive|zip|upload"
    r"|images|imgs|data|train|val|test) (\d+|[a-z])( of \d+)?$"
)
_RECORDING = re.compile(
    r"(?i)(seq(uence)?|vid(eo)?|clip|scene|cam(era)?|patient|case|study|session|run|day)[-_ ]?\d+"
)
_YEAR_LAST = re.compile(r"\D*(19|20)\d\d")
_SERIAL = re.compile(r"0\d+|(19|20)\d\d([-_.]?\d\d){0,2}")


def is_plain_split(name: str) -> bool:
    """Whether a name is a split on its own evidence. "dev" and "test1" need a train beside them."""
    return bool(_PLAIN_SPLIT.fullmatch(name.strip().lower()))


def is_role(name: str) -> bool:
    """Whether a name says what the files are for, as "images" does, and not what they show."""
    others = [word for word in splits.decoration_of(name) if not _QUALIFIER.fullmatch(word)]
    return bool(others) and all(map(_ROLE.fullmatch, others))


def is_by_product(name: str) -> bool:
    """Whether a folder holds copies of other images, or images of any class."""
    return bool(_BY_PRODUCT.fullmatch(name.lower()))


def is_container(name: str) -> bool:
    """A role, or a numbered part such as "batch1"."""
    return is_role(name) or bool(_PART.search(" ".join(splits.words_of(name))))


def is_recording(name: str) -> bool:
    """Whether a name tells where or when images were taken, as "video3" and "VOC2012" do."""
    return bool(_RECORDING.fullmatch(name) or _YEAR_LAST.fullmatch(name))


def are_serial(names: Iterable[str]) -> bool:
    """Whether folders are dates, padded numbers or patients, which may be classes or mere parts."""
    found = list(names)
    are_numbers = all(re.fullmatch(r"[-_.\d]+", name) for name in found)
    return (
        any(map(_SERIAL.fullmatch, found)) if are_numbers else all(map(_RECORDING.fullmatch, found))
    )


def shown(folders: Iterable[str], most: int = 5) -> str:
    return listed((f"{tidy(each)}/" if each else "the top folder" for each in folders), most)
