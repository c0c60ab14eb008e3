"""Files that are stored without being encoded again, against Pillow and TensorFlow."""

import io
import tarfile
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from pixelgate.schemas.formats import jpeg, png
from pixelgate.schemas.formats.encoded import DamagedImageError
from pixelgate.sources import ConvertOptions, convert
from pixelgate.sources.pictures import payloads
from pixelgate.sources.targets.mask_files import MaskArray
from tests.rare_images import with_png_chunk
from tests.support import by_name, encode, mutations, picture


def photo(orientation, height, width, channels=3, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(picture(0, height, width, channels), "jpeg", exif=exif, quality=90, **options)


def upright(content):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(
    "options",
    [{}, {"subsampling": "4:2:2"}, {"subsampling": 0, "progressive": True}, {"channels": 1}],
)
def test_a_jpeg_of_whole_blocks_is_turned_as_a_jpeg(orientation, options):
    pytest.importorskip("turbojpeg")
    content = photo(orientation, 96, 160, **options)
    payload, kind = payloads.from_file(content, ConvertOptions())
    expected = upright(content)
    assert (kind.format, kind.shape) == ("jpeg", expected.shape)
    assert len(payload) < 1.2 * len(content)
    for found in (upright(payload), tf.io.decode_jpeg(payload, dct_method="INTEGER_ACCURATE")):
        assert np.abs(np.asarray(found, int) - expected).max() <= 3  # Decoders round by position.


@pytest.mark.parametrize("orientation", range(2, 9))
def test_no_pixel_is_cut_off_for_a_turn(orientation):
    content = photo(orientation, 30, 41)
    payload, kind = payloads.from_file(content, ConvertOptions())
    is_transposed = orientation == 5  # Which moves no edge, and so suits any size.
    np.testing.assert_allclose(
        upright(payload), upright(content).astype(int), atol=3 * is_transposed
    )
    assert kind.shape == upright(content).shape


def test_a_bare_jpeg_is_judged_as_pillow_would_judge_it(monkeypatch):
    def verdicts():
        for content in mutations(encode(picture(0, 8, 8), "jpeg"), 1500):
            try:
                yield payloads.from_file(content, ConvertOptions())
            except DamagedImageError as error:
                yield str(error)

    quick = list(verdicts())
    assert sum(isinstance(each, tuple) and jpeg.is_bare(each[0]) for each in quick) > 50
    monkeypatch.setattr(jpeg, "is_bare", lambda _: False)
    assert list(verdicts()) == quick


def test_a_mask_keeps_its_stream_only_if_tensorflow_reads_it_alike():
    ids = picture(0, 9, 14, 1)[..., 0]
    with_palette = Image.fromarray(ids).convert("P")
    with_palette.putpalette(bytes(range(256))[::-1] * 3)
    grey = encode(Image.fromarray(ids))
    for content in (
        with_png_chunk(grey, b"gAMA", b"\0\1\0\0"),
        encode(with_palette, transparency=3),
    ):
        expected = np.asarray(Image.open(io.BytesIO(content)))
        np.testing.assert_array_equal(tf.io.decode_png(png.as_grey(content))[..., 0], expected)

    stream = zlib.compress(np.pad(ids, [(0, 0), (1, 0)]).tobytes())
    no_pixels = grey[:33] + grey[-12:]
    assert png.as_grey(with_png_chunk(no_pixels, b"IDAT", stream))
    for faulty in (stream[:-4], stream + b"x", stream[:-1] + b"?", zlib.compress(bytes(999))):
        assert png.as_grey(with_png_chunk(no_pixels, b"IDAT", faulty)) is None
    assert png.as_grey(encode(Image.fromarray(ids > 128))) is None


def test_thin_values_are_those_that_fill_no_patch():
    chance = np.random.default_rng(0)
    for _ in range(200):
        height, width = chance.integers(3, 12, 2)
        coarse = chance.integers(5, size=(height, width), dtype=np.uint8)
        mask = coarse.repeat(2, 0).repeat(2, 1)[:height, :width]
        patches = np.lib.stride_tricks.sliding_window_view(mask, (3, 3)).reshape(-1, 9)
        solid = set(patches[np.ptp(patches, axis=1) == 0, 0].tolist())
        values = MaskArray(mask).pixels(ConvertOptions()).values
        assert set(values) == set(mask.ravel().tolist())
        if len(values) > 2:
            assert {index for index, each in values.items() if not each.is_thin} == solid


def test_members_of_a_tar_keep_their_content_behind_a_link(tmp_path):
    """To follow a link, tarfile reads on to the end."""
    contents = {f"{name}/{n}.png": encode(picture(n, 8, 8)) for n, name in enumerate("aabb")}
    with tarfile.open(tmp_path / "in.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("a/link.png")
        link.type, link.linkname = tarfile.SYMTYPE, "1.png"
        archive.addfile(link)
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    convert(tmp_path / "in.tar.gz", tmp_path / "out")
    found = {name: each["image/encoded"] for name, each in by_name(tmp_path / "out").items()}
    assert found == {**contents, "a/link.png": contents["a/1.png"]}
