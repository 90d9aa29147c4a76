"""Checkpoints: one file each, written whole or not at all, holding arrays and JSON only."""

import dataclasses
import io
import json
import math

import numpy as np
from etils import epath

from beam_jobs.common.files import replacing
from train.files import children

KEPT = 2


@dataclasses.dataclass
class Progress:
    """Where training stands. `epoch` epochs and `epoch_steps` further steps are done."""

    step: int = 0
    epoch: int = 0
    epoch_steps: int = 0
    epoch_loss_sum: float = 0.0
    epoch_examples: float = 0.0
    best_epoch: int = 0
    best_loss: float = math.inf


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    state: list[np.ndarray]
    best_weights: list[np.ndarray]


def save(folder: epath.Path, checkpoint: Checkpoint) -> None:
    progress = checkpoint.progress
    header = json.dumps([dataclasses.asdict(progress), len(checkpoint.state)])
    # Zip files are written with seeks, which a bucket does not allow.
    content = io.BytesIO()
    np.savez(content, header, *checkpoint.state, *checkpoint.best_weights)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / f"step-{progress.step:010d}.npz") as file:
        file.write(content.getbuffer())
    for stale in [*_paths(folder)[:-KEPT], *children(folder, ".*.partial")]:
        stale.unlink()


def load_latest(folder: epath.Path) -> Checkpoint | None:
    if not (paths := _paths(folder)):
        return None
    header, *arrays = np.load(io.BytesIO(paths[-1].read_bytes()), allow_pickle=False).values()
    progress, state_size = json.loads(str(header))
    return Checkpoint(Progress(**progress), arrays[:state_size], arrays[state_size:])


def _paths(folder: epath.Path) -> list[epath.Path]:
    return children(folder, "step-*.npz")
