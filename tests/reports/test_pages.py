"""The pages, as headless Chromium renders them."""

import base64
import collections
import contextlib
import csv
import dataclasses
import html
import io
import re
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageCms, ImageColor
from scipy.spatial.distance import pdist

from pixelgate.reports.curves import learning_curves
from pixelgate.reports.inspection_page import inspection_page
from pixelgate.reports.model_page import model_page
from pixelgate.reports.palette import palette
from pixelgate.reports.text import metrics
from pixelgate.schemas import ImageSchema
from pixelgate.schemas.fields import BoxesField, LabelListField, MaskField, TextField, ValueField
from pixelgate.schemas.inference.infer import inspect_records
from pixelgate.schemas.writer import PayloadType, describe_written, encode_record, entries_of
from pixelgate.training import eval_input_fn, evaluate
from pixelgate.training.metrics.classes import ClassTally
from pixelgate.training.saved.model_card import ModelCard
from tests.browsers import browsing
from tests.support import FIXTURES, encode, make_folder, picture, write_records
from tests.training.drawn_shapes import write_shapes

pytestmark = pytest.mark.pages
HOSTILE = '<img src=x onerror="alert(1)">&amp;'
LINES = "(r => (r.selectNodeContents(x), r.getClientRects().length))(document.createRange())"


@contextlib.contextmanager
def opened(folder):
    """Every page must also be whole, fit a phone, and have a dark form."""
    with browsing(folder) as tab:
        tab.open((folder / "page.html").as_uri())
        assert all(tab.each("img", "x.naturalWidth && x.src.startsWith('data:')"))
        assert not tab.each("script[src], link, iframe")
        for width, scheme in [(390, "dark"), (1200, "light")]:
            tab.emulate(width, 900, scheme)
            assert tab.value("document.documentElement.scrollWidth <= innerWidth")
            assert set(tab.each("#modes td:not(:empty), #test td:not(:empty)", LINES)) <= {1}
            shown = Image.open(io.BytesIO(tab.screenshot())).convert("L")
            assert (shown.getpixel((1, 1)) < 50) == (scheme == "dark")
        yield tab


def rendered(folder, *selectors):
    with opened(folder) as tab:
        sizes = tab.each("#confusion text", "(x => Math.max(x.height, x.width))(x.getBBox())")
        return {
            "text": tab.value("document.body.innerText"),
            "counts": [len(tab.each(selector)) for selector in selectors],
            "labelHeight": min(sizes, default=None),
        }


def test_the_inspection_page(tmp_path, cli):
    records = [
        {
            HOSTILE: picture(n).tobytes(),
            "label": n % 2 - (n == 0),
            "label_name": HOSTILE * (n % 2) + "x",
        }
        for n in range(9)
    ]
    cli("inspect", write_records(tmp_path / "records", records), "--html", tmp_path / "page.html")
    page = rendered(tmp_path, ".sample img", ".readings img", ".bar", ".note")
    thumbnails, readings, bars, findings = page["counts"]
    assert (thumbnails, bars, findings) == (9, 3, 1)
    assert readings > 1
    assert f"Image: {HOSTILE}" in page["text"]


def page_of(folder, field, values):
    """Writes the page of one picture for each value of a target, with hostile text throughout."""
    kind, note = PayloadType("png", "uint8", (20, 40, 3), None), TextField(f"image/meta/{HOSTILE}")
    content, name = encode(picture(0, 20, 40)), f"file {HOSTILE}\udcff"
    records = [
        encode_record(content, kind, name, entries_of(field.encode(value) | note.encode("kept")), 2)
        for value in values
    ]
    found = inspect_records(write_records(folder / "records", records))
    schema = describe_written([kind], [field, note])
    image = dataclasses.replace(found.images[0], readings=[schema])
    page = inspection_page(dataclasses.replace(found, images=[image]))
    (folder / "page.html").write_text(page)
    return page


def test_masks_lie_over_their_pictures_in_the_legends_colours(tmp_path):
    ids = np.tile(np.repeat([0, 2, 255, 0], 10), (20, 1))
    page = page_of(tmp_path, MaskField(classes=("sky", "unseen", HOSTILE)), [ids, ids[:5]])
    legend = re.findall(r'background: (#\w+)"></i>(.*?)</span>', page)
    assert [html.unescape(name) for _, name in legend] == ["sky", HOSTILE]
    (drawn,) = re.findall(r'class="mask" src="data:image/png;base64,(.*?)"', page)
    tint = np.asarray(Image.open(io.BytesIO(base64.b64decode(drawn))).convert("RGBA"))
    for label, (colour, _) in zip((0, 2), legend, strict=True):
        assert (tint[ids == label] == ImageColor.getcolor(colour, "RGBA")).all()
    assert not tint[ids == 255][:, 3].any()
    assert "Target not shown: mask-size-mismatch" in page
    with opened(tmp_path) as tab:
        for across, name in [(0.1, "sky"), (0.4, HOSTILE), (0.6, "ignored")]:
            tab.point(".mask", across)
            assert tab.each("#pointed") == [name]


def test_the_colours_of_classes_are_far_apart():
    """By CIE76, of Pillow's own conversion. About 2 is just noticeable."""
    profiles = map(ImageCms.createProfile, ("sRGB", "LAB"))
    to_lab = ImageCms.buildTransform(*profiles, "RGB", "LAB")
    stored = np.asarray(ImageCms.applyTransform(Image.fromarray(palette()[None]), to_lab))[0]
    lab = np.c_[stored[:, 0] / 2.55, stored[:, 1:].view(np.int8)]
    assert min(pdist(lab[:12])) > 35 and min(pdist(lab[:32])) > 20 and min(pdist(lab)) > 5


def test_boxes_are_drawn_with_their_names(tmp_path):
    boxes = {"boxes": [[0.25, 0.1, 0.75, 0.4]], "labels": [1], "difficult": [True]}
    values = [boxes, {"boxes": [], "labels": []}]
    source = page_of(tmp_path, BoxesField(classes=("a", HOSTILE)), values)
    assert "top: 25.0%; left: 10.0%; height: 50.0%; width: 30.0%" in source
    with opened(tmp_path) as tab:
        assert tab.each(".box") == [""], "No text covers the picture."
        tab.point(".box")
        assert tab.each("#pointed") == [f"{HOSTILE}, difficult"]
        for text in (
            f"file {HOSTILE}",
            f"{HOSTILE}: kept",
            "no box",
            "Images that have each class",
        ):
            assert text in tab.value("document.body.innerText")
        tab.click(".sample .box")
        assert tab.until("document.querySelector('dialog[open] .box')?.offsetWidth") > 300
        tab.press("ArrowRight")
        tab.until("!document.querySelector('dialog[open] .box')")


@pytest.mark.parametrize(
    ("field", "values", "captions"),
    [
        (LabelListField(classes=("a", "b", "<c>")), [[1, 0, 1], [0] * 3], ["a, <c>", "no label"]),
        (ValueField(), [0.1, -3], ["0.1", "-3.0"]),
    ],
)
def test_label_lists_and_numbers_are_captions(tmp_path, field, values, captions):
    page = page_of(tmp_path, field, values)
    assert all(f"<b>{html.escape(caption)}</b>" in page for caption in captions)


def test_the_model_page(shapes_model, shapes_dataset, tmp_path, cli):
    result = cli(
        "evaluate", shapes_model, shapes_dataset, "--html", tmp_path / "page.html", "--json"
    ).json
    page = rendered(
        tmp_path, "#modes tr", "#crops img", "polyline", "#heat img", "#mistakes img", "#classes tr"
    )
    wrong = round((1 - result["metrics"]["dense"]["top1"]) * result["eval_examples"])
    assert page["counts"] == [5, 16, 4, 8, wrong, 5]
    assert f"{result['metrics']['dense']['top1']:.1%} top-1" in page["text"]
    assert len(re.findall(r"labelled \w+\npredicted \w+ [\d.]+%", page["text"])) == wrong > 0
    assert "top-5" not in page["text"]
    assert result["metrics"]["dense"]["top5"] == 1


def test_the_mistakes_of_one_confusion(shapes_model, shapes, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("pixelgate.training.tasks.galleries._MOST_MISTAKES", 20)
    source = shutil.copytree(shapes, tmp_path / "in")
    for path in list((source / "ring").iterdir())[:32]:
        path.rename(source / "star" / f"ring {path.name}")
    flags = ["--html", tmp_path / "page.html", "--csv", tmp_path / "rows.csv"]
    cli("evaluate", shapes_model, source, *flags)
    rows = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    wrong = {x["path"] for x in rows if (x["labelled"], x["predicted"]) == ("star", "ring")}
    with opened(tmp_path) as tab:
        tab.click("tr[data-shows]")
        names = tab.each("#mistakes .tile:not([hidden]) .filename")
        (chosen,) = tab.each("#mistakes option:checked")
        assert chosen == f"labelled star, predicted ring ({len(names)} of {len(wrong)})"
        assert set() < set(names) < wrong
        assert "pixelgate view" in tab.value("document.body.innerText")
        tab.click("#mistakes .tile:not([hidden]) img")
        tab.until("document.querySelector('dialog img')?.complete")
        (size,) = tab.each("dialog img", "[x.naturalWidth, Math.max(x.width, x.height)]")
        assert size[0] == Image.open(source / names[0]).width and size[1] > 500


def test_a_new_class_has_its_row_and_the_shares_add_up(tmp_path, cli):
    source = make_folder(tmp_path / "in", [f"{'ab'[n % 2]}/{n}.png" for n in range(30)])
    cli("convert", source, tmp_path / "old")
    make_folder(source, {f"c/{n}.png": encode(picture(100 + n, 12, 16)) for n in range(20)})
    cli("convert", source, tmp_path / "new")
    cli("diff", tmp_path / "old", tmp_path / "new", "--html", tmp_path / "page.html")
    with opened(tmp_path) as tab:
        assert tab.each("#classes td") == [
            *("c", "0.0%", "40.0%"), *("a", "50.0%", "30.0%"), *("b", "50.0%", "30.0%"),
        ]  # fmt: skip


@pytest.mark.parametrize("classes", [5, 6])
def test_top_5_is_shown_for_more_than_five_classes(classes):
    tally = ClassTally("abcdef"[:classes])
    tally.add(np.array([0, 1]), np.eye(classes)[:2])  # The model's classes count, not the records'.
    score = {"examples": 2, **tally.to_json()}
    tables = metrics("classify", {"dense": score}, "2 images", {"site": {"north": score}})
    assert tables.count("top-5") == (2 if classes > 5 else 0)


def test_eval_loss_is_the_training_loss_on_the_eval_split(shapes_dataset, tmp_path, cli):
    """Against the served probabilities. The network has no batch norm to be measured afresh."""
    flags = ["--epochs=1", "--crop-size=12", "--model-fn=tests.training.models:one_size"]
    ran = cli("train", shapes_dataset, tmp_path, *flags)
    card = ModelCard.load(str(tmp_path / "model"))
    serve = tf.saved_model.load(str(tmp_path / "model")).signatures["center_crop"]
    batches = eval_input_fn(
        f"{shapes_dataset}/Split-eval/*", ImageSchema.load(shapes_dataset), batch_size=1,
        short_side=card.recipe.short_side,
    )  # fmt: skip
    losses = [
        keras.losses.categorical_crossentropy(
            tf.one_hot(labels, 4), *serve(images=images).values(), label_smoothing=0.1
        )
        for images, labels in batches
    ]
    assert card.history[0].eval_loss == pytest.approx(np.mean(losses), rel=1e-3)
    assert f"eval_loss {card.history[0].eval_loss:.3f}" in ran.err


def test_a_model_of_release_1_has_no_curve_of_eval_loss():
    curves = learning_curves(ModelCard.load(str(FIXTURES / "model-v1")))
    assert [len(lines) for lines in curves.values()] == [1, 2]


def test_the_page_of_a_model_of_masks(tmp_path, cli):
    source = write_shapes(tmp_path / "in", "segment", [(32, 40)], count=12)
    rows = "".join(f"{n:02}.png,{'<b>x' if n % 2 else 'y'}\n" for n in range(12))
    (source / "sites.csv").write_text(f"file,site\n{rows}")
    cli("convert", source, tmp_path / "data", "--keep-column=site")
    flags = ["--epochs=1", "--model-fn=tests.training.models:by_pixel"]
    cli("train", tmp_path / "data", tmp_path / "out", *flags)
    flags = ["--split=train", "--slice-by=site", "--html", tmp_path / "page.html", "--json"]
    result = cli("evaluate", tmp_path / "out", tmp_path / "data", *flags).json
    page = rendered(tmp_path, "#mistakes .mask, #best .mask", "#classes tr", "#slices tr")
    assert page["counts"] == [2 * result["eval_examples"], 5, 3]
    for text in (f"{result['metrics']['dense']['miou']:.1%} mIoU", "constant guess", "<b>x"):
        assert text in page["text"]


def test_a_hundred_classes_with_hostile_names(shapes_model, shapes_dataset, tmp_path):
    evaluation = evaluate(shapes_model, shapes_dataset)
    classes = [f"{number} {HOSTILE}" for number in range(100)]
    pairs = np.random.default_rng(0).integers(100, size=(300, 2)).tolist()
    score = ClassTally(
        classes, collections.Counter([*map(tuple, pairs), *[(n, n) for n in range(100)] * 9])
    )
    mistake = dataclasses.replace(evaluation.heat_maps[0], name=f"file {HOSTILE}")
    card = dataclasses.replace(evaluation.card, classes=classes)
    evaluation = dataclasses.replace(
        evaluation, card=card, scores={"dense": score}, mistakes=[mistake]
    )
    (tmp_path / "page.html").write_text(
        model_page(evaluation, str(shapes_dataset), ImageSchema.load(shapes_dataset))
    )
    page = rendered(tmp_path, "#classes tr", "#confusion title")
    assert page["counts"] == [101, len(score.confusion)]
    assert page["labelHeight"] >= 8
    assert f"99 {HOSTILE}" in page["text"]
    assert f"file {HOSTILE}" in page["text"]
