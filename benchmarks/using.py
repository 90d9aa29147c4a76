"""What using a model costs once it is loaded. Each function prints its figures as JSON.

Usage: python -m benchmarks.using FUNCTION MODEL_DIR FILE
"""

import collections
import concurrent.futures
import http.client
import json
import re
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

import av
import numpy as np
import pandas as pd
import psutil
from PIL import Image

import train

ROUNDS = 60
REQUESTS = 1000
CLIENTS = 8


def one_photo(model_dir: str, photo: str) -> dict[str, float]:
    """Median milliseconds. The calls take turns, so that all of them meet the same noise."""
    model = train.load(model_dir)
    model.warm_up()
    import tensorflow as tf

    from train.images.model import load_model

    network = load_model(model.folder)
    bare = tf.function(network).get_concrete_function(
        pixels := tf.zeros((1, *network.input_shape[1:]), tf.uint8)
    )
    array = np.array(Image.open(photo).convert("RGB"))
    calls = {
        "bare": lambda: bare(pixels).numpy(),
        "path": lambda: model.predict(photo),
        "array": lambda: model.predict(array),
    }
    times = collections.defaultdict(list)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - started))
    return {f"{name} ms": statistics.median(own[10:]) for name, own in times.items()}


def data_frame(model_dir: str, table: str) -> dict[str, float]:
    model, rows = train.load(model_dir), pd.read_csv(table)
    model.predict(rows[:1])
    row_seconds = statistics.median(timeit.repeat(lambda: model.predict(rows[:1]), number=1))
    seconds = timeit.timeit(lambda: model.predict(rows), number=1)
    return {"rate": len(rows) / seconds, "one row ms": 1000 * row_seconds}


def video(model_dir: str, clip: str) -> dict[str, float]:
    with av.open(clip) as container:
        length = container.duration / av.time_base
    model, process = train.load(model_dir), psutil.Process()
    model.warm_up()
    started = time.perf_counter()
    megabytes = [process.memory_info().rss / 1e6 for _ in model.stream([clip]).blocks]
    return {"times real time": length / (time.perf_counter() - started)} | _growth(megabytes)


def _growth(megabytes: list[float]) -> dict[str, float]:
    return {"MB half way": megabytes[len(megabytes) // 2], "MB at the end": megabytes[-1]}


def endpoint(model_dir: str, file: str) -> dict[str, float]:
    command = [sys.executable, "-m", "train.serve", f"--model_dir={model_dir}", "--port=0"]
    body = Path(file).read_bytes()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[0])

            def fails(_: int) -> bool:
                link = http.client.HTTPConnection("127.0.0.1", port)
                link.request("POST", "/predict", body)
                reply = link.getresponse()
                return reply.status != 200 or bool(json.load(reply)["predictions"][0]["error"])

            started, errors, megabytes = time.perf_counter(), 0, []
            with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
                for count, failed in enumerate(pool.map(fails, range(REQUESTS)), 1):
                    errors += failed
                    if not count % (REQUESTS // 10):
                        megabytes.append(psutil.Process(server.pid).memory_info().rss / 1e6)
            rate = round(REQUESTS / (time.perf_counter() - started), 1)
        finally:
            server.terminate()
    return {"rate": rate, "errors": errors} | _growth(megabytes)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
