"""`--html` and `--write-schema` replace only pixelgate's own, unedited file of the same kind."""

import os
import re
import shutil

import pytest

from pixelgate import __version__
from pixelgate.schemas import ImageSchema
from tests.support import FIXTURES, snapshot

DATASET, OTHER = FIXTURES / "dataset-v1-png", FIXTURES / "dataset-v1-float16"


def as_release_1_wrote(page):
    page = page.replace(f"pixelgate {__version__}", "pixelgate 0.1.0")
    return re.sub('<meta name="pixelgate-page".*\n|\n<!-- pixelgate checksum.*\n', "", page)


@pytest.mark.parametrize("flag", ["--html", "--write-schema"])
def test_our_own_file_or_an_empty_one_is_replaced(tmp_path, cli, flag):
    (tmp_path / "used").touch()
    for dataset, name in ((OTHER, "used"), (DATASET, "used"), (DATASET, "fresh")):
        assert cli("inspect", dataset, flag, tmp_path / name).code == 0
    assert (tmp_path / "used").read_bytes() == (tmp_path / "fresh").read_bytes()


def test_files_of_release_1_are_replaced(tmp_path, cli):
    page, schema = tmp_path / "page", tmp_path / "schema"
    cli("inspect", DATASET, "--html", page, "--write-schema", schema)
    written = snapshot(tmp_path)
    page.write_text(as_release_1_wrote(page.read_text()))
    ImageSchema.load(schema).save(schema)
    assert not snapshot(tmp_path).items() & written.items()
    assert cli("inspect", DATASET, "--html", page, "--write-schema", schema).code == 0
    assert snapshot(tmp_path) == written


EDITS = {
    "notes": lambda _: "pixelgate is what we use",
    "changed": lambda text: text.replace("uint8", "int8"),
    "added to": lambda text: text + "# Checked by Kim.\n",
    "checksum removed": lambda text: re.sub(".*checksum.*\n", "", text).replace("uint8", "int8"),
    "added to in release 1": lambda text: as_release_1_wrote(text) + "<p>Checked by Kim.</p>",
    "another page": lambda text: (
        as_release_1_wrote(text)
        .replace("What these records hold", "Model report")
        .replace("uint8", "int8")
    ),
}


@pytest.mark.parametrize("flag", ["--html", "--write-schema"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_is_kept(tmp_path, cli, flag, edit):
    path = tmp_path / "file"
    cli("inspect", DATASET, flag, path)
    path.write_text(edited := EDITS[edit](path.read_text()))
    ran = cli("inspect", DATASET, flag, path)
    assert (ran.code, path.read_text()) == (2, edited)
    assert str(path) in ran.err


@pytest.mark.parametrize("flags", [("--html", "--write-schema"), ("--write-schema", "--html")])
def test_a_file_of_the_other_kind_is_kept(tmp_path, cli, flags):
    cli("inspect", DATASET, flags[0], tmp_path / "file")
    before = snapshot(tmp_path)
    assert cli("inspect", DATASET, flags[1], tmp_path / "file").code == 2
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("flag", ["--html", "--write-schema"])
def test_no_part_of_a_dataset_is_replaced(tmp_path, cli, flag):
    dataset = shutil.copytree(DATASET, tmp_path / "dataset")
    # As `convert --schema` leaves it: with a checksum that matches.
    cli("inspect", DATASET, "--write-schema", tmp_path / "schema")
    shutil.copy(tmp_path / "schema", dataset / "schema.pbtxt")
    (dataset / "Split-eval" / "empty.tfrecord").touch()
    before = snapshot(dataset)
    for name in before:
        assert cli("inspect", OTHER, flag, dataset / name).code == 2, name
    assert snapshot(dataset) == before


def test_only_plain_files_are_written(tmp_path, cli):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("nowhere")
    (tmp_path / "file").touch()
    for name in ("pipe", "link", ".", "file/below"):
        assert cli("inspect", DATASET, "--html", tmp_path / name).code == 2
    assert (tmp_path / "pipe").is_fifo()
    assert (tmp_path / "link").is_symlink()
