"""Conversion and the gate on Prism, which later Beams use as their default local runner."""

import importlib.metadata
import os
import shutil
import subprocess

import pytest

from pixelgate.sources import ConvertOptions, convert
from pixelgate.sources.read import folder as folder_reader
from pixelgate.sources.writing import shards
from pixelgate.training.saved.model_card import ModelCard
from tests.support import encode, make_folder, picture, snapshot

pytestmark = pytest.mark.installs
PRISM = "github.com/apache/beam/sdks/v2/go/cmd/prism@v{}"  # Each Beam passes flags of its own.
LENIENT = ConvertOptions(max_rejected=1)


@pytest.fixture(scope="module")
def on_prism(tmp_path_factory):
    """The end of a command. Given a program's location, Beam downloads nothing."""
    if not shutil.which("go"):
        pytest.skip("needs Go, to build Prism")
    folder = tmp_path_factory.mktemp("prism")
    module = PRISM.format(importlib.metadata.version("apache-beam"))
    subprocess.run(["go", "install", module], env={**os.environ, "GOBIN": str(folder)}, check=True)
    return ["--", "--runner=PrismRunner", f"--prism_location={folder / 'prism'}"]


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A folder that takes several tasks and shards, with one file to reject."""
    monkeypatch.setattr(shards, "_SHARD_RECORDS", 10)
    monkeypatch.setattr(folder_reader, "_FILES_IN_PART", 10)
    images = {f"{n % 3}/{n}": encode(picture(n), ["jpeg", "bmp"][n % 2]) for n in range(60)}
    return make_folder(tmp_path / "in", {**images, "0/cut.jpg": images["0/0"][:300]})


def test_shards_equal_the_default_runners(source, tmp_path, cli, on_prism):
    assert len(convert(source, tmp_path / "default", LENIENT).rejected) == 1
    ran = cli("convert", source, tmp_path / "prism", "--max-rejected=1", *on_prism)
    assert ran.code == 0, ran.err
    assert snapshot(tmp_path / "prism") == snapshot(tmp_path / "default")


def test_the_gate_finds_what_the_default_runner_does(source, tmp_path, cli, on_prism):
    convert(source, tmp_path / "data", LENIENT)
    check = ["check", tmp_path / "data", "--json"]
    passed = cli(*check, "--schema", tmp_path / "data", *on_prism)
    assert (passed.code, passed.json["records"]) == (0, 60)

    wrong = [*check, "--key=image/encoded", "--dtype=uint8", "--shape=32,32,3"]
    breached = cli(*wrong, *on_prism)
    assert (breached.code, breached.json) == (1, cli(*wrong).json)


def test_bad_data_gives_the_default_runners_error(source, tmp_path, cli, on_prism):
    command = ["convert", source, tmp_path / "out", "--json"]
    ran = cli(*command, *on_prism)
    assert (ran.code, ran.json) == (1, cli(*command).json)


def test_the_whole_pipeline_trains_the_same_model(shapes, tmp_path, cli, on_prism):
    """Prism cannot run Transform's job, which must not stop the pipeline."""
    pytest.importorskip("tfx")
    flags = ["--epochs=1", "--crop-size=12", "--model-fn=tests.training.models:any_size", "--json"]
    flags += ["--baseline=none"]
    default, prism = (
        ModelCard.load(cli("run", shapes, "--out", tmp_path / name, *flags, *more).json["live"])
        for name, more in [("default", []), ("prism", on_prism)]
    )
    assert prism.origin.data == default.origin.data
    assert prism.mean == pytest.approx(default.mean)
    assert prism.history[0].loss == pytest.approx(default.history[0].loss, rel=1e-4)
