"""`plan`, `--plan` and `--replan`."""

import pytest
import yaml

from pixelgate import training
from pixelgate.cli.arguments import _DATASET_FORMATS
from pixelgate.sources import exporting
from pixelgate.training import TrainOptions
from tests.support import FIXTURES, labels_of, make_folder, snapshot

COUNTS = {"train": {"no": 3, "01": 2}, "val": {"no": 1, "01": 2}}


@pytest.fixture
def source(tmp_path):
    names = [
        f"{split}/{name}/{n}.png"
        for split, counts in COUNTS.items()
        for name, count in counts.items()
        for n in range(count)
    ]
    return make_folder(tmp_path / "in", names)


def words(text):
    return [line.removeprefix("# |").split() for line in text.splitlines()]


def test_a_drafted_plan_gives_the_records_of_a_conversion_without_one(tmp_path, cli, source):
    plan = tmp_path / "plan.yaml"
    drafted = cli("plan", source, "--out", plan, "--epochs=2", "--min-top1=0.5")
    assert cli("plan", source, "--epochs=2", "--min-top1=0.5").out == plan.read_text()
    for text in (drafted.out, plan.read_text(), cli("convert", source, "--dry-run").out):
        assert all(row in words(text) for row in (["no", "3", "1"], ["01", "2", "2"]))
    settings = yaml.safe_load(plan.read_text())
    assert settings["source"]["classes"] == ["01", "no"]
    assert (settings["train"], settings["push"]) == ({"epochs": 2}, {"require": ["top1>=0.5"]})

    cli("convert", source, tmp_path / "bare")
    cli("convert", source, tmp_path / "planned", "--plan", plan)
    for split in ("Split-train", "Split-eval"):
        assert snapshot(tmp_path / "planned" / split) == snapshot(tmp_path / "bare" / split) != {}


def test_an_edited_plan_is_replaced_only_by_its_own_update(tmp_path, cli, source):
    plan = tmp_path / "plan.yaml"
    assert [cli("plan", source, "--out", plan).code for _ in range(2)] == [0, 0]
    plan.write_text(edited := plan.read_text() + "# Ours.\nmax_size: 8\n")
    assert (cli("plan", source, "--out", plan).code, plan.read_text()) == (2, edited)
    assert cli("plan", source, "--out", plan, "--plan", plan, "--seed=3").code == 0
    assert "storage:\n  # Ours.\n  max_size: 8\ntrain:\n  seed: 3\n" in plan.read_text()
    assert (cli("plan", source, "--out", plan).code, "# Ours." in plan.read_text()) == (2, True)


def test_a_later_conversion_says_what_it_takes_over_and_what_not(tmp_path, cli, source):
    out = tmp_path / "out"
    assert "plan.yaml" not in cli("convert", source, out, "--exclude=0.png", "--max-size=8").err
    dry = cli("convert", source, out, "--dry-run", "--json")
    again = cli("convert", source, out, "--json")
    assert dry.json["splits"] == again.json["splits"] == {"train": 3, "eval": 1}
    assert f"{out}/plan.yaml; --replan" in again.err
    assert "'max_size', which apply only with --plan" in again.err
    assert cli("convert", source, out, "--replan", "--json").json["splits"]["train"] == 5


def test_a_plan_may_be_drafted_into_the_output_folder(tmp_path, cli, source):
    cli("plan", source, "--out", tmp_path / "out/plan.yaml", "--exclude=0.png")
    assert cli("convert", source, tmp_path / "out").code == 0
    assert len(labels_of(tmp_path / "out")) == 4


def test_flags_override_a_plan_s_training(tmp_path, cli, shapes_dataset, monkeypatch):
    given = []
    model = str(FIXTURES / "model-v1")
    monkeypatch.setattr(training, "train", lambda _, __, options: given.append(options) or model)
    (tmp_path / "weights.h5").touch()
    (plan := tmp_path / "plan.yaml").write_text(
        "train: {epochs: 2, seed: 5, balance: yes, pretrained: a/b, init_weights: weights.h5}"
    )
    flags = ["--seed=0", "--no-balance", "--network=large"]
    assert cli("train", shapes_dataset, tmp_path / "out", "--plan", plan, *flags).code == 0
    assert given == [TrainOptions(epochs=2, network="large", init_weights=tmp_path / "weights.h5")]


@pytest.mark.parametrize("line", ["train: {epoch: 2}", "push: {require: top1=1}"])
def test_a_mistake_in_any_section_stops_a_command_before_its_work(tmp_path, cli, source, line):
    (plan := tmp_path / "plan.yaml").write_text(f"version: 1\n{line}")
    for command in (
        ["convert", source, tmp_path / "out"],
        ["run", source, "--out", tmp_path / "out"],
    ):
        ran = cli(*command, "--plan", plan)
        assert (ran.code, "plan.yaml, line 2" in ran.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_an_export_is_read_back_by_its_own_plan(tmp_path, cli, source):
    assert set(_DATASET_FORMATS) == exporting.DATASET_FORMATS.keys()
    cli("convert", source, tmp_path / "data")
    ran = cli("export", tmp_path / "data", tmp_path / "export", "--format=parquet", "--json")
    assert ran.json["splits"] == {"train": 5, "eval": 3}
    assert cli("convert", tmp_path / "export", tmp_path / "back").code == 0
    back, first = (sorted(labels_of(tmp_path / name).values()) for name in ("back", "data"))
    assert back == first
