import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate.core.errors import DataError
from pixelgate.schemas import open_dataset
from pixelgate.sources import ConvertOptions, convert
from pixelgate.sources.pictures.image_files import prepared_images
from pixelgate.sources.pictures.kinds import FileContent
from tests.rare_images import tiff
from tests.support import by_name, encode, make_folder, picture

PAGES = [picture(n, 24, 32, 1)[..., 0] for n in range(3)]
BANDS = np.dstack([picture(0), picture(1, channels=1) // 24])


def several(pages, image_format="tiff", **options):
    first, *others = map(Image.fromarray, pages)
    first.save(file := io.BytesIO(), image_format, save_all=True, append_images=others, **options)
    return file.getvalue()


def stored(source, **options):
    convert(source, source.parent / "out", ConvertOptions(**options))
    return [each["image"] for each in open_dataset(source.parent / "out", "train")]


def requested(path, channels=3, **options):
    """The image that `predict` would send, or its reason not to."""
    rejected = []
    images = prepared_images([(str(path), True)], rejected, [], ConvertOptions(**options), channels)
    sent = [content for _, content in images]
    return tf.io.decode_image(sent[0]).numpy() if sent else rejected[0]["reason"]


@pytest.mark.parametrize(
    ("image_format", "options"),
    [
        ("tiff", {}),
        ("tiff", {"compression": "tiff_lzw"}),
        ("tiff", {"big_tiff": True}),
        ("gif", {}),
        ("png", {}),
        ("webp", {"lossless": True}),
    ],
)
def test_stacks_and_animations_need_a_page(tmp_path, image_format, options):
    source = make_folder(tmp_path / "in", {"a.img": several(PAGES, image_format, **options)})
    with pytest.raises(DataError, match=r"'a.img'.* --page 1"):
        stored(source)
    for number, page in enumerate(PAGES, 1):  # Each replaces the last, and must reuse nothing.
        np.testing.assert_array_equal(stored(source, page=number)[0][..., 0], page)
        np.testing.assert_array_equal(requested(source / "a.img", page=number)[..., 0], page)
    with pytest.raises(DataError, match="too few for --page 4"):
        stored(source, page=4)


def test_one_stack_among_many_photos_is_not_dropped_unasked(tmp_path):
    contents = {f"{n}.jpg": None for n in range(100)} | {"stack.tif": several(PAGES)}
    source = make_folder(tmp_path / "in", contents)
    with pytest.raises(DataError, match=r"'stack.tif'.* --page"):
        stored(source)
    assert len(stored(source, max_rejected=1)) == 100
    assert len(stored(source, page=2)) == 101
    assert "--page" in requested(source / "stack.tif")


def test_thumbnails_phone_photos_and_a_stray_animation_are_ordinary(tmp_path):
    page = picture(0, 48, 64)
    pyramid = [np.asarray(Image.fromarray(page).reduce(factor)) for factor in (1, 2, 8)]
    # Pillow gives every page the same tags, so the second one's mark is taken off again.
    marked = several([picture(1, 6, 8), page], tiffinfo={254: 1})
    mark = b"\xfe\0\4\0\1\0\0\0"
    marked = (mark + b"\0").join(marked.rsplit(mark + b"\1", 1))
    contents = {"pyramid.tif": several(pyramid), "thumbnail first.tif": marked}
    contents |= {"phone.jpg": several([page, picture(2)], "mpo"), "clip.gif": several(PAGES, "gif")}
    assert len(stored(make_folder(tmp_path / "in", contents))) == 4
    for name in ("pyramid.tif", "thumbnail first.tif"):
        np.testing.assert_array_equal(by_name(tmp_path / "out")[name]["pixels"], page)


def test_a_smaller_page_of_another_picture_is_no_thumbnail(tmp_path):
    content = several([picture(0, 48, 64), picture(1, 24, 32)])
    with pytest.raises(DataError, match="--page"):
        stored(make_folder(tmp_path / "in", {"a.tif": content}))
    size, _ = FileContent(content).as_stored(ConvertOptions(page=2))
    assert size == (24, 32)  # What boxes and masks are fitted to.


def as_array(bands):
    np.save(file := io.BytesIO(), bands[None])
    return {"images.npy": file.getvalue()}


@pytest.mark.parametrize("bands", [BANDS, BANDS[..., 2:]], ids=["four", "two"])
@pytest.mark.parametrize(
    "store",
    [
        as_array,
        lambda x: {"a.tif": tiff(x, extra=[0])},
        lambda x: {"a.tif": tiff(x, extra=[0], order=">", planar=x.shape[2] == 4, deflate=True)},
    ],
)
def test_an_undeclared_band_is_kept_or_alpha_as_the_user_says(tmp_path, store, bands):
    source = make_folder(tmp_path / "in", store(bands))
    with pytest.raises(DataError, match=r"--storage raw, or give --alpha"):
        stored(source)
    np.testing.assert_array_equal(stored(source, storage="raw")[0], bands)
    alpha = bands[..., -1:] / 255
    on_white = bands[..., :-1] * alpha + 255 * (1 - alpha)
    for storage in ("auto", "raw"):
        np.testing.assert_allclose(stored(source, alpha=True, storage=storage)[0], on_white, atol=1)


@pytest.mark.parametrize("extra", [(), (0,)])
def test_four_deep_bands_reach_the_records_and_the_model_alike(tmp_path, extra):
    source = make_folder(tmp_path / "in", {"a.tif": tiff(BANDS.astype("u2") * 16, extra=extra)})
    with pytest.raises(DataError, match="--storage raw"):
        stored(source)
    with pytest.raises(DataError, match="--value-range 0,4095"):
        stored(source, storage="raw")
    np.testing.assert_array_equal(stored(source, storage="raw", value_range=(0, 4080))[0], BANDS)
    sent = requested(source / "a.tif", value_range=(0, 4080), channels=4)
    np.testing.assert_array_equal(sent, BANDS)
    assert "--alpha" in requested(source / "a.tif", value_range=(0, 4080))


def test_declared_or_opaque_alpha_needs_no_flag(tmp_path):
    opaque = np.dstack([BANDS[..., :3], np.full(BANDS.shape[:2], 255, "u1")])
    declared = {"a.png": encode(BANDS), "b.tif": tiff(BANDS, extra=[2])}
    np.testing.assert_array_equal(*stored(make_folder(tmp_path / "declared", declared)))
    (image,) = stored(make_folder(tmp_path / "opaque", as_array(opaque)))
    np.testing.assert_array_equal(image, BANDS[..., :3])
    np.testing.assert_array_equal(requested(tmp_path / "declared/a.png", channels=4), BANDS)


def test_bands_that_would_be_cut_off_are_refused(tmp_path):
    five = {"a.tif": tiff(np.dstack([BANDS, BANDS[..., 0]]), extra=[0, 0])}
    with pytest.raises(DataError, match="has 5 bands"):
        stored(make_folder(tmp_path / "five", five))
    planes = {"a.tif": tiff(BANDS[..., 2:], extra=[0], planar=True, deflate=True)}
    with pytest.raises(DataError, match="interleaved"):
        stored(make_folder(tmp_path / "planes", planes), storage="raw")
    mixed = {"a.tif": tiff(BANDS, extra=[0]), "b.jpg": None}
    with pytest.raises(DataError, match=r"number of channels \(3, 4\)"):
        stored(make_folder(tmp_path / "mixed", mixed), storage="raw")
