"""Made-up inputs that nothing was tuned to. Run as a command, so the measuring process stays small.

Usage: python -m benchmarks.data photos|camera|clip|table PATH COUNT
"""

import sys
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

from train import drawn

SHARDS = 20


def photos(folder: Path, count: int, size: tuple[int, int] = (480, 360)) -> None:
    """Drawn poses over blotches and grain, so that they decode as slowly as photos."""
    random = np.random.default_rng(1)
    grain = [Image.effect_noise(size, 40).convert("RGB") for _ in range(2)]
    for number in range(count):
        pose = list(drawn.POSES)[number % len(drawn.POSES)]
        blotches = Image.fromarray(random.integers(0, 256, (9, 12, 3), np.uint8))
        figure = drawn.draw_pose(pose, random, 128)
        scene = Image.blend(figure, blotches.resize(figure.size), 0.3)
        photo = Image.blend(scene.resize(size, Image.Resampling.BILINEAR), grain[number % 2], 0.1)
        (folder / pose).mkdir(parents=True, exist_ok=True)
        photo.save(folder / pose / f"{number}.jpg", quality=90)


def camera(folder: Path, count: int) -> None:
    photos(folder, count, (4000, 3000))


def clip(path: Path, seconds: int) -> None:
    """H.264 at 720p and 30 frames a second, with a new pose every three seconds."""
    random = np.random.default_rng(1)
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 30, {"preset": "ultrafast"}, width=1280, height=720)
        for pose in np.resize(list(drawn.POSES), seconds // 3):
            pixels = np.asarray(drawn.draw_pose(pose, random, 128).resize((1280, 720)))
            for shift in range(90):
                frame = av.VideoFrame.from_ndarray(np.roll(pixels, shift, 1), "rgb24")
                container.mux(stream.encode(frame))
        container.mux(stream.encode())


def table(folder: Path, count: int) -> None:
    """Eight numbers, and a target that is Friedman's first function of five, with noise of 1."""
    random = np.random.default_rng(1)
    folder.mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        x = random.random((8, count // SHARDS))
        y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
        columns = {f"x{number}": values.round(6) for number, values in enumerate(x)}
        columns["y"] = random.normal(y).round(4)
        options = pyarrow.csv.WriteOptions(quoting_header="none")
        pyarrow.csv.write_csv(pa.table(columns), folder / f"part-{shard:02d}.csv", options)


if __name__ == "__main__":
    kind, folder, count = sys.argv[1:]
    {"photos": photos, "camera": camera, "clip": clip, "table": table}[kind](
        Path(folder), int(count)
    )
