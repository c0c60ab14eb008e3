"""Each tally, fed in uneven batches, against scikit-learn."""

import json

import numpy as np
import pytest
from sklearn import metrics

from pixelgate.training.metrics.classes import ClassTally
from pixelgate.training.metrics.labels import LabelTally
from pixelgate.training.metrics.pixels import PixelTally
from pixelgate.training.metrics.values import ValueTally

CLASSES = list("abcdefg")
pytestmark = pytest.mark.filterwarnings("ignore:y_pred contains classes")


@pytest.fixture(params=range(5))
def chance(request):
    return np.random.default_rng(request.param)


def tallied(tally, targets, answers):
    for part in np.array_split(range(len(targets)), 3):
        tally.add(targets[part], answers[part])
    return json.loads(json.dumps(tally.to_json(), allow_nan=False))


def assert_has(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def macro(metric, targets, predictions):
    return metric(targets, predictions, average="macro", zero_division=0)


def test_one_class(chance):
    """Class g never occurs, and class a is never predicted."""
    targets = chance.integers(6, size=100)
    scores = chance.random((100, 7)) + 0.3 * np.eye(7)[targets] - 9 * np.eye(7)[0]

    def expected(scores):
        predictions = scores.argmax(axis=1)
        return {
            "top1": metrics.accuracy_score(targets, predictions),
            "top5": metrics.top_k_accuracy_score(targets, scores, k=5, labels=range(7)),
            "balanced_top1": metrics.balanced_accuracy_score(targets, predictions),
            "min_recall": 0,
            "precision": macro(metrics.precision_score, targets, predictions),
            "f1": macro(metrics.f1_score, targets, predictions),
        }

    found = tallied(tally := ClassTally(CLASSES), targets, scores)
    assert_has(found, expected(scores))
    assert_has(found["constant_guess"], expected(np.tile(np.bincount(targets, None, 7), (100, 1))))
    report = metrics.classification_report(
        targets, scores.argmax(axis=1), output_dict=True, zero_division=0
    )["2"]
    report.update(f1=report.pop("f1-score"), examples=report.pop("support"))
    assert_has(found["per_class"]["c"], report)
    assert tally.never_predicted() == ["a"]


def test_several_labels(chance):
    """Probabilities have ties, and no image has label g."""
    targets = (chance.random((60, 7)) < [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0]).astype("f4")
    scores = (0.7 * chance.random((60, 7)) + 0.3 * targets).round(1)

    def expected(scores):
        actual, predicted = targets[:, :6], scores[:, :6] > 0.5
        return {
            "map": metrics.average_precision_score(actual, scores[:, :6]),
            "precision": macro(metrics.precision_score, actual, predicted),
            "recall": macro(metrics.recall_score, actual, predicted),
            "f1": macro(metrics.f1_score, actual, predicted),
            "min_recall": metrics.recall_score(actual, predicted, average=None).min(),
        }

    found = tallied(LabelTally(CLASSES), targets, scores)
    assert_has(found, expected(scores))
    assert_has(found["constant_guess"], expected(np.tile(targets.mean(axis=0), (60, 1))))
    of_b = {
        "ap": metrics.average_precision_score(targets[:, 1], scores[:, 1]),
        "f1": metrics.f1_score(targets[:, 1], scores[:, 1] > 0.5),
    }
    assert_has(found["per_class"]["b"], of_b)


def test_a_number(chance):
    targets = chance.lognormal(size=50)
    values = targets + chance.normal(size=50)

    def expected(values):
        return {
            "mae": metrics.mean_absolute_error(targets, values),
            "rmse": metrics.root_mean_squared_error(targets, values),
            "r2": metrics.r2_score(targets, values),
        }

    found = tallied(ValueTally(), targets, values)
    assert_has(found, expected(values))
    median, mean = (expected(np.full(50, each(targets))) for each in (np.median, np.mean))
    assert_has(found["constant_guess"], {**mean, "mae": median["mae"]})


def test_masks(chance, monkeypatch):
    monkeypatch.setattr("pixelgate.training.metrics.pixels._PIXELS_AT_ONCE", 50)
    masks = chance.choice([0, 1, 2, 4, 255], size=(7, 9, 11))
    answers = np.where(
        chance.random(masks.shape) < 0.5, masks % 255, chance.integers(6, size=masks.shape)
    )
    actual, predicted = masks[masks != 255], answers[masks != 255]

    def expected(predicted):
        return {
            "miou": macro(metrics.jaccard_score, actual, predicted),
            "pixel_accuracy": metrics.accuracy_score(actual, predicted),
        }

    found = tallied(PixelTally(CLASSES), masks, answers.astype(np.uint8))
    assert_has(found, expected(predicted))
    assert_has(found["constant_guess"], expected(0 * actual + np.bincount(actual).argmax()))
    by_class = [each["iou"] for each in found["per_class"].values()]
    assert by_class == pytest.approx(metrics.jaccard_score(actual, predicted, average=None))


def test_what_the_records_leave_undefined_is_null():
    assert tallied(ValueTally(), np.full(4, 0.1), np.arange(4.0))["r2"] is None
    assert tallied(LabelTally(CLASSES), np.zeros((4, 7)), np.ones((4, 7)))["map"] is None
    assert (
        tallied(PixelTally(CLASSES), np.full((4, 2, 2), 255), np.ones((4, 2, 2), "u1"))["miou"]
        is None
    )


def test_a_good_score_does_not_hide_a_class_that_is_never_predicted():
    tally = ClassTally(["daisy", "dandelion", "rose"])
    targets = np.repeat([0, 1, 2], [1000, 200, 950])
    tally.add(targets, np.eye(3)[np.where(targets == 1, 0, targets)])
    (warning,) = tally.warnings()
    assert (round(tally.top1, 3), tally.figures()["min_recall"]) == (0.907, 0)
    assert (warning.code, "'dandelion'" in warning.message) == ("class-never-predicted", True)

    constant = ValueTally()
    constant.add(np.arange(4.0), np.zeros(4))
    assert [each.code for each in constant.warnings()] == ["no-better-than-constant"]
