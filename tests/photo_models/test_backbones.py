import json

import keras
import keras_hub
import numpy as np
import pytest
from PIL import Image

from tests.photo_models import tiny
from tests.shared_data import SHARED, needs_shared_data
from train.images import backbones
from train.images.augment import Augment
from train.images.model import build_parts, set_precision
from train.images.settings import PhotoSettings


def embed(parts, pixels):
    body = [part for part in (parts.trunk, parts.tuned) if part]
    return np.float32(keras.Sequential(body)(np.float32(pixels)))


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


@pytest.mark.parametrize("kind", ["dinov2", "efficientnet"])
def test_every_cut_computes_what_keras_hub_does(home, tmp_path, kind):
    original = keras_hub.models.Backbone.from_preset(str(home / kind))
    random = np.random.default_rng(0)
    # Away from their initial ones and zeros, so that a misplaced gain or bias shows.
    for weight in original.trainable_weights:
        if "position" not in weight.name:
            weight.assign_add(random.normal(0, 0.2, weight.shape))
    original.save_to_preset(str(tmp_path))
    pixels = random.integers(0, 256, (2, 35, 35, 3))
    scaled = np.float32((pixels / 255 - backbones.IMAGENET_MEAN) / backbones.IMAGENET_DEVIATION)
    if kind == "dinov2":
        tokens = original({"images": scaled}).numpy()
        expected = tokens[:, 0]
    else:
        expected = original(scaled).numpy().mean((1, 2))

    sizes = []
    for tuned in (0, 1, -1):
        changes = {"image_size": 35, "tuned_blocks": tuned}
        parts = build_parts(tiny.settings(home, backbone=str(tmp_path), **changes), 2)
        np.testing.assert_allclose(
            embed(parts, pixels)[:, : expected.shape[1]], expected, atol=2e-4
        )
        assert not (parts.trunk and parts.trunk.trainable_weights)
        sizes.append(len(parts.tuned.trainable_weights))
    assert 0 == sizes[0] < sizes[1] < sizes[2]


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
