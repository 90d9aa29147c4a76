"""A training loop that is exact on any number of devices. It knows no task."""

from train.engine.devices import create_strategy
from train.engine.feed import Part
from train.engine.history import History
from train.engine.hooks import Epoch, Hook, Steps
from train.engine.progress import ProgressBar
from train.engine.trainer import NonFiniteLoss, Trainer

__all__ = [
    "Epoch",
    "History",
    "Hook",
    "NonFiniteLoss",
    "Part",
    "ProgressBar",
    "Steps",
    "Trainer",
    "create_strategy",
]
