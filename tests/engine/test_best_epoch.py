"""The epoch that is kept."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from train.engine import Hook, Trainer

LABELS = np.arange(100) % 4


def logits(right, sureness):
    guesses = np.where(np.arange(100) < right, LABELS, (LABELS + 1) % 4)
    return np.float32(np.eye(4)[guesses] * sureness)


class Scripted(Hook):
    """Sets the validation logits of each next epoch. Training rows have no effect on them."""

    def __init__(self, model, epochs):
        self.table, self.epochs = model.layers[0].embeddings, iter(epochs)
        self.after_epoch(None)

    def after_epoch(self, epoch):
        self.table.assign(next(self.epochs, self.table))


@pytest.mark.parametrize(
    ("epochs", "tempered", "plain"),
    [
        ([(30, 0.2), (70, 20), (60, 20)], 2, 1),  # More right answers, given far too surely.
        ([(100, 1), (100, 5), (100, 3)], 2, 2),  # With no mistake, the surest is the best.
    ],
)
def test_overconfidence_does_not_count_against_an_epoch(epochs, tempered, plain):
    data = tf.data.Dataset.from_tensors((np.arange(100), LABELS))
    for gives_logits, expected in ((True, tempered), (False, plain)):
        model = keras.Sequential([keras.Input((), dtype="int64"), keras.layers.Embedding(100, 4)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        trainer = Trainer(model, loss, keras.optimizers.SGD(0.0), logits=gives_logits)
        script = Scripted(model, [logits(*epoch) for epoch in epochs])
        trainer.train(data, len(epochs), validation=data, hooks=[script])
        assert trainer.progress.best_epoch == expected
        np.testing.assert_array_equal(model.get_weights()[0], logits(*epochs[expected - 1]))
