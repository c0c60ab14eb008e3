"""The TFRecord container: framing, checksums and compression, without TensorFlow."""

from __future__ import annotations

import functools
import gzip
import io
import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from google_crc32c import value as crc32c

from pixelgate.core import files
from pixelgate.core.codes import Code
from pixelgate.core.errors import DataError, Finding, listed
from pixelgate.schemas.formats.encoded import GIT_LFS_POINTER, sniff_format

_Read = TypeVar("_Read")

MAX_RECORD_BYTES = 2**31 - 1  # Protocol buffers cannot be larger.
HEAD_BYTES = 4096  # Enough of a compressed file to hold its first record's header.
GROUP_RECORDS, GROUP_BYTES = 256, 1 << 20  # Worth a call to NumPy, and held by a core's cache.
_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
FRAME_BYTES = _HEADER.size + _CHECKSUM.size  # What a file spends on each record.
_NUMBERED_SHARD = re.compile(r"\d-of-\d+(\.gz)?$")
_CUT_SHORT = Code.TRUNCATED_FILE, "The file ends inside a record"
_MASK_OFFSET = 0xA282EAD8
_READ_STEP = 1 << 24
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "zlib": zlib.MAX_WBITS}


class RecordBatch(NamedTuple):
    """Some records, with the CRC-32C of each."""

    records: Sequence[bytes]
    checksums: np.ndarray

    @classmethod
    def of(cls, records: Sequence[bytes]) -> RecordBatch:
        return cls(records, np.fromiter(map(crc32c, records), np.uint32, len(records)))

    def framed(self) -> bytes:
        """The bytes that a file holds for these records."""
        pieces = [b""] * (3 * len(self.records))
        pieces[0::3] = map(_header, map(len, self.records))
        pieces[1::3] = self.records
        pieces[2::3] = _masked(self.checksums).astype("<u4").view("V4").tolist()
        return b"".join(pieces)


def frame(*records: bytes) -> bytes:
    return RecordBatch.of(records).framed()


def sniff_compression(head: bytes) -> str | None:
    """Says "none", "gzip" or "zlib" for the start of a TFRecord file, and None for other files."""
    if _starts_with_header(head):
        return "none"
    for compression, window_bits in _WINDOW_BITS.items():
        try:
            inflater = zlib.decompressobj(window_bits)
            start = inflater.decompress(head, _HEADER.size)
        except zlib.error:
            continue
        if _starts_with_header(start) or (inflater.eof and not start):
            return compression
    return None


def compression_of(path: str) -> str | None:
    return sniff_compression(files.read(path, HEAD_BYTES))


def is_record_file(path: str) -> bool:
    """Goes by content, but also by name, so that a ruined shard is reported, not passed over."""
    name = os.path.basename(path).lower()
    if ".tfrec" in name and not name.endswith((".json", ".idx", ".index", ".crc")):
        return True
    head = files.read(path, HEAD_BYTES)
    return bool(sniff_compression(head) if head else _NUMBERED_SHARD.search(name))


class FoundShards(NamedTuple):
    paths: list[str]
    empty: list[str]  # Left out of `paths`, unless there is nothing else.
    in_folders: list[str]  # Those that were not picked by name or glob.


def find_shards(records: files.Paths) -> FoundShards:
    """Expands files, folders and globs. In a folder, files that are no TFRecords are ignored."""
    found = {path: named for path, named in files.expand(records) if named or is_record_file(path)}
    if not found:
        where = (
            os.fspath(records)
            if isinstance(records, str | os.PathLike)
            else listed(map(os.fspath, records))
        )
        raise DataError(f"There is no TFRecord file in {where}; name the shards or their folder.")
    in_folders = [path for path, named in found.items() if not named]
    # Beam and DeepLab write a fixed number of shards, however few the records.
    empty = set(filter(_holds_no_record, found))
    if len(empty) == len(found):
        return FoundShards(list(found), [], in_folders)
    return FoundShards([path for path in found if path not in empty], sorted(empty), in_folders)


def find_record_files(records: files.Paths) -> list[str]:
    return find_shards(records).paths


def _holds_no_record(path: str) -> bool:
    head = files.read(path, HEAD_BYTES)
    compression = sniff_compression(head)
    if compression not in _WINDOW_BITS:
        return not head
    inflater = zlib.decompressobj(_WINDOW_BITS[compression])
    return not inflater.decompress(head, 1) and not inflater.unused_data


def read_groups(path: str) -> Iterator[RecordBatch]:
    """Yields the records whose checksums pass. Damage then raises DataError with one finding."""
    head = files.read(path, HEAD_BYTES)
    compression = sniff_compression(head)
    if compression is None:
        raise _unrecognised(path, head)
    good = 0
    with files.open_file(path) as file:
        stream = _decompressed(file, compression)
        while True:
            group, damage = _read_group(stream, compression)
            if group.records:
                yield group
                good += len(group.records)
            if damage:
                raise _damaged(path, good, *damage)
            if not group.records:
                break
    if not good:
        raise _unrecognised(path, b"")


def read_records(path: str) -> Iterator[bytes]:
    return (record for group in read_groups(path) for record in group.records)


def until_damage(stream: Iterable[_Read], damage: list[Finding]) -> Iterator[_Read]:
    """Yields a file's good records or groups, and adds to `damage` what stopped the reading."""
    try:
        yield from stream
    except DataError as error:
        damage += error.findings


def read_until_damage(path: str, damage: list[Finding]) -> Iterator[bytes]:
    return until_damage(read_records(path), damage)


def index_records(path: str) -> tuple[list[int], int]:
    """Where each record of an uncompressed file starts, and then where the last ends.

    Also gives the sum of the checksums that the records claim. Their content is not read.
    """
    offsets, checksum_sum, size = [0], 0, files.info(path).size
    with files.open_file(path) as file:
        while offsets[-1] < size:
            try:
                length = _length_in(file.read(_HEADER.size))
                file.seek(length, os.SEEK_CUR)
                checksum_sum += _checksum_in(file.read(_CHECKSUM.size))
            except _DamageError as damage:
                raise _damaged(path, len(offsets) - 1, *damage.args) from None
            offsets.append(offsets[-1] + length + FRAME_BYTES)
    return offsets, checksum_sum


def read_record_at(path: str, start: int, end: int, index: int) -> bytes:
    """Reads the record between two offsets of `index_records`, once its checksums pass."""
    group, damage = _read_group(io.BytesIO(files.read_range(path, start, end - start)), "none")
    if not group.records:
        raise _damaged(path, index, *(damage or _CUT_SHORT))
    return group.records[0]


def reader_call(paths: str, compression: str) -> str:
    """The code that opens such files in TensorFlow."""
    option = "" if compression == "none" else f', compression_type="{compression.upper()}"'
    return f"tf.data.TFRecordDataset({paths}{option})"


class _DamageError(Exception):
    """Carries a finding's code and cause."""


def _read_group(stream: IO[bytes], compression: str) -> tuple[RecordBatch, tuple[Code, str] | None]:
    """The next good records, and the code and cause of any damage that follows them."""
    records: list[bytes] = []
    footers, size, damage, read = [], 0, None, stream.read
    try:
        while len(records) < GROUP_RECORDS and size < GROUP_BYTES and (head := read(_HEADER.size)):
            size += (length := _length_in(head))
            record = read(length) if length <= _READ_STEP else _read_in_steps(stream, length)
            if len(footer := read(_CHECKSUM.size)) < _CHECKSUM.size:
                raise EOFError
            records.append(record)
            footers.append(footer)
    except _DamageError as error:
        damage = error.args
    except EOFError:
        damage = _CUT_SHORT
    except (zlib.error, gzip.BadGzipFile) as error:
        damage = Code.CHECKSUM_FAILED, f"The {compression} stream is damaged ({error})"
    group = RecordBatch.of(records)
    is_wrong = _masked(group.checksums) != np.frombuffer(b"".join(footers), "<u4")
    if not is_wrong.any():
        return group, damage
    good = RecordBatch.of(records[: is_wrong.argmax()])
    return good, (Code.CHECKSUM_FAILED, "A record's content fails its checksum")


@functools.lru_cache(maxsize=1024)  # Raw records have few lengths.
def _length_in(header: bytes) -> int:
    if len(header) < _HEADER.size:
        raise _DamageError(*_CUT_SHORT)
    length = _HEADER.unpack(header)[0]
    if header != _header(length):
        raise _DamageError(Code.CHECKSUM_FAILED, "A record's length fails its checksum")
    if length > MAX_RECORD_BYTES:
        cause = f"A record claims a length of {length:,} bytes, past the 2 GB limit of an Example"
        raise _DamageError(Code.OVERSIZED_RECORD, cause)
    return length


def _checksum_in(footer: bytes) -> int:
    if len(footer) < _CHECKSUM.size:
        raise _DamageError(*_CUT_SHORT)
    rotated = (_CHECKSUM.unpack(footer)[0] - _MASK_OFFSET) & 0xFFFFFFFF
    return ((rotated << 15) | (rotated >> 17)) & 0xFFFFFFFF


def _read_in_steps(stream: IO[bytes], length: int) -> bytes:
    """Allocates only what the file really holds, whatever its length field claims."""
    parts = []
    while length and (part := stream.read(min(length, _READ_STEP))):
        parts.append(part)
        length -= len(part)
    return b"".join(parts)


@functools.lru_cache(maxsize=1024)  # Raw records have few lengths.
def _header(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + _CHECKSUM.pack(_masked(crc32c(packed)))


def _masked(checksum: Any) -> Any:
    """One checksum, or an array of them, masked as TFRecords store it."""
    return (((checksum >> 15) | (checksum << 17)) + _MASK_OFFSET) & 0xFFFFFFFF


def _starts_with_header(head: bytes) -> bool:
    return len(head) >= _HEADER.size and head.startswith(_header(_HEADER.unpack_from(head)[0]))


def _decompressed(file: IO[bytes], compression: str) -> Any:
    if compression == "gzip":
        return gzip.GzipFile(fileobj=file, mode="rb")
    return io.BufferedReader(_ZlibStream(file)) if compression == "zlib" else file


class _ZlibStream(io.RawIOBase):
    """What GzipFile is for gzip; the standard library has none for zlib."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._inflater = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(1 << 16)
            if content := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(content)] = content
                return len(content)
            if not packed and not self._inflater.eof:
                raise EOFError
        return 0


def _damaged(path: str, good: int, code: Code, cause: str) -> DataError:
    fix = "copy or write the file again, and close its TFRecordWriter before reading."
    return _error(path, good, code, cause, fix)


def _unrecognised(path: str, head: bytes) -> DataError:
    if not head:
        fix = "write it again and close its TFRecordWriter, or delete it."
        return _error(path, 0, Code.EMPTY_FILE, "The file is empty", fix)
    cause, fix = "This is not a TFRecord file", "name the shards that a TFRecordWriter wrote."
    if head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05":
        cause += " but a Python pickle, such as a CIFAR batch; nor is it fixed-length binary"
        fix = "turn its folder into records with `pixelgate convert`."
    elif image_format := sniff_format(head):
        cause += f" but a {image_format.upper()} image"
        fix = "turn its folder into records with `pixelgate convert`."
    elif head.startswith(GIT_LFS_POINTER):
        cause, fix = f"{cause} but a Git LFS pointer", "fetch the content with `git lfs pull`."
    return _error(path, 0, Code.NOT_TFRECORD, cause, fix)


def _error(path: str, good: int, code: Code, cause: str, fix: str) -> DataError:
    message = f"{cause}; {good:,} {'record was' if good == 1 else 'records were'} good."
    return DataError(f"{path} cannot be read.", [Finding(code, message, fix, 1, path, good)])
