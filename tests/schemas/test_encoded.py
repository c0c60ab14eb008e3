import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate.schemas.formats import encoded
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.schemas.formats.encoded_ops import decode_image
from pixelgate.sources import ConvertOptions
from pixelgate.sources.pictures import payloads as pictures
from tests.rare_images import bmp_variants, jpeg_segment, lossless_jpeg, with_png_chunk
from tests.support import encode, picture

BMPS = bmp_variants(width=6)
JPEG = encode(picture(0), "jpeg")


def tensorflow_reading(content):
    try:
        return decode_image(content, 3).numpy()
    except tf.errors.InvalidArgumentError:
        return None


def stored_pixels(content, **options):
    return tensorflow_reading(pictures.from_file(content, ConvertOptions(**options))[0])


@pytest.mark.parametrize("name", BMPS)
def test_a_bmp_is_flagged_exactly_where_tensorflow_misreads_it(name):
    content, shown = BMPS[name]
    is_read_rightly = np.array_equal(tensorflow_reading(content), shown)
    assert (encoded.verify(content).tensorflow_cannot_read is None) == is_read_rightly
    np.testing.assert_array_equal(stored_pixels(content), shown)


@pytest.mark.parametrize(
    ("image_format", "expected"), [("gif", None), ("webp", "a WEBP file"), ("avif", "an AVIF file")]
)
def test_other_formats_are_named(image_format, expected):
    assert encoded.read_header(encode(picture(0), image_format)).tensorflow_cannot_read == expected


@pytest.mark.parametrize("channels", [1, 3])
def test_a_lossless_jpeg_is_stored_without_loss(channels):
    pixels = picture(0, 96, 128, channels)
    # A thumbnail's frame header and stray bytes must not hide the real one.
    content = b"\xff\xd8" + jpeg_segment(0xE1, JPEG) + b"\1\2" + lossless_jpeg(pixels)[2:]
    assert encoded.verify(content) == ("jpeg", pixels.shape, "uint8", "a lossless JPEG")
    for options in ({}, {"max_size": 16}):
        expected = stored_pixels(encode(pixels), **options)
        np.testing.assert_array_equal(stored_pixels(content, **options), expected)
    with pytest.raises(DamagedImageError, match="is damaged"):
        encoded.verify(lossless_jpeg(pixels)[:-900] + b"\xff\xd9")


def with_frame(content, marker, bits=8):
    at = content.index(b"\xff\xc0")
    return content[:at] + bytes([0xFF, marker, 0, content[at + 3], bits]) + content[at + 5 :]


@pytest.mark.parametrize(
    ("marker", "bits", "kind"),
    [
        (0xC1, 12, "a JPEG of 12 bits"),
        (0xC3, 16, "a JPEG of 16 bits"),
        (0xC5, 8, "a hierarchical JPEG"),
        (0xCB, 8, "an arithmetic lossless JPEG"),
        (0xF7, 8, "a JPEG-LS file"),
    ],
)
def test_jpegs_that_nothing_decodes_are_named(marker, bits, kind):
    content = with_frame(JPEG, marker, bits)
    assert tensorflow_reading(content) is None
    assert encoded.verify(content).tensorflow_cannot_read == kind
    with pytest.raises(DamagedImageError, match=f"is {kind}, .* save it as PNG"):
        pictures.from_file(content, ConvertOptions())


def test_an_arithmetic_jpeg_is_read_past_pillows_first_block():
    # Any bytes are a valid arithmetic code. A comment puts the end of a block among them.
    header = with_frame(encode(picture(0, 16, 16, 1), "jpeg", quality=100), 0xC9)
    header = header[: header.index(b"\xff\xda") + 10]
    scan = np.random.default_rng(0).integers(255, size=4, dtype=np.uint8).tobytes()
    comment = jpeg_segment(0xFE, bytes(2**16 - len(header) - 4 - 1))
    content = header[:2] + comment + header[2:] + scan + b"\xff\xd9"
    assert pictures.from_file(content, ConvertOptions())[0] == content
    raw, _ = pictures.from_file(content, ConvertOptions(storage="raw"))
    expected = tf.io.decode_jpeg(content, dct_method="INTEGER_ACCURATE")
    np.testing.assert_array_equal(np.frombuffer(raw, np.uint8), expected.numpy().ravel())


def test_a_jpeg_too_large_for_tensorflow_is_flagged():
    at = JPEG.index(b"\xff\xc0") + 5
    content = JPEG[:at] + struct.pack(">HH", 14_000, 14_000) + JPEG[at + 4 :]
    assert "178 million pixels" in encoded.read_header(content).tensorflow_cannot_read


FILLER = b" " * 2**21
XMP = b'<rdf:Description tiff:Orientation="6"/>' + FILLER
EXIF = b"Exif\0\0MM\0*" + struct.pack(">IHHHIH6x", 8, 1, 0x0112, 3, 1, 6) + FILLER
EXIF_AS_TEXT = b"\nexif\n%d\n%s" % (len(EXIF), EXIF.hex().encode())
LARGE_CHUNKS = {
    "profile": (b"iCCP", b"printer\0\0" + zlib.compress(FILLER), 0),
    "comment": (b"zTXt", b"Comment\0\0" + zlib.compress(FILLER), 0),
    "international comment": (b"iTXt", b"Comment\0\1\0en\0\0" + zlib.compress(FILLER), 0),
    "xmp": (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP, -1),
    "compressed xmp": (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP), -1),
    "exif as hex": (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(EXIF_AS_TEXT), -1),
    "exif as text": (b"tEXt", b"exif\0" + EXIF, -1),
}


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("name", LARGE_CHUNKS)
def test_a_png_may_have_large_metadata(name, at_end):
    kind, body, turns = LARGE_CHUNKS[name]
    pixels = picture(0, 8, 12)
    content = with_png_chunk(encode(pixels), kind, body, at_end)
    assert encoded.verify(content).shape == pixels.shape
    np.testing.assert_array_equal(stored_pixels(content), np.rot90(pixels, turns))


@pytest.mark.parametrize(
    ("image_format", "saving"),
    [
        *((name, {}) for name in ("jpeg", "png", "bmp", "webp", "ppm", "avif", "tiff")),
        ("tiff", {"compression": "tiff_lzw"}),
        ("gif", {"disposal": 2}),
    ],
)
def test_pillows_limit_is_neither_applied_nor_changed(monkeypatch, image_format, saving):
    content = encode(picture(0, 64, 64), image_format, **saving)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)  # Stands in for a very large photo.
    with encoded.opened(content):
        assert Image.MAX_IMAGE_PIXELS == 100
    assert stored_pixels(content, max_size=16).shape == (16, 16, 3)
