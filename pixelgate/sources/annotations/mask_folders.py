"""Offers the masks that lie in a folder as image files, one for each image."""

from __future__ import annotations

import collections
import dataclasses
import functools
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence

from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.core.escaping import shell_flag
from pixelgate.schemas.task_names import TaskName
from pixelgate.sources.annotations import mask_search, mask_words, voc_masks
from pixelgate.sources.annotations.base import Annotations, Offer
from pixelgate.sources.annotations.mask_legends import find_legend
from pixelgate.sources.annotations.mask_pairs import Pairing, SetName, pair
from pixelgate.sources.annotations.mask_words import folder_of
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.mask_files import MaskFile
from pixelgate.sources.text import tidy

_Sets = Mapping[SetName, Mapping[str, Sequence[MaskFile]]]
_ONE_MASK = "Masks of one class or instance each are not combined: merge an image's into one file."


def find_masks(survey: Survey, options: ConvertOptions) -> Iterator[Offer]:
    found = mask_search.Search(survey, options).run()
    pairing = _as_asked(survey, options.masks, found or Pairing()) if options.masks else found
    if pairing is None:
        return
    masks = {mask.name for each in (pairing, found) if each for mask in each.masks}
    folders = set(map(folder_of, masks))
    origin = options.masks or _described(pairing.sets) or f"{tidy(min(folders))}/"
    yield Offer(
        task=TaskName.SEGMENT,
        layout="images and masks",
        origin=origin,
        read=functools.partial(_read, survey, options, pairing, masks),
        is_in_flag=bool(options.masks),
        outranks_folders=_lie_beside_images(pairing, survey.count_images() - len(masks)),
        mask_folders={
            folder
            for folder in folders
            if all(entry.name in masks for entry in survey.images(folder))
        },
    )


def _lie_beside_images(pairing: Pairing, image_count: int) -> bool:
    """Whether most lie as Urban/masks/ does beside Urban/images/, and not as masks/cat/ does."""
    beside = {
        image
        for image, mask in pairing.pairs()
        if (folder := folder_of(image)) != folder_of(mask.name)
        and mask_words.role_of(posixpath.basename(folder)) == mask_words.Role.IMAGES
    }
    return 2 * len(beside) >= image_count


def _as_asked(survey: Survey, flag: str, found: Pairing) -> Pairing:
    """What the search `found` says which other files are masks, and so no images."""
    named = mask_search.in_flag(survey, flag)
    names = {mask.name for mask in named}
    images = {image for image, mask in found.pairs() if mask.name in names}  # In the same folder.
    masks = [mask for mask in named if mask.name not in images]
    pairing = pair(masks, mask_search.images_besides(survey, [*masks, *found.masks]))
    if exact := {name: each for name, each in pairing.sets.items() if str(name) == flag}:
        return dataclasses.replace(pairing, sets=exact)
    return pairing


def _read(
    survey: Survey, options: ConvertOptions, pairing: Pairing, all_masks: Collection[str]
) -> Annotations:
    if not pairing.sets:
        raise _no_pairs(pairing)
    chosen = _choose(pairing.sets)
    masks_of = {image: masks for name in chosen for image, masks in pairing.sets[name].items()}
    for name in pairing.sets.keys() - chosen:
        if not mask_words.is_sideline(str(name)):  # Left unread, its objects would be background.
            for image in masks_of.keys() & pairing.sets[name].keys():
                masks_of[image] = [*masks_of[image], *pairing.sets[name][image]]
    if not options.masks:
        _require_one_meaning(pairing.sets, chosen)
    targets = {image: masks[0] for image, masks in masks_of.items() if len(masks) == 1}
    problems = {
        image: f"may not be the image of {tidy(mask.name)}, whose name fits another as well"
        for image, mask in pairing.contested.items()
        if image not in masks_of
    } | {
        image: f"has several masks, {listed(tidy(mask.name) for mask in masks)}; merge them"
        for image, masks in masks_of.items()
        if len(masks) > 1
    }
    listing = find_legend(survey, {folder_of(mask.name) for mask in targets.values()}, options)
    legend = listing.legend
    if mask_words.names_instances(str(chosen[0])) and not options.masks:
        legend = dataclasses.replace(legend, instances=_flags(chosen, pairing.sets)[0])
    splits, origins = _splits_of_masks(targets)
    annotations = Annotations(
        targets=targets,
        used={*all_masks, *listing.files},
        legend=legend,
        splits=splits,
        split_origins=origins,
        problems=problems,
        warnings=[*_left_over(pairing, chosen), *listing.warnings],
    )
    return voc_masks.completed(annotations, targets, survey, options)


def _choose(sets: _Sets) -> list[SetName]:
    """The sets that together give each image at most one mask. Raises DataError for rivals."""
    plain = [name for name in sets if not mask_words.is_sideline(str(name))]
    main, *others = sorted(plain or sets, key=lambda name: -len(sets[name]))
    chosen, rivals = [main], []
    images = set(sets[main])
    folders = set(map(folder_of, images))
    for name in others:
        own_folders = set(map(folder_of, sets[name]))
        is_alike = name.variant == main.variant
        if folders.isdisjoint(own_folders) or (is_alike and images.isdisjoint(sets[name])):
            chosen.append(name)
            images.update(sets[name])
            folders.update(own_folders)
        elif name.folder != main.folder or 2 * len(sets[name]) >= len(sets[main]):
            rivals.append(name)
    if rivals:
        choices = [shell_flag("--masks", each) for each in _flags([main, *rivals], sets)]
        more = ", ..." if len(choices) > 10 else ""
        raise DataError(
            f"The images have {len(choices):,} sets of masks. Choose one: "
            f"{', '.join(choices[:10])}{more}. {_ONE_MASK}"
        )
    return chosen


def _flags(names: Collection[SetName], sets: _Sets) -> list[str]:
    """What --masks takes for each: its folder, where that is enough."""
    uses = collections.Counter(name.folder for name in sets)
    return [
        tidy(each.folder if uses[each.folder] == 1 and each.folder else str(each)) for each in names
    ]


def _described(sets: _Sets) -> str:
    return ", ".join(_flags(list(sets)[:3], sets))


def _splits_of_masks(targets: Mapping[str, MaskFile]) -> tuple[dict[str, str], dict[str, str]]:
    """The masks' folders give the splits where the images' do not."""
    split_of = functools.cache(mask_words.split_of)
    splits, origins = {}, {}
    for image, mask in targets.items():
        folder = folder_of(mask.name)
        if (split := split_of(folder)) and not split_of(folder_of(image)):
            splits[image], origins[split] = split, f"{tidy(folder)}/"
    return splits, origins


def _no_pairs(pairing: Pairing) -> DataError:
    fits = "fits several images" if pairing.contested else "fits no image"
    mask = next(iter(pairing.contested.values()), pairing.masks[0])
    return DataError(
        f"The masks cannot be paired with the images: the name of {tidy(mask.name)} {fits}. Name "
        "each mask as its image is named, in the same subfolders, or give their folder with "
        f"--masks. {_ONE_MASK}"
    )


def _left_over(pairing: Pairing, chosen: Collection[SetName]) -> Iterator[Finding]:
    if orphans := [tidy(mask.name) for mask in pairing.orphans]:
        yield Finding(
            Code.MISSING_FILES,
            f"{len(orphans):,} masks have no image, and were not used: {listed(orphans, 3)}.",
            "add their images, under the same names.",
            len(orphans),
        )
    taken = set(chosen)
    if unused := [name for name in pairing.sets if name not in taken]:
        flags = _flags(unused, pairing.sets)
        count = sum(len(pairing.sets[name]) for name in unused)
        yield Finding(
            Code.UNUSED_MASKS,
            f"The masks in {listed(_flags(chosen, pairing.sets), 3)} were used, and {count:,} "
            f"others were not: {listed(flags)}. {_ONE_MASK}",
            f"to use others instead, name them, as in {shell_flag('--masks', flags[0])}.",
            count,
        )


def _require_one_meaning(sets: _Sets, chosen: Sequence[SetName]) -> None:
    """One folder of images with masks/cat/ and masks/dog/ may have a class for each folder."""
    feeders = collections.defaultdict(set)
    for name in chosen:
        for image in sets[name]:
            feeders[folder_of(image)].add(tidy(name.folder))
    if len(merged := max(feeders.values(), key=len)) > 1:
        raise DataError(
            f"The masks lie in {listed(sorted(merged))}, and each folder may be a class. If so, "
            "give each class a value of its own. Once a value means the same in all of them, put "
            "them in one folder, or give the folder above them with --masks."
        )
