"""Gives gathered boxes and shapes the names of their classes, as the plan states them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import Finding
from pixelgate.schemas.fields.label import sorted_classes
from pixelgate.sources.class_names import ClassNames, is_background
from pixelgate.sources.example import Target
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import drawn_masks
from pixelgate.sources.read.annotations import Annotations
from pixelgate.sources.read.drawn_masks import DrawnMask
from pixelgate.sources.read.gathering import Gathered, Gathering
from pixelgate.sources.read.parquet import stated_class_list
from pixelgate.sources.targets.boxes import Boxes
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.text import tidy

_MOST_DIGITS = 9


def ids_in(gathering: Gathering) -> Collection[int]:
    """The ids of the classes that occur, if the source numbers them and does not name them."""
    names = gathering.names
    are_numbers = all(name.isdecimal() and len(name) <= _MOST_DIGITS for name in names)
    is_unnamed = gathering.has_ids or not gathering.classes
    return set(map(int, names)) if are_numbers and is_unnamed else ()


def with_classes(gathering: Gathering, options: ConvertOptions) -> Annotations:
    """The annotations with their classes: named by `class_list`, and renamed by `class_names`."""
    class_list = stated_class_list(gathering.survey, options)
    # The values of any mask are renamed later, by its legend.
    new_names = {} if gathering.with_masks else options.class_names
    name_of = _names(gathering, class_list, new_names)
    in_use = {name_of[name] for name in (*gathering.names, *gathering.classes) if name in name_of}
    order = [name_of[name] for name in gathering.classes if name in name_of]
    warnings = list(gathering.warnings)
    if class_list:
        order[:0] = (_new_name(str(id_), name, new_names) for id_, name in class_list.by_id.items())
        warnings += class_list.warnings
    elif gathering.has_ids and not options.class_names:
        message = "No file names the classes, so their ids do."
        fix = "name a file that lists them with --class-list."
        warnings.append(Finding(Code.NO_CLASS_NAMES, message, fix))
    # Lists often start with the background, which is no class of boxes.
    classes = [name for name in dict.fromkeys(order) if name in in_use or not is_background(name)]
    unlisted = sorted_classes(in_use.difference(classes))
    legend = drawn_masks.legend_of([*classes, *unlisted] if gathering.with_masks else ())
    number_of = {name: number for number, name in legend.names.items()}
    numbers = {own: number_of[name] for own, name in name_of.items() if name in number_of}

    are_unchanged = all(name_of.get(name) == name for name in gathering.names)

    def named(target: Gathered) -> Target:
        if isinstance(target, Boxes):
            return target if are_unchanged else target.renamed(name_of.get)
        if isinstance(target, DrawnMask):
            return dataclasses.replace(target, numbers=numbers)
        if isinstance(label := target.label, str):
            return name_of.get(label, label)
        return tuple(dict.fromkeys(name_of.get(each, each) for each in label))

    split_of, origins, overlaps = gathering.splits.settled()
    return Annotations(
        targets=_BoxTargets(gathering, named),
        used={*gathering.used, class_list.file} if class_list else gathering.used,
        blank={image for image, is_marked in gathering.images.items() if not is_marked},
        classes=() if gathering.with_masks else classes,
        legend=legend if gathering.with_masks else Legend(),
        splits=split_of,
        split_origins=origins,
        problems=gathering.problems,
        warnings=[*warnings, *overlaps],
    )


def _names(
    gathering: Gathering, class_list: ClassNames | None, new_names: Mapping[str, str]
) -> dict[str, str]:
    """The names, by the source's own name or id. An id that the list lacks has none."""
    names = {name: name for name in (*gathering.names, *gathering.classes)}
    are_listed = class_list and gathering.names <= set(class_list.by_id.values())
    if class_list and (gathering.has_ids or (ids_in(gathering) and not are_listed)):
        names = {own: class_list.by_id.get(int(own), "") for own in names if own.isdecimal()}
    return {own: new for own, name in names.items() if (new := _new_name(own, name, new_names))}


def _new_name(own: str, name: str, new_names: Mapping[str, str]) -> str:
    return new_names.get(own) or new_names.get(name, name)


@dataclasses.dataclass(frozen=True, eq=False)
class _BoxTargets(Mapping[str, Target]):
    """Each is fetched from the survey's database when it is asked for."""

    gathering: Gathering
    named: Callable[[Gathered], Target]

    def __getitem__(self, image: str) -> Target:
        return self.named(self.gathering.target(image))

    def __contains__(self, image: object) -> bool:
        return image in self.gathering.images

    def __iter__(self) -> Iterator[str]:
        return iter(self.gathering.images)

    def __len__(self) -> int:
        return len(self.gathering.images)


def spellings(classes: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Names for an export that any reader takes as they are, and the `class_names` to undo that."""
    spelt: dict[str, str] = {}
    for name in classes:
        own = tidy("".join(x if x.isprintable() else " " for x in name)) or "unnamed"
        while own in spelt or (own != name and own in classes):
            own += "_"
        spelt[own] = name
    return list(spelt), {own: name for own, name in spelt.items() if own != name}
