"""Shows training in the terminal."""

from tqdm import tqdm

from train.engine.hooks import Epoch, Hook, Steps


class ProgressBar(Hook):
    """Loss, rate and time left, and a line for each epoch."""

    def __init__(self, total_steps: int | None = None) -> None:
        self._total_steps = total_steps

    def on_start(self, step: int) -> None:
        if step:
            print(f"Resuming after step {step:,}.")
        self._bar = tqdm(desc="Training", total=self._total_steps, initial=step, unit="step")

    def after_steps(self, steps: Steps) -> None:
        status = f"loss {steps.losses.mean():.4g}, {steps.examples_per_second:,.0f} examples/s"
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(len(steps.numbers))

    def after_epoch(self, epoch: Epoch) -> None:
        scores = "".join(f", validation {name} {x:.4g}" for name, x in epoch.validation.items())
        self._bar.write(f"Epoch {epoch.number}: loss {epoch.train_loss:.4g}{scores}")

    def on_end(self) -> None:
        self._bar.close()
