"""Installs without TFX, outside the checkout, and does the main job there."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, UV

pytestmark = pytest.mark.slow


def find_python(version):
    candidates = [
        *Path.home().glob(f".pyenv/versions/{version}*/bin/python"),
        shutil.which(f"python{version}"),
    ]
    return candidates[0] or pytest.skip(f"needs Python {version}")


@pytest.mark.parametrize(("version", "origin"), [("3.11", "wheel"), ("3.12", "git")])
def test_all_but_the_pipeline_works_without_the_extra(
    shapes, shapes_dataset, shapes_model, tmp_path, cli, version, origin
):
    requirement = f"pixelgate @ git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    venv = tmp_path / "venv"
    subprocess.run([UV, "venv", "--quiet", "--python", find_python(version), venv], check=True)
    subprocess.run([UV, "pip", "install", "--quiet", "--python", venv, requirement], check=True)
    assert list(venv.glob("lib/*/site-packages/pixelgate/py.typed"))

    def there(*arguments, code=0):
        ran = subprocess.run(
            [venv / "bin" / "pixelgate", *arguments, "--json"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert ran.returncode == code, ran.stderr
        return json.loads(ran.stdout)

    there("convert", shapes, "data")
    assert there("inspect", "data", "--html", "page.html")["records"] == 160
    assert there("check", shapes_dataset, "--schema", "data")["records"] == 160
    model = there("train", "data", "out", "--epochs=1", "--crop-size=12")["model"]
    assert len(there("predict", model, shapes / "ring")["predictions"]) == 40
    assert "pixelgate[tfx]" in there("run", shapes, "--out=run", code=3)["error"]

    # That Python has a newer TensorFlow; what either side made must open on the other.
    for each_model, dataset in [(shapes_model, shapes_dataset), (model, tmp_path / "data")]:
        here = cli("evaluate", each_model, dataset, "--json").json["metrics"]["dense"]["top1"]
        assert there("evaluate", each_model, dataset)["metrics"]["dense"]["top1"] == pytest.approx(
            here, abs=0.04
        )
    shutil.rmtree(venv)
