"""A warm prediction against the bare model, and the endpoint under load.

python -m benchmarks.serving latency MODEL_DIR PHOTO
python -m benchmarks.serving load MODEL_DIR PHOTO_OR_CSV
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
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import train

ROUNDS = 60
REQUESTS = 1000
CLIENTS = 8


def latency(model_dir: str, photo: str) -> dict[str, float]:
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
    return {name: round(statistics.median(own[10:]), 1) for name, own in times.items()}


def load(model_dir: str, file: str) -> dict[str, object]:
    """The server's megabytes are taken after each tenth of the requests."""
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
                        megabytes.append(psutil.Process(server.pid).memory_info().rss >> 20)
            rate = round(REQUESTS / (time.perf_counter() - started), 1)
        finally:
            server.terminate()
    return {"errors": errors, "requests_per_second": rate, "megabytes": megabytes}


if __name__ == "__main__":
    print(json.dumps({"latency": latency, "load": load}[sys.argv[1]](*sys.argv[2:])))
