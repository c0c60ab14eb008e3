"""What the names of folders and files say of masks."""

from __future__ import annotations

import enum
import functools
import re

from pixelgate.sources import splits

_MASK = (
    "masks?|annot(?:ation)?s?|ann[os]?|annos|label(?:map|id)?s?|lbls?|gts?|(?:ground)?truths?"
    "|trimaps?|mattes?|manual|targets?"
)
_TASK = r"segs?|segmaps?|segment\w*|semantic"  # These may describe the images too.
_IMAGE = "images?|imgs?|im|photos?|pictures?|frames?|inputs?|originals?|raw|rgb|scans?|tiles?"
_FILLER = "png|jpe?g|tiff?|dir|data|ground"
_ANY_ROLE = re.compile(f"{_MASK}|{_TASK}|{_IMAGE}|{_FILLER}")
_JOINED = re.compile(f"(train|training|val|valid|test|jpeg)({_ANY_ROLE.pattern})")
# As in with_mask and no_mask, which are classes.
_CLASS = re.compile("with|without|no|non|not|wearing|weared|worn|(in)?correct(ly)?|(im)?proper")
# Beside class masks, these are another view of them.
_PREVIEW = r"vis|viz|visual\w*|overlays?|previews?"
_INSTANCES = "inst|instances?|objects?|panoptic"
_AUXILIARY = re.compile(rf"colou?r\w*|rgb|{_INSTANCES}|parts?|edges?|boundar(y|ies)|{_PREVIEW}")
_MARKED_FILE = re.compile(
    rf"(?:^|[^a-z])(?:{_MASK}|{_TASK})(?![a-z])|(?-i:[a-z](?:Mask|Label|Seg|GT))", re.IGNORECASE
)


class FolderRole(enum.Enum):
    IMAGES = enum.auto()
    MASKS = enum.auto()


@functools.lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    """A name's words in lower case. "trainannot" has two."""
    words: list[str] = []
    for word in splits.words_of(text):
        words += joined.groups() if (joined := _JOINED.fullmatch(word)) else [word]
    return tuple(words)


def _has(pattern: str | re.Pattern[str], text: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(text))


def folder_role(name: str) -> FolderRole | None:
    """What one folder is said to hold."""
    if _has(_CLASS, name):
        return None
    if _has(_MASK, name):
        return FolderRole.MASKS
    if _has(_IMAGE, name):
        return FolderRole.IMAGES
    return FolderRole.MASKS if _has(_TASK, name) else None


def is_marked_as_mask(name: str) -> bool:
    """Whether a file's name marks it as a mask, as "7_mask.png" does."""
    return bool(_MARKED_FILE.search(name.rpartition("/")[2]))


def is_auxiliary(text: str) -> bool:
    return _has(_AUXILIARY, text)


def is_preview(text: str) -> bool:
    return _has(_PREVIEW, text)


def names_instances(text: str) -> bool:
    return _has(_INSTANCES, text)


def place_of(text: str) -> frozenset[str]:
    """The words that images and their masks share: all but their roles, with splits spelt alike."""
    words = (word for word in _words(text) if not _ANY_ROLE.fullmatch(word))
    return frozenset(splits.named_by(word) or word for word in words)


def with_any_split(name: str) -> str:
    """A pattern for a folder's name in every split: "*annot" for "trainannot"."""
    for word in filter(splits.named_by, _words(name)):
        name = re.sub(re.escape(word), "*", name, count=1, flags=re.IGNORECASE)
    return name
