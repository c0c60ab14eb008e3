"""Transformers-format models, frozen backbones, and masks on a backbone."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

from pixelgate import DataError
from pixelgate.sources import convert
from pixelgate.training import TrainOptions, evaluate, train
from pixelgate.training.fitting.linear_probe import LinearProbe
from pixelgate.training.networks.pretrained import load_preset
from pixelgate.training.networks.transformer import Transformer
from pixelgate.training.saved.model_card import ModelCard
from tests.training import tiny_transformers as tiny
from tests.training.drawn_shapes import write_labelled_shapes, write_shapes
from tests.training.tiny_presets import write_preset

pytestmark = pytest.mark.models


@pytest.mark.parametrize("family", ["dinov2", "vit"])
def test_features_and_normalisation_equal_a_numpy_reading_of_the_files(tmp_path, family):
    weights = tiny.write_model(tmp_path / "model", family)
    backbone, moments, *_ = load_preset(str(tmp_path / "model"))
    np.testing.assert_allclose(moments, [tiny.MEAN, tiny.DEVIATION])
    images = np.random.default_rng(0).normal(size=(2, tiny.SIDE, tiny.SIDE, 3)).astype("f4")
    transformer = Transformer.of(backbone, family)
    for image, class_token, patches in zip(images, *transformer(images), strict=True):
        found = np.vstack([class_token, np.reshape(patches, (-1, tiny.WIDTH))])
        np.testing.assert_allclose(found, tiny.tokens_of(image, weights, family), atol=1e-4)
    assert transformer(tf.zeros([1, 9, 43, 3]))[1].shape == (1, 2, 11, tiny.WIDTH)


def test_a_frozen_transformer_sees_each_image_once_and_is_scored_densely(tmp_path, monkeypatch):
    tiny.write_model(tmp_path / "model", "vit")
    convert(*write_labelled_shapes(tmp_path, "multilabel"))
    rows, seen = LinearProbe.rows, []

    def counted(head, batches):
        seen.append(len((found := rows(head, batches))[0]))
        return found

    monkeypatch.setattr(LinearProbe, "rows", counted)
    options = TrainOptions(pretrained=str(tmp_path / "model"))
    evaluation = evaluate(train(tmp_path / "data", tmp_path / "out", options), tmp_path / "data")
    assert sum(seen) == 240  # The train split, and the eval split for the learning curve.
    assert (evaluation.card.recipe.crop_size, evaluation.served_mode) == (tiny.SIDE, "dense")
    assert evaluation.card.mean == pytest.approx(tiny.MEAN)
    assert evaluation.metrics["dense"]["map"] > 0.8


def test_a_transformer_is_fine_tuned_on_request(shapes_dataset, tmp_path):
    weights = tiny.write_model(tmp_path / "model", "dinov2")
    options = TrainOptions(
        pretrained=str(tmp_path / "model"), train_only=[""], epochs=1, crop_size=16
    )
    tuned = tf.saved_model.load(train(shapes_dataset, tmp_path / "out", options)).variables
    (kernel,) = (each.numpy() for each in tuned if each.shape.rank == 4)
    before = weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
    assert 0 < np.abs(kernel - before).max() < 0.01


@pytest.mark.parametrize("name", ["densenet121", "mobilenetv2_100", "tf_efficientnet_b0"])
def test_a_refusal_lists_only_what_loads(tmp_path, name):
    (tmp_path / "config.json").write_text(json.dumps({"architecture": name}))
    with pytest.raises(DataError, match=f"timm's {name}, which pixelgate cannot build") as raised:
        load_preset(str(tmp_path))
    assert not re.search("densenet|mobilenetv2|tf_", raised.value.message.split("These load")[1])


def test_a_vit_without_a_classifier_loads(tmp_path):
    weights = tiny.write_model(tmp_path / "model", "vit")
    save_file(weights, tmp_path / "model/model.safetensors")  # With no prefix.
    image = np.random.default_rng(0).normal(size=(tiny.SIDE, tiny.SIDE, 3)).astype("f4")
    class_token, _ = Transformer.of(load_preset(str(tmp_path / "model"))[0], "vit")(image[None])
    np.testing.assert_allclose(class_token[0], tiny.tokens_of(image, weights, "vit")[0], atol=1e-4)


def test_a_family_that_does_not_load_is_named_beside_those_that_do(shapes_dataset, tmp_path, cli):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "swin"}))
    ran = cli("train", shapes_dataset, tmp_path / "out", "--pretrained", tmp_path)
    assert (ran.code, "type 'swin'" in ran.err, "DINOv2 and ViT" in ran.err) == (1, True, True)


@pytest.mark.parametrize("family", ["resnet", "dinov2"])
@pytest.mark.long
def test_masks_on_a_backbone(tmp_path, family):
    preset = tmp_path / "preset"
    write_preset(preset, family)
    convert(write_shapes(tmp_path / "in", "segment", [(32, 40)], count=60), tmp_path / "data")
    model = train(
        tmp_path / "data", tmp_path / "out", TrainOptions(pretrained=str(preset), epochs=8)
    )
    assert not ModelCard.load(model).recipe.head_only
    assert evaluate(model, tmp_path / "data").metrics["dense"]["miou"] > 0.5
