"""A whole run with the default settings and the real backbone, which is downloaded once."""

from unittest import mock

import train
from tests.photo_models import tiny
from train import drawn
from train.images.int8 import Int8Blocks


def test_the_default_model_learns_drawn_poses(tmp_path):
    for split, each in {"train": 8, "validation": 2, "test": 1}.items():
        drawn.draw_folder(tmp_path / "photos" / split, each, seed=10 + each)
    with mock.patch.object(Int8Blocks, "_run", autospec=True, side_effect=Int8Blocks._run) as int8:
        model = train.fit(
            tmp_path / "photos", data_dir=tmp_path / "data", model_dir=tmp_path / "m", replicas=1
        )
    assert int8.called

    # The class centres need no training, so they could hide a head that has learnt nothing. These
    # scores are the head's alone: it trains on int8 outputs, and is validated on exact ones.
    epochs = [row for row in tiny.rows(tmp_path / "m" / "history.csv") if row["validation_loss"]]
    assert float(epochs[-1]["validation_accuracy"]) >= 0.85

    new = model.predict(drawn.draw_folder(tmp_path / "new", 5, seed=1))
    poses = new["path"].str.split("/").str[-2]
    assert len(new) == 40 and (new["label"] == poses).mean() >= 0.9
    assert new["known"].mean() >= 0.75
