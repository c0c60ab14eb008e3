"""Which models may replace the live one."""

import dataclasses
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from pixelgate import DataError
from pixelgate.schemas import ImageSchema
from pixelgate.sources import ConvertOptions, convert
from pixelgate.training import TrainOptions, train
from pixelgate.training.evaluation.blessing import Bar, judge
from pixelgate.training.evaluation.changed_options import changed_options, in_words
from pixelgate.training.evaluation.live import compare_with_live, live_baseline
from pixelgate.training.evaluation.pairing import collapses, pair
from pixelgate.training.evaluation.results import Evaluation
from pixelgate.training.saved.model_card import ModelCard
from pixelgate.training.saved.origin import Origin
from pixelgate.training.serving.saved_model import SavedModel
from pixelgate.training.tasks import TASKS
from tests.support import FIXTURES, make_folder

OLD_MODEL = str(FIXTURES / "model-v1")
CLASSES = ("a", "b", "c")
LINEAR = TrainOptions(epochs=1, crop_size=12, model_fn="tests.training.models:linear")


def new_task(name, classes=CLASSES):
    return TASKS[name]() if name == "regress" else TASKS[name](classes)


def blessed(name, targets, answers, comparisons=()):
    tally = new_task(name).new_tally()
    tally.add(np.array(targets), np.array(answers))
    card = ModelCard.load(OLD_MODEL)
    return judge(Evaluation(card, {card.served_mode: tally}, (), ()), (), comparisons)


@pytest.mark.parametrize(
    ("name", "targets", "good", "constant"),
    [
        ("classify", [0, 0, 1], np.eye(3)[[0, 0, 1]], np.eye(3)[[0, 0, 0]]),
        ("multilabel", np.eye(3), np.eye(3), np.full((3, 3), 0.4)),
        ("regress", [1.0, 2, 9], [1.5, 2, 8], [4.0, 4, 4]),
        ("segment", [[[0, 0, 1]]], [[[0, 0, 1]]], [[[0, 0, 0]]]),
    ],
)
def test_a_model_must_beat_the_constant_guess(name, targets, good, constant):
    assert blessed(name, targets, good)[0]
    passed, reason = blessed(name, targets, constant)
    assert (passed, "constant guess" in reason, "--baseline none" in reason) == (False, True, True)
    assert blessed(name, targets, constant, comparisons=None)[0]


def collapsed(name, targets, new, old, new_classes=CLASSES):
    """Each collapse, as its measure, its class and its two scores."""
    schema = ImageSchema(key="image", shape=(4, 4, 3), label_key="label", classes=CLASSES)
    shared = new_task(name)
    own, other = (
        shared.class_scores(new_task(name, classes).pairing_rows(shared, schema)(targets, answers))
        for classes, answers in [(new_classes, new), (CLASSES, old)]
    )
    return [
        (measure, CLASSES[number], *scores)
        for measure in own
        for number, *scores in collapses(*own[measure], other[measure][1])
    ]


def test_a_new_class_that_takes_a_rare_old_one_is_a_collapse():
    """The old class is still the new model's second choice, and top-1 falls by only 2%."""
    targets = np.repeat([0, 1, 2], [100, 100, 3])
    old = np.eye(3)[targets]
    new = np.hstack([0.4 * old, 0.6 * (targets == 2)[:, None]])
    new[0] = [0, 1, 0, 0]
    assert collapsed("classify", targets, new, old, (*CLASSES, "d")) == [("recall", "c", 0, 1)]


def test_a_label_collapses_though_its_ranking_is_perfect():
    targets = np.random.default_rng(0).integers(2, size=(40, 3))
    old = 0.1 + 0.8 * targets
    assert metrics.average_precision_score(targets, old / 2) == 1
    assert collapsed("multilabel", targets, old * [1, 0.5, 1], old) == [("recall", "b", 0, 1)]
    assert len(collapsed("multilabel", targets, old / 2, old)) == 3
    always = np.maximum(old, [0, 0, 0.6])
    assert collapsed("multilabel", targets, always, old) == [("specificity", "c", 0, 1)]


def test_a_small_class_of_masks_collapses():
    masks = np.zeros((12, 16, 16), int)
    masks[:, 8:], masks[:3, 0, :4] = 1, 2
    new = masks.copy()
    new[:, 0, 1:4] = 0
    iou = metrics.jaccard_score(masks.ravel(), new.ravel(), average=None)[2]
    assert collapsed("segment", masks, new, masks) == [("IoU", "c", iou, 1)]


@pytest.mark.parametrize(("classes", "each"), [(2, 8), (10, 20), (100, 3), (200, 10)])
def test_equally_good_models_seldom_show_a_collapse(classes, each):
    chance, ids, alarms = np.random.default_rng(1), np.repeat(np.arange(classes), each), []
    for _ in range(100):
        ease = 1.2 + chance.normal(0, 0.5, classes)[ids] + chance.normal(size=len(ids))
        alarms.append(any(collapses(ids, *(ease + chance.normal(0, 0.5, (2, len(ids))) > 0))))
    assert np.mean(alarms) <= 0.08


def test_the_live_model_is_the_one_that_a_server_loads(shapes_dataset, shapes_model, tmp_path):
    serving, saved = tmp_path / "serving", SavedModel(shapes_model)
    assert live_baseline(str(serving), shapes_model) is None
    (serving / "9").mkdir(parents=True)
    shutil.copytree(OLD_MODEL, serving / "3", ignore=shutil.ignore_patterns("assets.extra"))
    live = live_baseline(str(serving), shapes_model)
    assert live == str(serving / "3")
    schema = ImageSchema.load(shapes_dataset)
    passed, reason = compare_with_live(
        saved, live, shapes_dataset / "Split-eval", schema, Bar.WITHIN_CHANCE
    ).verdict
    assert (passed, "cannot be compared with the live model" in reason) == (False, True)


def test_changed_options_name_a_forgotten_network_of_any_release():
    old = dataclasses.replace(ModelCard.load(OLD_MODEL), network="timm/resnet18")

    def card(network, **options):
        origin = Origin(options=dataclasses.asdict(TrainOptions(**options))).without_paths()
        return dataclasses.replace(old, network=network, origin=origin)

    for live in (old, card("timm/resnet18", pretrained="timm/resnet18")):
        changed = changed_options(card("small"), live)
        assert changed == {"--pretrained": {"live": "timm/resnet18", "new": None}}
    assert "--pretrained was timm/resnet18 and is not given" in in_words(changed)
    assert changed_options(live, live) == {}
    for function in ("nets:build", "nets.build"):
        changed = changed_options(card("small"), dataclasses.replace(old, network=function))
        assert changed == {"--model-fn": {"live": function, "new": None}}


def test_a_card_finds_its_datasets_without_a_path_of_the_machine():
    stated = Origin(run="one", datasets=["/home/ann/run/pipeline/Gen/examples/1"])
    assert "ann" not in str(stated.without_paths())
    moved = stated.without_paths().datasets_beside("/srv/pipeline/Gen/examples/9")
    assert moved == ["/srv/pipeline/Gen/examples/1"]
    assert stated.datasets_beside("/srv/pipeline/Gen/examples/9") == stated.datasets


@pytest.mark.models
@pytest.mark.long
def test_images_that_a_model_or_its_ancestors_learnt_from_do_not_count(tmp_path):
    names = [f"{'ab'[n % 2]}/{n}.png" for n in range(60)]
    source = make_folder(tmp_path / "in", names)

    def split(name, trained, held_out, **options):
        rows = [
            f"{names[n]},{'ab'[n % 2]},{'train' if n in trained else 'val'}"
            for n in (*trained, *held_out)
        ]
        folder = tmp_path / f"{name}-in"
        shutil.copytree(source, folder, ignore=lambda _, found: unused(found, rows))
        (folder / "labels.csv").write_text("\n".join(["file,label,split", *rows]))
        convert(folder, tmp_path / name, ConvertOptions(**options))
        return tmp_path / name

    def unused(found, rows):
        return [each for each in found if "." in each and not any(f"/{each}," in r for r in rows)]

    def trained(data, first=None):
        return train(data, f"{data}-model", dataclasses.replace(LINEAR, init_weights=first))

    def paired(model, baseline, data):
        return pair(SavedModel(model), baseline, data / "Split-eval", ImageSchema.load(data))

    # The first is stored smaller, so only its names are known again.
    first = trained(split("first", range(10), range(50, 60), max_size=12))
    second = trained(split("second", range(10, 20), range(50, 60)), first)
    data = split("third", range(20, 30), [*range(16), *range(48, 60)])
    third, fresh = trained(data, second), trained(split("fresh", range(20, 30), range(50, 60)))
    found = paired(fresh, first, data)
    assert (found.examples, found.left_out) == (18, 10)
    for folder in (first, second):
        shutil.rmtree(folder)
    for models in [(third, fresh), (fresh, third)]:
        found = paired(*models, data)
        assert (found.examples, found.left_out) == (12, 16)
    with pytest.raises(DataError, match="trained on 16 of the 20 eval images"):
        paired(third, fresh, split("few", range(20, 30), [*range(16), *range(56, 60)]))


@pytest.mark.models
def test_a_baseline_that_scales_by_another_range_cannot_be_compared(tmp_path):
    (source := tmp_path / "in").mkdir()
    levels = np.random.default_rng(0).integers(500, 3500, 40)
    for n, level in enumerate(levels):
        pixels = np.random.default_rng(n).integers(level, level + 400, (12, 12), np.uint16)
        Image.fromarray(pixels).save(source / f"{n}.png")
    rows = [f"{n}.png,{level / 1000}" for n, level in enumerate(levels)]
    (source / "labels.csv").write_text("\n".join(["file,label", *rows]))
    for high in (4000, 16000):
        convert(source, tmp_path / str(high), ConvertOptions(value_range=(0, high)))
    model = train(tmp_path / "4000", tmp_path, dataclasses.replace(LINEAR, learning_rate=0.3))
    wider = tmp_path / "16000"
    with pytest.raises(DataError, match="--value-range 0,4000"):
        pair(SavedModel(model), model, wider / "Split-eval", ImageSchema.load(wider))
