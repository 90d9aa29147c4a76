"""Examples a second on 1 to N devices, from the history.csv that `train.main` writes."""

import csv
import importlib.resources
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.measure import measure

DEALT = 128  # Photos in the batch that is handed to the devices.
SECONDS = 8  # Of each run, after its first report, which includes compiling.
_EVERY_LAYER = importlib.resources.files("train") / "configs" / "yoga_multi_gpu.cfg"


def show(inputs: Iterable[tuple[str, Path, str | None]], devices: int | None, work: Path) -> None:
    """`inputs` are a name, a folder and, for a table, its target."""
    gpus = _count_gpus()
    most = devices or gpus or 2
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    print("| Input | Recipe | Run | Examples a second | Times one device | Waiting for input |")
    print("|---|---|---|---|---|---|")
    for number, (name, folder, target) in enumerate(inputs):
        data = [f"--input={folder}", f"--data_dir={work}", f"--dataset=input_{number}"]
        recipes = {"defaults": [f"--target={target}"] if target else []}
        if gpus and not target:  # On a CPU, its steps are too slow to time.
            recipes["yoga_multi_gpu"] = [f"--flagfile={_EVERY_LAYER}"]
        for recipe, flags in recipes.items():
            alone = None
            for count in counts:
                run, rate, waiting = _train([*flags, *data, f"--replicas={count}"])
                alone = alone or rate
                cells = [name, recipe, run, f"{rate:,.0f}", f"{rate / alone:.2f}", f"{waiting:.0%}"]
                print(f"| {' | '.join(cells)} |", flush=True)
    ours, peer = (
        1000 * DEALT / measure(["-m", "benchmarks.rates", function, most, DEALT]).said["rate"]
        for function in ("dealing", "tensorflow_dealing")
    )
    print(
        f"\nHanding {DEALT} photos of 224 px to {most} devices takes {ours:.2f} ms. "
        f"TensorFlow's experimental_distribute_dataset takes {peer:.2f} ms."
    )


def _count_gpus() -> int:
    code = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
    return int(subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.DEVNULL))


def _train(flags: list[str]) -> tuple[str, float, float]:
    """What the run says it trains on, its rate, and the share of its time that it waits."""
    with tempfile.TemporaryDirectory() as scratch:
        model, log = Path(scratch, "model"), Path(scratch, "log")
        command = [sys.executable, "-m", "train.main", *flags, "--epochs=10000"]
        with (
            log.open("wb") as output,
            subprocess.Popen(
                [*command, f"--model_dir={model}"], stdout=output, stderr=output
            ) as run,
        ):
            try:
                while run.poll() is None and not _steady_steps(model):
                    time.sleep(0.2)
                run.wait(SECONDS)
            except subprocess.TimeoutExpired:
                pass
            finally:
                run.kill()
        said, steps = log.read_text(errors="replace"), _steady_steps(model)
    if not steps:
        sys.exit(f"{command} failed:\n{said[-2000:]}")
    # Each step has its report's rate, so it lasts for the inverse of that.
    seconds = [1 / float(row["examples_per_second"]) for row in steps]
    waiting = statistics.fmean([float(row["input_wait_share"]) for row in steps], seconds)
    devices = said.partition("Training on ")[2].splitlines()[0].rstrip(".")
    return devices, len(steps) / sum(seconds), waiting


def _steady_steps(model: Path) -> list[dict[str, str]]:
    """The rows of the steps after the first report."""
    if not (path := model / "history.csv").exists():
        return []
    whole_lines = path.read_text().split("\n")[:-1]
    steps = [row for row in csv.DictReader(whole_lines) if row["loss"]]
    reports = itertools.groupby(steps, lambda row: row["examples_per_second"])
    return [row for _, rows in itertools.islice(reports, 1, None) for row in rows]
