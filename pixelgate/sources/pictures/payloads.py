"""Turns one image into a payload that TensorFlow decodes to what a viewer shows."""

from __future__ import annotations

import io
import math
from collections.abc import Callable

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from pixelgate.schemas.formats import encoded, jpeg
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.formats.samples import (
    Samples,
    deep_colour,
    has_compressed_planes,
    has_deep_colour,
)
from pixelgate.schemas.pixels.ranges import ValueRange, nominal_range, rescale
from pixelgate.schemas.pixels.turns import NO_TURN
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import appearance, arrays, pages, value_ranges
from pixelgate.sources.pictures.value_ranges import UNSCALED, UNSCALED_WHITE_IS_ZERO

Payload = tuple[bytes, PayloadType]

_BYTE_RANGE, _16_BIT_RANGE = nominal_range("uint8"), nominal_range("uint16")
_SHRUNK_JPEG_QUALITY = 95
_PREVIEW_SIDE = 32
_HIDDEN_BITS = (
    "has samples of which Pillow cannot read every bit; save it as a PNG, or as a TIFF with "
    "interleaved samples"
)


def from_file(content: bytes, options: ConvertOptions, keeps_alpha: bool = False) -> Payload:
    return from_page(pages.chosen(content, options), options, keeps_alpha)


def from_page(
    page: pages.ChosenPage,
    options: ConvertOptions,
    keeps_alpha: bool = False,
    on_kept: Callable[[np.ndarray], None] = lambda pixels: None,
) -> Payload:
    """Gives back the page's own bytes where that will do. Raises DamagedImageError.

    An image that takes the dataset's value range comes back unscaled, for `scaled` to finish.
    `keeps_alpha` is for the requests of a model that takes a second or fourth band.
    `on_kept` gets the pixels of a file that keeps its bytes, or a preview of a JPEG's.
    """
    content, has_data_band = page
    header = encoded.read_header(content)
    is_large = _needs_shrinking(header, options)
    preview = encoded.strict_preview(content, header, _PREVIEW_SIDE)
    is_sound = preview is not None
    if has_data_band or (keeps_alpha and _has_alpha_band(content)):
        bands = _all_bands(content)
        return _from_samples(bands, options) if keeps_alpha else from_array(bands, options)
    is_left_alone = not (options.wants_raw or is_large)
    as_it_is = content, PayloadType(header.format, "uint8", header.shape, _BYTE_RANGE)
    is_usual = is_left_alone and not header.tensorflow_cannot_read
    if preview is not None and is_usual and jpeg.is_bare(content):
        on_kept(preview)
        return as_it_is  # Pillow would take longer over its header than a tiny image to decode.
    with encoded.opened(content) as image:
        # Asked for a fraction of a lossless JPEG, libjpeg writes past the end of its buffer.
        if is_large and options.max_size and not header.is_lossless_jpeg:
            image.draft(None, (2 * options.max_size,) * 2)  # Lets a JPEG decode at a fraction.
        if not is_sound:
            image.load()
        if image.mode == "LA" and has_compressed_planes(image):
            raise DamagedImageError(_HIDDEN_BITS)
        is_deep = image.mode.startswith("I") or has_deep_colour(image, content)
        is_rescaled = options.value_range is not None and is_deep
        if is_left_alone and not is_rescaled and appearance.tensorflow_decodes_it(image, header):
            if (turn := appearance.turn_of(image)) == NO_TURN:
                if image.mode in ("L", "RGB"):
                    on_kept(np.atleast_3d(np.asarray(image)) if preview is None else preview)
                return as_it_is
            if is_sound and (upright := appearance.turned_losslessly(content, turn)):
                shape = (*turn.of_size(header.shape[:2]), header.shape[2])
                return upright, PayloadType("jpeg", "uint8", shape, _BYTE_RANGE)
        in_full = is_rescaled or options.dtype not in (None, "uint8")
        samples = appearance.as_shown(image, content, options.value_range, in_full)
    if is_deep and samples.pixels.dtype == np.uint8 and samples.value_range:
        if is_rescaled and options.value_range != _16_BIT_RANGE:
            raise DamagedImageError(_HIDDEN_BITS)
        is_rescaled = False
    if samples.value_range is None or is_rescaled:
        return _unscaled(samples, options)
    # A shrunk photo has lost detail already, and as PNG would be five times the size.
    lossy = is_large and header.format in ("jpeg", "heic", "avif") and not header.is_lossless_jpeg
    pixels = samples.black_first(samples.value_range)
    return from_pixels(pixels, samples.value_range, options, "jpeg" if lossy else "png")


def from_array(array: np.ndarray, options: ConvertOptions) -> Payload:
    """As `from_file`, for an HWC or HW array."""
    pixels = arrays.as_hwc(array)
    _require_within_limits(pixels.shape[0], pixels.shape[1], options)
    return _from_samples(arrays.with_bands_settled(pixels, options), options)


def _from_samples(pixels: np.ndarray, options: ConvertOptions) -> Payload:
    if pixels.dtype == np.uint8 or (pixels.dtype == np.uint16 and not options.value_range):
        return from_pixels(pixels, nominal_range(pixels.dtype.name), options, "png")
    return _unscaled(Samples(pixels, None), options)


def _has_alpha_band(content: bytes) -> bool:
    with encoded.opened(content) as image:
        return image.mode in ("LA", "RGBA")


def _all_bands(content: bytes) -> np.ndarray:
    with encoded.opened(content) as image:
        # From such planes Pillow loses a second band, and divides by an unexplained fourth.
        is_misread = has_compressed_planes(image) and (
            image.mode == "LA" or Tag.ExtraSamples not in image.getexif()
        )
        if not (is_misread or has_deep_colour(image, content)):
            return np.asarray(image)
        if samples := deep_colour(image, content):
            return samples.pixels
    raise DamagedImageError(_HIDDEN_BITS)


def _needs_shrinking(header: encoded.Header, options: ConvertOptions) -> bool:
    """Whether an image is over `max_size`. Raises for one that cannot be converted at all."""
    if not header.is_decodable:
        raise DamagedImageError(
            f"is {header.tensorflow_cannot_read}, which neither TensorFlow nor Pillow decodes; "
            "save it as PNG or TIFF"
        )
    height, width, _ = header.shape
    _require_within_limits(height, width, options)
    return max(height, width) > (options.max_size or math.inf)


def _require_within_limits(height: int, width: int, options: ConvertOptions) -> None:
    encoded.require_within(height, width, options.max_pixels)
    scale = min(1, (options.max_size or math.inf) / max(height, width, 1))
    if height * width * scale**2 > encoded.TENSORFLOW_MAX_PIXELS:
        raise DamagedImageError(
            f"has {height:,}×{width:,} pixels, more than TensorFlow decodes; shrink it "
            "with --max-size"
        )


def _unscaled(samples: Samples, options: ConvertOptions) -> Payload:
    extremes = float(samples.pixels.min()), float(samples.pixels.max())
    value_ranges.require_within(extremes, None)
    pixels = _shrunk(samples.pixels, options.max_size)
    height, width, channels = pixels.shape
    unscaled_format = UNSCALED_WHITE_IS_ZERO if samples.white_is_zero else UNSCALED
    return pixels.tobytes(), PayloadType(
        unscaled_format, pixels.dtype.name, (height, width, channels), extremes
    )


def scaled(unscaled: Payload, value_range: ValueRange, options: ConvertOptions) -> Payload:
    """Finishes what `from_file` left unscaled."""
    content, (unscaled_format, dtype, shape, _) = unscaled
    pixels = np.frombuffer(content, dtype).reshape(shape)
    samples = Samples(pixels, None, unscaled_format == UNSCALED_WHITE_IS_ZERO)
    return from_pixels(samples.black_first(value_range), value_range, options, "png")


def from_pixels(
    pixels: np.ndarray, value_range: ValueRange | None, options: ConvertOptions, natural_format: str
) -> Payload:
    """Stores an HWC array in `natural_format`, unless the options ask for another storage."""
    pixels = _shrunk(pixels, options.max_size)
    height, width, channels = pixels.shape
    if options.wants_raw or (natural_format == "raw" and options.storage == "auto"):
        dtype = options.dtype or "uint8"
        if natural_format == "raw" and not options.dtype and not _are_bytes(pixels, value_range):
            dtype = pixels.dtype.name
        else:
            pixels = _converted(pixels, value_range, dtype)
            value_range = value_range and nominal_range(dtype)
        return pixels.tobytes(), PayloadType("raw", dtype, (height, width, channels), value_range)
    if channels > 4:
        raise DamagedImageError(f"has {channels} channels, which need --storage raw")
    encoded.require_within(height, width, options.max_pixels)
    pixels = _converted(pixels, value_range, "uint8")
    image_format = "jpeg" if natural_format == "jpeg" else "png"
    buffer = io.BytesIO()
    image = encoded.pillow_image(pixels)
    image.save(buffer, image_format, quality=_SHRUNK_JPEG_QUALITY, subsampling=0, compress_level=3)
    return buffer.getvalue(), PayloadType(
        image_format, "uint8", (height, width, channels), _BYTE_RANGE
    )


def _are_bytes(pixels: np.ndarray, value_range: ValueRange | None) -> bool:
    return pixels.dtype.kind in "iu" and value_range == _BYTE_RANGE


def _converted(pixels: np.ndarray, value_range: ValueRange | None, dtype: str) -> np.ndarray:
    if value_range is None and dtype == "uint8":
        raise DamagedImageError("has values of no known range, which uint8 cannot hold")
    return rescale(pixels, value_range, dtype)


def _shrunk(pixels: np.ndarray, longest: int | None) -> np.ndarray:
    height, width, _ = pixels.shape
    if longest is None or max(height, width) <= longest:
        return pixels
    size = tuple(max(1, round(side * longest / max(height, width))) for side in (width, height))
    working = np.uint8 if pixels.dtype == np.uint8 else np.float32
    planes = [
        np.asarray(Image.fromarray(plane.astype(working)).resize(size, Image.Resampling.LANCZOS))  # type: ignore[arg-type]
        for plane in pixels.transpose(2, 0, 1)
    ]
    shrunk = np.stack(planes, axis=-1, dtype=np.promote_types(working, pixels.dtype))
    # Lanczos overshoots at edges.
    return shrunk.clip(pixels.min(), pixels.max()).astype(pixels.dtype)
