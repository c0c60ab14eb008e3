"""A detector, from a source to the served model and its exports."""

import base64
import csv
import json
import re

import numpy as np
import pytest
import tensorflow as tf
from bs4 import BeautifulSoup
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.mask import iou

from pixelgate.schemas import open_dataset
from pixelgate.sources import ConvertOptions, convert
from pixelgate.training import TrainOptions, evaluate, train
from pixelgate.training.saved.model_card import ModelCard
from tests.servers.running import running
from tests.support import encode, make_folder
from tests.training import other_runtimes
from tests.training.coco_reference import coco_figures
from tests.training.drawn_shapes import COLOURS, write_shapes
from tests.training.tiny_presets import write_preset

pytestmark = pytest.mark.models
OUTPUTS = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    convert(write_shapes(folder / "in", "detect", [(64, 96), (83, 70)], count=100), folder / "data")
    return folder / "data"


@pytest.fixture(scope="module")
def model(dataset):
    return train(dataset, dataset.parent / "out", TrainOptions(epochs=6))


@pytest.fixture(scope="module")
def serve(model):
    saved = tf.saved_model.load(model)

    def served(images, signature="serving_default"):
        outputs = saved.signatures[signature](tf.constant(images))
        return {name: each.numpy() for name, each in outputs.items()}

    return served


@pytest.fixture(scope="module")
def example(dataset):
    """One of the eval split, with several boxes."""
    return next(x for x in open_dataset(dataset, "eval") if len(x["target"]["labels"]) > 1)


def test_the_metrics_are_pycocotools_of_what_is_served(model, dataset, serve):
    examples = list(open_dataset(dataset, "eval"))
    served = serve([encode(each["image"]) for each in examples])
    assert sorted(served) == list(OUTPUTS)
    images = [
        (
            np.c_[x["target"]["boxes"], x["target"]["labels"], 0 * x["target"]["labels"]],
            np.c_[boxes, classes - 1, scores][: int(count)],
        )
        for x, boxes, classes, scores, count in zip(
            examples, *map(served.get, OUTPUTS), strict=True
        )
    ]
    found, expected = evaluate(model, dataset).metrics["dense"], coco_figures(images)
    assert (found["map"], found["map50"]) == pytest.approx(
        (expected["map"], expected["map50"]), abs=1e-3
    )
    assert min(found["map50"], found["precision"], found["recall"]) > 0.9
    assert found["constant_guess"]["map50"] < 0.4
    assert found["score_threshold"] == ModelCard.load(model).score_threshold != 0.3
    assert serve([b"no image"], "serve_tolerant")["ok"].tolist() == [False]


def test_predict_gives_pixels_of_the_upright_image(model, example, cli, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = encode(np.rot90(example["image"]), "jpeg", quality=100, subsampling=0, exif=exif)
    images = make_folder(tmp_path, {"a.jpg": turned})
    (prediction,) = cli("predict", model, images, "--json").json["predictions"]
    found = sorted(prediction["detections"], key=lambda each: each["class_name"])
    assert [each["class_name"] for each in found] == [
        COLOURS[x] for x in example["target"]["labels"]
    ]
    expected = example["target"]["boxes"][:, [1, 0, 3, 2]] * (example["image"].shape[1::-1] * 2)
    np.testing.assert_allclose([each["box"] for each in found], expected, atol=5)
    for least, has_more in [(0, True), (1, False)]:
        (other,) = cli("predict", model, images, "--json", "--min-score", least).json["predictions"]
        assert (len(other["detections"]) > len(found)) == has_more
    assert cli("predict", model, images, "--top=2").code == 2


def test_the_server_answers_as_predict_and_the_model_do(model, serve, example, cli, tmp_path):
    (tmp_path / "a.png").write_bytes(content := encode(example["image"]))
    (expected,) = cli("predict", model, tmp_path / "a.png", "--json").json["predictions"]
    with running("serve", model) as server:
        assert server.ask("/predict", content) == (200, expected | {"path": None})
        sent = {"inputs": [{"b64": base64.b64encode(content).decode()}]}
        outputs = server.ask("/v1/models/pixelgate:predict", sent)[1]["outputs"]
    assert outputs == {name: each.tolist() for name, each in serve([content]).items()}


def test_predictions_leave_as_a_table_and_as_coco_and_come_back(model, example, cli, tmp_path):
    blank = encode(np.zeros((64, 64, 3), np.uint8))
    images = make_folder(tmp_path / "in", {"deep/a.png": encode(example["image"]), "b.png": blank})
    empty, full = cli("predict", model, images, "--json").json["predictions"]
    boxes = [each["box"] for each in full["detections"]]
    table, coco_file = tmp_path / "boxes.csv", images / "boxes.json"
    for _ in range(2):
        ran = cli("predict", model, images, "--csv", table, "--coco", coco_file, "--json")
        assert (ran.code, ran.json["count"]) == (0, 2)

    first, *rows = csv.DictReader(table.read_text().splitlines())
    assert (first["path"], first["class_name"], empty["detections"]) == (empty["path"], "", [])
    assert [[float(row[x]) for x in ("xmin", "ymin", "xmax", "ymax")] for row in rows] == boxes
    coco = COCO(coco_file)
    assert [each["file_name"] for each in coco.imgs.values()] == ["b.png", "deep/a.png"]
    sized = [[left, top, right - left, bottom - top] for left, top, right, bottom in boxes]
    np.testing.assert_allclose([each["bbox"] for each in coco.imgToAnns[2]], sized, atol=0.01)

    convert(images, tmp_path / "again", ConvertOptions(eval_fraction=0))
    targets = {x["filename"]: x["target"] for x in open_dataset(tmp_path / "again", "train")}
    again = targets["deep/a.png"]["boxes"][:, [1, 0, 3, 2]] * ([full["width"], full["height"]] * 2)
    np.testing.assert_allclose(again, boxes, atol=0.02)
    assert not len(targets["b.png"]["boxes"])


def test_the_report_and_the_table_show_each_kind_of_mistake(model, cli, tmp_path):
    """In these labels green is called blue, red has no box, and one corner has a box too many."""
    source = write_shapes(tmp_path / "in", "detect", [(64, 96)], count=4)
    extra = "<xmin>0</xmin><ymin>0</ymin><xmax>5</xmax><ymax>5</ymax>"
    extra = f"<object><name>2 blue</name><bndbox>{extra}</bndbox></object></annotation>"
    texts = {path: path.read_text() for path in source.glob("annotations/*")}
    for path, text in texts.items():
        text = re.sub("<object><name>0 red.*?</object>", "", text).replace("1 green", "2 blue")
        path.write_text(text.replace("</annotation>", extra))
    drawn = "".join(texts.values())
    expected = {"missed": 4, "false": drawn.count("0 red"), "confused": drawn.count("1 green")}

    flags = ["--html", tmp_path / "page.html", "--csv", tmp_path / "rows.csv", "--json"]
    found = cli("evaluate", model, source, *flags).json["metrics"]["dense"]
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    page = BeautifulSoup((tmp_path / "page.html").read_text(), "html.parser")
    for outcome, count in expected.items():
        assert found[outcome] == sum(int(row[f"{outcome}_boxes"]) for row in rows) == count > 0
        assert len(page.select(f'.box[data-name^="{outcome}"]')) == count
    confused = page.select('.box[data-name^="confused"]')
    assert {each["data-name"] for each in confused} == {"confused: 2 blue as 1 green"}


@pytest.mark.parametrize("name", ["keras", "tflite", "onnx"])
def test_an_exported_file_gives_the_served_boxes(model, serve, cli, tmp_path, name):
    source = write_shapes(tmp_path / "in", "detect", [(64, 96)], count=1)
    path = cli("export", model, tmp_path / "out", "--format", name, "--json").json["path"]
    with open(f"{path}.json") as file:
        said = json.load(file)
    assert said["score_threshold"] == ModelCard.load(model).score_threshold
    images = other_runtimes.prepared(
        np.asarray(Image.open(source / "images/00.png")), said["preprocessing"]
    )
    served = serve([(source / "images/00.png").read_bytes()])
    for output in OUTPUTS[:3]:
        found = np.asarray(other_runtimes.scores(path, images, said, output))
        np.testing.assert_allclose(found[0, :3], served[output][0, :3], atol=2e-3)


def test_small_objects_in_a_large_image_are_all_found(model, example, cli, tmp_path):
    """It is several tiles wide, and keeps its scale since its short side is the same.

    Boxes are taken by rank. A copy beside another may score under the threshold, tiled or not.
    """
    copies, (height, width), target = 30, example["image"].shape[:2], example["target"]
    images = make_folder(tmp_path, {"a.png": encode(np.tile(example["image"], (1, copies, 1)))})
    (prediction,) = cli("predict", model, images, "--json", "--min-score=0").json["predictions"]
    best = prediction["detections"][: copies * len(target["labels"])]
    shifts = np.arange(copies)[:, None] * [width, 0, width, 0]
    for label, box in zip(target["labels"], target["boxes"], strict=True):
        found = np.array([each["box"] for each in best if each["class_name"] == COLOURS[label]])
        drawn = box[[1, 0, 3, 2]] * ([width, height] * 2) + shifts
        sized = (np.c_[x[:, :2], x[:, 2:] - x[:, :2]] for x in (found, drawn))
        assert (iou(*sized, [False] * copies) >= 0.5).sum(0).tolist() == [1] * copies


@pytest.mark.parametrize("family", ["resnet", "dinov2"])
@pytest.mark.long
def test_boxes_on_a_backbone(dataset, tmp_path, family):
    write_preset(tmp_path / "preset", family)
    options = TrainOptions(
        pretrained=str(tmp_path / "preset"), epochs=2, flip=False, crop_size=32, short_side=32
    )
    history = ModelCard.load(train(dataset, tmp_path / "out", options)).history
    assert history[1].loss < 0.9 * history[0].loss
