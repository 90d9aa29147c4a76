import keras
import numpy as np
import pytest
from PIL import Image
from scipy import special

import train
from tests.photo_models import own_code, tiny
from train.images import centres, familiarity
from train.images.model import build_parts


class Clusters:
    """Embeddings of made-up classes, and the logits of a head that is sure of everything."""

    def __init__(self, classes, seed):
        self.random, self.classes = np.random.default_rng(seed), classes
        self.centres = self.random.normal(size=(classes + 20, 48))

    def draw(self, labels):
        spread = self.random.lognormal(-0.7, 0.25, (len(labels), 1))
        embeddings = self.centres[labels] + spread * self.random.normal(size=(len(labels), 48))
        return np.float32(embeddings), np.float32(embeddings @ self.centres[: self.classes].T)

    def taught(self, count):
        return self.draw(np.arange(count) % self.classes)

    def fit(self, training, validation):
        labels = np.arange(training) % self.classes
        return familiarity.fit(
            centres.Centres(self.draw(labels)[0], labels, self.classes), *self.taught(validation)
        )


@pytest.mark.parametrize(
    ("classes", "training", "validation"), [(2, 16, 2), (5, 80, 10), (30, 900, 200)]
)
def test_taught_classes_are_known_and_others_are_never_confident(classes, training, validation):
    kept, flagged = [], []
    for seed in range(3):
        clusters = Clusters(classes, seed)
        familiar = clusters.fit(training, validation)
        embeddings, logits = clusters.taught(600)
        limited, score = map(np.asarray, familiar(embeddings, logits))
        kept.append(np.mean(score >= 0))
        np.testing.assert_array_equal(limited[score > 1.5], logits[score > 1.5])

        embeddings, logits = clusters.draw(classes + np.arange(200) % 20)
        limited, score = map(np.asarray, familiar(embeddings, logits))
        flagged.append(np.mean(score < 0))
        assert special.softmax(logits, 1).max() > 0.99
        assert special.softmax(limited[score < 0], 1).max() < (0.5 if classes > 2 else 0.6)
        np.testing.assert_array_equal(limited.argsort(1), logits.argsort(1))
    assert np.mean(kept) > 0.92 and np.mean(flagged) > 0.8


def test_identical_photos_and_a_class_with_none_give_finite_answers():
    embeddings, logits = np.ones((4, 6), "float32"), np.zeros((4, 3), "float32")
    familiar = familiarity.fit(
        centres.Centres(embeddings, np.array([0, 0, 2, 2]), 3), embeddings[:1], logits[:1]
    )
    limited, score = familiar(embeddings, logits)
    assert np.isfinite(limited).all() and np.all(score > 0)


def test_a_large_dataset_is_sampled_from_every_class(monkeypatch):
    monkeypatch.setattr(centres, "MAX_PHOTOS", 8)
    labels = np.array([0] * 50 + [2, 1, 1, 1, 1, 1, 2])
    assert labels[centres.sample(labels)].tolist() == [0, 0, 0, 2, 1, 1, 1, 2]


def test_a_trained_model_knows_its_drawings_and_not_other_pictures(home, trained, tmp_path):
    for colour in ("black", "navy", "darkgreen"):
        Image.new("RGB", (90, 60), colour).save(tmp_path / f"{colour}.png")
    model = train.load(trained.path)
    others, drawings = model.predict(tmp_path), model.predict(home / "drawings")
    assert not others.known.any() and others.confidence.max() < 0.5 and others.label.all()
    assert drawings.known.mean() > 0.9
    assert model.scores["test"]["known_share"] > 0.8
    assert "Accuracy against coverage" in (trained.path / "report.html").read_text()
    stored = keras.saving.load_model(trained.path / "model.keras")
    assert stored.output_shape == (None, 8)


@pytest.mark.parametrize(("builder", "width"), [("linear", 2352), ("graph", 5), ("no_dense", 3)])
def test_an_own_model_is_judged_before_its_last_dense_layer(home, builder, width):
    parts = build_parts(tiny.settings(home, model_builder=f"{own_code.__name__}.{builder}"), 3)
    embedding = parts.tuned(np.zeros((1, 28, 28, 3), "float32"))
    assert embedding.shape == (1, width) and parts.head(embedding).shape == (1, 3)
