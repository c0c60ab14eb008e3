"""Reads masks that are image files, and pairs each with its image as the plan's globs say."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, counted, listed
from pixelgate.sources import splits
from pixelgate.sources.class_names import ClassNames
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import box_files
from pixelgate.sources.read.annotations import Annotations
from pixelgate.sources.read.colour_tables import read_colour_table
from pixelgate.sources.read.matching import ImageLookup, name_key
from pixelgate.sources.read.stated_splits import StatedSplits
from pixelgate.sources.rules import matcher
from pixelgate.sources.survey import Survey
from pixelgate.sources.targets.legend import Legend
from pixelgate.sources.targets.mask_files import MaskFile, MergedMask
from pixelgate.sources.text import tidy

OUTSIDE = ".../"  # Begins the name of a mask that lies outside the source.
_GLOB_TOKEN = re.compile(r"\\.|\[.+?\]|\*+|.", re.DOTALL)
_JOINED_SPLIT = re.compile(r"\b(train(?:ing)?|val(?:id)?|test)(?=ann|mask|label|lbl|gt|seg)", re.I)
_IMAGE_SETS = re.compile(r"(.*/)?ImageSets/", re.IGNORECASE)
_FIRST_FILE = re.compile(r"\.(jpe?g|png)\b.*", re.IGNORECASE)  # A line may name the mask too.


def read(survey: Survey, options: ConvertOptions) -> Annotations:
    masks = stated_masks(survey, options)
    is_excluded = matcher(options.exclude)
    images = [name for name in images_besides(survey, masks) if not is_excluded(name)]
    masks_of, problems, orphans = _pair(masks, images, options.annotation_files)
    if not masks_of:
        raise no_pairs(masks[0], bool(problems))
    stated, lists = _stated_splits(survey, options, masks_of, problems)
    split_of, origins, overlaps = stated.settled()
    legend, warnings = _legend(survey, options)
    return Annotations(
        targets={
            image: its[0] if len(its) == 1 else MergedMask(its) for image, its in masks_of.items()
        },
        used={*(mask.name for mask in masks), *lists, *filter(None, [options.class_list])},
        legend=legend,
        splits=split_of,
        split_origins=origins,
        problems=problems,
        warnings=[*_without_images(orphans), *warnings, *overlaps],
    )


def stated_masks(survey: Survey, options: ConvertOptions) -> list[MaskFile]:
    """The image files that fit both `masks` and `annotation_files`, of which one may be unset."""
    if folder := folder_in_flag(survey, options):
        prefix = _place_in(survey, folder)
        with contextlib.closing(Survey(folder)) as own:
            masks = [
                MaskFile(own.path(name), size, prefix + name) for _, name, size in own.images()
            ]
    else:
        pattern = ".*".join(map(re.escape, (options.masks or "*").strip("/").split("*")))
        holds = re.compile(f"(^|/){pattern}(/|$)", re.IGNORECASE).search
        entries = (entry for entry in survey.images() if holds(entry.name))
        masks = [MaskFile(survey.path(name), size, name) for _, name, size in entries]
    if options.masks and not masks:
        raise DataError(
            f"--masks {options.masks} names no image files, in the working directory or in the "
            "source; give the folder of the masks."
        )
    globs = options.annotation_files or ["*"]
    is_stated, is_excluded = matcher(globs), matcher(options.exclude)
    if masks := [mask for mask in masks if is_stated(mask.name) and not is_excluded(mask.name)]:
        return masks
    raise DataError(f"No mask fits {listed(globs)}; correct `annotation_files` or `exclude`.")


def folder_in_flag(survey: Survey, options: ConvertOptions) -> str | None:
    if not (flag := options.masks):
        return None
    place = flag if files.is_url(flag) or os.path.isabs(flag) else survey.path(flag)
    return files.absolute(place) if files.is_folder(place) else None


def outside_folder(survey: Survey, options: ConvertOptions) -> str | None:
    """The folder of --masks, if it lies outside the source."""
    folder = folder_in_flag(survey, options)
    return folder if folder and _place_in(survey, folder).startswith(OUTSIDE) else None


def root_of_class_list(survey: Survey, options: ConvertOptions) -> str:
    """The class list's folder. Masks that lie outside the source may have it with them."""
    root = outside_folder(survey, options)
    return root if root and files.is_file(f"{root}/{options.class_list}") else survey.root


def _place_in(survey: Survey, folder: str) -> str:
    """What the names of a folder's files begin with."""
    for resolve in (files.absolute, files.resolved):
        root, inner = files.join(resolve(survey.root), ""), files.join(resolve(folder), "")
        if inner.startswith(root):
            return inner.removeprefix(root)
    return f"{OUTSIDE}{posixpath.basename(folder)}/"


def images_besides(survey: Survey, masks: Iterable[MaskFile]) -> list[str]:
    names = {mask.name for mask in masks}
    return [name for name in survey.image_names() if name not in names]


class ImagesOfMasks:
    """Asks an ImageLookup for a mask's image, in the folders that have the words of the mask's."""

    def __init__(self, images: Collection[str], short_stems: Iterable[tuple[str, str]]) -> None:
        """`short_stems` are images, each with its stem less an affix that its mask lacks."""
        self._images = images
        self._by_short_name: dict[str, list[str]] = collections.defaultdict(list)
        for image, stem in short_stems:
            self._by_short_name[posixpath.join(folder_of(image), f"{stem}.png")].append(image)
        self._whole, self._short = ImageLookup(images), ImageLookup(self._by_short_name)
        self._words = {folder: set(_words(folder)) for folder in set(map(folder_of, images))}
        self._known = set().union(*self._words.values())
        if self._known.intersection(splits.IN_ORDER):  # Then no mask may cross to another split.
            self._known.update(splits.IN_ORDER)
        self._place = functools.cache(self._find_place)

    def named(self, stem: str, mask: str) -> list[str]:
        if not (self._whole.has_name(stem) or self._short.has_name(stem)):
            return []
        place, words = self._place(folder_of(mask))

        def find(lookup: ImageLookup) -> list[str]:
            found = lookup.named(stem, place).images
            if name_key(stem).isdecimal():  # Beside 7.png, an 07.png is another image's mask.
                found = [image for image in found if stem_of(image) in (stem, stem_of(stem))]
            return [image for image in found if words <= self._words[folder_of(image)]]

        return find(self._whole) or [
            image for name in find(self._short) for image in self._by_short_name[name]
        ]

    def alone_with(self, mask: str) -> list[str]:
        """The image, if there is just one, below the nearest folder above the mask that has any."""
        folders = (each for each in with_parents(folder_of(mask)) if each in self._lone_images)
        image = self._lone_images.get(next(folders, ""))
        return [image] if image else []

    @functools.cached_property
    def _lone_images(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for image in self._images:
            for folder in with_parents(folder_of(image)):
                found[folder] = None if folder in found else image
        return found

    def _find_place(self, folder: str) -> tuple[str, set[str]]:
        """A folder without the words that no image's folder has, such as "masks"; and its words."""
        parts = []
        for part in folder.split("/"):
            shared = [word for word in _words(part) if word in self._known]
            is_whole = len(shared) == len(splits.words_of(part))
            parts.append(part if is_whole else "_".join(shared))
        place = "".join(f"{part}/" for part in parts if part.strip("."))
        return place, self._known.intersection(_words(folder))


def _words(path: str) -> list[str]:
    """A path's words, with splits spelt alike. "valannot" has "eval" and "annot"."""
    words = splits.words_of(_JOINED_SPLIT.sub(r"\1_", tidy(path)))
    return [splits.named_by(word) or word for word in words]


class _Glob:
    """The first star in its file name stands for what the names of a mask and its image share."""

    def __init__(self, glob: str) -> None:
        self.fits = matcher([glob])
        tokens = _GLOB_TOKEN.findall(glob.rpartition("/")[2])
        self.has_star = "*" in tokens
        self._name = re.compile("".join(map(_as_regex, tokens)), re.DOTALL)

    def stem_in(self, path: str) -> str:
        name = posixpath.basename(path)
        match = self.has_star and self._name.fullmatch(name)
        if not match:
            return stem_of(name)
        return stem_of(match[1]) if match.end(1) == len(name) else match[1]


def _as_regex(token: str) -> str:
    if token.startswith("*"):
        return "(.*)"
    return "." if re.fullmatch(r"\?|\[.+\]", token) else re.escape(token[-1])


def _pair(
    masks: Sequence[MaskFile], images: Collection[str], globs: Sequence[str]
) -> tuple[dict[str, list[MaskFile]], dict[str, str], list[str]]:
    """Each image's masks, the images whose mask is in doubt, and the masks that have no image."""
    of_masks = [_Glob(glob) for glob in globs if not glob.startswith("!")]
    of_images = [_Glob(glob[1:]) for glob in globs if glob.startswith("!")]
    short_stems = {(x, glob.stem_in(x)): None for glob in of_images for x in images if glob.fits(x)}
    lookup = ImagesOfMasks(images, short_stems)

    def images_of(mask: str) -> list[str]:
        fitting = [glob for glob in of_masks if glob.fits(mask)]
        if not all(glob.has_star for glob in fitting) and (found := lookup.alone_with(mask)):
            return found
        stems = sorted((glob.stem_in(mask) for glob in fitting), key=len, reverse=True)
        return next(filter(None, (lookup.named(stem, mask) for stem in stems)), [])

    masks_of: dict[str, list[MaskFile]] = {}
    problems: dict[str, str] = {}
    orphans = []
    for mask in masks:
        found = images_of(mask.name)
        if not found:
            orphans.append(tidy(mask.name))
        elif len(found) == 1:
            masks_of.setdefault(found[0], []).append(mask)
        elif found[0] not in problems:  # Once, or equal names would take square time.
            doubt = f"may not be the image of {tidy(mask.name)}, whose name fits another as well"
            problems |= dict.fromkeys(found, doubt)
    return masks_of, {x: doubt for x, doubt in problems.items() if x not in masks_of}, orphans


def no_pairs(mask: MaskFile, fits_several: bool) -> DataError:
    return DataError(
        f"The masks cannot be paired with the images: the name of {tidy(mask.name)} fits "
        f"{'several images' if fits_several else 'no image'}. Give the masks' folder with --masks, "
        "or put their globs in the plan, with a star for what they share with their images' "
        'names, as in `annotation_files: ["!images/*_photo.jpg", "masks/*_gt.png"]`.'
    )


def _without_images(orphans: Sequence[str]) -> Iterator[Finding]:
    if orphans:
        masks = counted(len(orphans), "mask has no image, and was", "masks have no image, and were")
        yield Finding(
            Code.MISSING_FILES,
            f"{masks} not used: {listed(orphans, 3)}.",
            "add their images, or leave the masks out with --exclude.",
            len(orphans),
        )


def _stated_splits(
    survey: Survey,
    options: ConvertOptions,
    masks_of: Mapping[str, Sequence[MaskFile]],
    doubtful: Collection[str],
) -> tuple[StatedSplits, list[str]]:
    """The splits by the lists in `annotation_files` or the masks' folders, and those lists."""
    stated, is_stated = StatedSplits(), matcher(options.annotation_files)
    lists = [entry for entry in survey.others(".txt") if is_stated(entry.name)]
    lookup = ImageLookup([*masks_of, *doubtful] if lists else [])
    for entry in lists:
        root = (match[1] or "") if (match := _IMAGE_SETS.match(entry.name)) else ""
        lines = box_files.read_list(survey, entry, options).splitlines()
        found = (lookup.named(_FIRST_FILE.sub("", x.strip()), root, root).images for x in lines)
        images = (image for some in found for image in some)
        stated.add(splits.mentioned_in(posixpath.basename(entry.name)), images, entry.name)
    split_of = functools.cache(
        lambda folder: splits.mentioned_in(_JOINED_SPLIT.sub(r"\1_", folder))
    )
    for image, (mask, *_) in masks_of.items():
        if not (split_of(folder_of(image)) or stated.of(image)):
            stated.add(split_of(folder_of(mask.name)), [image], f"{folder_of(mask.name)}/")
    # VOC's lists for other tasks lie beside these, and give other splits.
    sets = tuple({match[0] for each in lists if (match := _IMAGE_SETS.match(each.name))})
    beside = [entry for entry in survey.others() if entry.name.startswith(sets)] if sets else []
    return stated, [entry.name for entry in (*lists, *beside)]


def _legend(survey: Survey, options: ConvertOptions) -> tuple[Legend, Sequence[Finding]]:
    if not (name := options.class_list):
        return Legend(), ()
    root = root_of_class_list(survey, options)
    if table := read_colour_table(root, name, options.encoding):
        return table, ()
    names = ClassNames.stated(root, options)
    assert names
    return Legend(names.by_id, origin=tidy(name)), names.warnings


def stem_of(name: str) -> str:
    own = name.rpartition("/")[2]
    return own.rpartition(".")[0] or own


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def with_parents(folder: str) -> Iterator[str]:
    """The nearest first, and the root last."""
    yield folder
    while folder:
        yield (folder := folder_of(folder))
