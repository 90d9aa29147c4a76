import json

import keras
import keras_hub
import numpy as np
import pytest
from PIL import Image

import train
from beam_jobs.common.errors import UserError
from tests.photo_models import tiny
from tests.shared_data import SHARED, needs_shared_data
from train.images.augment import Augment
from train.images.backbones import load
from train.images.model import build_parts, set_precision
from train.images.settings import PhotoSettings


def embed(parts, pixels):
    body = [part for part in (parts.trunk, parts.tuned) if part]
    return np.float32(keras.Sequential(body)(np.float32(pixels), training=False))


@needs_shared_data
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "timm/efficientnet_b0.ra_in1k"])
def test_pretrained_weights_give_the_features_of_timm_and_transformers(name):
    expected = np.array(json.loads((SHARED / "reference" / "features.json").read_text())[name])
    pixels = [np.array(Image.open(SHARED / "reference" / "input.png"))]
    whole = {"image_size": 224, "precision": "float32"}
    parts = build_parts(PhotoSettings(backbone=f"hf://{name}", **whole), 2)

    def cosine():
        found = embed(parts, pixels)[0, : len(expected)]
        return found @ expected / np.linalg.norm(found) / np.linalg.norm(expected)

    assert cosine() > 0.9999
    set_precision(parts.trunk, "mixed_bfloat16")
    assert cosine() > 0.99


def preset(home, kind):
    hub, shape = keras_hub.models, (35, 35, 3)
    made = {
        "vit": lambda: hub.ViTBackbone(shape, 7, 3, 2, 16, 32),
        "resnet": lambda: hub.ResNetBackbone([64], [3], [64, 8], [2, 2], [1, 2], "basic_block"),
        "deit": lambda: hub.DeiTBackbone(shape, 7, 2, 2, 16, 32),
    }
    return made[kind]() if kind in made else hub.Backbone.from_preset(str(home / kind))


@pytest.mark.parametrize("kind", ["dinov2", "vit", "efficientnet", "resnet", "deit"])
def test_every_cut_computes_what_keras_hub_does(home, tmp_path, kind):
    original = preset(home, kind)
    random = np.random.default_rng(0)
    # Away from their initial ones and zeros, so that a misplaced gain or bias shows.
    for weight in original.trainable_weights:
        if "position" not in weight.path and weight.ndim != 4:
            weight.assign_add(random.normal(0, 0.2, weight.shape))
    original.save_to_preset(str(tmp_path))
    pixels = random.integers(0, 256, (2, 35, 35, 3))
    scaled = (pixels / 255 - load.IMAGENET_MEAN) / load.IMAGENET_DEVIATION
    if kind == "vit":
        stated = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
        scaled = pixels / 127.5 - 1
    if kind == "resnet":
        keras_hub.layers.ResNetImageConverter(scale=[0.01, 0.02, 0.03]).save_to_preset(
            str(tmp_path)
        )
        scaled = pixels * [0.01, 0.02, 0.03]
    inputs = keras.tree.pack_sequence_as(original.input, [np.float32(scaled)])
    outputs = original(inputs, training=False).numpy()
    pooled = outputs.reshape(2, -1, outputs.shape[-1]).mean(1)
    expected = outputs[:, 0] if kind in ("dinov2", "vit") else pooled

    sizes = []
    for tuned in (0, -1, 1):
        changes = {"image_size": 35, "tuned_blocks": tuned}
        parts = build_parts(tiny.settings(home, backbone=str(tmp_path), **changes), 2)
        found = embed(parts, pixels)
        np.testing.assert_allclose(found[:, : expected.shape[1]], expected, atol=2e-4, rtol=1e-4)
        assert not (parts.trunk and parts.trunk.trainable_weights)
        sizes.append(len(parts.tuned.trainable_weights))
    none, every, one = sizes
    assert none == 0 and one < every and (one == 0) == (kind == "deit")
    if kind == "resnet":
        assert one == 6  # Two kernels, each with BatchNorm's gain and shift.


def test_a_backbone_that_is_stored_whole_trains_at_any_size_and_opens_again(home, tmp_path):
    preset(home, "deit").save_to_preset(str(tmp_path / "deit"))
    folder = tiny.train(home, tmp_path / "m", backbone=str(tmp_path / "deit"))
    again = train.load(folder.path).evaluate()["test"]
    assert again["loss"] == pytest.approx(tiny.metrics(folder)["test"]["loss"], rel=1e-3)
    model, pixels = folder.load_model(), np.full((4, 28, 28, 3), 99, np.uint8)
    np.testing.assert_array_equal(model(pixels), model(pixels, training=False))
    page = (folder.path / "report.html").read_text()
    assert "--image_size=28" in page and "--token_share" not in page and "--flip" not in page


def test_a_backbone_for_text_is_refused(home, tmp_path):
    keras_hub.models.BertBackbone(20, 1, 2, 8, 8).save_to_preset(str(tmp_path))
    with pytest.raises(UserError, match="not a backbone for colour photos"):
        build_parts(tiny.settings(home, backbone=str(tmp_path)), 2)


@pytest.mark.parametrize("flip", [True, False])
def test_augmentation_keeps_a_figure_upright_and_in_view(flip):
    pixels = np.zeros((200, 40, 40, 3), np.uint8)
    pixels[:, 8:14, 8:14] = 255
    layer = Augment(flip)
    np.testing.assert_array_equal(layer(pixels), pixels)
    marks = layer(pixels, training=True).numpy()[..., 0] > 100
    areas = marks.sum((1, 2))
    assert 0 < areas.min() < 25 and areas.max() > 40
    rows, columns = (marks.sum(axis) @ np.arange(40) / areas for axis in (2, 1))
    assert rows.max() < 20 and rows.std() > 1
    assert (columns > 20).mean() == pytest.approx(0.5 * flip, abs=0.15 * flip)
