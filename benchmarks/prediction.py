"""What a photo model's predictions cost: one warm photo against the bare model, and video.

python -m benchmarks.prediction --model_dir=M PHOTO [VIDEO...]
"""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import av
import numpy as np
import psutil
from absl import flags
from PIL import Image

import train
from beam_jobs.common import command
from train.runs.imports import import_tensorflow

_MODEL_DIR = flags.DEFINE_string("model_dir", None, "A trained photo model.", required=True)
ROUNDS = 60


def main(inputs: list[str]) -> None:
    import_tensorflow()
    import tensorflow as tf

    from train.images.model import load_model

    photo, *videos = inputs
    model = train.load(_MODEL_DIR.value)
    network = load_model(model.folder)  # In the precision that prediction uses.
    bare, pixels = tf.function(network), tf.zeros((1, *network.input_shape[1:]), tf.uint8)
    image = Image.open(photo).convert("RGB")
    forms = {"a path": photo, "a PIL image": image, "an array": np.asarray(image)}
    calls: dict[str, Callable[[], Any]] = {"the bare model": lambda: bare(pixels).numpy()}
    calls |= {name: functools.partial(model.predict, form) for name, form in forms.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):  # In turns, so that a slow moment is shared.
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(own) for name, own in times.items()}
    for name, median in medians.items():
        print(f"{name}: {1000 * median:.1f} ms, {median / medians['the bare model']:.2f} times")

    for video in videos:
        with av.open(video) as container:
            length = (container.duration or 0) / av.time_base
        started, process = time.perf_counter(), psutil.Process()
        memory = [process.memory_info().rss / 1e6 for _ in model.stream([video]).blocks]
        speed = length / (time.perf_counter() - started)
        print(
            f"{video}: {length:.0f} s at {speed:.1f} times real time. Memory: "
            f"{memory[len(memory) // 2]:.0f} MB half way, {memory[-1]:.0f} MB at the end."
        )


if __name__ == "__main__":
    command.run(main)
