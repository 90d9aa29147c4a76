"""Every model learns from every kind of column."""

import dataclasses
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.table_models import tables
from train.engine import Trainer
from train.tables.learner import Learner
from train.tables.settings import TableSettings

KINDS = ("number", "category", "date")
MIXES = [mix for size in (1, 2, 3) for mix in itertools.combinations(KINDS, size)]


def planted(task):
    """Each column gives the signal on its own."""
    random = np.random.default_rng(0)
    for signal in random.integers(0, 2, 300):
        day = np.datetime64("2024-01-01") + 7 * random.integers(8) + 5 * signal
        yield {
            "number": round(signal + random.normal(0, 0.1), 3),
            "category": random.choice([["a", "b"], ["c", "d"]][signal]),
            "date": str(day),
            "y": "ny"[signal] if task == "classification" else signal + random.normal(0, 0.05),
        }


class SideBySide(keras.Layer):
    """Several learners' models as the members of one, since a run takes seconds to compile."""

    def __init__(self, learners):
        super().__init__()
        self.models, self.built = [learner.model for learner in learners], True

    def call(self, features, training=False):
        pairs = zip(self.models, features, strict=True)
        return tf.concat([model(own, training=True) for model, own in pairs], axis=1)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_every_model_learns_a_planted_signal_from_every_mix_of_columns(task, tmp_path):
    dataset = tables.ingested(tmp_path, planted(task), "y", split_by="random")
    assert [column.kind for column in dataset.schema.features] == list(KINDS)
    keras.utils.set_random_seed(0)
    learners = {}
    for mix, model in itertools.product(MIXES, ("tabm", "mlp", "linear")):
        columns = [c for c in dataset.schema.columns if c.name in (*mix, "y")]
        schema = dataclasses.replace(dataset.schema, columns=columns)
        settings = TableSettings(model=model, hidden="8", members=1, trees=0, cross_validate=False)
        learners[mix, model] = Learner(dataset, schema, ["train"], settings.suited_to(dataset))

    features, labels = zip(*(own.prepared(own.rows) for own in learners.values()), strict=True)
    model, loss = SideBySide(learners.values()), learners[MIXES[0], "linear"].loss
    data = tf.data.Dataset.from_tensors((features, labels[0])).repeat(60)
    Trainer(model, loss, keras.optimizers.Adam(0.05), xla=False).train(data, 1)
    losses = np.mean(loss(tf.constant(labels[0]), model(features)), axis=0)
    assert {name: own for name, own in zip(learners, losses, strict=True) if own > 0.15} == {}
