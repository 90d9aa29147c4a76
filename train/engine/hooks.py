"""What the loop tells its observers."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Steps:
    """The steps since the last report. They come in groups, so no step waits for the host."""

    epoch: int  # Counted from 1, as steps are.
    numbers: range
    losses: np.ndarray
    learning_rates: np.ndarray
    examples_per_second: float
    input_wait_share: float


@dataclasses.dataclass(frozen=True)
class Epoch:
    number: int
    step: int
    train_loss: float
    validation: dict[str, float]


class Hook:
    """Override any of these. With several machines, they run on the chief."""

    def on_start(self, step: int) -> None:
        """Training starts, or resumes after `step`."""

    def after_steps(self, steps: Steps) -> None:
        """Called a few times a second at most, and always before a checkpoint."""

    def after_epoch(self, epoch: Epoch) -> None:
        """Called once validation is done."""

    def on_end(self) -> None:
        """Training is over, for whatever reason."""
