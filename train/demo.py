"""Draws stick figures in yoga poses, and takes them through the whole pipeline."""

import shlex
import subprocess
import sys
from pathlib import Path

from absl import flags

from beam_jobs.common import command
from train.drawn import POSES, draw_folder

PICTURES_A_POSE = 60

_FOLDER = flags.DEFINE_string("folder", "demo", "Where the pictures, dataset and model go.")


def main(training_flags: list[str]) -> None:
    folder = Path(_FOLDER.value)
    print(
        f"Drawing {PICTURES_A_POSE * len(POSES)} stick figures in {len(POSES)} poses. They are "
        "drawings, not photos, so their score says nothing of real poses.",
        flush=True,
    )
    places = {
        "input": draw_folder(folder / "drawings", PICTURES_A_POSE),
        "data_dir": folder / "data",
        "dataset": "drawn_poses",
        "model_dir": folder / "model",
    }
    trainer = [sys.executable, "-m", "train.main"]
    own = [f"--{name}={value}" for name, value in places.items()]
    if status := subprocess.call([*trainer, *own, *training_flags]):
        sys.exit(status)
    print("\nFor your own photos, with a folder for each class:")
    print(f"  {shlex.join(trainer)} --input=YOUR_PHOTOS --model_dir=my_model")


if __name__ == "__main__":
    command.run(main, keep_unknown_flags=True)
