"""Knows the formats that datasets come in and pixelgate does not read, so as to name them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from pixelgate.core import files
from pixelgate.schemas.formats.encoded import GIT_LFS_POINTER

_HEAD_BYTES = 512
_AS_ARRAYS = (
    "save the images and labels with numpy.savez, or write them with pixelgate.sources.WriteDataset"
)
_AS_IMAGES = "export the images as PNG or TIFF files"
_UNPACK = "unpack it first"


class UnreadFormat(NamedTuple):
    name: str  # Completes "The file is ...".
    fix: str
    suffixes: str = ""  # With spaces between them.
    signature: bytes | None = None  # A pattern for the start of the file.


RAW_PHOTO = UnreadFormat(
    "a camera's raw photo", _AS_IMAGES, ".arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .rw2 .srw"
)
# The first to match names a file, so MATLAB stands before the HDF5 that it may be built on.
_FORMATS = (
    UnreadFormat(
        "a Git LFS pointer, not the data itself", "run `git lfs pull`",
        signature=re.escape(GIT_LFS_POINTER),
    ),
    UnreadFormat("a MATLAB file", _AS_ARRAYS, ".mat", rb"MATLAB \d\.\d MAT-file"),
    UnreadFormat("a NetCDF file", _AS_ARRAYS, ".nc", rb"CDF[\x01\x02\x05]"),
    UnreadFormat("an HDF5 file", _AS_ARRAYS, ".h5 .hdf5 .hdf .he5", rb"\x89HDF\r\n"),
    UnreadFormat("an LMDB database", _AS_ARRAYS, ".mdb .lmdb", rb".{16}\xde\xc0\xef\xbe"),
    UnreadFormat("a LevelDB database", _AS_ARRAYS, ".ldb .sst"),
    UnreadFormat("an SQLite database", _AS_ARRAYS, ".sqlite", rb"SQLite format 3\0"),
    UnreadFormat("a Zarr array", _AS_ARRAYS, ".zarray zarr.json"),
    UnreadFormat(
        "an Arrow file", "save it as Parquet, as Dataset.to_parquet does", ".arrow .feather",
        rb"ARROW1",
    ),
    UnreadFormat("a PyTorch file", _AS_ARRAYS, ".pt .pth .t7", rb"\x80\x02\x8a\nl\xfc\x9cF"),
    UnreadFormat("a safetensors file", _AS_ARRAYS, ".safetensors"),
    UnreadFormat("a joblib file", _AS_ARRAYS, ".joblib"),
    UnreadFormat("an R data file", _AS_ARRAYS, ".rds .rda .rdata"),
    UnreadFormat("an MXNet RecordIO file", _AS_ARRAYS, ".rec", rb"\n#\xd7\xce"),
    UnreadFormat("an ArrayRecord file", _AS_ARRAYS, ".array_record .arrayrecord .riegeli"),
    UnreadFormat("an FFCV, Lance or MDS file", _AS_ARRAYS, ".beton .ffcv .lance .mds"),
    UnreadFormat("an ARFF table", _AS_ARRAYS, ".arff"),
    UnreadFormat("a DICOM image", _AS_IMAGES, ".dcm .dicom", rb".{128}DICM"),
    UnreadFormat("a NIfTI volume", _AS_IMAGES, ".nii", rb".{344}n[+i]1\0"),
    UnreadFormat("an NRRD or MetaImage volume", _AS_IMAGES, ".nrrd .mha .mhd", rb"NRRD000"),
    UnreadFormat("a FITS image", _AS_IMAGES, ".fits", rb"SIMPLE  ="),
    UnreadFormat("a JPEG 2000 image", _AS_IMAGES, ".jp2 .j2k", rb"\0\0\0\x0cjP  "),
    UnreadFormat("a JPEG XL image", _AS_IMAGES, ".jxl"),
    UnreadFormat("an OpenEXR image", _AS_IMAGES, ".exr", rb"v/1\x01"),
    UnreadFormat("a Photoshop image", _AS_IMAGES, ".psd", rb"8BPS"),
    RAW_PHOTO,
    UnreadFormat("an SVG drawing", _AS_IMAGES, ".svg"),
    UnreadFormat("a PDF document", _AS_IMAGES, ".pdf", rb"%PDF-"),
    UnreadFormat(
        "a video", "save its frames as images, such as with ffmpeg",
        ".avi .m4v .mkv .mov .mp4 .mpeg .mpg .webm .wmv",
    ),
    UnreadFormat("a 7z archive", _UNPACK, ".7z", rb"7z\xbc\xaf'\x1c"),
    UnreadFormat("a RAR archive", _UNPACK, ".rar", rb"Rar!\x1a\x07"),
    UnreadFormat("a Zstandard file", _UNPACK, ".zst", rb"\(\xb5/\xfd"),
    # Hundreds of numbers a row, or a header that says so.
    UnreadFormat(
        "a table of pixel values", _AS_ARRAYS,
        signature=rb"(?i:[^\n\0]*(pixel_?1\W+pixel_?2|\b1x1,1x2|[,\"]pixels\b))"
        rb"|([^\n\0]*\n)?[^\n\0]{0,40}?(\d+(\.\d+)?[, ]){100}",
    ),
)  # fmt: skip


def by_name(name: str) -> UnreadFormat | None:
    """Goes by the suffix alone, which may be followed by ".gz" or by a shard's number."""
    bare = re.sub(r"(\.gz|-\d+-of-\d+)$", "", name.lower())
    return next((each for each in _FORMATS if bare.endswith(tuple(each.suffixes.split()))), None)


def identify(path: str, read_head: Callable[[str, int], bytes] = files.read) -> UnreadFormat | None:
    """Goes by the file's first bytes, and then by its name."""
    head = read_head(path, _HEAD_BYTES)
    signed = (
        each for each in _FORMATS if each.signature and re.match(each.signature, head, re.DOTALL)
    )
    return next(signed, None) or by_name(path)
