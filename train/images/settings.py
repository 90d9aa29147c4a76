"""The settings of photo models."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Self

from train.datasets import Dataset
from train.settings import Settings, setting

# A small dataset needs more epochs to take enough steps, and a large one needs few.
WANTED_EXAMPLES = 7000
EPOCH_RANGE = (2, 20)


@dataclasses.dataclass(frozen=True)
class PhotoSettings(Settings):
    batch_size: int = setting(16)
    learning_rate: float = setting(3e-4)
    weight_decay: float = setting(0.02)
    dropout: float = setting(0.2)
    label_smoothing: float = setting(0.1)
    backbone: str = setting(
        "hf://facebook/dinov2-small", "A keras-hub DINOv2 or EfficientNet: a hub name or a folder."
    )

    def suited_to(self, dataset: Dataset) -> Self:
        fewest, most = EPOCH_RANGE
        epochs = min(most, max(fewest, round(WANTED_EXAMPLES / dataset.count("train"))))
        return dataclasses.replace(self, epochs=self.epochs or epochs)

    def outside_files(self) -> str:
        digest = hashlib.sha256()
        for file in sorted(filter(Path.is_file, Path(self.backbone).glob("*"))):
            digest.update(file.read_bytes())
        return digest.hexdigest()
