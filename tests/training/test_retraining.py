"""Starting from an earlier model, and being scored beside one."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

from pixelgate import DataError, UsageError
from pixelgate.schemas import ImageSchema, open_dataset
from pixelgate.sources import convert
from pixelgate.training import TrainOptions, evaluate, train
from pixelgate.training.evaluation.blessing import Bar, against_baseline
from pixelgate.training.evaluation.pairing import pair
from pixelgate.training.metrics.intervals import paired_margin
from pixelgate.training.saved.model_card import CARD_FILE, WEIGHTS_FILE, ModelCard
from pixelgate.training.serving.saved_model import SavedModel
from pixelgate.training.tasks.multilabel import Multilabel
from pixelgate.training.tasks.segment import Segment
from tests.support import FIXTURES, encode
from tests.training import models
from tests.training.every_task import write_dataset

pytestmark = pytest.mark.retraining
LINEAR = TrainOptions(epochs=1, crop_size=12, model_fn="tests.training.models:linear")


def renamed(shapes, folder, names):
    for old, new in names.items():
        shutil.copytree(shapes / old, folder / "in" / new)
    convert(folder / "in", folder / "data")
    return folder / "data"


def head_of(model):
    """Each class's weights and bias."""
    classes = ModelCard.load(model).classes
    network = models.linear(len(classes), 3)
    network.load_weights(f"{model}/{WEIGHTS_FILE}")
    return dict(zip(classes, np.vstack(network.get_weights()).T, strict=True))


@pytest.fixture(scope="module")
def of_three(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("of_three")
    data = renamed(shapes, folder, {name: name for name in ("cross", "ring", "star")})
    return train(data, folder, LINEAR)


@pytest.mark.parametrize("kept", [("cross", "ring", "star"), ("ring", "star")])
def test_the_head_follows_the_classes_names(shapes, of_three, tmp_path, kept):
    """The new class sorts first. With two kept, the head even keeps its size."""
    data = renamed(shapes, tmp_path, {"triangle": "arrow", **{name: name for name in kept}})
    options = dataclasses.replace(LINEAR, init_weights=of_three, learning_rate=1e-9, seed=5)
    model = train(data, tmp_path, options)
    before, after = head_of(of_three), head_of(model)
    assert list(after) == ["arrow", *kept]
    for name in kept:
        np.testing.assert_allclose(after[name], before[name], atol=1e-6)
    assert not np.allclose(after["arrow"], before["cross"], atol=1e-3)
    origin = ModelCard.load(model).origin
    assert (origin.started_from, origin.datasets) == ("model", ["data"])
    assert origin.options["init_weights"] == "model"
    assert str(tmp_path.parent) not in Path(model, CARD_FILE).read_text()
    assert origin.images == 40 * len(after)


def test_train_has_no_live_model(shapes_dataset, tmp_path):
    with pytest.raises(UsageError, match="Only a pipeline has a live model"):
        train(shapes_dataset, tmp_path, TrainOptions(init_weights="latest"))


def test_two_classifiers_are_scored_on_their_shared_classes(shapes_dataset, shapes_model, of_three):
    data, shared = open_dataset(shapes_dataset, "eval"), ["cross", "ring", "star"]
    examples = [data[n] for n in range(len(data)) if data.classes[data[n]["target"]] in shared]
    requests = tf.constant([encode(each["image"]) for each in examples])

    def top1(model):
        served = tf.saved_model.load(model).signatures["serving_default"](requests)
        predicted = served["probabilities"].numpy().argmax(axis=1)
        return metrics.accuracy_score([each["target"] for each in examples], predicted)

    found = pair(SavedModel(shapes_model), of_three, shapes_dataset / "Split-eval", data.schema)
    assert (found.examples, found.unshared_classes) == (len(examples), ["triangle"])
    assert (found.new, found.baseline) == pytest.approx((top1(shapes_model), top1(of_three)))
    assert found.interval[0] < found.new - found.baseline < found.interval[1]
    stored = found.to_json()
    assert (stored["rival"], stored["rival_model"]) == (found.baseline, found.baseline_model)

    def passes(lead, reach):
        changed = {"baseline": found.new - lead, "interval": (lead - reach, lead + reach)}
        pairing = dataclasses.replace(found, collapsed=(), **changed)
        return [against_baseline(pairing, "dense", bar)[0] for bar in Bar]

    assert passes(0.01, 0.1) == [True, True, True]
    assert passes(0, 0.1) == [True, True, False]
    assert passes(-0.01, 0.1) == [True, False, False]
    assert passes(-0.2, 0.1) == [False, False, False]


def test_a_model_of_other_classes_is_no_baseline(shapes_dataset, shapes_model):
    schema = ImageSchema.load(shapes_dataset)
    with pytest.raises(DataError, match="none of the new model's classes"):
        pair(
            SavedModel(shapes_model),
            str(FIXTURES / "model-v1"),
            shapes_dataset / "Split-eval",
            schema,
        )


def test_the_paired_interval_is_that_of_the_mean_difference():
    chance = np.random.default_rng(0)
    hardness = chance.normal(size=(500, 1))
    first, second = (hardness + chance.normal(0, 0.1, (500, 1)) for _ in range(2))
    expected = 1.96 * np.std(first - second) / 500**0.5
    assert paired_margin(np.mean, first, second) == pytest.approx(expected, rel=0.1)
    assert 0.05 < paired_margin(np.mean, np.ones(30), np.ones(30), is_share=True) < 0.12


def test_labels_and_masks_count_only_shared_classes(tmp_path):
    """The dataset has a, b and c. The model has c, z and a, and its baseline lacks z and b."""
    chance, own, baseline = np.random.default_rng(0), ("c", "z", "a"), ("a", "c")

    def scored(kind, targets, answers):
        schema = write_dataset(tmp_path / kind.name, kind.name)[1]
        shared = kind(own).shared_with(kind(baseline))
        return shared.main_figure(kind(own).pairing_rows(shared, schema)(targets, answers))

    targets, answers = chance.integers(2, size=(40, 3)), chance.random((40, 3))
    expected = metrics.average_precision_score(targets[:, [2, 0]], answers[:, [0, 2]])
    assert scored(Multilabel, targets, answers) == pytest.approx(expected)

    masks, answers = chance.choice([0, 1, 2, 255], (5, 8, 8)), chance.integers(3, size=(5, 8, 8))
    counts = np.isin(masks, [0, 2])
    names = np.array(list("abc"))[masks[counts]], np.array(own)[answers[counts]]
    expected = metrics.jaccard_score(*names, labels=baseline, average="macro")
    assert scored(Segment, masks, answers) == pytest.approx(expected)


@pytest.mark.parametrize("task", ["multilabel", "regress", "segment"])
def test_every_task_starts_from_a_model_and_is_paired_with_it(tmp_path, task):
    data, schema = write_dataset(tmp_path / "data", task, sizes=[(32, 32)])
    first = train(data, tmp_path / "first", TrainOptions(epochs=1))
    second = train(data, tmp_path / "second", TrainOptions(epochs=1, init_weights=first))
    found = pair(SavedModel(second), first, data / "Split-eval", schema)
    scores = [evaluate(each, data).served for each in (second, first)]
    assert (found.new, found.baseline) == pytest.approx(
        [each.figures()[each.main_name()] for each in scores]
    )
