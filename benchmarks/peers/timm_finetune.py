"""The fastest stock peer on a CPU: timm's EfficientNet-B0, every layer tuned, in PyTorch.

Usage: python timm_finetune.py PHOTOS [--epochs 3] [--check FOLDER ...]
Needs torch, torchvision and timm, in an environment of their own.
It trains on 80% of the distinct photos, as the product does by default.
"""

import argparse
import csv
import json
import random
import time
from pathlib import Path

START = time.perf_counter()

import timm  # noqa: E402  (imports count towards the time, as they do for the product)
import torch  # noqa: E402
from PIL import Image, ImageOps  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

TO_TENSOR = v2.Compose(
    [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def load(paths: list[Path]) -> torch.Tensor:
    photos = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths)
    batch = [TO_TENSOR(ImageOps.pad(p, (224, 224), color=(124, 116, 104))) for p in photos]
    return torch.stack(batch).contiguous(memory_format=torch.channels_last)


def batches(paths: list[Path]) -> list[list[Path]]:
    return [paths[start : start + 32] for start in range(0, len(paths), 32)]


def distinct_photos(root: Path) -> list[Path]:
    """Leaves out all but one file of each group in ROOT-copies.csv (group,path), if it exists."""
    listing = root.with_name(f"{root.name}-copies.csv")
    rows = list(csv.DictReader(listing.read_text().splitlines())) if listing.exists() else []
    copies = {row["path"] for row in rows} - set({r["group"]: r["path"] for r in rows}.values())
    return [p for p in sorted(root.glob("*/*")) if p.relative_to(root).as_posix() not in copies]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--check", type=Path, nargs="*", default=[])
    args = parser.parse_args()

    random.seed(0)
    torch.manual_seed(0)
    paths = distinct_photos(args.photos)
    random.shuffle(paths)
    cut = len(paths) * 8 // 10
    train, held_out = paths[:cut], paths[cut:]
    classes = sorted({path.parent.name for path in paths})

    def labels(batch: list[Path]) -> torch.Tensor:
        return torch.tensor([classes.index(path.parent.name) for path in batch])

    backbone = timm.create_model("tf_efficientnet_b0.ns_jft_in1k", pretrained=True, num_classes=0)
    head = torch.nn.Linear(1280, len(classes))
    torch.nn.init.zeros_(head.weight)
    model = torch.nn.Sequential(backbone, torch.nn.BatchNorm1d(1280), torch.nn.Dropout(0.3), head)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02, fused=True)
    steps = len(train) // 32
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1.5e-3, total_steps=args.epochs * steps, pct_start=0.1
    )
    autocast = torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported())

    for _ in range(args.epochs):
        random.shuffle(train)
        for batch in batches(train)[:steps]:
            images = load(batch)
            images = torch.where(torch.rand(len(batch), 1, 1, 1) < 0.5, images.flip(3), images)
            with autocast:
                logits = model(images.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(
                logits.float(), labels(batch), label_smoothing=0.1
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()

    @torch.no_grad()
    def accuracy(paths: list[Path]) -> float:
        with autocast:
            hits = sum((model(load(b)).argmax(1) == labels(b)).sum() for b in batches(paths))
        return round(float(hits) / len(paths), 4)

    model.eval()
    result = {"held_out": accuracy(held_out), "seconds": round(time.perf_counter() - START, 1)}
    result |= {folder.name: accuracy(sorted(folder.glob("*/*"))) for folder in args.check}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
