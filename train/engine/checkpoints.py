"""Checkpoints: one file each, written whole or not at all, holding arrays and JSON only."""

import contextlib
import dataclasses
import fnmatch
import json
import math

import numpy as np
from etils import epath

from beam_jobs.common import files
from beam_jobs.common.errors import UserError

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
    path = folder / f"step-{progress.step:010d}.npz"
    files.write_arrays(path, header, *checkpoint.state, *checkpoint.best_weights)
    # One of a later step is damaged, or training would have gone on from it.
    paths = _paths(folder)
    kept = paths[: paths.index(path) + 1][-KEPT:]
    files.remove_files([*(set(paths) - set(kept)), *_paths(folder, ".*.partial")])


def load_latest(folder: epath.Path) -> Checkpoint | None:
    """The newest one that is whole."""
    paths = _paths(folder)
    for path in reversed(paths):
        with contextlib.suppress(ValueError, TypeError):
            header, *arrays = (files.read_arrays(path) or {}).values()
            progress, state_size = json.loads(str(header))
            return Checkpoint(Progress(**progress), arrays[:state_size], arrays[state_size:])
        print(f"{path} is damaged, so it is passed over.")
    if paths:
        raise UserError(f"Every checkpoint in {folder} is damaged. Delete them to start again.")
    return None


def _paths(folder: epath.Path, pattern: str = "step-*.npz") -> list[epath.Path]:
    names = sorted(file.name for file in files.walk(folder, deep=False))
    return [folder / name for name in fnmatch.filter(names, pattern)]
