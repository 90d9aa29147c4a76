"""Real pipelines and the real loop, on drawings and tiny backbones."""

import csv
import json

import keras
import keras_hub
import numpy as np

from tests.images.drawn import ingest
from train import drawn
from train.images.settings import PhotoSettings
from train.images.task import PhotoTask
from train.model import Model
from train.runs import datasets
from train.runs.folder import ModelFolder
from train.runs.run import run
from train.runs.settings import RunOptions

SETTINGS = {
    "image_size": 28,
    "tuned_blocks": 2,
    "learning_rate": 1e-3,
    "precision": "float32",
    "batch_size": 16,
}


def furnish(home):
    keras.utils.set_random_seed(0)
    keras_hub.models.DINOV2Backbone(
        patch_size=7,
        num_layers=3,
        hidden_dim=16,
        num_heads=2,
        intermediate_dim=32,
        image_shape=(35, 35, 3),
        position_embedding_shape=(35, 35),
    ).save_to_preset(str(home / "dinov2"))
    keras_hub.models.EfficientNetBackbone(
        stackwise_kernel_sizes=[3, 3],
        stackwise_num_repeats=[1, 1],
        stackwise_input_filters=[8, 8],
        stackwise_output_filters=[8, 16],
        stackwise_expansion_ratios=[1, 2],
        stackwise_squeeze_and_excite_ratios=[0.25, 0.25],
        stackwise_strides=[2, 2],
        stackwise_block_types=["v1", "v1"],
        width_coefficient=1.0,
        depth_coefficient=1.0,
        dropout=0,
    ).save_to_preset(str(home / "efficientnet"))
    drawn.draw_folder(home / "drawings", 20)
    build_dataset(home / "drawings", home / "data")
    return home


def build_dataset(photos, data_dir):
    ingest(str(photos), data_dir / "yoga_pose" / "1.0.0")


def settings(home, **changes):
    return PhotoSettings(**SETTINGS | {"backbone": str(home / "dinov2"), "epochs": 1} | changes)


def flags(home, **changes):
    values = SETTINGS | {"backbone": home / "dinov2", "data_dir": home / "data"} | changes
    return [f"--{name}={value}" for name, value in values.items()]


def train(home, model_dir, replicas=1, data_dir=None, dataset="yoga_pose", **changes):
    folder = ModelFolder(str(model_dir))
    data = datasets.open_dataset(str(data_dir or home / "data"), dataset)
    run(PhotoTask(), data, settings(home, **changes), folder, RunOptions(replicas))
    return folder


def predict(folder, inputs, output, **flags):
    Model(folder).write_predictions(inputs, output, **flags)


def weights(folder):
    """Those that training gives. The layers after them have axes whose signs are arbitrary."""
    parts = map(folder.load_model().get_layer, ("trunk", "tuned", "head"))
    return np.concatenate([value.ravel() for part in parts for value in part.get_weights()])


def metrics(folder):
    return json.loads((folder.path / "metrics.json").read_text())


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))
