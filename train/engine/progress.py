"""Shows training in the terminal."""

import sys

from beam_jobs.common.progress import meter
from train.engine.hooks import Epoch, Hook, Steps


class ProgressBar(Hook):
    """Loss, rate and time left, and a line for each epoch."""

    def __init__(self, total_steps: int | None = None) -> None:
        self._total_steps = total_steps

    def on_start(self, step: int) -> None:
        if step:
            print(f"Resuming after step {step:,}.")
        self._bar = meter("Training", self._total_steps, "steps", initial=step)

    def after_steps(self, steps: Steps) -> None:
        status = f"loss {steps.losses.mean():.4g}, {steps.examples_per_second:,.0f} examples/s"
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(len(steps.numbers))

    def after_epoch(self, epoch: Epoch) -> None:
        scores = "".join(f", validation {name} {x:.4g}" for name, x in epoch.validation.items())
        line = f"Epoch {epoch.number}: loss {epoch.train_loss:.4g}{scores}"
        # Writing through the bar draws it again, which only a terminal can hide.
        (self._bar.write if sys.stderr.isatty() else print)(line)

    def on_end(self) -> None:
        self._bar.close()
