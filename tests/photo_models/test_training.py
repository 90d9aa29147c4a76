import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from beam_jobs.common.errors import UserError
from tests.dataset import stored
from tests.images import drawn as scenes
from tests.photo_models import tiny
from train.engine import Part
from train.images import cache, inputs
from train.images.splits import open_splits
from train.runs import datasets


def test_a_run_learns_and_fills_its_folder(trained):
    names = {path.name for path in trained.path.iterdir()}
    assert {"model.keras", "flags.cfg", "history.csv", "checkpoints", "tensorboard"} <= names
    scores = tiny.metrics(trained)
    assert list(scores) == ["validation", "test"]
    held_out = [row for row in tiny.rows(trained.path / "held_out.csv") if row["split"] == "test"]
    assert scores["test"]["count"] == len(held_out) == 16
    assert scores["test"]["accuracy"] == np.mean([r["actual"] == r["label"] for r in held_out])
    epochs = [row for row in tiny.rows(trained.path / "history.csv") if row["train_loss"]]
    assert float(epochs[-1]["train_loss"]) < 0.95 * float(epochs[0]["train_loss"])
    page = (trained.path / "report.html").read_text()
    assert all(part in page for part in ("Loss by batch", "Confusion matrix", "A training batch"))


def test_a_finished_run_is_left_alone_and_another_is_refused(home, trained, tmp_path):
    before = stored.snapshot(trained.path)
    tiny.train(home, trained.path, epochs=6)
    with pytest.raises(UserError, match=r"--dropout was 0\.2, and is now 0\.4"):
        tiny.train(home, trained.path, epochs=6, dropout=0.4)
    with pytest.raises(UserError, match="--epochs was 6"):
        tiny.train(home, trained.path, epochs=2)
    shutil.copytree(home / "drawings", tmp_path / "fewer", ignore=lambda *_: ["0003.jpg"])
    tiny.build_dataset(tmp_path / "fewer", tmp_path / "data")
    with pytest.raises(UserError, match="other records"):
        tiny.train(home, trained.path, data_dir=tmp_path / "data", epochs=6)
    assert stored.snapshot(trained.path) == before

    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(UserError, match="no run of ours"):
        tiny.train(home, tmp_path)


def test_a_run_that_blew_up_at_once_can_be_tried_again_in_its_folder(home, tmp_path):
    with pytest.raises(UserError, match="not finite at step"):
        tiny.train(home, tmp_path, learning_rate=1e30)
    assert tiny.train(home, tmp_path).trained().finished


def test_pieces_too_small_for_batch_norm_are_refused(home, tmp_path):
    with pytest.raises(UserError, match="Raise --batch_size to 32"):
        tiny.train(home, tmp_path, accumulate=8)


def test_a_dataset_that_is_replaced_during_the_run_is_not_scored(home, with_copies, tmp_path):
    shutil.copytree(home / "data", tmp_path / "data")
    dataset = datasets.open_dataset(str(tmp_path / "data"), "yoga_pose:1.0.0")
    assert not dataset.foreign_keys
    datasets.check_unchanged(dataset)
    shutil.rmtree(tmp_path / "data")
    shutil.copytree(with_copies, tmp_path / "data")
    with pytest.raises(UserError, match="replaced during the run"):
        datasets.check_unchanged(dataset)


def test_raising_the_epochs_goes_on_unless_the_backbone_changed(home, tmp_path, capsys):
    backbone = shutil.copytree(home / "dinov2", tmp_path / "backbone")
    for epochs in (1, 2):
        folder = tiny.train(home, tmp_path / "m", epochs=epochs, backbone=str(backbone))
    assert "Resuming after step" in capsys.readouterr().out
    steps = [int(row["step"]) for row in tiny.rows(folder.path / "history.csv") if row["loss"]]
    assert steps == list(range(1, len(steps) + 1))
    (backbone / "config.json").write_text("{}")
    with pytest.raises(UserError, match="backbone's files have changed"):
        tiny.train(home, tmp_path / "m", epochs=3, backbone=str(backbone))


def test_devices_and_a_cache_on_disk_do_not_change_the_weights(home, tmp_path, monkeypatch):
    exact = {"dropout": 0.0, "token_share": 1.0, "sync_batch_norm": True, "clip_norm": 1.0}
    exact |= {"batch_size": 12, "epochs": 2, "optimizer": "sgd", "head_boost": 3.0}
    one = tiny.weights(tiny.train(home, tmp_path / "1", **exact))
    monkeypatch.setattr(cache, "MAX_MEMORY_BYTES", 0)
    several = tiny.train(home, tmp_path / "2", 2, **exact)
    np.testing.assert_allclose(tiny.weights(several), one, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "changes",
    [
        {"tuned_blocks": 0, "class_weights": "balanced"},
        {"tuned_blocks": -1, "augment": True, "precision": "mixed_float16", "replicas": 2},
        {"backbone": "efficientnet", "optimizer": "nadam", "precision": "mixed_bfloat16"},
    ],
)
def test_other_recipes_give_a_model_that_repeats_its_score(home, tmp_path, changes):
    from train.images.evaluation import score_split

    changes = changes | {"backbone": str(home / changes.get("backbone", "dinov2"))}
    folder = tiny.train(home, tmp_path, **changes)
    dataset = datasets.open_dataset(str(home / "data"), "yoga_pose")
    again = score_split(folder, dataset, "test").scores["test"]
    assert again["loss"] == pytest.approx(tiny.metrics(folder)["test"]["loss"], rel=0.03)


def test_own_model_and_loss_on_a_foreign_grey_dataset_with_no_validation_split(home, tmp_path):
    def digits(count):
        images = np.random.default_rng(count).integers(0, 256, (count, 28, 28, 1), np.uint8)
        return [(i, {"image": image, "digit": i % 3}) for i, image in enumerate(images)]

    tfds.dataset_builders.store_as_tfds_dataset(
        "digits",
        "3.0.1",
        tfds.features.FeaturesDict(
            {
                "image": tfds.features.Image(shape=(28, 28, 1)),
                "digit": tfds.features.ClassLabel(num_classes=3),
            }
        ),
        {"train": digits(40), "test": digits(7)},
        data_dir=tmp_path,
    )
    own = "tests.photo_models.own_code"
    folder = tiny.train(
        home,
        tmp_path / "m",
        data_dir=tmp_path,
        dataset="digits",
        model_builder=f"{own}.linear",
        loss=f"{own}.constant_seven",
    )
    assert [scores["count"] for scores in tiny.metrics(folder).values()] == [4, 7]
    assert float(tiny.rows(folder.path / "history.csv")[0]["loss"]) == 7


@pytest.fixture(scope="module")
def with_copies(tmp_path_factory):
    """Scenes, with a copy in each split and, in test, a re-crop of a training photo."""
    place = tmp_path_factory.mktemp("copies")
    files = {}
    for start, split, count in ((0, "train", 12), (100, "val", 4), (200, "test", 4)):
        for number in range(start, start + count):
            files[f"{split}/{'ab'[number % 2]}/{number}.jpg"] = scenes.encoded(scenes.scene(number))
        files[f"{split}/a/mirror.jpg"] = scenes.COPIES["mirrored"](scenes.scene(start))
    # Under another label, where ingest does not look for re-crops.
    recrop = scenes.cropped(scenes.scene(2), 0.04, 0.04, 0.06, 0.06)
    files["test/b/<i>recrop.jpg"] = scenes.encoded(recrop)
    tiny.build_dataset(scenes.write(place / "photos", files), place / "data")
    return place / "data"


def test_copies_count_once_and_recrops_not_at_all(home, with_copies, tmp_path):
    folder = tiny.train(home, tmp_path, data_dir=with_copies, tuned_blocks=0)
    scores = tiny.metrics(folder)
    assert [(own["count"], own["recrops_left_out"]) for own in scores.values()] == [(4, 0), (4, 1)]
    pairs = [(r["path"], r["recrop_of"]) for r in tiny.rows(tmp_path / "held_out.csv")]
    assert [pair for pair in pairs if pair[1]] == [("test/b/<i>recrop.jpg", "train/a/2.jpg")]
    assert "&lt;i&gt;recrop.jpg" in (tmp_path / "report.html").read_text()


def test_the_reader_gives_each_distinct_photo_once_in_a_new_order(with_copies):
    train = open_splits(datasets.open_dataset(str(with_copies), "yoga_pose"))["train"]

    def epoch(number):
        batches = inputs.Decoded(train, 8).training_batches(Part(number), batch_size=5, seed=0)
        return [x.tobytes() for xs, _, real in batches.as_numpy_iterator() for x in xs[real]]

    assert len(epoch(0)) == len(set(epoch(0))) == 12
    assert epoch(0) != epoch(1) and set(epoch(0)) == set(epoch(1))


def test_too_few_photos_and_a_missing_backbone_are_named(home, tmp_path):
    with pytest.raises(UserError, match="Cannot load --backbone"):
        tiny.train(home, tmp_path / "m", backbone=str(tmp_path / "nowhere"))
    broken = shutil.copytree(home / "dinov2", tmp_path / "broken")
    (broken / "model.weights.h5").unlink()
    with pytest.raises(UserError, match="Cannot load --backbone"):
        tiny.train(home, tmp_path / "m", backbone=str(broken))

    for name, colour in (("a", "red"), ("b", "blue")):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (20, 20), colour).save(tmp_path / "photos" / name / "1.png")
    tiny.build_dataset(tmp_path / "photos", tmp_path / "data")
    with pytest.raises(UserError, match="too few distinct photos"):
        tiny.train(home, tmp_path / "m", data_dir=tmp_path / "data")


def test_the_epochs_suit_the_size_of_the_data(home):
    dataset = datasets.open_dataset(str(home / "data"), "yoga_pose")

    def epochs(photos):
        sized = dataclasses.replace(dataset, shards={"train": {"shard": photos}})
        return tiny.settings(home, epochs=None).suited_to(sized).epochs

    assert epochs(80) > epochs(400) > epochs(40_000) >= 1
