"""Tells image files from others, and reads them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pixelgate.core import files, progress
from pixelgate.core.errors import Finding
from pixelgate.core.threads import map_in_threads
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads, value_ranges
from pixelgate.sources.unread_formats import RAW_PHOTO

_IMAGE_SUFFIXES = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm",
    ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
_RAW_SUFFIXES = tuple(RAW_PHOTO.suffixes.split())
_HEAD_BYTES = 64


def is_named_as_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def is_image(path: str, size: int) -> bool:
    """Whether a file is an image by its content, or was meant to be one by its name."""
    if _is_raw_photo(path):
        return False
    return is_named_as_image(path) or (
        size > 0 and bool(encoded.sniff_format(files.read(path, _HEAD_BYTES)))
    )


def _is_raw_photo(path: str) -> bool:
    """Whether it is a camera's raw photo, which passes for a TIFF but gives its thumbnail."""
    return path.lower().endswith(_RAW_SUFFIXES)


def read_file(path: str, size: int, options: ConvertOptions) -> bytes:
    if size == files.UNREADABLE:
        raise DamagedImageError("is a link to nothing, or not a plain file")
    if _is_raw_photo(path):
        raise DamagedImageError(f"is {RAW_PHOTO.name}; {RAW_PHOTO.fix}")
    _require_small_enough(size, options)
    try:
        return files.read(path)
    except (PermissionError, FileNotFoundError) as error:
        raise DamagedImageError(f"cannot be read ({error.strerror})") from None


def require_image_content(content: bytes, options: ConvertOptions) -> None:
    """Names what is often found in place of an image."""
    _require_small_enough(len(content), options)
    if not content:
        raise DamagedImageError("is empty")
    if content[:_HEAD_BYTES].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise DamagedImageError("is an HTML or XML page, perhaps the error of a failed download")
    if content.startswith(encoded.GIT_LFS_POINTER):
        raise DamagedImageError("is a Git LFS pointer; run `git lfs pull`")


def _require_small_enough(size: int, options: ConvertOptions) -> None:
    if size > options.max_file_mb << 20:
        raise DamagedImageError(
            f"has {size:,} bytes, past the limit of {options.max_file_mb:,} MB (--max-file-mb)"
        )


def prepared_images(
    paths: Iterable[tuple[str, bool]],
    rejected: list[dict[str, str]],
    warnings: list[Finding],
    options: ConvertOptions,
    channels: int,
) -> Iterator[tuple[str, bytes | np.ndarray]]:
    """Yields each image as `convert` would store it. `paths` are as `files.expand` gives them.

    An answer must not depend on the other images asked about. So without a value range, floats
    run from 0 to 1, which `warnings` says, and other images that have no range are rejected.
    `channels` are those that the model takes.
    """
    assumed: list[str] = []

    def prepare(found: tuple[str, bool]) -> tuple[str, Any]:
        path, was_named = found
        size = files.info(path).size
        if not (was_named or is_image(path, size)):
            return path, None
        try:
            image, is_assumed = prepared_image(read_file(path, size, options), options, channels)
        except DamagedImageError as error:
            return path, error
        if is_assumed:
            assumed.append(path)
        return path, image

    for path, result in map_in_threads(prepare, paths):
        progress.advance()
        if isinstance(result, DamagedImageError):
            rejected.append({"path": path, "reason": f"The file {result}."})
        elif result is not None:
            yield path, result
    if assumed:
        warnings.append(value_ranges.assumption(value_ranges.FLOAT_RANGE, len(assumed)))


def prepared_image(
    content: bytes, options: ConvertOptions, channels: int
) -> tuple[bytes | np.ndarray, bool]:
    """One such image, and whether its range was assumed. It is an array if a dtype is asked for."""
    require_image_content(content, options)
    payload, payload_type = payloads.from_file(content, options, channels in (2, 4))
    if extremes := value_ranges.extremes_if_unscaled(payload_type):
        used = options.value_range or value_ranges.assumed_for(payload_type.dtype)
        value_ranges.require_within(extremes, used)
        payload, _ = payloads.scaled((payload, payload_type), used, options)
    is_assumed = bool(extremes) and options.value_range is None
    if options.dtype:
        return np.frombuffer(payload, options.dtype).reshape(payload_type.shape), is_assumed
    return payload, is_assumed
