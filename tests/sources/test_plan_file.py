"""The text of a plan: what is written is read back, and a mistake is named."""

import dataclasses
import json
import random

import pytest
import yaml

from pixelgate import UsageError
from pixelgate.core.options import as_json_value, options_of
from pixelgate.schemas.datasets.manifest import Manifest
from pixelgate.sources import ConvertOptions
from pixelgate.sources.plan.parsing import PlanFile
from pixelgate.sources.plan.rendering import CarriedOver, Setting, render
from pixelgate.sources.rules import TableRule
from pixelgate.training.options import PushOptions, TrainOptions
from tests.support import mutations

KINDS = (ConvertOptions, TrainOptions, PushOptions)
NAMES = (
    "no", "01", "1.10", "null", "none", "~", "", " a", "a: b", "a #b", "*", "!x", "it's", '"', "\\",
    "a,b", "[", "é", "猫", "a\nversion: 2", "a\rb", "\x85", "\u2028", "\udcff", "\t", "\0", "1e3",
    "2024-01-02", "x " * 100,
)  # fmt: skip
PLAN = """\
version: 1
source:
  exclude: ['*.gif', thumbs/]  # Of ours.
  tables:
    - path: labels.csv
      header: false
      label_column: 2
  class_names: {1: cat, no: dog}
  value_range: [0, 4095]
storage:
  max_size: 64
train:
  flip: false
push:
  require: ['top1>=0.5']
"""


@pytest.fixture
def read(tmp_path):
    def values(text, kinds=KINDS):
        (path := tmp_path / "plan.yaml").write_bytes(
            text.encode() if isinstance(text, str) else text
        )
        plan = PlanFile(path)
        return {name: value for kind in kinds for name, value in plan.values(kind).items()}

    return values


def text_of(values, reason=None, classes=(), kept=None):
    sections = {x: each.declared.section for kind in KINDS for x, each in options_of(kind).items()}
    manifest = Manifest(
        source_kind="images", splits={"train": 9}, split_origins={}, classes=classes, found=9,
        class_counts={"train": dict.fromkeys(classes, 1)},
    )  # fmt: skip
    return render(
        {x: Setting(sections[x], value, reason) for x, value in values.items()}, manifest, kept
    )


def test_each_value_gets_its_option_s_type(read):
    assert read(PLAN) == {
        "exclude": ("*.gif", "thumbs/"),
        "tables": (TableRule(path="labels.csv", header=False, label_column="2"),),
        "class_names": {"1": "cat", "no": "dog"},
        "value_range": (0.0, 4095.0),
        "max_size": 64,
        "flip": False,
        "require": ("top1>=0.5",),
    }


def test_names_stay_text_in_values_and_stay_inside_comments(read):
    rule = TableRule(path="a\n.csv", label_column="none", split_column="", reason="\n".join(NAMES))
    values = {"classes": NAMES, "class_names": {x: x for x in NAMES}, "tables": (rule,)}
    text = text_of(values, " ".join(NAMES), NAMES)
    assert read(text) == values
    independent = yaml.safe_load(text)
    assert independent.keys() == {"version", "source"}
    assert independent["source"]["classes"] == list(NAMES)


def test_options_survive_json_and_a_plan(read):
    options = ConvertOptions(**read(PLAN, [ConvertOptions]), missing=(), group_column="")
    for form in (dataclasses.asdict(options), as_json_value(options)):
        assert ConvertOptions(**json.loads(json.dumps(form))) == options
    assert ConvertOptions(**read(text_of(options.stated()))) == options


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("  ", "\t").replace(": ", ":\t"),
        lambda text: text.replace(": ", ":\xa0"),
        lambda text: "---\n" + text.rstrip(),
        lambda text: text.replace("label_column", "--Label-Column").replace("false", "No"),
        lambda text: text.replace("[0, 4095]", "0,4095").replace("['top1>=0.5']", "top1>=0.5"),
        lambda text: text.replace("storage:\n  ", "").replace("version: 1\n", ""),
        lambda text: json.dumps(yaml.load(text, yaml.BaseLoader)),
    ],
)
def test_a_plan_is_read_as_people_save_and_type_it(read, saved):
    assert read(saved(PLAN)) == read(PLAN)


def test_none_means_that_there_is_none(read):
    keys = ["group_column", "annotations", "missing", "max_size", "corrections", "encoding"]
    text = (
        "".join(f"{key}: None\n" for key in keys) + "label_column: 'none'\npush: {baseline: none}"
    )
    assert read(text) == {
        "group_column": "",
        "annotations": "none",
        "missing": (),
        "label_column": "none",
        "baseline": "none",
    }


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("class_names", "clas_names", "line 8: 'clas_names' is no key .* Did you mean class_names"),
        ("header", "heder", "line 6: 'heder' is no key in `tables:`. Did you mean header"),
        ("train:", "trian:", "line 12: .* Did you mean train"),
        ("max_size: 64", "storage: jpeg", "line 11: storage must be one of auto, raw, encoded"),
        ("64", "big", "line 11: max_size must be a whole number"),
        ("64", "0", "line 11: max_size must be 1 or more"),
        ("64", "[1]", "line 11: max_size must be one value"),
        ("64", "64\n  max-size: 3", "line 12: max_size is given twice"),
        ("flip: false", "flip: perhaps", "line 13: flip must be true or false"),
        ("flip: false", "dtype: uint8", "line 13: dtype belongs under `storage:`"),
        ("[0, 4095]", "[9, 1]", "line 9: value_range must be two rising numbers"),
        ("value_range: [0, 4095]", "group_pattern: P.", "line 9: group_pattern needs a group"),
        ("value_range: [0, 4095]", "split_pattern: (a)(b)", "line 9: .* named train, eval and"),
        ("value_range: [0, 4095]", "split_values: {0: dev}", "line 9: .* train, eval, test, skip"),
        ("value_range: [0, 4095]", "classes: a, b", "line 9: put the entries of classes in"),
        ("path: labels.csv", "sheet: one", "line 5: each entry of tables needs its path"),
        ("version: 1", "version: 2", "line 1: .* upgrade"),
        ("'*.gif'", "*.gif", "line 3: .* single quotes"),
        ("thumbs/", "!thumbs ", "line 3: .* no aliases or tags"),
        ("64", "&a [*a, *a]", "line 11: .* no aliases"),
        ("64", "[" * 100_000, "line 11: .* nested too deeply"),
        (PLAN, "", "is empty"),
        ("Of ours.", "x" * 10**7, "too large"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_gets_its_key_its_line_and_the_choices(read, old, new, said):
    with pytest.raises(UsageError, match=f"plan.yaml.*{said}"):
        read(PLAN.replace(old, new))


def test_a_damaged_plan_is_refused_or_can_be_written_again(read, tmp_path):
    chance, outcomes = random.Random(0), set()
    signs = [
        *"[]{}:,-?#&*!|>'\"%@\n\t\\",
        "\n  ",
        ": ",
        "none",
        "\\U99999999",
        'corrections: "\\0"',
    ]
    typed = [
        (PLAN[:at] + chance.choice(signs) + PLAN[at + chance.randrange(9) :]).encode()
        for at in chance.choices(range(len(PLAN)), k=400)
    ]
    for content in [*mutations(PLAN.encode(), 200), *typed]:
        try:
            values = read(content, [ConvertOptions])
        except UsageError as error:
            assert "plan.yaml" in str(error)
            outcomes.add("refused")
        else:
            plan = PlanFile(tmp_path / "plan.yaml")
            others = [name for name in plan.entries if name not in options_of(ConvertOptions)]
            again = text_of(values, kept=CarriedOver(plan, others, [*values]))
            assert read(again, [ConvertOptions]) == values
            outcomes.add("read")
    assert outcomes == {"refused", "read"}


def test_the_manual_lists_every_key(request):
    page = (request.config.rootpath / "docs" / "reference.md").read_text()
    keys = [x for kind in KINDS for x, each in options_of(kind).items() if each.declared.section]
    assert [key for key in [*keys, *options_of(TableRule)] if f"`{key}`" not in page] == []
