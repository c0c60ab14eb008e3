"""`pixelgate serve`, beside the bare SavedModel, `predict` and TensorFlow Serving's messages."""

import base64
import json
import os
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format
from PIL import Image

from pixelgate.training.saved.versions import publish
from tests.deployment.servers import wait_until
from tests.servers.running import running
from tests.support import FIXTURES, encode, example, mutations, picture

pytestmark = pytest.mark.models
MODEL = "/v1/models/shapes"
PREDICT = f"{MODEL}:predict"
PIXELS = picture(0, 40, 56)
FILES = [encode(PIXELS), encode(picture(1, 30, 30), "jpeg")]


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


ROWS = list(map(b64, FILES))


@pytest.fixture(scope="module")
def server(shapes_model):
    limits = "--max-request-mb=2", "--max-pixels=1000000"
    with running("serve", shapes_model, "--name=shapes", *limits) as server:
        yield server


@pytest.fixture(scope="module")
def signatures(shapes_model):
    return tf.saved_model.load(shapes_model).signatures


@pytest.mark.parametrize(
    "body",
    [
        {"instances": ROWS},
        {"instances": [{"image_bytes": each} for each in ROWS], "signature_name": ""},
        {"instances": [{"b64": base64.encodebytes(x).decode().rstrip("=\n")} for x in FILES]},
        {"inputs": ROWS},
        {"inputs": {"image_bytes": ROWS}, "signature_name": "serving_default"},
    ],
)
def test_rows_and_columns_give_the_models_own_outputs(server, signatures, body):
    expected = signatures["serving_default"](tf.constant(FILES))
    status, answer = server.ask(f"{MODEL}/versions/1:predict", body)
    assert (status, list(answer)) == (200, ["outputs" if "inputs" in body else "predictions"])
    columns = answer.get("outputs") or {
        name: [row[name] for row in answer["predictions"]] for name in answer["predictions"][0]
    }
    assert columns.keys() == expected.keys()
    np.testing.assert_allclose(columns["probabilities"], expected["probabilities"], atol=1e-6)
    assert columns["label"] == expected["label"].numpy().tolist()
    assert columns["class_name"] == [each.decode() for each in expected["class_name"].numpy()]


def test_the_other_signatures(server, signatures):
    images = (PIXELS[None] / 255).astype("f4")
    (expected,) = signatures["dense"](tf.constant(images)).values()
    _, answer = server.ask(PREDICT, {"signature_name": "dense", "instances": images.tolist()})
    np.testing.assert_allclose(answer["predictions"], expected, atol=1e-6)  # One output, unnamed.

    _, answer = server.ask(PREDICT, {"signature_name": "serve_tolerant", "inputs": ["x", ROWS[0]]})
    assert answer["outputs"]["ok"] == [False, True]
    assert np.isnan(answer["outputs"]["probabilities"][0]).all()

    record = b64(example({"image/encoded": FILES[0]}))
    _, by_record = server.ask(PREDICT, {"signature_name": "serve_examples", "instances": [record]})
    assert by_record["predictions"][0]["class_name"] == [answer["outputs"]["class_name"][1]]


def test_status_and_metadata_are_tensorflow_servings_messages(server, shapes_model):
    statuses = pytest.importorskip("tensorflow_serving.apis.get_model_status_pb2")
    descriptions = pytest.importorskip("tensorflow_serving.apis.get_model_metadata_pb2")
    from tensorflow.python.tools.saved_model_utils import get_meta_graph_def

    for path in (MODEL, f"{MODEL}/versions/1"):
        said = json_format.ParseDict(server.ask(path)[1], statuses.GetModelStatusResponse())
        (one,) = said.model_version_status
        assert (one.version, one.state, one.status.error_code) == (1, one.AVAILABLE, 0)
    _, answer = server.ask(f"{MODEL}/metadata")
    assert answer["model_spec"] == {"name": "shapes", "signature_name": "", "version": "1"}
    ours = json_format.ParseDict(
        answer["metadata"]["signature_def"], descriptions.SignatureDefMap()
    )
    stored = get_meta_graph_def(shapes_model, "serve").signature_def
    assert ours.signature_def.keys() == stored.keys()
    assert all(ours.signature_def[name] == stored[name] for name in ("serving_default", "dense"))


def test_a_bare_file_gets_the_answer_of_predict(server, shapes_model, tmp_path, cli):
    turned = Image.Exif()
    turned[0x0112] = 6
    contents = {x: encode(PIXELS, x) for x in ("jpeg", "png", "gif", "bmp", "tiff", "webp", "avif")}
    contents["turned"] = encode(PIXELS, "jpeg", exif=turned)
    contents["deep"] = encode(Image.fromarray(PIXELS[..., 0].astype("u2") * 257), "tiff")
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    paths = [tmp_path / name for name in contents]
    expected = cli("predict", shapes_model, *paths, "--top=2", "--json").json["predictions"]
    as_curl = {"Content_Type": "application/x-www-form-urlencoded"}
    for content, prediction in zip(contents.values(), expected, strict=True):
        assert server.ask("/predict?top=2", content, **as_curl) == (
            200,
            prediction | {"path": None},
        )

    head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="cat.jpg"\r\n\r\n'
    form = head + contents["jpeg"] + b"\r\n--x--\r\n"
    _, answer = server.ask("/predict?top=2", form, Content_Type="multipart/form-data; boundary=x")
    assert answer == expected[0] | {"path": "cat.jpg"}


HUGE = encode(np.zeros((1001, 1000, 1), np.uint8))


@pytest.mark.parametrize(
    ("path", "body", "status", "reason"),
    [
        ("/predict", b"", 400, "is empty"),
        ("/predict", b"<html>", 400, "HTML"),
        ("/predict", FILES[1][:-200], 400, "damaged"),
        ("/predict", HUGE, 413, "--max-pixels"),
        ("/predict", bytes(30 << 20), 413, "--max-request-mb"),
        ("/predict", iter([bytes(1 << 20)] * 30), 413, "--max-request-mb"),  # Of no stated length.
        ("/predict?top=0", FILES[0], 400, "1 or more"),
        ("/predict?best=1", FILES[0], 400, "top and min_score"),
        (PREDICT, FILES[0], 400, "/predict"),
        (PREDICT, b"[" * 100_000, 400, "JSON"),
        (PREDICT, {}, 400, "'instances'"),
        (PREDICT, {"instances": ROWS, "inputs": ROWS}, 400, "one of"),
        (PREDICT, {"instances": []}, 400, "a value for each image"),
        (PREDICT, {"instances": [1]}, 400, "b64"),
        (PREDICT, {"instances": [ROWS[0], {"image_bytes": ROWS[0]}]}, 400, "Each of"),
        (PREDICT, {"inputs": {"image": ROWS}}, 400, "image_bytes"),
        (PREDICT, {"instances": [{"b64": "é!"}]}, 400, "base64"),
        (PREDICT, {"instances": [b64(b"no image")]}, 400, "send a JPEG or PNG"),
        (PREDICT, {"instances": ROWS, "signature_name": "other"}, 400, "serve_tolerant"),
        (PREDICT, {"instances": [[[[0, 0]]]], "signature_name": "dense"}, 400, "shape"),
        (PREDICT, {"instances": [[[[0, 0, 0]]]], "signature_name": "center_crop"}, 400, "small"),
        (PREDICT, {"instances": [b64(HUGE)]}, 413, "--max-pixels"),
        (PREDICT, {"instances": [b64(example({"image/encoded": HUGE}))]}, 413, "--max-pixels"),
        (PREDICT, {"instances": ["x"] * 1025}, 413, "1,024 images"),
        ("/v1/models/other:predict", {"instances": ROWS}, 404, "version 1 of shapes"),
        (f"{MODEL}/versions/2", None, 404, "version 2"),
        (f"{MODEL}:classify", {}, 400, PREDICT),
        ("/", None, 404, "/predict"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_gets_a_reason(server, path, body, status, reason):
    found, answer = server.ask(path, body)
    assert (found, reason in answer["error"]) == (status, True), answer


@pytest.mark.parametrize("expects", [b"", b"Expect: 100-continue\r\n"])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(server, expects):
    with socket.create_connection(("127.0.0.1", server.port), 60) as client:
        head = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999999\r\n"
        client.sendall(head + expects + b"\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_damaged_requests_fail_no_other_client(server):
    sound, (_, expected) = (
        json.dumps({"instances": ROWS}).encode(),
        server.ask("/predict", FILES[0]),
    )
    damaged = [("/predict", each) for file in FILES for each in mutations(file, 40)]
    damaged += [(PREDICT, each) for each in mutations(sound, 80)]
    requests = [one for each in damaged for one in (each, ("/predict", FILES[0]))]
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda each: server.ask(*each), requests))
    assert answers[1::2] == [(200, expected)] * len(damaged)
    assert {status for status, _ in answers[::2]} <= {200, 400, 413}


def test_pushes_rollbacks_a_broken_model_and_too_many_clients(shapes_model, tmp_path, cli):
    serving, old = tmp_path / "serving", FIXTURES / "model-v1"
    (tmp_path / "pixelgate.log").touch()
    publish(str(old), str(serving), "1")
    answers, has_ended = [], threading.Event()

    def call_without_pause():
        while not has_ended.is_set():
            answers.append(server.ask("/predict", FILES[0]))

    def states():
        found = server.ask("/v1/models/pixelgate")[1]["model_version_status"]
        return [(int(each["version"]), each["state"]) for each in found]

    with running("serve", tmp_path, "--max-queue=3") as server, ThreadPoolExecutor(32) as clients:
        first = server.ask("/predict", FILES[0])
        calls = [clients.submit(call_without_pause) for _ in range(2)]
        try:
            publish(shapes_model, str(serving), "2")
            wait_until(lambda: states() == [(2, "AVAILABLE")])
            second = server.ask("/predict", FILES[0])

            broken = shutil.copytree(shapes_model, tmp_path / "broken")
            os.truncate(next(broken.glob("variables/*.data-*")), 100)
            broken.rename(serving / "3")
            wait_until(lambda: states() == [(3, "END"), (2, "AVAILABLE")])
            assert server.ask("/predict", FILES[0]) == second != first

            assert cli("rollback", tmp_path, "1").code == 0
            wait_until(lambda: len(states()) == 1)
            assert server.ask("/predict", FILES[0]) == first
        finally:
            has_ended.set()
        assert not any(each.exception() for each in calls)
        assert first[0] == second[0] == 200 and all(each in (first, second) for each in answers)

        slow = {"instances": [ROWS[0]] * 200}
        crowd = clients.map(
            lambda _: server.ask("/v1/models/pixelgate:predict", slow)[0], range(32)
        )
        assert set(crowd) == {200, 503}
        assert server.ask("/predict", FILES[0]) == first
    assert server.process.returncode == 0


def test_what_keeps_it_from_starting(server, shapes_model, tmp_path, cli):
    ran = cli("serve", shapes_model, f"--port={server.port}")
    assert (ran.code, "already in use" in ran.err) == (2, True)
    ran = cli("serve", tmp_path, "--port=0")
    assert (ran.code, "is not a model" in ran.err) == (1, True)
