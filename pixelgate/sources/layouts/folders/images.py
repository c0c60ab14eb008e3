"""The image files that may be examples."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

from pixelgate.sources.survey import Entry, Survey


@dataclasses.dataclass(frozen=True)
class Images:
    """All of a survey's but the masks. Each walk over them reads the survey again."""

    survey: Survey
    mask_folders: Collection[str] = frozenset()
    mask_files: Collection[str] = frozenset()

    def __iter__(self) -> Iterator[Entry]:
        images = self.survey.images()
        return filter(self._is_no_mask, images) if self.mask_folders or self.mask_files else images

    def folders(self) -> list[str]:
        if not self.mask_files:
            return [each for each in self.survey.image_folders() if each not in self.mask_folders]
        return list(dict.fromkeys(image.folder for image in self))

    def _is_no_mask(self, image: Entry) -> bool:
        return image.folder not in self.mask_folders and image.name not in self.mask_files
