import dataclasses
import json
import os
import sys

import pytest

from pixelgate.core.environment import prepare_tensorflow

os.environ["NO_GCE_CHECK"] = "true"  # Google's clients would probe for a metadata server.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if os.environ.setdefault("HF_HUB_OFFLINE", "1") == "1":  # Nor may a cached model change a result.
    os.environ["HF_HUB_CACHE"] = os.path.join(os.path.dirname(__file__), "no-cached-models")
prepare_tensorflow()

from examples.demo_data import draw_folder  # noqa: E402
from pixelgate.cli import main  # noqa: E402
from pixelgate.sources import convert  # noqa: E402


@dataclasses.dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return [finding["code"] for finding in self.json.get("findings", [])]


@pytest.fixture(scope="session", autouse=True)
def no_arguments():
    """TFX parses the process's arguments, and would take pytest's -v for its own."""
    del sys.argv[1:]


@pytest.fixture
def cli(capfd):
    """Runs the command in this process, which spares each test the imports."""

    def run(*arguments):
        capfd.readouterr()
        code = main([str(each) for each in arguments])
        ran = Ran(code, *capfd.readouterr())
        assert "Traceback" not in ran.err, ran.err
        return ran

    return run


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A learnable folder of JPEGs and PNGs of mixed sizes."""
    folder = tmp_path_factory.mktemp("shapes")
    draw_folder(folder, per_class=40)
    return folder


@pytest.fixture(scope="session")
def shapes_dataset(shapes, tmp_path_factory):
    dataset = tmp_path_factory.mktemp("shapes_dataset")
    convert(shapes, dataset)
    return dataset


@pytest.fixture(scope="session")
def shapes_model(shapes_dataset, tmp_path_factory):
    from pixelgate.training import TrainOptions, train

    options = TrainOptions(epochs=8, crop_size=24, short_side=27)
    return train(shapes_dataset, tmp_path_factory.mktemp("shapes_model"), options)
