"""What a picture holds beyond one frame of 8 bits.

Whether that may be lost depends on the whole dataset: one dark file or one animation among photos
is ordinary, and a dataset of them is not. So each picture is only measured here.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixelgate.core.errors import DataError, listed
from pixelgate.schemas.formats import encoded, png
from pixelgate.schemas.formats.samples import Samples, deep_colour, deep_samples, has_deep_colour
from pixelgate.schemas.pixels.ranges import are_few, nominal_range
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import arrays, pages, value_ranges
from pixelgate.sources.pictures.value_ranges import Depth
from pixelgate.sources.text import tidy


class Extras(NamedTuple):
    depth: Depth | None = None
    is_animated: bool = False


def of_file(content: bytes, options: ConvertOptions) -> Extras | None:
    """For a file that has been verified."""
    depth, is_animated = _depth(content, options), not options.page and pages.is_animated(content)
    return Extras(depth, is_animated) if depth or is_animated else None


def of_array(array: np.ndarray, options: ConvertOptions) -> Extras | None:
    pixels = arrays.as_hwc(array)
    if pixels.dtype == np.uint8:
        return None
    pixels = arrays.with_bands_settled(pixels, options)
    own_range = nominal_range("uint16") if pixels.dtype == np.uint16 else None
    return Extras(value_ranges.measure(Samples(pixels, own_range)))


def require_still_images(animated: Sequence[str], total: int) -> None:
    if not are_few(len(animated), total):
        raise DataError(
            f"{len(animated):,} of {total:,} images are animations, such as "
            f"{listed(map(tidy, animated), 2)}, and a record holds one frame; {pages.WHICH_PAGE}."
        )


def _depth(content: bytes, options: ConvertOptions) -> Depth | None:
    kind = encoded.sniff_format(content)
    if kind not in ("tiff", "ppm") and (kind != "png" or png.pixel_format(content)[0] != 16):
        return None
    content, has_data_band = arrays.with_band_readable(pages.chosen(content, options), options)
    with encoded.opened(content) as image:
        if not has_deep_colour(image, content):
            samples = deep_samples(image)
            return samples and value_ranges.measure(samples)
        if samples := deep_colour(image, content):
            if not (has_data_band and options.wants_raw):
                samples = samples._replace(pixels=arrays.colours_of(samples.pixels))
            return value_ranges.measure(samples)
        high_bytes = np.asarray(image.convert("RGB")) * np.uint16(257)
    depth = value_ranges.measure(Samples(high_bytes, nominal_range("uint16")))
    return depth._replace(levels=depth.levels << 8)  # As many as the unread low bytes can hold.
