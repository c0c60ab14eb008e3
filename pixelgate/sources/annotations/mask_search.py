"""Tells which of a folder's image files are masks: by --masks, or by names and a few pixels."""

from __future__ import annotations

import collections
import contextlib
import os
import posixpath
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from PIL import Image

from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.schemas.formats import encoded
from pixelgate.sources import splits
from pixelgate.sources.annotations import mask_words
from pixelgate.sources.annotations.mask_pairs import Pairing, pair
from pixelgate.sources.annotations.mask_words import Role, folder_of, role_of
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import image_files
from pixelgate.sources.survey import Entry, Survey
from pixelgate.sources.targets.mask_files import MaskFile

_SAMPLES, _SAMPLE_SIDE, _COMMONEST_COLOURS = 3, 128, 16
# Of flatness: what a mask has at least, even as a JPEG, and by how much it exceeds its image's.
_FLAT, _FLATTER = 0.6, 0.1
_WHOLLY_FLAT = 0.99  # Asked of files that nothing calls masks.

_Item = TypeVar("_Item")


def in_flag(survey: Survey, flag: str) -> list[MaskFile]:
    """The files that --masks names: a folder's, or those whose paths hold a pattern."""
    if folder := folder_in_flag(survey, flag):
        masks = _in_folder(survey, folder)
    else:
        pattern = ".*".join(map(re.escape, flag.strip("/").split("*")))
        holds = re.compile(f"(^|/){pattern}(/|$)", re.IGNORECASE).search
        masks = [_file(survey, entry) for entry in survey.images() if holds(entry.name)]
    if not masks:
        raise DataError(
            f"--masks {flag} names no image files, in the working directory or in the source; "
            "give the folder of the masks."
        )
    return masks


def folder_in_flag(survey: Survey, flag: str) -> str | None:
    places = [flag] if files.is_url(flag) or os.path.isabs(flag) else [flag, survey.path(flag)]
    return next(filter(files.is_folder, map(files.absolute, places)), None)


def place_in(survey: Survey, folder: str) -> str | None:
    """What the names of a folder's files begin with, if it lies in the source."""
    for resolve in (files.absolute, _real):
        root, inner = files.join(resolve(survey.root), ""), files.join(resolve(folder), "")
        if inner.startswith(root):
            return inner.removeprefix(root)
    return None


def _in_folder(survey: Survey, folder: str) -> list[MaskFile]:
    prefix = place_in(survey, folder)
    if prefix is None:
        prefix = f".../{posixpath.basename(folder)}/"
    with contextlib.closing(Survey(folder)) as own:
        return [MaskFile(own.path(name), size, prefix + name) for _, name, size in own.images()]


def _real(path: str) -> str:
    return path if files.is_url(path) else os.path.realpath(path)


def _file(survey: Survey, entry: Entry) -> MaskFile:
    return MaskFile(survey.path(entry.name), entry.size, entry.name)


def _is_jpeg(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg"))


def _is_twin(name: str, image: str) -> bool:
    stem = image.rpartition(".")[0]
    starts = (f"{stem}_", f"{stem}.") if _is_jpeg(image) else f"{stem}_"
    return bool(stem) and name.startswith(starts) and not _is_jpeg(name)


class Search:
    """No file is read unless some names suggest masks."""

    def __init__(self, survey: Survey, options: ConvertOptions) -> None:
        self._survey, self._options = survey, options
        folders = survey.image_folders()
        wrapper = posixpath.commonpath(folders) if folders else ""  # It may be called anything.
        self._parts = {each: each.removeprefix(wrapper).strip("/").split("/") for each in folders}
        self._roles = {
            folder: [role for role in map(role_of, parts) if role]
            for folder, parts in self._parts.items()
        }

    def run(self) -> Pairing | None:
        """A pairing with no pairs means a folder of masks whose names fit no image."""
        in_folders = self._in_folders(lambda roles: roles[-1:] == [Role.MASKS])
        found = self._tried(in_folders)
        if not found and any(Role.MASKS in roles[:-1] for roles in self._roles.values()):
            found = self._tried(self._in_folders(lambda roles: Role.MASKS in roles))
        if found:
            return found
        marked, twins = self._marked_and_twins()
        return (
            self._tried(self._without_photos(marked))
            or self._tried(self._files(twins), is_named=False)
            or self._tried(self._files(self._beside_images()), is_named=False)
            or self._unpaired(in_folders)
        )

    def _files(self, entries: Iterable[Entry]) -> list[MaskFile]:
        return [_file(self._survey, entry) for entry in entries]

    def _in_folders(self, holds_masks: Callable[[list[Role]], bool]) -> list[MaskFile]:
        by_name: dict[tuple[str, ...], list[Entry]] = collections.defaultdict(list)
        for folder, roles in self._roles.items():
            if holds_masks(roles):
                name = tuple(filter(role_of, self._parts[folder]))
                by_name[name] += self._survey.images(folder)
        masks = {name: self._without_photos(entries) for name, entries in by_name.items()}
        if any(masks.values()):  # Then photos with masks drawn over them are not the images.
            previews = (name for name in by_name if mask_words.is_preview(name[-1]))
            masks |= {name: self._files(by_name[name]) for name in previews}
        return [mask for some in masks.values() for mask in some]

    def _without_photos(self, entries: Sequence[Entry]) -> list[MaskFile]:
        """Photos of masks and of labels are common, and are mostly JPEGs."""
        masks = self._files(entries)
        jpegs = [mask.path for mask in masks if _is_jpeg(mask.name)]
        if not jpegs or self._flatness(jpegs) >= _FLAT:
            return masks
        return [mask for mask in masks if not _is_jpeg(mask.name)]

    def _beside_images(self) -> Iterator[Entry]:
        """What is no JPEG and lies outside images/, or in y/ where x/ is the only other folder."""
        is_images = re.compile("images?|imgs?", re.IGNORECASE).fullmatch
        others = [name for name, parts in self._parts.items() if not any(map(is_images, parts))]
        words = {name: splits.decoration_of(parts[-1]) for name, parts in self._parts.items()}
        if set(words.values()) == {("x",), ("y",)}:
            others = [name for name in words if words[name] == ("y",)]
        for folder in others if len(others) < len(self._parts) else ():
            yield from (each for each in self._survey.images(folder) if not _is_jpeg(each.name))

    def _marked_and_twins(self) -> tuple[list[Entry], list[Entry]]:
        """The files named as "7_mask.png" is, and each "7.png" or "7_b.png" after a "7.jpg"."""
        marked, twins, previous = [], [], ""
        for entry in self._survey.images():
            if mask_words.is_marked_as_mask(entry.name):
                marked.append(entry)
            elif _is_twin(entry.name, previous):
                twins.append(entry)
            else:
                previous = entry.name
        return marked, twins

    def _tried(self, masks: Sequence[MaskFile], is_named: bool = True) -> Pairing | None:
        if not masks:
            return None
        images = images_besides(self._survey, masks)
        pairing = pair(masks, images)
        pairs = list(pairing.pairs())
        folders = {folder_of(image) for image, _ in pairs}
        nearby = sum(folder_of(image) in folders for image in images)
        is_apart = not any(folder_of(mask.name) in folders for mask in masks)
        # Among images, a few files that look like masks do not make a dataset of them.
        fewest = min(len(masks), nearby) if is_apart and is_named else nearby
        if not pairs or 2 * len(pairs) < fewest:
            return None
        if is_named and is_apart and all(map(self._is_plainly_images, folders)):
            return pairing
        flatness = self._flatness([mask.path for _, mask in pairs])
        if flatness < (_FLAT if is_named else _WHOLLY_FLAT):
            return None
        if is_named and not is_apart:
            return pairing
        of_images = self._flatness([self._survey.path(image) for image, _ in pairs])
        return pairing if flatness >= of_images + _FLATTER else None

    def _is_plainly_images(self, folder: str) -> bool:
        """Whether it cannot be a class, as "images" and "train" cannot."""
        name = self._parts[folder][-1]
        return Role.IMAGES in self._roles[folder] or not name or bool(splits.named_by(name))

    def _unpaired(self, masks: Sequence[MaskFile]) -> Pairing | None:
        folders = [folder for folder, roles in self._roles.items() if roles[-1:] == [Role.IMAGES]]
        images = sum(1 for folder in folders for _ in self._survey.images(folder)) if masks else 0
        if 0 < images <= 2 * len(masks) and self._flatness([each.path for each in masks]) >= _FLAT:
            return Pairing(masks)
        return None

    def _flatness(self, paths: Sequence[str]) -> float:
        """In a few of the files, the share of the pixels that have the commonest colours."""
        shares = []
        for path in spread(paths, _SAMPLES):
            with contextlib.suppress(encoded.DamagedImageError, OSError):
                content = image_files.read_file(path, files.info(path).size, self._options)
                with encoded.opened(content) as image:
                    encoded.require_within(image.height, image.width, self._options.max_pixels)
                    size = min(image.width, _SAMPLE_SIDE), min(image.height, _SAMPLE_SIDE)
                    small = np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.NEAREST)))
                _, counts = np.unique(small.reshape(-1, small.shape[2]), axis=0, return_counts=True)
                shares.append(np.sort(counts)[-_COMMONEST_COLOURS:].sum() / counts.sum())
        return statistics.fmean(shares or [0])


def images_besides(survey: Survey, masks: Iterable[MaskFile]) -> list[str]:
    names = {mask.name for mask in masks}
    return [entry.name for entry in survey.images() if entry.name not in names]


def spread(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    """At most `count` of them, from all over."""
    return items[:: max(1, len(items) // count)][:count]
