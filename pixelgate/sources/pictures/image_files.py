"""The first pass over a folder: verifies each file, and re-encodes those that need it."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from pixelgate.core import files, progress
from pixelgate.core.errors import Finding
from pixelgate.core.threads import map_by_size, map_in_threads
from pixelgate.schemas.formats import encoded
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.pixels.ranges import ValueRange
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.pictures import payloads, value_ranges
from pixelgate.sources.writing.catalog import Item
from pixelgate.sources.writing.spool import digest_of, left_in_place, spool_at

_IMAGE_SUFFIXES = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm",
    ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip
_HEAD_BYTES = 64


def is_named_as_image(name: str) -> bool:
    return name.lower().endswith(_IMAGE_SUFFIXES)


def is_image(path: str, size: int) -> bool:
    """Content decides what is an image; the name only what was meant to be one."""
    return is_named_as_image(path) or (
        size > 0 and bool(encoded.sniff_format(files.read(path, _HEAD_BYTES)))
    )


def read_image(path: str, size: int, options: ConvertOptions) -> tuple[bytes, payloads.Payload]:
    """The file's content and its payload. Raises DamagedImageError."""
    if size == files.UNREADABLE:
        raise DamagedImageError("is a link to nothing, or not a plain file")
    if size > options.max_file_mb << 20:
        raise DamagedImageError(
            f"has {size:,} bytes, past the limit of {options.max_file_mb:,} MB (--max-file-mb)"
        )
    try:
        content = files.read(path)
    except (PermissionError, FileNotFoundError) as error:
        raise DamagedImageError(f"cannot be read ({error.strerror})") from None
    if not content:
        raise DamagedImageError("is empty")
    if content[:_HEAD_BYTES].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise DamagedImageError("is an HTML or XML page, perhaps the error of a failed download")
    if content.startswith(encoded.GIT_LFS_POINTER):
        raise DamagedImageError("is a Git LFS pointer; run `git lfs pull`")
    return content, payloads.from_file(content, options)


def prepared_images(
    paths: Iterable[tuple[str, bool]],
    rejected: list[dict[str, str]],
    value_range: ValueRange | None = None,
    warnings: list[Finding] | None = None,
) -> Iterator[tuple[str, bytes]]:
    """Yields each image as `convert` would store it. `paths` are as `files.expand` gives them.

    An answer must not depend on the other images asked about. So without `value_range`, an image
    that has no range of its own takes the usual one for its type, and `warnings` says so.
    """
    options = ConvertOptions(value_range=value_range)
    assumed: dict[str, ValueRange] = {}

    def prepare(found: tuple[str, bool]) -> tuple[str, bytes | DamagedImageError | None]:
        path, was_named = found
        size = files.info(path).size
        if not (was_named or is_image(path, size)):
            return path, None
        try:
            _, (payload, payload_type) = read_image(path, size, options)
            if extremes := value_ranges.extremes_if_unscaled(payload_type):
                used = value_range or value_ranges.usual_for(payload_type.dtype)
                value_ranges.require_within(extremes, used)
                payload, _ = payloads.scaled((payload, payload_type), used, options)
                if value_range is None:
                    assumed[path] = used
        except DamagedImageError as error:
            return path, error
        return path, payload

    for path, result in map_in_threads(prepare, paths):
        progress.advance()
        if isinstance(result, DamagedImageError):
            rejected.append({"path": path, "reason": f"The file {result}."})
        elif result is not None:
            yield path, result
    if warnings is not None:
        counts = collections.Counter(assumed.values())
        warnings += [value_ranges.assumption(*each) for each in sorted(counts.items())]


@dataclasses.dataclass(frozen=True)
class Survey:
    folder: str
    members: Sequence[files.FileInfo]
    spool: str
    options: ConvertOptions


def survey(task: Survey) -> list[Item]:
    def examine(file: files.FileInfo) -> tuple[Item, payloads.Payload | None]:
        path = files.join(task.folder, file.name)
        if files.is_junk(file.name) or not is_image(path, file.size):
            return Item(file.name), None
        try:
            content, (payload, payload_type) = read_image(path, file.size, task.options)
        except DamagedImageError as error:
            return Item(file.name, problem=f"The file {error}."), None
        if payload is content:
            in_place = left_in_place(path, content, payload_type)
            return Item(file.name, in_place, digest_of(content)), None
        return Item(file.name, digest=digest_of(content)), (payload, payload_type)

    items = []
    with spool_at(task.spool) as put:
        for item, fresh in map_by_size(examine, task.members, lambda file: file.size):
            items.append(item._replace(stored=put(*fresh)) if fresh else item)
            progress.advance()
    return items
