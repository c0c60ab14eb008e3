"""`verified.bin`: which images a dataset has verified, and the split of each, for the next one.

An image is known by the hash of its content, since a name, a size and a time can all stay the same
while the pixels change. The file is a line of JSON, rows in the order of that hash, and a checksum.
One that is missing, damaged or made otherwise is passed over.
"""

from __future__ import annotations

import array
import bisect
import contextlib
import functools
import json
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL
from google_crc32c import Checksum
from google_crc32c import value as crc32c

import pixelgate
from pixelgate.core import files
from pixelgate.core.errors import DataError
from pixelgate.schemas.datasets.manifest import VERIFIED_FILE
from pixelgate.schemas.pixels.ranges import nominal_range
from pixelgate.schemas.records import tfrecord
from pixelgate.schemas.records.keys import IMAGE_KEY
from pixelgate.schemas.records.protos import NotAnExampleError, parse_example, scalar
from pixelgate.schemas.writer import PayloadType
from pixelgate.sources import splits
from pixelgate.sources.options import RAW_DTYPES, ConvertOptions
from pixelgate.sources.pictures.kinds import Picture, PictureContent, Prepared
from pixelgate.sources.writing.fingerprints import PIXELS_BYTES, THUMBNAIL_BYTES, Fingerprint

# The value range is none of them, since no image that it applies to is reused.
_PIXEL_OPTIONS = ("storage", "dtype", "max_size", "page", "alpha", "max_pixels", "max_file_mb")
_FORMATS = ("jpeg", "png", "raw")
_NOT_REUSABLE = 255  # In place of a format.
_DIGEST_BYTES, _CHECKSUM_BYTES = 16, 4
_HASH = f"{PIXELS_BYTES + 1}p"  # Of pixels. It may be empty.
_IMAGE = struct.Struct(f">{_DIGEST_BYTES}s?IBBIIH{THUMBNAIL_BYTES}s{_HASH}{_HASH}")
_PLACE = struct.Struct(">8sIQQ")
_ROW_BYTES = _IMAGE.size + _PLACE.size
_SECOND_RELEASE_ROW_BYTES = 61  # Its rows start and end alike, but have no fingerprint.


class _EarlierImage(NamedTuple):
    digest: bytes
    is_payload: bool  # Whether the source's bytes are stored as they are.
    checksum: int  # Of any other payload.
    format: int
    dtype: int
    height: int
    width: int
    channels: int
    thumbnail: bytes
    pixels: bytes
    whole_pixels: bytes  # Of a JPEG that had to be decoded again, as it resembles another.


class _EarlierLocation(NamedTuple):
    name: bytes  # Its hash.
    shard: int
    start: int
    end: int


def describe(
    digest: bytes, picture: Picture, prepared: Prepared, look: Fingerprint | None
) -> bytes:
    """The start of an image's row. One that waits for the dataset's value range is not reused."""
    payload, kind, _ = prepared
    if not (picture.is_reusable and look and kind and kind.format in _FORMATS):
        return _IMAGE.pack(digest, False, 0, _NOT_REUSABLE, 0, 0, 0, 0, b"", b"", b"")
    is_payload = payload is picture.identity
    form = _FORMATS.index(kind.format), RAW_DTYPES.index(kind.dtype), *kind.shape
    checksum = 0 if is_payload else crc32c(payload)
    return _IMAGE.pack(digest, is_payload, checksum, *form, look.thumbnail, look.pixels or b"", b"")


def rows(shard: int, images: Iterable[tuple[str, bytes]], sizes: Iterable[int]) -> Iterator[bytes]:
    """A row for each record, from its name, what `describe` gave for it, and its size."""
    end = 0
    for (name, image), size in zip(images, sizes, strict=True):
        start, end = end, end + size + tfrecord.FRAME_BYTES
        yield image + _PLACE.pack(splits.rank(name), shard, start, end)


def save(
    dataset: str,
    options: ConvertOptions,
    shards: Sequence[str],
    sorted_rows: Iterable[tuple[bytes, bytes | None]],
) -> None:
    """Each row comes with its `whole_pixels`, which the workers could not know."""
    names = [files.relative(path, dataset) for path in shards]
    facts = {
        "recipe": _recipe(options),
        "eval_fraction": options.eval_fraction,
        "shards": names,
        "row_bytes": _ROW_BYTES,
    }
    heading = json.dumps(facts).encode() + b"\n"
    checksum = Checksum(heading)
    with files.create(files.join(dataset, VERIFIED_FILE)) as file:
        file.write(heading)
        for row, whole_pixels in sorted_rows:
            if whole_pixels:
                *known, _ = _IMAGE.unpack_from(row)
                row = _IMAGE.pack(*known, whole_pixels) + row[_IMAGE.size :]
            file.write(row)
            checksum.update(row)
        file.write(checksum.digest())


class EarlierImages:
    """The images of an earlier dataset."""

    def __init__(self, dataset: str | None) -> None:
        self._dataset, self._rows = dataset or "", b""
        self._heading: dict[str, Any] = {"recipe": None, "eval_fraction": 0, "shards": []}
        if dataset and files.is_file(path := files.join(dataset, VERIFIED_FILE)):
            content = files.read(path)
            body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
            if body and Checksum(body).digest() == checksum:
                heading, _, self._rows = body.partition(b"\n")
                self._heading = json.loads(heading)
        row_bytes = self._heading.get("row_bytes", _SECOND_RELEASE_ROW_BYTES)
        self._starts = range(0, len(self._rows), row_bytes)

    @property
    def has_fingerprints(self) -> bool:
        return self._starts.step == _ROW_BYTES

    def was_made_with(self, options: ConvertOptions) -> bool:
        return self.has_fingerprints and self._heading["recipe"] == _recipe(options)

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def eval_fraction(self) -> float:
        return float(self._heading["eval_fraction"])

    def keys_in(self, folder: str) -> Iterator[bytes]:
        """The digest and the name's hash of each image in one split's folder."""
        is_there = [files.contains(folder, self._shard(name)) for name in self._heading["shards"]]
        for start in self._starts:
            if is_there[(place := self._place_at(start)).shard]:
                yield from (self._digest_at(start), place.name)

    def recall(
        self, digest: bytes, identity: PictureContent
    ) -> tuple[Prepared, Fingerprint] | None:
        start = self._start_of(digest)
        if not (image := self._reusable(digest, start)):
            return None
        payload = bytes(identity) if image.is_payload else self._payload(start, image.checksum)
        if payload is None:
            return None
        shape = image.height, image.width, image.channels
        prepared = Prepared(payload, _payload_type(image.format, image.dtype, shape))
        return prepared, Fingerprint(image.thumbnail, image.pixels or None)

    def whole_pixels(self, digest: bytes) -> bytes | None:
        image = self._reusable(digest, self._start_of(digest))
        return image.whole_pixels if image else None

    def _start_of(self, digest: bytes) -> int:
        return _ROW_BYTES * bisect.bisect_left(self._prefixes, int.from_bytes(digest[:8], "big"))

    def _reusable(self, digest: bytes, start: int) -> _EarlierImage | None:
        if self._digest_at(start) != digest:
            return None
        image = _EarlierImage._make(_IMAGE.unpack_from(self._rows, start))
        return None if image.format == _NOT_REUSABLE else image

    @functools.cached_property
    def _prefixes(self) -> Sequence[int]:
        """The first eight bytes of each row, which are quicker to search than the rows."""
        numbers: np.ndarray = np.ndarray(len(self), ">u8", self._rows, strides=_ROW_BYTES)
        return array.array("Q", numbers.astype(np.uint64).tobytes())

    def _digest_at(self, start: int) -> bytes:
        return self._rows[start : start + _DIGEST_BYTES]

    def _place_at(self, start: int) -> _EarlierLocation:
        return _EarlierLocation._make(
            _PLACE.unpack_from(self._rows, start + self._starts.step - _PLACE.size)
        )

    def _shard(self, name: str) -> str:
        return files.join(self._dataset, name)

    def _payload(self, row_start: int, checksum: int) -> bytes | None:
        """A stored payload, or None where the shard has been damaged, lost or exchanged."""
        _, number, start, end = self._place_at(row_start)
        shard = self._shard(self._heading["shards"][number])
        with contextlib.suppress(OSError, DataError, NotAnExampleError):
            features = parse_example(tfrecord.read_record_at(shard, start, end, 0))
            payload: bytes = scalar(features, IMAGE_KEY, "bytes_list") or b""
            return payload if crc32c(payload) == checksum else None
        return None


@functools.lru_cache(maxsize=4096)
def _payload_type(form: int, dtype: int, shape: tuple[int, int, int]) -> PayloadType:
    return PayloadType(_FORMATS[form], RAW_DTYPES[dtype], shape, nominal_range(RAW_DTYPES[dtype]))


def _recipe(options: ConvertOptions) -> str:
    """All that a payload depends on, apart from its source."""
    chosen = {name: getattr(options, name) for name in _PIXEL_OPTIONS}
    return ascii({"pixelgate": pixelgate.__version__, "pillow": PIL.__version__, **chosen})
