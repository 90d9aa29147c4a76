"""The same global batch gives the same result on any number of devices."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.engine import problems
from tests.engine.problems import assert_same_weights, batches, dense_net, layers, rows, trainer
from train.engine import NonFiniteLoss, Trainer, create_strategy, models, optimizers


def clipping_sgd():
    return keras.optimizers.SGD(0.5, global_clipnorm=0.5)


@pytest.fixture(scope="module")
def plain_loop():
    """Twenty steps of the textbook loop, on one device. The last batch has a single row."""
    reference = trainer(optimizer=clipping_sgd)
    model, clipped = reference.model, []
    for inputs, labels in batches(19 * 8 + 1, 8):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(problems.cross_entropy(labels, model(inputs))) + sum(model.losses)
        gradients, norm = tf.clip_by_global_norm(tape.gradient(loss, model.weights), 0.5)
        clipped.append(norm > 0.5)
        for weight, gradient in zip(model.weights, gradients, strict=True):
            weight.assign(weight - 0.5 * gradient)
    assert any(clipped) and not all(clipped)
    return reference


@pytest.mark.parametrize(
    ("replicas", "options"),
    [
        (1, {"batch_size": 8, "steps_per_call": 6, "xla": True}),
        (2, {"batch_size": 8, "steps_per_call": 6, "accumulate": 3}),
        (2, {"xla": True}),
        (4, {"loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True)}),
    ],
)
def test_matches_the_plain_loop(plain_loop, replicas, options):
    ours = trainer(replicas, optimizer=clipping_sgd, **options)
    data = batches(19 * 8 + 1, 8)
    ours.train(data.concatenate(data.take(1).map(lambda x, y: (x[:0], y[:0]))), 1)
    assert ours.progress.step == 20
    assert_same_weights(ours, plain_loop)


def test_train_step_matches_the_plain_loop(plain_loop):
    ours = trainer(2, optimizer=clipping_sgd)
    for inputs, labels in batches(19 * 8 + 1, 8):
        ours.train_step(inputs, labels)
    assert_same_weights(ours, plain_loop)


def test_convolutions_and_synchronized_batch_norm_survive_empty_shares():
    runs = [
        trainer(replicas, problems.conv_net, keras.optimizers.Nadam, batch_size=8, xla=True)
        for replicas in (1, 4)
    ]
    for run in runs:
        run.train(batches(34, 8, (4, 4, 1)), 4)
    assert_same_weights(*runs)


def test_plain_batch_norm_keeps_the_same_statistics_on_every_replica():
    run = trainer(2, lambda: dense_net(layers.BatchNormalization()))
    run.train_step(*rows(8))
    first, second = run.model.layers[1].moving_mean.value.values
    assert np.any(first.numpy())
    np.testing.assert_array_equal(first, second)


def test_dropout_differs_between_replicas_steps_and_seeds():
    class Masks(keras.Model):
        def __init__(self):
            super().__init__()
            self.kept = self.add_weight((200,), "zeros")
            self.dropout = layers.Dropout(0.5)

        def call(self, inputs, training=False):
            return self.dropout(inputs, training=training) * self.kept

    def times_kept(seed, replicas, steps):
        descend = lambda _, outputs: -tf.reduce_sum(outputs, 1)  # noqa: E731
        run = trainer(replicas, Masks, lambda: keras.optimizers.SGD(1.0), descend, seed=seed)
        for _ in range(steps):
            run.train_step(np.ones((replicas, 200), "float32"), np.zeros(replicas))
        return run.model.kept.numpy() * replicas / 2

    # Two equal masks would keep a unit twice or never.
    assert set(times_kept(0, 2, 1)) == {0, 1, 2}
    twice = times_kept(0, 1, 2)
    assert set(twice) == {0, 1, 2}
    np.testing.assert_array_equal(twice, times_kept(0, 1, 2))
    assert (twice != times_kept(1, 1, 2)).any()


def test_an_overflow_on_the_second_replica_skips_the_step_and_lowers_the_scale():
    def half_precision():
        layer = layers.Dense(1, kernel_initializer="zeros", dtype="mixed_float16")
        return keras.Sequential([keras.Input((1,)), layer])

    def wrapped():
        return keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1))

    run = trainer(2, half_precision, wrapped, keras.losses.mean_squared_error)
    batch = np.ones((2, 1), "float32"), np.float32([0.25, 1.5])
    run.train_step(*batch)
    assert run.model.get_weights()[0] == 0
    run.train_step(*batch)
    np.testing.assert_allclose(run.model.get_weights()[0], 0.1 * 2 * 0.875, rtol=1e-3)


def test_each_example_is_scored_once():
    def correct(labels, logits):
        return tf.argmax(logits, 1) == labels

    metrics = {"function": correct, "object": keras.metrics.SparseCategoricalAccuracy()}
    run = trainer(4, metrics=metrics)
    inputs, labels = rows(23)
    logits = run.model(inputs)
    accuracy = np.mean(correct(labels, logits))
    loss = np.mean(problems.cross_entropy(labels, logits))
    expected = {"loss": loss, "function": accuracy, "object": accuracy}
    assert run.evaluate(batches(23, 7)) == pytest.approx(expected)
    outputs = np.concatenate([batch[0] for batch in run.forward(batches(23, 7))])
    np.testing.assert_allclose(outputs, logits, atol=1e-6)


def test_a_plain_module_trains_without_a_scope():
    class Line(tf.Module):
        def __init__(self):
            self.slope = tf.Variable([[0.0]])

        def __call__(self, inputs):
            return inputs @ self.slope

    inputs = np.float32([[1], [2], [3]])
    run = Trainer(Line(), keras.losses.mean_squared_error, keras.optimizers.SGD(0.1))
    run.train(tf.data.Dataset.from_tensors((inputs, 2 * inputs[:, 0])), 10)
    assert run.model.slope.numpy() == pytest.approx(2)


def test_a_loss_for_the_whole_batch_is_refused():
    run = trainer(loss=lambda labels, logits: tf.reduce_mean(logits))
    with pytest.raises(ValueError, match="one value an example"):
        run.train_step(*rows(4))


def test_a_non_finite_loss_names_the_step_and_leaves_the_last_good_checkpoint(tmp_path):
    def data(part):
        inputs, labels = rows(32)
        inputs[20] = np.nan if part.epoch else 0
        return tf.data.Dataset.from_tensor_slices((inputs, labels)).batch(8)

    with pytest.raises(NonFiniteLoss, match="at step 7"):
        trainer(batch_size=8, steps_per_call=4).train(data, 3, checkpoint_dir=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["step-0000000004.npz"]


def test_replicas_without_gpus_are_logical_devices():
    assert create_strategy(4).num_replicas_in_sync == 4


def test_keras_still_has_the_hook_that_the_step_replaces():
    assert callable(keras.optimizers.SGD()._all_reduce_sum_gradients)


def test_tensorflow_still_has_the_undocumented_switch_that_the_feed_turns_off():
    assert create_strategy(2).extended.experimental_enable_get_next_as_optional


def test_every_layer_is_found_at_any_depth():
    class Holder(keras.Layer):
        def __init__(self):
            super().__init__()
            self.parts = {"a": [layers.Dense(1, name="deep")]}

    source = keras.Input([2])
    inner = keras.Sequential([layers.Dropout(0.1, name="drop")], name="inner")
    model = keras.Model(source, inner(source), name="outer")
    assert {"outer", "inner", "drop"} <= {layer.name for layer in models.layers(model)}
    assert [layer.name for layer in models.layers(Holder())][1:] == ["deep"]


@pytest.mark.parametrize("name", ["cosine", "linear"])
@pytest.mark.parametrize("total", [1, 2, 50])
def test_a_schedule_warms_up_and_falls_and_wastes_no_step(name, total):
    schedule = optimizers.create_schedule(name, 0.5, total)
    rates = np.array([schedule(step) for step in range(total)])
    assert rates.min() > 0 and rates.max() == pytest.approx(0.5)
    if total == 50:
        assert rates[0] == pytest.approx(0.1) and rates[-1] < 0.02
        assert (np.diff(rates[:5]) > 0).all() and (np.diff(rates[5:]) < 0).all()
        assert np.allclose(np.diff(rates[5:]), -0.5 / 45, atol=1e-6) == (name == "linear")
