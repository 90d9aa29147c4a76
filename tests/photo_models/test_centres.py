import numpy as np

from train.images import centres


def accuracy(draw, head, classes, **options):
    random = np.random.default_rng(0)
    fitted = centres.Centres(*draw(random, 600), classes)
    blend = centres.blend(head, fitted, *draw(random, 200), options.get("head_alone", False))
    embeddings, labels = draw(random, 2000)
    return np.mean(np.asarray(blend(embeddings)).argmax(1) == labels)


def test_centres_mend_a_poor_head_unless_it_is_to_stand_alone():
    means, error = np.random.default_rng(1).normal(size=(2, 8, 32)).astype("float32")

    def draw(random, count):
        labels = np.arange(count) % 8
        return np.float32(means[labels] + random.normal(size=(count, 32))), labels

    def head(embeddings):
        return embeddings @ (means + 2 * error).T

    assert accuracy(draw, head, 8) > 0.97 and accuracy(draw, head, 8, head_alone=True) < 0.8


def test_centres_do_not_spoil_a_head_that_knows_a_class_to_be_rare():
    def draw(random, count):
        labels = (random.random(count) < 0.05).astype(int)
        return np.float32(
            random.normal(size=(count, 32)) + 2 * np.eye(32)[0] * labels[:, None]
        ), labels

    def head(embeddings):
        return np.stack([0 * embeddings[:, 0], 2 * embeddings[:, 0] - 2 + np.log(0.05)], 1)

    assert accuracy(draw, head, 2) > accuracy(draw, head, 2, head_alone=True) - 0.005
