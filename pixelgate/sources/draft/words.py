"""What the name of a folder, or the heading of a column, tells of its purpose."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pixelgate.core.escaping import shell_flag
from pixelgate.sources import splits
from pixelgate.sources.tables.header import TARGET_WORDS, heading_key

INNERMOST_PATTERN = "([^/]+)/[^/]+$"
INNERMOST_FOLDER = shell_flag("--label-pattern", INNERMOST_PATTERN)

PEOPLE = ("patient", "subject", "participant")
PERSON = "|".join(PEOPLE)
_DERIVED_OR_UNLABELLED = r"thumb(nail)?s|unlabell?ed|pred(ict(ions?)?)?"
_UNSORTED = "inbox|incoming|unsorted"
_ROLE = re.compile(
    r"(jpeg|png)?images?|jpe?g|png|imgs?|data(set)?|files|inputs?|masks|labels|annotations?|gt"
    rf"|ground(truth)?|{_DERIVED_OR_UNLABELLED}|meta(data)?|samples?|examples|docs|figures|assets"
)
_BY_PRODUCT = re.compile(f"{_DERIVED_OR_UNLABELLED}|{_UNSORTED}")
_POOL = re.compile(rf"pool|{_UNSORTED}|unknown|unlabel|extra|todo|\bnew\b")
# These may go with a role, as in "seg_pred" and "raw_images". Alone, each may be a class.
_QUALIFIER = re.compile(r"all|raw|original|resized|seg|single|truth|rgb|[a-z]|\d+")
_PART = re.compile(
    r"(^| )(part|batch|fold|chunk|shard|split|(sub)?set|folder|dir|dis[ck]|archive|zip|upload"
    r"|images|imgs|data|train|val|test) (\d+|[a-z])( of \d+)?$"
)
_RECORDING = re.compile(
    r"(?i)(seq(uence)?|vid(eo)?|clip|scene|cam(era)?|case|study|session|run|day"
    rf"|{PERSON})[-_ ]?\d+"
)
_YEAR_LAST = re.compile(r"\D*(19|20)\d\d")
_SERIAL = re.compile(r"0\d+|(19|20)\d\d([-_.]?\d\d){0,2}")
# The coarsest comes first. True needs an id after it: a bare "lesion" or "series" may hold kinds.
_GROUPS = dict.fromkeys(PEOPLE, False) | {
    "case": False, "study": False, "exam": True, "lesion": True, "slide": False, "session": True,
    "recording": False, "video": False, "series": True, "sequence": True, "clip": True,
    "product": True,
}  # fmt: skip
_GROUP = re.compile(f"({'|'.join(_GROUPS)})s?(ids?|(instance)?uid|no|nr|num|number|name|code)?")


def is_role(name: str) -> bool:
    """Whether a name says what the files are for, as "images" does, and not what they show."""
    others = [word for word in splits.decoration_of(name) if not _QUALIFIER.fullmatch(word)]
    return bool(others) and all(map(_ROLE.fullmatch, others))


def is_by_product(name: str) -> bool:
    """Whether a folder holds copies of other images, or images of any class."""
    return bool(_BY_PRODUCT.fullmatch(name.lower()))


def may_be_pool(name: str) -> bool:
    """Whether a name suits images of any class, which are yet to be labelled."""
    return bool(_POOL.search(name.lower()) or is_container(name) or splits.named_by(name))


def is_container(name: str) -> bool:
    """A role, or a numbered part such as "batch1"."""
    return is_role(name) or bool(_PART.search(" ".join(splits.words_of(name))))


def is_recording(name: str) -> bool:
    """Whether a name tells where or when images were taken, as "video3" and "VOC2012" do."""
    return bool(_RECORDING.fullmatch(name) or _YEAR_LAST.fullmatch(name))


def is_one_group(name: str) -> bool:
    """Whether a name is that of one patient, subject or recording."""
    return bool(_RECORDING.fullmatch(name))


def are_serial(names: Iterable[str]) -> bool:
    """Whether folders are dates, padded numbers or patients, which may be classes or mere parts."""
    found = list(names)
    are_numbers = all(re.fullmatch(r"[-_.\d]+", name) for name in found)
    return any(map(_SERIAL.fullmatch, found)) if are_numbers else all(map(is_one_group, found))


def mentions_target(heading: str) -> bool:
    """Whether any word of a heading is one for a target, as in "fine_label" and "seg_map"."""
    return not TARGET_WORDS.isdisjoint(splits.words_of(heading))


def is_id_heading(heading: str) -> bool:
    """Whether a column numbers things, as "image_id" and "PatientNo" do."""
    group = _GROUP.fullmatch(heading_key(heading))
    is_of_group = group and group[2] not in (None, "name", "code")
    return bool(is_of_group) or splits.words_of(heading)[-1:] in (["id"], ["uid"], ["uuid"])


def group_rank(heading: str) -> int | None:
    """A heading's rank, which is lower for a coarser group. None unless it surely names one."""
    match = _GROUP.fullmatch(heading_key(heading.rpartition("/")[2]))
    return list(_GROUPS).index(match[1]) if match and (match[2] or not _GROUPS[match[1]]) else None


def may_be_group(heading: str) -> bool:
    """Whether a heading may name groups, as even a bare "lesion" or "user" may."""
    name = heading_key(heading)
    is_loose = re.fullmatch("user(id|uid|no|number)?|groupid", name)
    return bool(is_loose or (_GROUP.fullmatch(name) and not re.match("product(?!id)", name)))
