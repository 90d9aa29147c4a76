"""Scores a photo model's answers, and shows them."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy import special

from beam_jobs.dataset.csv_writer import write_csv
from beam_jobs.images.decode import as_jpeg, stored_jpeg
from train import classification, report
from train.folder import PREDICTIONS, ModelFolder
from train.report.classes import by_class
from train.task import Scored

Recrops = Mapping[str, Mapping[int, int]]  # Split -> photo -> the training photo that it re-crops.

_SHOWN = 24
_THUMBNAIL = 160
# A model that has trained on a label, or is this sure against it, seldom disagrees without cause.
_SUSPICIOUS = {"train": 0.5, "held out": 0.9}


@dataclasses.dataclass(frozen=True)
class Viewed:
    """Photos, and what the model made of them."""

    paths: Sequence[str] | np.ndarray
    labels: np.ndarray
    logits: np.ndarray
    fetch: Callable[[Collection[int]], dict[int, bytes]]

    @property
    def guesses(self) -> np.ndarray:
        return self.logits.argmax(1)

    @property
    def confidence(self) -> np.ndarray:
        return special.softmax(self.logits, 1).max(1)


def score_and_report(
    folder: ModelFolder,
    names: Sequence[str],
    scored: Mapping[str, Viewed],
    *,
    recrops: Recrops,
    train: Viewed | None = None,
    batch: tuple[np.ndarray, np.ndarray] | None = None,
) -> Scored:
    """The last of `scored` is the headline."""
    scores, pairs, doubted = {}, [], []
    for split, viewed in scored.items():
        own = recrops.get(split, {})
        fresh = np.setdiff1d(np.arange(len(viewed.labels)), list(own))
        # With nothing else to score, the count of re-crops is all that can be said against it.
        fresh = fresh if len(fresh) else np.arange(len(viewed.labels))
        scores[split] = classification.score(viewed.logits[fresh], viewed.labels[fresh])
        if split in recrops:
            scores[split]["recrops_left_out"] = len(viewed.labels) - len(fresh)
            scores[split]["accuracy_with_recrops"] = float(np.mean(viewed.guesses == viewed.labels))
        if train and own:
            shown = list(own)[:_SHOWN]
            originals = _cards(train, names, [own[number] for number in shown])
            pairs += zip(_cards(viewed, names, shown), originals, strict=True)
        doubted += _mistakes(viewed, names, _SUSPICIOUS["held out"])
    if train:
        doubted += _mistakes(train, names, _SUSPICIOUS["train"])
    pixels, labels = batch or ((), ())
    page = report.render(
        __package__,
        "report.html",
        folder,
        scores,
        classes=by_class(names, viewed.labels[fresh], viewed.guesses[fresh]),
        mistakes=_mistakes(viewed, names),
        doubted=sorted(doubted, key=lambda card: -card["confidence"])[:_SHOWN],
        recrops=pairs,
        batch=[
            (as_jpeg(Image.fromarray(x)), names[y]) for x, y in zip(pixels, labels, strict=True)
        ],
    )
    return Scored(
        scores, page, {"recrops": {split: list(own.items()) for split, own in recrops.items()}}
    )


def write_predictions(
    folder: ModelFolder,
    names: Sequence[str],
    scored: Mapping[str, Viewed],
    train: Viewed,
    recrops: Recrops,
) -> None:
    header = ("split", "path", "actual", "label", "confidence", "recrop_of")
    rows = (
        (split, path, names[label], names[guess], f"{confidence:.6f}", original)
        for split, viewed in scored.items()
        for number, (path, label, guess, confidence) in enumerate(
            zip(viewed.paths, viewed.labels, viewed.guesses, viewed.confidence, strict=True)
        )
        for original in [train.paths[recrops[split][number]] if number in recrops[split] else ""]
    )
    write_csv(str(folder.path / PREDICTIONS), header, rows)


def _mistakes(viewed: Viewed, names: Sequence[str], least: float = 0) -> list[dict[str, Any]]:
    """The most confident first."""
    confidence = viewed.confidence
    wrong = np.flatnonzero((viewed.guesses != viewed.labels) & (confidence >= least))
    return _cards(viewed, names, wrong[np.argsort(-confidence[wrong])][:_SHOWN].tolist())


def _cards(viewed: Viewed, names: Sequence[str], numbers: Sequence[int]) -> list[dict[str, Any]]:
    images = viewed.fetch(numbers) if numbers else {}
    return [
        {
            "jpeg": stored_jpeg(images[number], _THUMBNAIL),
            "path": viewed.paths[number],
            "label": names[viewed.labels[number]],
            "guess": names[viewed.logits[number].argmax()],
            "confidence": special.softmax(viewed.logits[number]).max(),
        }
        for number in numbers
    ]
