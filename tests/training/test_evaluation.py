import dataclasses
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pixelgate import DataError
from pixelgate.schemas import ImageSchema
from pixelgate.sources import convert
from pixelgate.training import evaluate
from pixelgate.training.evaluation.blessing import judge, parse_requirements, with_min_top1
from pixelgate.training.inputs.eval_input import whole_images
from pixelgate.training.inputs.record_files import RecordFiles
from pixelgate.training.metrics.intervals import wilson_interval
from pixelgate.training.networks.convnet import build_convnet
from pixelgate.training.saved.model_card import WEIGHTS_FILE, ModelCard
from pixelgate.training.serving.saved_model import SavedModel
from tests.support import FIXTURES, by_name, encode, make_folder, picture, read_dataset


@pytest.fixture(scope="module")
def evaluation(shapes_model, shapes_dataset):
    return evaluate(shapes_model, shapes_dataset)


@pytest.fixture(scope="module")
def loaded(shapes_model):
    return tf.saved_model.load(shapes_model)


def serve(loaded, contents):
    return loaded.signatures["serving_default"](image_bytes=tf.constant(contents))[
        "probabilities"
    ].numpy()


def test_the_three_modes_equal_a_plain_keras_reference(
    shapes_model, shapes_dataset, evaluation, loaded
):
    card, network = evaluation.card, build_convnet("small", 4, 3)
    network.load_weights(f"{shapes_model}/{WEIGHTS_FILE}")
    records, hits = read_dataset(shapes_dataset, "eval"), dict.fromkeys(evaluation.scores, 0)
    for record in records:
        size = np.rint(
            np.array(record["pixels"].shape[:2]) * 27 / min(record["pixels"].shape[:2])
        ).astype(int)
        image = tf.image.resize(record["pixels"], size, antialias=True).numpy() / 255
        bottom, right = size - 24
        crops = [
            image[y : y + 24, x : x + 24]
            for y, x in [
                (bottom // 2, right // 2),
                (0, 0),
                (0, right),
                (bottom, 0),
                (bottom, right),
            ]
        ]
        views = {
            "center_crop": crops[:1],
            "ten_crop": crops + [each[:, ::-1] for each in crops],
            "dense": [image, image[:, ::-1]],
        }
        for mode, batch in views.items():
            expected = (
                tf.nn.softmax(network((np.array(batch) - card.mean) / card.deviation))
                .numpy()
                .mean(axis=0)
            )
            np.testing.assert_allclose(getattr(loaded, mode)(image[None])[0], expected, atol=1e-4)
            hits[mode] += expected.argmax() == record["image/class/label"]
    assert {mode: score["top1"] for mode, score in evaluation.metrics.items()} == {
        mode: count / len(records) for mode, count in hits.items()
    }
    assert evaluation.eval_examples == len(records)
    assert evaluation.served.top1 > 0.6


def test_the_served_model_gives_what_dense_evaluation_did(shapes_model, loaded, tmp_path):
    contents = {
        "ring/a.jpg": encode(picture(0, 50, 90), "jpeg"),
        "ring/b.png": encode(picture(1, 70, 31)),
        "ring/grey.jpg": encode(picture(2, 40, 40, 1), "jpeg"),
        "star/grey.png": encode(picture(3, 33, 44, 1)),
        "star/dot.png": encode(picture(4, 1, 2)),
        "star/panorama.png": encode(np.tile(picture(5, 2, 100), (1, 400, 1))),
    }
    convert(make_folder(tmp_path / "in" / "val", contents).parent, tmp_path / "data")
    served = dict(zip(contents.values(), serve(loaded, list(contents.values())), strict=True))
    card, schema = ModelCard.load(shapes_model), ImageSchema.load(tmp_path / "data")
    for images, _, records in whole_images(
        RecordFiles(tmp_path / "data", schema),
        4,
        SavedModel(shapes_model).viewer.endpoint_scale,
        10**5,
    ):
        assert images.shape[1] * images.shape[2] <= card.max_pixels
        for scores, record in zip(loaded.dense(images), records.numpy(), strict=True):
            content = (
                tf.train.Example.FromString(record)
                .features.feature["image/encoded"]
                .bytes_list.value[0]
            )
            np.testing.assert_allclose(scores, served.pop(content), atol=1e-5)
    assert not served


def test_the_score_depends_on_neither_batch_size_nor_ids_nor_order(
    shapes, shapes_model, shapes_dataset, evaluation, tmp_path
):
    schema = ImageSchema.load(shapes_dataset)
    dataclasses.replace(schema, classes=("unused", *schema.classes[::-1])).save(
        tmp_path / "reversed"
    )
    convert(shapes, tmp_path / "data", schema=tmp_path / "reversed")
    (shard,) = (tmp_path / "data" / "Split-eval").iterdir()
    records = list(tf.data.TFRecordDataset(str(shard)).as_numpy_iterator())
    with tf.io.TFRecordWriter(str(shard)) as writer:
        for record in reversed(records):
            writer.write(record)
    other = evaluate(shapes_model, tmp_path / "data", batch_size=1)
    for mode, score in evaluation.scores.items():
        assert other.scores[mode].confusion == score.confusion
    assert [each.name for each in other.mistakes] == [each.name for each in evaluation.mistakes]


def test_an_unknown_class_is_refused(shapes_model, tmp_path):
    convert(make_folder(tmp_path / "in", ["val/ring/0.jpg", "val/moon/0.jpg"]), tmp_path / "data")
    with pytest.raises(DataError, match=r"does not know \('moon'"):
        evaluate(shapes_model, tmp_path / "data")


def test_blessing(evaluation):
    def verdict(*texts, min_top1=0):
        return judge(evaluation, parse_requirements(with_min_top1(texts, min_top1)), None)

    top1, recall = (evaluation.metrics["dense"][name] for name in ("top1", "min_recall"))
    assert verdict()[0] and verdict(f"min_recall>={recall}", f" TOP1 <= {top1}", min_top1=top1)[0]
    assert verdict("top5>=0", min_top1=top1 + 0.001) == (
        False,
        f"dense top-1 {top1:.4f} is below the threshold of {top1 + 0.001:g}",
    )
    assert verdict("f1<=0.1")[1].endswith("is above the limit of 0.1")


def test_intervals_equal_scipys():
    stats = pytest.importorskip("scipy.stats")
    for hits, count in [(0, 5), (81, 263), (9000, 10_000), (7, 7)]:
        assert wilson_interval(hits, count) == pytest.approx(
            stats.binomtest(hits, count).proportion_ci(method="wilson"), abs=1e-6
        )


def test_predict_reads_what_convert_does(shapes, shapes_model, loaded, tmp_path, cli):
    upright = Image.open(shapes / "triangle" / "000.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    contents = {
        "plain.png": encode(upright),
        "deep/as.tiff": encode(upright, "tiff"),
        "notes.txt": "text",
        "thumbnail_only.nef": encode(upright, "tiff"),
        "cut.jpg": b"\xff\xd8\xff\xe0",
        "sideways.webp": encode(upright.rotate(90, expand=True), "webp", lossless=True, exif=exif),
    }
    ran = cli("predict", shapes_model, make_folder(tmp_path, contents), "--json")
    (expected,) = serve(loaded, [contents["plain.png"]])
    assert [(each["label"], each["score"]) for each in ran.json["predictions"]] == [
        (expected.argmax(), pytest.approx(expected.max()))
    ] * 3
    assert (ran.code, [each["path"] for each in ran.json["rejected"]]) == (
        1,
        [str(tmp_path / "cut.jpg")],
    )


def test_the_signature_as_saved_model_cli_shows_it(shapes_model):
    tool = os.path.join(os.path.dirname(sys.executable), "saved_model_cli")
    command = [
        tool,
        "show",
        "--dir",
        shapes_model,
        "--tag_set",
        "serve",
        "--signature_def",
        "serving_default",
    ]
    shown = " ".join(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    )
    for name, dtype, shape in [
        ("image_bytes", "STRING", "-1"),
        ("probabilities", "FLOAT", "-1, 4"),
        ("label", "INT64", "-1"),
        ("class_name", "STRING", "-1"),
    ]:
        assert f"['{name}'] tensor_info: dtype: DT_{dtype} shape: ({shape})" in shown


def test_a_model_of_format_version_1_always_opens(tmp_path, cli):
    """Never regenerate the fixture: it stands for what users have stored."""
    model, dataset = (
        shutil.copytree(FIXTURES / "model-v1", tmp_path / "model"),
        FIXTURES / "dataset-v1-png",
    )
    assert cli("evaluate", model, dataset, "--json").json["metrics"]["dense"]["top1"] == 1
    (tmp_path / "light.png").write_bytes(by_name(dataset)["val/light/0.png"]["image/encoded"])
    assert (
        cli("predict", model, tmp_path / "light.png", "--json").json["predictions"][0]["class_name"]
        == "light"
    )
    card = model / "assets.extra" / "pixelgate.json"
    card.write_text(json.dumps({**json.loads(card.read_text()), "pixelgate_format_version": 2}))
    assert "upgrade pixelgate" in cli("evaluate", model, dataset).err
