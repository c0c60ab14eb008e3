"""The forked processes that take on a part of a local job."""

import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pixelgate import DataError
from pixelgate.core import beam, helpers
from pixelgate.core.beam import Workers
from pixelgate.schemas import ImageSchema
from pixelgate.sources import convert
from tests.support import encode, make_cifar, make_folder, picture, snapshot

pytestmark = pytest.mark.skipif(not helpers.can_fork(), reason="needs Linux")


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    """Whatever the machine has, and whatever other tests have done to this process."""
    monkeypatch.setattr(beam, "CORES", 3)
    monkeypatch.setattr(beam, "has_reached_a_store", lambda: False)


def by_whom(parent, folder, fate, task):
    """The parent holds its first task until a helper has met its fate."""
    if os.getpid() != parent:
        (folder / "helped").touch()
        fate()
    while not (folder / "helped").exists():
        time.sleep(0.01)
    return task, os.getpid() == parent


def nothing():
    pass


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def crash():
    raise RuntimeError


def refuse():
    raise DataError("The data is bad.")


def mapped(tmp_path, fate, uses_beam=False):
    function = functools.partial(by_whom, os.getpid(), tmp_path, fate)
    workers = Workers(str(tmp_path / "scratch"), uses_beam=uses_beam)
    return dict(workers.map("Test", function, range(8)))


def test_helpers_share_the_tasks_with_beam(tmp_path):
    by_parent = mapped(tmp_path, nothing, uses_beam=True)
    assert list(by_parent) == list(range(8))
    assert not all(by_parent.values())


@pytest.mark.parametrize("fate", [die, crash])
def test_the_parent_does_what_a_helper_could_not(tmp_path, fate):
    assert mapped(tmp_path, fate) == dict.fromkeys(range(8), True)


def test_bad_data_that_a_helper_finds_is_reported(tmp_path):
    with pytest.raises(DataError, match="The data is bad"):
        mapped(tmp_path, refuse)


def test_no_helper_outlives_a_killed_parent():
    script = """
import os, signal, time
from pixelgate.core import helpers
with helpers.working(2, lambda: time.sleep(600)):
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The pipe ends only when every process that holds it has.
    ran = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, timeout=60)
    assert ran.returncode == -signal.SIGKILL


def test_helpers_change_no_byte_and_no_finding(tmp_path, monkeypatch, cli):
    content = encode(picture(0, 4, 4))
    names = {f"{'ab'[n % 2]}/{n}.png": content + b"%d" % n for n in range(1000)}
    make_folder(tmp_path / "folder", {**names, "a/cut.png": content[:40]})
    make_cifar(tmp_path / "cifar", batches=4)
    outcomes = []
    for cores in (3, 1):
        monkeypatch.setattr(beam, "CORES", cores)
        out = Path(tmp_path, str(cores))
        for source in ("folder", "cifar"):
            convert(tmp_path / source, out / source)
        wrong = tmp_path / "wrong.pbtxt"
        wrong.write_text(ImageSchema.load(out / "cifar").to_text().replace("uint8", "int16"))
        said = cli("check", tmp_path / "3/cifar", "--schema", wrong, "--json").json
        outcomes.append((snapshot(out), said))
    assert outcomes[0] == outcomes[1]
    assert (said["records"], said["findings"][0]["count"]) == (60, 60)
