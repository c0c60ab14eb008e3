"""What reaches the terminal when its streams are broken, or when names hold line breaks."""

import os
import subprocess
import sys

import pytest

from tests.support import FIXTURES, make_folder, write_records

DATASET = FIXTURES / "dataset-v1-png"
CHECK = ["check", DATASET, "--schema", DATASET]
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


def redirected(redirection, arguments, **options):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "pixelgate"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([*command, *arguments], text=True, **options)


@needs_full_device
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
@pytest.mark.parametrize("arguments", [CHECK, [*CHECK, "--json"], ["--help"]])
def test_a_broken_stdout_gets_one_message(redirection, arguments):
    ran = redirected(redirection, arguments)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "cannot be written to stdout" in ran.stderr


def test_a_reader_that_stops_early_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    ran = redirected("", CHECK, stdout=writing)
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (0, "")


@needs_full_device
@pytest.mark.parametrize("redirection", ["2>&- <&-", "2>/dev/full"])
def test_a_broken_stderr_changes_nothing_else(tmp_path, redirection):
    # Pixels that are all alike earn a warning.
    records = write_records(tmp_path / "records", [{"image": bytes(3072)}])
    inspect = ["inspect", records, "--write-schema", tmp_path / "schema"]
    working, ran = redirected("", inspect), redirected(redirection, inspect)
    assert "Warning" in working.stderr
    assert (ran.returncode, ran.stdout) == (0, working.stdout)
    ran = redirected(redirection, ["inspect", tmp_path / "absent"])
    assert (ran.returncode, ran.stdout) == (1, "")


@pytest.mark.parametrize("mark", ["\n", "\r", "\x85", "\u2028", "\u202e", "\x1b[1E"])
def test_a_name_cannot_forge_a_line(tmp_path, cli, mark):
    name = f"x{mark}FORGED"
    source, out = tmp_path / f"in {name}", tmp_path / f"out {name}"
    images = [f"train/{label}/{n}.jpg" for label in (name, name.upper()) for n in range(2)]
    make_folder(source, dict.fromkeys(images) | {f"train/{name}/{name}.jpg": b"broken"})
    make_folder(tmp_path / "records", {f"{name}.tfrecord": b"broken"})
    make_folder(tmp_path / "sets", {f"{name}/batch.zip": b"PK\3\4"})
    for command in (
        ["convert", source, out],
        ["convert", source, out, "--max-rejected=1"],
        ["convert", tmp_path / "sets", out],
        ["inspect", out, "--html", tmp_path / name],
        ["inspect", tmp_path / "records"],
        ["check", tmp_path / "records", "--schema", out],
    ):
        ran = cli(*command)
        text = ran.out + ran.err
        assert "FORGED" in text, command
        assert not any(line.strip().startswith("FORGED") for line in text.splitlines()), text
        assert mark == "\n" or mark not in text
