"""The settings of photo models."""

import dataclasses
import hashlib
import math
from pathlib import Path
from typing import Self

from beam_jobs.common.settings import setting
from beam_jobs.images.schema import PhotoSchema
from train.images.backbones import presets
from train.runs.datasets import Dataset
from train.runs.settings import Settings, within

# Each class needs enough steps, so a small dataset takes many epochs and a large one few.
EXAMPLES_A_CLASS = 75
FEWEST_EXAMPLES = 1600
IMAGE_SIZE = 168
UNUSED = "unused_settings"  # Their key in the findings of a run's record.
EPOCH_RANGE = (2, 12)
STEPS = 320
FEWEST_NORMALIZED = 4  # With fewer photos in a batch, BatchNorm keeps the model from learning.
ENOUGH_NORMALIZED = 8  # With as many on each GPU, BatchNorm needs none from the others.


@dataclasses.dataclass(frozen=True)
class PredictOptions:
    """The flags of `train.predict` for a photo model."""

    fps: float = setting(4.0, "How many frames of each second of a video are predicted.", low=0.001)


@dataclasses.dataclass(frozen=True)
class PhotoSettings(Settings):
    schedule: str = setting("linear")
    weight_decay: float = setting(0.02)
    dropout: float = setting(0.2)
    label_smoothing: float = setting(None, "Default: 0.3, or 0.1 with --model_builder.", high=0.99)
    backbone: str = setting(
        "hf://facebook/dinov2-small", "An image backbone that keras-hub reads: a name or a folder."
    )
    backbone_revision: str = setting(
        "", "A Hugging Face commit, branch or tag. Default: the one downloaded, or else the latest."
    )
    image_size: int = setting(
        None,
        f"The side of the square that the model sees. Default: {IMAGE_SIZE}, or the one size that "
        "the backbone was made for.",
        low=8,
        high=2048,
    )
    tuned_blocks: int = setting(3, "How many last blocks train. 0 is none, -1 all.", low=-1)
    token_share: float = setting(
        0.28, "DINOv2, ViT: the share of patches that tuned blocks train on.", low=0.01, high=1
    )
    int8: bool = setting(
        True, "DINOv2, ViT, on a CPU: training photos go through the frozen blocks in int8."
    )
    head_boost: float = setting(20.0, "How many times faster than the backbone the head learns.")
    augment: bool = setting(False, "Changes each photo anew each epoch, so nothing is cached.")
    flip: bool = setting(True, "Whether left and right may be swapped.")
    sync_batch_norm: bool = setting(
        None, "BatchNorm sees the whole batch, not a device's share. On GPUs that rules out XLA."
    )

    def suited_to(self, dataset: Dataset[PhotoSchema]) -> Self:
        photos = dataset.count("train")
        wanted = max(FEWEST_EXAMPLES, EXAMPLES_A_CLASS * len(dataset.schema.labels))
        epochs = within(wanted / photos, *EPOCH_RANGE)
        # Few photos are learnt best in small steps. With many, larger ones are quicker.
        suited_batch = 2 ** within(math.log2(epochs * photos / STEPS), 3, 5)
        batch_size = self.batch_size or max(suited_batch, FEWEST_NORMALIZED * self.accumulate)
        named, fixed_size = self, None
        if not self.model_builder:
            preset = presets.find(self.backbone, self.backbone_revision)
            named = dataclasses.replace(
                self, backbone=preset.name, backbone_revision=preset.revision
            )
            fixed_size = preset.fixed_size()
        return named._filled(
            {
                "image_size": fixed_size or IMAGE_SIZE,
                "epochs": epochs,
                # Strong smoothing draws each class together, which suits the class centres.
                "label_smoothing": 0.1 if self.model_builder else 0.3,
                "batch_size": batch_size,
                "learning_rate": round(1e-4 * math.sqrt(batch_size / 8), 6),
            }
        )

    def unused(self) -> set[str]:
        of_backbone = {"backbone", "backbone_revision", "tuned_blocks", "head_boost", "dropout"}
        unused = super().unused() | (of_backbone if self.model_builder else set())
        return unused if self.augment else unused | {"flip"}

    def outside_files(self) -> str:
        digest = hashlib.sha256()
        for file in sorted(filter(Path.is_file, Path(self.backbone).glob("*"))):
            digest.update(file.read_bytes())
        return digest.hexdigest()
