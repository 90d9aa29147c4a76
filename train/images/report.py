"""The report of a photo model."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from beam_jobs.images.decode import as_jpeg, stored_jpeg
from train import report
from train.images.label_check import Doubt
from train.images.settings import UNUSED
from train.images.splits import Split
from train.images.viewed import Recrops, Viewed
from train.report import charts
from train.report.classes import by_class
from train.runs.folder import ModelFolder
from train.scoring.outcomes import Scores

_SHOWN = 24
_THUMBNAIL = 160


@dataclasses.dataclass(frozen=True)
class Training:
    """What only a training run can show."""

    splits: Mapping[str, Split]
    doubts: Sequence[Doubt]
    batch_pixels: np.ndarray
    batch_labels: np.ndarray
    unused_settings: list[str]

    @property
    def split(self) -> Split:
        return self.splits["train"]


def render(
    folder: ModelFolder,
    names: Sequence[str],
    scored: Mapping[str, Viewed],
    scores: Mapping[str, Scores],
    recrops: Recrops,
    training: Training | None = None,
) -> str:
    """The last of `scored` is the headline."""
    *_, (last, headline) = scored.items()
    fresh = headline.without(recrops.get(last, ()))
    pairs, batch = [], []
    if training:
        for split, viewed in scored.items():
            shown = dict(list(recrops[split].items())[:_SHOWN])
            sides = _pictures(viewed, list(shown)), _pictures(training.split, list(shown.values()))
            pairs += list(zip(*sides, strict=True))
        jpegs = map(as_jpeg, map(Image.fromarray, training.batch_pixels))
        batch = list(zip(jpegs, np.take(names, training.batch_labels), strict=True))
    unused = training.unused_settings if training else folder.trained().findings.get(UNUSED, ())
    return report.render(
        __package__,
        "report.html",
        folder,
        scores,
        unused,
        classes=by_class(names, fresh.labels, fresh.guesses),
        coverage=_coverage(fresh),
        mistakes=_mistakes(headline, names),
        doubts=_doubts(training) if training else [],
        doubt_count=len(training.doubts) if training else 0,
        recrops=pairs,
        batch=batch,
    )


def _coverage(viewed: Viewed) -> dict[str, str]:
    """The accuracy on the most familiar photos, against their share of all photos."""
    pictures: dict[str, str] = {}
    if viewed.known is None:
        return pictures
    counts = np.arange(1, len(viewed.labels) + 1)
    right = (viewed.guesses == viewed.labels)[np.argsort(-viewed.familiarity)]
    shares, accuracy = 100 * counts / len(counts), 100 * right.cumsum() / counts
    step = max(1, len(counts) // charts.MAX_POINTS)
    with charts.chart(pictures, "Accuracy against coverage") as axes:
        axes.plot(shares[::-step], accuracy[::-step], color=charts.TEST)
        if known := viewed.known.sum():
            point = shares[known - 1], accuracy[known - 1]
            axes.plot(*point, "o", color=charts.VALIDATION, label="the known photos")
            axes.legend(loc="lower left")
        axes.set(xlabel="% of photos answered, most familiar first", ylabel="% right")
    return pictures


def _doubts(training: Training) -> list[tuple[Doubt, bytes]]:
    shown = training.doubts[:_SHOWN]
    images = {
        name: split.fetch([doubt.number for doubt in shown if doubt.split == name])
        for name, split in training.splits.items()
    }
    return [(x, stored_jpeg(images[x.split][x.number], _THUMBNAIL)) for x in shown]


def _mistakes(viewed: Viewed, names: Sequence[str]) -> list[dict[str, Any]]:
    """The most confident first."""
    guesses, confidence = viewed.guesses, viewed.confidence
    wrong = np.flatnonzero(guesses != viewed.labels)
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
