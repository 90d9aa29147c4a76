"""Scores a photo model's answers, and shows them."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy import special

from beam_jobs.common.csv_writer import write_rows
from beam_jobs.common.files import replacing
from beam_jobs.images.decode import as_jpeg, stored_jpeg
from train import classification, report
from train.folder import PREDICTIONS, ModelFolder
from train.images.splits import Split
from train.report.classes import by_class
from train.task import Scored

Recrops = Mapping[str, Mapping[int, int]]  # Split -> photo -> the training photo that it re-crops.

_SHOWN = 24
_THUMBNAIL = 160
# A model that has trained on a label, or is this sure against it, seldom disagrees without cause.
_FIRM_WHEN_TRAINED, _FIRM_WHEN_HELD_OUT = 0.5, 0.9


@dataclasses.dataclass(frozen=True)
class Viewed:
    """Photos, and what the model made of them."""

    numbers: np.ndarray  # As `fetch` knows them.
    paths: np.ndarray
    labels: np.ndarray
    logits: np.ndarray
    fetch: Callable[[Collection[int]], dict[int, bytes]]

    @classmethod
    def of(cls, split: Split, numbers: np.ndarray, logits: np.ndarray) -> "Viewed":
        return cls(numbers, split.paths[numbers], split.labels[numbers], logits, split.fetch)

    def scaled(self, scale: float) -> "Viewed":
        return dataclasses.replace(self, logits=self.logits * scale)

    def without(self, numbers: Collection[int]) -> "Viewed":
        """Unless that would leave nothing to score."""
        rows = ~np.isin(self.numbers, list(numbers))
        columns = (self.numbers, self.paths, self.labels, self.logits)
        kept, paths, labels, logits = (column[rows] for column in columns)
        return Viewed(kept, paths, labels, logits, self.fetch) if rows.any() else self

    @property
    def guesses(self) -> np.ndarray:
        return self.logits.argmax(1)

    @property
    def confidence(self) -> np.ndarray:
        return special.softmax(self.logits, 1).max(1)


@dataclasses.dataclass(frozen=True)
class Training:
    """What only a training run can show."""

    split: Split
    suspects: Viewed
    batch_pixels: np.ndarray
    batch_labels: np.ndarray


def score_and_report(
    folder: ModelFolder,
    names: Sequence[str],
    scored: Mapping[str, Viewed],
    recrops: Recrops,
    training: Training | None = None,
) -> Scored:
    """The last of `scored` is the headline."""
    scores, mistakes, doubted = {}, [], []
    for split, viewed in scored.items():
        fresh = viewed.without(recrops.get(split, ()))
        scores[split] = classification.score(fresh.logits, fresh.labels)
        if split in recrops:
            scores[split]["recrops_left_out"] = len(viewed.labels) - len(fresh.labels)
            scores[split]["accuracy_with_recrops"] = float(np.mean(viewed.guesses == viewed.labels))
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
    page = report.render(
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
    listed = {split: list(own.items()) for split, own in recrops.items()}
    return Scored(scores, page, {"recrops": listed})


def write_predictions(
    folder: ModelFolder,
    names: Sequence[str],
    scored: Mapping[str, Viewed],
    train: Split,
    recrops: Recrops,
) -> None:
    header = ("split", "path", "actual", "label", "confidence", "recrop_of")
    rows = []
    for split, own in scored.items():
        originals = {number: train.paths[original] for number, original in recrops[split].items()}
        columns = own.numbers, own.paths, own.labels, own.guesses, own.confidence
        rows += [
            (split, path, names[label], names[guess], f"{sure:.6f}", originals.get(number, ""))
            for number, path, label, guess, sure in zip(*columns, strict=True)
        ]
    with replacing(folder.path / PREDICTIONS) as file:
        write_rows(file, header, rows)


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
