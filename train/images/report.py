"""The report of a photo model."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from beam_jobs.images.decode import as_jpeg, stored_jpeg
from train import report
from train.images.splits import Split
from train.images.viewed import Recrops, Viewed
from train.report.classes import by_class
from train.runs.folder import ModelFolder
from train.scoring.outcomes import Scores

_SHOWN = 24
_THUMBNAIL = 160
# A model that has trained on a label, or is this sure against it, seldom disagrees without cause.
_FIRM_WHEN_TRAINED, _FIRM_WHEN_HELD_OUT = 0.5, 0.9


@dataclasses.dataclass(frozen=True)
class Training:
    """What only a training run can show."""

    split: Split
    suspects: Viewed
    batch_pixels: np.ndarray
    batch_labels: np.ndarray


def render(
    folder: ModelFolder,
    names: Sequence[str],
    scored: Mapping[str, Viewed],
    scores: Mapping[str, Scores],
    recrops: Recrops,
    training: Training | None = None,
) -> str:
    """The last of `scored` is the headline."""
    mistakes, doubted = [], []
    for split, viewed in scored.items():
        fresh = viewed.without(recrops.get(split, ()))
        mistakes = _mistakes(viewed, names)
        doubted += [card for card in mistakes if card["confidence"] >= _FIRM_WHEN_HELD_OUT]
    pairs, batch = [], []
    if training:
        doubted += _mistakes(training.suspects, names, _FIRM_WHEN_TRAINED)
        for split, viewed in scored.items():
            shown = dict(list(recrops[split].items())[:_SHOWN])
            sides = _pictures(viewed, list(shown)), _pictures(training.split, list(shown.values()))
            pairs += list(zip(*sides, strict=True))
        jpegs = map(as_jpeg, map(Image.fromarray, training.batch_pixels))
        batch = list(zip(jpegs, np.take(names, training.batch_labels), strict=True))
    return report.render(
        __package__,
        "report.html",
        folder,
        scores,
        classes=by_class(names, fresh.labels, fresh.guesses),
        mistakes=mistakes,
        doubted=sorted(doubted, key=lambda card: -card["confidence"])[:_SHOWN],
        recrops=pairs,
        batch=batch,
    )


def _mistakes(viewed: Viewed, names: Sequence[str], least: float = 0) -> list[dict[str, Any]]:
    """The most confident first."""
    guesses, confidence = viewed.guesses, viewed.confidence
    wrong = np.flatnonzero((guesses != viewed.labels) & (confidence >= least))
    rows = wrong[np.argsort(-confidence[wrong])][:_SHOWN]
    images = viewed.fetch(viewed.numbers[rows].tolist())
    return [
        {
            "jpeg": stored_jpeg(images[viewed.numbers[row]], _THUMBNAIL),
            "path": viewed.paths[row],
            "label": names[viewed.labels[row]],
            "guess": names[guesses[row]],
            "confidence": confidence[row],
        }
        for row in rows
    ]


def _pictures(whole: Split | Viewed, numbers: Sequence[int]) -> list[dict[str, Any]]:
    images = whole.fetch(numbers)
    return [{"jpeg": stored_jpeg(images[n], _THUMBNAIL), "path": whole.paths[n]} for n in numbers]
