"""The photo recipes' scores and times beside timm's, whole process against whole process.

python -m benchmarks.recipes --photos=DIR --wild=DIR --timm_python=PYTHON [--recipes=yoga_best]

Each recipe starts with no dataset and no kept outputs. The defaults then run with one photo moved
to another class, and with further seeds, which reuse both.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from absl import flags

import train
from beam_jobs.common import command
from benchmarks.cases import PEERS
from benchmarks.measure import measure, run_module

_PHOTOS = flags.DEFINE_string("photos", None, "A folder for each class.", required=True)
_WILD = flags.DEFINE_string("wild", None, "Photos from another source, likewise.", required=True)
_TIMM = flags.DEFINE_string("timm_python", "", "A Python that has torch, torchvision and timm.")
_RECIPES = flags.DEFINE_list("recipes", ["yoga", "yoga_best"], "Flagfiles in train/configs.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "For the defaults.")
_RELABEL = flags.DEFINE_bool("relabel", True, "Whether to time a run after a label is changed.")
_WORK = flags.DEFINE_string("work", None, "A new folder in which to keep the models.")


def _run(title: str, recipe: str, photos: Path, work: Path, seed: int = 0) -> None:
    model, config = work / title, Path(train.__file__).with_name("configs") / f"{recipe}.cfg"
    os.environ["YOGA_POSE_CACHE"] = str(work / "cache")
    given = {"input": photos, "data_dir": work / "data", "model_dir": model, "seed": seed}
    ran = run_module("train.main", flagfile=config, **given)
    run_module("train.evaluate", model_dir=model, input=_WILD.value)
    scores = json.loads((model / "metrics.json").read_text())
    scores |= json.loads((model / "evaluation" / "metrics.json").read_text())
    cells = [f"{ran.seconds:.1f} s", f"{ran.megabytes / 1000:.1f} GB"]
    cells += [f"{own['accuracy']:.1%}" for own in scores.values()]
    print("|", " | ".join([title, *cells]), "|", flush=True)


def main(_: list[str]) -> None:
    print("| Run | Time | Memory | Validation | Test | Wild |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        photos = Path(shutil.copytree(_PHOTOS.value, f"{scratch}/photos"))
        for folder in (photos, *photos.iterdir()):
            folder.chmod(0o700)
        for recipe in _RECIPES.value:
            _run(recipe, recipe, photos, work := Path(_WORK.value or scratch, recipe))
            if recipe != "yoga":
                continue
            for seed in range(1, _SEEDS.value):
                _run(f"seed {seed}", recipe, photos, work, seed)
            if _RELABEL.value:
                first, *_, last = sorted(photos.glob("*/*"))
                moved = first.rename(last.with_stem("moved"))
                _run("one label changed", recipe, photos, work)
                moved.rename(first)
    if _TIMM.value:
        arguments = [PEERS / "timm_finetune.py", _PHOTOS.value, "--check", _WILD.value]
        peer = measure(arguments, _TIMM.value)
        test, seconds, wild = (
            peer.said.values()
        )  # Its time leaves out the wild photos, as ours does.
        print(
            f"| timm | {seconds} s | {peer.megabytes / 1000:.1f} GB | | {test:.1%} | {wild:.1%} |"
        )


if __name__ == "__main__":
    command.run(main)
