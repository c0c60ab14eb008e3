"""Tells which of a folder's image files are masks, by their names and a few pixels."""

from __future__ import annotations

import collections
import contextlib
import posixpath
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from PIL import Image

from pixelgate.core import files
from pixelgate.schemas.formats import encoded
from pixelgate.sources import splits
from pixelgate.sources.draft.masks import words as mask_words
from pixelgate.sources.draft.masks.pairs import MaskPairing, pair_masks
from pixelgate.sources.draft.masks.words import FolderRole, folder_role
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import image_files
from pixelgate.sources.read.masks import folder_of, images_besides
from pixelgate.sources.survey import Survey, SurveyEntry
from pixelgate.sources.targets.mask_files import MaskFile

_SAMPLES, _SAMPLE_SIDE, _COMMONEST_COLOURS = 3, 128, 16
# Of flatness: what a mask has at least, even as a JPEG, and by how much it exceeds its image's.
_FLAT, _FLATNESS_MARGIN = 0.6, 0.1
_WHOLLY_FLAT = 0.99  # Asked of files that nothing calls masks.

_Item = TypeVar("_Item")


def _is_jpeg(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg"))


def _is_derived(name: str, image: str) -> bool:
    """Whether a name is made from the image's, as "7_b.png" is from "7.jpg"."""
    stem = image.rpartition(".")[0]
    return bool(stem) and name.startswith((f"{stem}_", f"{stem}.")) and not _is_jpeg(name)


class MaskSearch:
    """No file is read unless some names suggest masks."""

    def __init__(self, survey: Survey, options: ConvertOptions) -> None:
        self._survey, self._options = survey, options
        folders = survey.image_folders()
        wrapper = posixpath.commonpath(folders) if folders else ""  # It may be called anything.
        self._parts = {each: each.removeprefix(wrapper).strip("/").split("/") for each in folders}
        self._roles = {
            folder: [role for role in map(folder_role, parts) if role]
            for folder, parts in self._parts.items()
        }

    def run(self) -> MaskPairing | None:
        """Pairs masks with images. No pairs mean a folder of masks whose names fit no image."""
        in_folders = self._in_folders(lambda roles: roles[-1:] == [FolderRole.MASKS])
        found = self._tried(in_folders)
        if not found and any(FolderRole.MASKS in roles[:-1] for roles in self._roles.values()):
            found = self._tried(self._in_folders(lambda roles: FolderRole.MASKS in roles))
        if found:
            return found
        marked, unnamed = self._among_images()
        if found := self._tried(self._without_photos(marked)):
            return found
        for entries in (*unnamed, self._beside_images()):
            if found := self._tried(self._files(entries), is_named=False):
                return found
        return self._unpaired(in_folders)

    def _files(self, entries: Iterable[SurveyEntry]) -> list[MaskFile]:
        return [MaskFile(self._survey.path(name), size, name) for _, name, size in entries]

    def _in_folders(self, holds_masks: Callable[[list[FolderRole]], bool]) -> list[MaskFile]:
        by_name: dict[tuple[str, ...], list[SurveyEntry]] = collections.defaultdict(list)
        for folder, roles in self._roles.items():
            if holds_masks(roles):
                name = tuple(filter(folder_role, self._parts[folder]))
                by_name[name] += self._survey.images(folder)
        masks = {name: self._without_photos(entries) for name, entries in by_name.items()}
        if any(masks.values()):  # Then photos with masks drawn over them are not the images.
            previews = (name for name in by_name if mask_words.is_preview(name[-1]))
            masks |= {name: self._files(by_name[name]) for name in previews}
        return [mask for some in masks.values() for mask in some]

    def _without_photos(self, entries: Sequence[SurveyEntry]) -> list[MaskFile]:
        """The files that are not JPEGs, since photos of masks and of labels are common."""
        masks = self._files(entries)
        jpegs = [mask.path for mask in masks if _is_jpeg(mask.name)]
        if not jpegs or self._flatness(jpegs) >= _FLAT:
            return masks
        return [mask for mask in masks if not _is_jpeg(mask.name)]

    def _beside_images(self) -> Iterator[SurveyEntry]:
        """What is no JPEG and lies outside images/, or in y/ where x/ is the only other folder."""
        is_images = re.compile("images?|imgs?", re.IGNORECASE).fullmatch
        others = [name for name, parts in self._parts.items() if not any(map(is_images, parts))]
        words = {name: splits.decoration_of(parts[-1]) for name, parts in self._parts.items()}
        if set(words.values()) == {("x",), ("y",)}:
            others = [name for name in words if words[name] == ("y",)]
        for folder in others if len(others) < len(self._parts) else ():
            yield from (each for each in self._survey.images(folder) if not _is_jpeg(each.name))

    def _among_images(self) -> tuple[list[SurveyEntry], list[list[SurveyEntry]]]:
        """The files named as "7_mask.png" is, and some sets of files that may be masks unnamed.

        Those are each "7.png" or "7_b.png" after a "7.jpg", and each "7.bmp" before one.
        """
        marked, after, before, previous = [], [], [], SurveyEntry(0, "", 0)
        for entry in self._survey.images():
            if mask_words.is_marked_as_mask(entry.name):
                marked.append(entry)
                continue
            if previous.name.rpartition(".")[0] == entry.name.rpartition(".")[0]:
                before += [] if _is_jpeg(previous.name) else [previous]
            if _is_derived(entry.name, previous.name):
                after.append(entry)
            else:
                previous = entry
        return marked, [after, before]

    def _tried(self, masks: Sequence[MaskFile], is_named: bool = True) -> MaskPairing | None:
        if not masks:
            return None
        images = images_besides(self._survey, masks)
        pairing = pair_masks(masks, images)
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
        return pairing if flatness >= of_images + _FLATNESS_MARGIN else None

    def _is_plainly_images(self, folder: str) -> bool:
        """Whether it cannot be a class, as "images" and "train" cannot."""
        name = self._parts[folder][-1]
        return FolderRole.IMAGES in self._roles[folder] or not name or bool(splits.named_by(name))

    def _unpaired(self, masks: Sequence[MaskFile]) -> MaskPairing | None:
        folders = [
            folder for folder, roles in self._roles.items() if roles[-1:] == [FolderRole.IMAGES]
        ]
        images = sum(1 for folder in folders for _ in self._survey.images(folder)) if masks else 0
        if 0 < images <= 2 * len(masks) and self._flatness([each.path for each in masks]) >= _FLAT:
            return MaskPairing(masks)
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


def spread(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    """At most `count` of them, from all over."""
    return items[:: max(1, len(items) // count)][:count]
