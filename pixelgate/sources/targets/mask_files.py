"""The forms in which a source can give a mask."""

from __future__ import annotations

import dataclasses

import numpy as np

from pixelgate.schemas.formats import encoded
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.targets.masks import Mask, MaskPixels, MaskValue


@dataclasses.dataclass(frozen=True)
class MaskArray(Mask):
    """Numbers, as [height, width]."""

    array: np.ndarray

    def pixels(self, options: ConvertOptions) -> MaskPixels:
        indices = self.array.astype(np.uint8)
        return MaskPixels(indices, {int(each): MaskValue(int(each)) for each in np.unique(indices)})


@dataclasses.dataclass(frozen=True)
class MaskContent(Mask):
    """The bytes of an image file."""

    content: bytes

    def pixels(self, options: ConvertOptions) -> MaskPixels:
        with encoded.opened(self.content) as image:
            return MaskArray(np.asarray(image)).pixels(options)
