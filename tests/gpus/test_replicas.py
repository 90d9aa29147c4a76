"""The branches for GPUs, taken on logical CPU devices."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from beam_jobs.common.errors import UserError
from tests.engine import problems
from tests.engine.problems import assert_same_weights, batches, trainer
from tests.gpus import graphs
from tests.photo_models import tiny
from tests.table_models import tables
from train import exporting
from train.engine import Trainer, create_strategy, devices, feed, workers
from train.images.model import synchronizes
from train.images.settings import PhotoSettings
from train.model import Model
from train.runs import datasets
from train.runs.folder import ModelFolder
from train.runs.run import run
from train.runs.settings import RunOptions
from train.tables.settings import TableSettings
from train.tables.task import TableTask


def step_operations(run):
    return graphs.operations(graphs.traced_step(run, batches(8, 8, (4, 4, 1)), 8))


def test_one_replica_has_no_collectives_under_any_strategy(as_on_gpus):
    for strategy in (create_strategy(1), tf.distribute.MirroredStrategy(["CPU:0"])):
        with strategy.scope():
            run = Trainer(problems.conv_net(), problems.cross_entropy, keras.optimizers.SGD())
        found = step_operations(run)
        assert run.uses_xla and any(x.compiled for x in found if x.node.op == "Conv2D")
        assert not graphs.collectives(found)
        assert run.model.layers[1].synchronized


def test_synchronized_batch_norm_on_several_replicas_stays_outside_xla(as_on_gpus):
    run = trainer(2, problems.conv_net)
    found = step_operations(run)
    assert graphs.collectives(found) and not run.uses_xla and not any(x.compiled for x in found)


def test_xla_can_be_turned_off(as_on_gpus):
    assert not any(x.compiled for x in step_operations(trainer(1, problems.conv_net, xla=False)))


def test_compiled_steps_and_collectives_give_the_weights_of_one_device(as_on_gpus):
    runs = [trainer(replicas, batch_size=8, steps_per_call=3) for replicas in (1, 2)]
    for own in runs:
        own.train(batches(50, 8), 2, validation=batches(9, 4))
    assert_same_weights(*runs)


def test_pieces_hold_the_same_rows_on_any_number_of_replicas():
    batch = feed.with_weights(tf.range(24), tf.range(24))
    one, four = (feed.deal(batch, replicas, pieces=3)[0].numpy() for replicas in (1, 4))
    np.testing.assert_array_equal(one.reshape(-1, 3), four.reshape(-1, 3))


def test_a_whole_batch_is_dealt_without_a_copy():
    def address(tensor):
        return np.from_dlpack(tensor).ctypes.data

    pixels, strategy = tf.ones((8, 16, 16, 3), tf.uint8), create_strategy(4)
    source = tf.data.Dataset.range(2).map(lambda _: (pixels, tf.zeros(8)))
    (shares, _), _ = feed.replica_shares(strategy, source, rows=8)
    starts = [address(x) for x in strategy.experimental_local_results(shares[0])]
    assert np.diff(starts).tolist() == [2 * 16 * 16 * 3] * 3


def test_replicas_agree_on_the_largest_value(as_on_gpus):
    largest = workers.largest_of_replicas(create_strategy(2))
    assert [largest(value) for value in (-3, 0.5, np.inf)] == [-3, 0.5, np.inf]
    assert np.isnan(largest(np.nan))


@pytest.mark.parametrize(("gpus", "kind"), [(True, "NCCL"), (False, "RING")])
def test_several_machines_use_nccl_for_gpus(request, monkeypatch, gpus, kind):
    if gpus:
        request.getfixturevalue("as_on_gpus")
    monkeypatch.setenv("TF_CONFIG", "{}")
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", dict)
    monkeypatch.setattr(devices, "_only_one", lambda _, create: create())
    assert create_strategy()["communication_options"].implementation.name == kind


def test_a_process_has_one_strategy_with_collectives(as_on_gpus):
    assert create_strategy(2) is create_strategy(2)
    with pytest.raises(UserError, match="4 replicas need a new process"):
        create_strategy()


def test_gpus_are_named_and_decide_the_precision(as_on_gpus):
    assert devices.describe(create_strategy(2)) == "2 GPUs (NVIDIA L4)"
    for capability, policy in {8: "mixed_bfloat16", 7: "mixed_float16", 6: "float32"}.items():
        as_on_gpus["compute_capability"] = (capability, 0)
        assert devices.fastest_policy() == policy


def test_gpus_synchronize_batch_norm_only_for_small_shares(request):
    with create_strategy(4).scope():
        assert synchronizes(PhotoSettings(batch_size=32))
        request.getfixturevalue("as_on_gpus")
        assert not synchronizes(PhotoSettings(batch_size=32))
        assert synchronizes(PhotoSettings(batch_size=16))
        assert synchronizes(PhotoSettings(batch_size=32, accumulate=2))
        assert synchronizes(PhotoSettings(batch_size=32, sync_batch_norm=True))


def test_the_defaults_follow_the_devices_unless_the_batch_is_given(home, prices):
    photos = datasets.open_dataset(str(home / "data"), "yoga_pose")
    backbone = str(home / "dinov2")
    for dataset, kind in ((photos, PhotoSettings), (prices, TableSettings)):
        own = {"backbone": backbone} if kind is PhotoSettings else {}
        one, four = (kind(**own).spread_over(replicas, dataset) for replicas in (1, 4))
        assert (four.batch_size, four.epochs) == (4 * one.batch_size, 2 * one.epochs)
        assert four.learning_rate == pytest.approx(2 * one.learning_rate)
        fixed = kind(**own, batch_size=16)
        assert fixed.spread_over(4, dataset) == fixed.spread_over(1, dataset)
        given = kind(**own, learning_rate=0.5, epochs=3).spread_over(4, dataset)
        assert (given.learning_rate, given.epochs) == (0.5, 3)


def test_a_default_run_goes_on_with_its_batch_on_other_devices(prices, tmp_path, capsys):
    folder = ModelFolder(str(tmp_path))
    batch = 2 * TableSettings().suited_to(prices).batch_size
    for epochs, options in enumerate([RunOptions(2), RunOptions(1, xla=False)], 1):
        settings = TableSettings(**tables.SMALL | {"epochs": epochs, "trees": 0})
        run(TableTask(), prices, settings, folder, options)
    said = capsys.readouterr().out
    first, second = (line for line in said.splitlines() if line.startswith("Training on"))
    assert "2 logical CPU devices" in first
    assert first.endswith(f"in float32 with XLA, in batches of {batch}.")
    assert "the CPU" in second and second.endswith(f"in float32, in batches of {batch}.")
    assert "Resuming after step" in said


def test_photos_train_with_xla_on_several_gpus_by_default(as_on_gpus, home, tmp_path, capsys):
    folder = tiny.train(home, tmp_path, 2, batch_size=None, tuned_blocks=1)
    assert "2 GPUs (NVIDIA L4), in float32 with XLA, in batches of 16." in capsys.readouterr().out
    assert folder.trained().finished and "None" not in folder.read("flags.cfg").decode()


def test_an_export_is_checked_on_the_cpu_but_its_network_is_not_tied_to_it(
    regressor, tmp_path, monkeypatch
):
    places, export = set(), exporting.export

    def watched(function, *arguments, **options):
        places.update(x.device for x in (*function.get_concrete_function().variables, tf.ones(1)))
        export(function, *arguments, **options)

    monkeypatch.setattr(exporting, "export", watched)
    with tf.device("CPU:1"):  # Stands for a GPU, which TensorFlow would take by default.
        Model(regressor).export(tmp_path / "saved")
    assert [place.rpartition("device:")[2] for place in places] == ["CPU:0"]
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    found = graphs.operations(loaded.signatures["serving_default"])
    assert {x.node.op for x in found if x.node.device} <= {"LookupTableFindV2", "Identity"}
