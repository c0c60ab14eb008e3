"""A Keras model that was trained by `model.fit` becomes a pixelgate model."""

import base64
import io

import keras
import numpy as np
import pytest
from PIL import Image

from pixelgate import UsageError
from pixelgate.training import (
    TrainOptions,
    default_inputs,
    eval_input_fn,
    evaluate,
    export_model,
    load_model,
)
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.saved.versions import publish
from tests.deployment.servers import wait_until
from tests.servers.running import running
from tests.support import encode, picture
from tests.training import models
from tests.training.every_task import write_dataset
from tests.training.small_datasets import make_dataset

pytestmark = pytest.mark.models


def ending_in_relu(count, channels):
    model = keras.Sequential([models.linear(count, channels), keras.layers.ReLU()])
    model.layers[0].layers[-1].bias.assign([5.0])
    return model


# The model, its loss, a metric of Keras, and ours that must equal it.
CASES = {
    "classify": (
        models.any_size,
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        "sparse_categorical_accuracy",
        "top1",
    ),
    "multilabel": (models.sigmoid, "binary_crossentropy", None, None),
    "regress": (ending_in_relu, "mse", "mae", "mae"),
    "segment": (
        models.by_pixel,
        keras.losses.SparseCategoricalCrossentropy(ignore_class=255),
        "sparse_categorical_accuracy",
        "pixel_accuracy",
    ),
}


def fitted(folder, task):
    build, loss, metric, _ = CASES[task]
    data, schema = write_dataset(folder / "data", task, [(32, 32)])
    inputs = default_inputs(data, TrainOptions(flip=False))
    keras.utils.set_random_seed(0)
    model = build(len(inputs.classes) or 1, 3)
    model.compile("adam", loss, metrics=[metric] if metric else None)
    model.fit(inputs.train, steps_per_epoch=2, verbose=0)
    whole = eval_input_fn(data / "Split-eval", schema, 4, normalization=inputs.normalization)
    return model, whole, export_model(model, inputs, folder / "model")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return {task: fitted(tmp_path_factory.mktemp(task), task) for task in CASES}


@pytest.mark.parametrize("task", CASES)
def test_it_scores_and_answers_as_keras_does(exported, task, cli, tmp_path):
    (model, whole, path), name = exported[task], CASES[task][-1]
    data = path.replace("/model", "/data")
    if name:
        figures = evaluate(path, data, modes=["dense"]).served.figures()
        assert figures[name] == pytest.approx(model.evaluate(whole, verbose=0)[1], rel=1e-5)
    card, images = ModelCard.load(path), picture(0)[None] / np.float32(255)
    outputs = model((images - np.float32(card.mean)) / np.float32(card.deviation))
    expected = keras.ops.softmax(outputs) if task == "classify" else outputs
    np.testing.assert_allclose(np.ravel(load_model(path)(images)), np.ravel(expected), atol=1e-4)
    assert cli("evaluate", path, data, "--html", tmp_path / "report.html").code == 0


def test_the_server_answers_for_each_task_as_predict_does(exported, tmp_path, cli):
    (tmp_path / "a.tif").write_bytes(content := encode(picture(0, 40, 50), "tiff"))
    serving = tmp_path / "serving"
    publish(exported["classify"][2], str(serving), "0")
    with running("serve", serving) as server:
        for number, task in enumerate(CASES, 1):
            publish(exported[task][2], str(serving), str(number))
            model = f"/v1/models/pixelgate/versions/{number}"
            wait_until(lambda model=model: server.ask(model)[0] == 200)
            masks = ["--masks", tmp_path / "masks"] if task == "segment" else []
            ran = cli("predict", serving, tmp_path / "a.tif", "--json", *masks)
            (expected,), (_, answer) = ran.json["predictions"], server.ask("/predict", content)
            if masks:
                sent = [{"b64": base64.b64encode(encode(picture(0, 40, 50))).decode()}]
                (bare,) = server.ask(f"{model}:predict", {"instances": sent})[1]["predictions"]
                assert bare == answer["mask"]
                mask = Image.open(io.BytesIO(base64.b64decode(answer.pop("mask")["b64"])))
                np.testing.assert_array_equal(mask, Image.open(expected.pop("mask")))
            assert answer == expected | {"path": None}


def test_what_is_refused(tmp_path):
    inputs = default_inputs(make_dataset(tmp_path / "data"))
    images = keras.Input((None, None, 3))
    for model, cause in [
        (models.wrong_classes(2, 3), "there are 2 classes"),
        (keras.Model(images, {"a": models.linear(2, 3)(images)}), "one tensor"),
        ("model.keras", "Keras 3"),
    ]:
        with pytest.raises(UsageError, match=cause):
            export_model(model, inputs, tmp_path / "model")
    with pytest.raises(UsageError, match="data"):
        export_model(models.linear(2, 3), inputs, tmp_path / "data")
    assert (tmp_path / "data" / "schema.pbtxt").exists()
