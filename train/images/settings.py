"""The settings of photo models."""

import dataclasses
import hashlib
import math
from pathlib import Path
from typing import Self

from beam_jobs.common.settings import setting
from beam_jobs.images.schema import PhotoSchema
from train.runs.datasets import Dataset
from train.runs.settings import Settings, within

# Each class needs enough steps, so a small dataset takes many epochs and a large one few.
EXAMPLES_A_CLASS = 115
FEWEST_EXAMPLES = 1600
EPOCH_RANGE = (2, 12)
STEPS_AN_EPOCH = 400
FEWEST_NORMALIZED = 4  # BatchNorm over fewer photos than this wipes out what tells them apart.


@dataclasses.dataclass(frozen=True)
class PredictOptions:
    """The flags of `train.predict` for a photo model."""

    fps: float = setting(4.0, "How many frames of each second of a video are predicted.", low=0.001)


@dataclasses.dataclass(frozen=True)
class PhotoSettings(Settings):
    weight_decay: float = setting(0.02)
    dropout: float = setting(0.2)
    label_smoothing: float = setting(0.1)
    backbone: str = setting(
        "hf://facebook/dinov2-small", "A keras-hub DINOv2 or EfficientNet: a hub name or a folder."
    )

    image_size: int = setting(168, "The side of the square that the model sees.", low=8, high=2048)
    tuned_blocks: int = setting(3, "How many last blocks train. 0 is none, -1 all.", low=-1)
    token_share: float = setting(
        0.33, "DINOv2: the share of patches that tuned blocks see in training.", low=0.01, high=1
    )
    head_boost: float = setting(20.0, "How many times faster than the backbone the head learns.")
    augment: bool = setting(False, "Changes each photo anew each epoch, so nothing is cached.")
    flip: bool = setting(True, "Whether left and right may be swapped.")
    sync_batch_norm: bool = setting(True, "BatchNorm sees the whole batch, not a device's share.")

    def suited_to(self, dataset: Dataset[PhotoSchema]) -> Self:
        photos = dataset.count("train")
        wanted = max(FEWEST_EXAMPLES, EXAMPLES_A_CLASS * len(dataset.schema.labels))
        # Few photos are learnt best in many small steps. With many, larger ones are quicker.
        suited_batch = 2 ** within(math.log2(photos / STEPS_AN_EPOCH), 3, 5)
        batch_size = self.batch_size or max(suited_batch, FEWEST_NORMALIZED * self.accumulate)
        folder = Path(self.backbone).expanduser()
        backbone = str(folder.resolve()) if folder.is_dir() else self.backbone
        return dataclasses.replace(self, backbone=backbone)._filled(
            {
                "epochs": within(wanted / photos, *EPOCH_RANGE),
                "batch_size": batch_size,
                "learning_rate": round(1e-4 * math.sqrt(batch_size / 8), 6),
            }
        )

    def outside_files(self) -> str:
        digest = hashlib.sha256()
        for file in sorted(filter(Path.is_file, Path(self.backbone).glob("*"))):
            digest.update(file.read_bytes())
        return digest.hexdigest()
