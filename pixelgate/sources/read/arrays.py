"""Finds the arrays in a file, and reads each a block of rows at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import math
import re
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from pixelgate.core import files
from pixelgate.core.errors import DataError, PixelgateError
from pixelgate.sources import unread_formats
from pixelgate.sources.options import ConvertOptions
from pixelgate.sources.read import archives, safe_pickle
from pixelgate.sources.read.reading import unreadable
from pixelgate.sources.text import as_name

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NPY, _NPZ, _IDX, _PICKLE = "npy", "npz", "idx", "pickle"
_SIGNATURES = {
    _NPY: re.compile(rb"\x93NUMPY"),
    # The name of a zip file's first member ends where its extra field or its content starts.
    _NPZ: re.compile(rb"PK\x03\x04.{26}[^\0/]+\.npy", re.DOTALL),
    _IDX: re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]\0"),
    _PICKLE: re.compile(rb"\x80[\x02-\x05][}\]\x95(c]|\(*(\([dl]p|[}\]]q|cnumpy)"),
}
_NAME = re.compile(r"(\.np[yz]|\.pkl|\.pickle|ubyte|idx\d.\w+)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_HEAD_BYTES, _BLOCK_BYTES = 512, 1 << 22

_Opener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
_Blocks = Callable[[], Iterator[np.ndarray]]
_MOST_PARTS = 6  # Images and labels for each of three splits.


@dataclasses.dataclass(frozen=True, eq=False)
class StoredArray:
    file: str  # Its name within the source.
    key: str  # Within the file. Empty where the file is just the array.
    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: _Blocks

    @property
    def name(self) -> str:
        return f"{self.file}:{self.key}" if self.key else self.file

    def rows(self) -> Iterator[Any]:
        return (row for block in self.blocks() for row in block)

    def reshaped(self, *shape: int) -> StoredArray:
        """The array in another shape. It must be small, since it is then read whole."""
        return dataclasses.replace(
            self,
            shape=shape,
            blocks=lambda: iter([np.concatenate([*self.blocks()]).reshape(shape)]),
        )


class _NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def is_array_file(path: str) -> bool:
    """Goes by content, but also by name, so that a ruined file is reported, not passed over."""
    return is_named_as_arrays(path) or (not unread_formats.by_name(path) and bool(_form_of(path)))


def is_named_as_arrays(path: str) -> bool:
    return bool(_NAME.search(path))


def is_pickle(path: str) -> bool:
    return _form_of(path) == _PICKLE


def in_memory(file: str, key: str, array: np.ndarray) -> StoredArray:
    return StoredArray(file, key, array.shape, array.dtype, lambda: _in_blocks(array))


def arrays_in(path: str, name: str, options: ConvertOptions) -> list[StoredArray]:
    """Reads only headers, except of a pickle, which has none. Raises DataError."""
    form = _form_of(path)
    if form is None:
        raise unreadable(path, "arrays")
    budget = archives.Budget(path, options)
    opener: _Opener = functools.partial(_opened, path)
    if form == _PICKLE:
        return _pickled_arrays(name, "", opener, budget)
    if form != _NPZ:
        return _streamed_arrays(name, "", opener, budget)
    with opener() as file, zipfile.ZipFile(file) as archive:
        members = [each for each in archive.namelist() if not files.is_junk(each)]
    return [
        array
        for member in members
        if member.endswith(".npy")
        for array in _streamed_arrays(
            name, member.removesuffix(".npy"), functools.partial(_member, path, member), budget
        )
    ]


def _form_of(path: str) -> str | None:
    head = archives.unpacked_head(path, _HEAD_BYTES)
    form = next((form for form, signature in _SIGNATURES.items() if signature.match(head)), None)
    # Any other zip of arrays is an archive, whose files are then a source of their own.
    is_archive = form == _NPZ and path.lower().endswith(".zip")
    return None if is_archive else form


@contextlib.contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    """Opens a file, and turns any failure in reading it into a DataError that names it."""
    try:
        with archives.open_unpacked(path) as file:
            yield file
    except safe_pickle.ForbiddenPickleError as error:
        raise DataError(
            f"{path} asks to load {error}, which could run code, so it was not loaded; save "
            "plain NumPy arrays with numpy.savez."
        ) from None
    except (PixelgateError, PermissionError):
        raise
    except Exception as error:  # A broken header or pickle can raise nearly anything.
        cause = f" ({error})" if str(error) else ""
        raise DataError(f"{path} is cut short or damaged{cause}; fetch it again.") from None


@contextlib.contextmanager
def _member(path: str, member: str) -> Iterator[IO[bytes]]:
    with _opened(path) as file, zipfile.ZipFile(file) as archive, archive.open(member) as content:
        yield content


def _read_header(file: IO[bytes]) -> _NpyHeader:
    start = file.read(4)
    if start.startswith(b"\0\0"):
        shape = struct.unpack(f">{start[3]}I", file.read(4 * start[3]))
        return _NpyHeader(shape, False, np.dtype(_IDX_TYPES[start[2]]))
    major, _ = np.lib.format.read_magic(io.BytesIO(start + file.read(4)))
    npy = np.lib.format
    return _NpyHeader(
        *(npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
    )


def _streamed_arrays(
    name: str, key: str, opener: _Opener, budget: archives.Budget
) -> list[StoredArray]:
    with opener() as file:
        header = _read_header(file)
        if min(header.shape, default=0) < 0:
            raise ValueError(f"its shape is {header.shape}")
    if header.dtype.hasobject:  # NumPy pickles these, and Python's strings are among them.
        return _pickled_arrays(name, key, functools.partial(_past_header, opener), budget)
    budget.spend(header.nbytes)
    blocks = functools.partial(_streamed_blocks, opener)
    return [StoredArray(name, key, header.shape, header.dtype, blocks)]


@contextlib.contextmanager
def _past_header(opener: _Opener) -> Iterator[IO[bytes]]:
    with opener() as file:
        _read_header(file)
        yield file


def _streamed_blocks(opener: _Opener) -> Iterator[np.ndarray]:
    with opener() as file:
        header = _read_header(file)
        yield from (_fortran_blocks if header.is_fortran else _plain_blocks)(file, header)
        if file.read(1):  # Reaching the end also tests the checksum of what is compressed.
            raise ValueError("it holds more than its header states")


def _plain_blocks(file: IO[bytes], header: _NpyHeader) -> Iterator[np.ndarray]:
    count, *row_shape = header.shape
    step = _rows_at_once(count, header.nbytes)
    for start in range(0, count, step):
        rows = min(step, count - start)
        content = _read_exactly(file, rows * header.nbytes // count)
        yield np.frombuffer(content, header.dtype).reshape(rows, *row_shape)


def _fortran_blocks(file: IO[bytes], header: _NpyHeader) -> Iterator[np.ndarray]:
    """Blocks of rows, gathered from a plain copy, as each row is spread over the whole file."""
    with tempfile.TemporaryFile() as copy:
        for start in range(0, header.nbytes, _BLOCK_BYTES):
            copy.write(_read_exactly(file, min(_BLOCK_BYTES, header.nbytes - start)))
        copy.flush()
        yield from map(
            np.array, _in_blocks(np.memmap(copy, header.dtype, "r", 0, header.shape, "F"))
        )


def _read_exactly(file: IO[bytes], size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise EOFError("it holds less than its header states")
    return content


def _rows_at_once(count: int, nbytes: int) -> int:
    return max(1, _BLOCK_BYTES * count // max(nbytes, 1))


def _in_blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    step = _rows_at_once(len(array), array.nbytes)
    return (array[start : start + step] for start in range(0, len(array), step))


def _pickled_arrays(
    name: str, key: str, opener: _Opener, budget: archives.Budget
) -> list[StoredArray]:
    """A pickle's arrays. Large ones are loaded again when read, to hold one file's at a time."""
    size = 0
    with opener() as file:
        while block := file.read(_BLOCK_BYTES):
            budget.spend(len(block))
            size += len(block)

    def load() -> dict[str, np.ndarray]:
        with opener() as file:
            return dict(_arrays_of(safe_pickle.load(file, size), key))

    def blocks_of(own_key: str) -> _Blocks:
        return lambda: _in_blocks(load()[own_key])

    return [
        in_memory(name, own_key, array)
        if array.nbytes <= _BLOCK_BYTES
        else StoredArray(name, own_key, array.shape, array.dtype, blocks_of(own_key))
        for own_key, array in load().items()
    ]


def _arrays_of(value: Any, key: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each comes with its path of keys and places, such as "train/images" or "0/1"."""
    if isinstance(value, np.ndarray):
        yield key, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _arrays_of(item, _below(key, name))
    elif isinstance(value, list | tuple) and value:
        array = _as_array(value)
        if array.dtype != object:
            yield key, array
        elif len(value) <= _MOST_PARTS and all(map(_is_container, value)):
            for place, item in enumerate(value):
                yield from _arrays_of(item, _below(key, place) if value[1:] else key)
        elif all(map(_is_labelled_image, value)):
            for place, column in enumerate(zip(*value, strict=True)):
                yield _below(key, place), _as_array(column)
        else:
            yield key, array


def _below(key: str, name: Any) -> str:
    text = as_name(name)
    return f"{key}/{text}" if key else text


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list | tuple | np.ndarray)


def _is_labelled_image(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], np.ndarray)


def _as_array(items: Sequence[Any]) -> np.ndarray:
    """The items as an array, which is one of objects if they differ in shape."""
    try:
        return np.array(items)
    except ValueError:
        return np.fromiter(items, object, len(items))
