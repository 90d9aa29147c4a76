"""Finds the labels that are worth checking, with heads that did not train on them.

A tuned model has learnt its wrong labels by heart. So the heads are ridge regressions on the
backbone's features from before tuning, and each photo is judged by the head that was fitted
without it and its related photos. Those heads have a closed form, so all cost one inversion.
"""

import dataclasses
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from scipy import linalg, optimize, special

from beam_jobs.common.csv_writer import write_rows
from train.images.splits import Split

PHOTOS_AT_ONCE = 4096  # Larger datasets are judged in parts, so time grows linearly.
LISTED_FROM = 0.3  # The least chance of being wrong that puts a label on the list.
_RIDGES = (0.2, 2.0)  # The one that explains the labels best is used.
_GRID = 3
_ERROR_RATES = (0.02, 0.2)

# Given a split's name and rising photo numbers: for each batch, the output of each stage.
Features = Callable[[str, np.ndarray], Iterable[Sequence[np.ndarray]]]


@dataclasses.dataclass(frozen=True)
class Doubt:
    split: str
    number: int
    path: str
    label: str
    suggested: str
    chance_wrong: float


def find_doubts(
    splits: Mapping[str, Split], names: Sequence[str], features: Features
) -> list[Doubt]:
    """The likeliest mistakes first."""
    parts = math.ceil(sum(map(len, splits.values())) / PHOTOS_AT_ONCE)
    doubts = []
    for part in range(parts):
        chosen = {
            name: numbers
            for name, split in splits.items()
            if len(numbers := np.array_split(np.arange(len(split)), parts)[part])
        }
        batches = [
            [_coarse(stage) for stage in batch]
            for name, numbers in chosen.items()
            for batch in features(name, numbers)
        ]
        labels = np.concatenate([splits[name].labels[own] for name, own in chosen.items()])
        related = np.concatenate([splits[name].related[own] for name, own in chosen.items()])
        stages = [np.concatenate(stage) for stage in zip(*batches, strict=True)]
        suggested, chances = judge(stages, labels, related)
        places = [(name, int(number)) for name, own in chosen.items() for number in own]
        for row in np.flatnonzero(chances >= LISTED_FROM):
            name, number = places[row]
            classes = names[labels[row]], names[suggested[row]]
            doubts.append(Doubt(name, number, splits[name].paths[number], *classes, chances[row]))
    return sorted(doubts, key=lambda doubt: -doubt.chance_wrong)


def as_csv(doubts: Iterable[Doubt]) -> str:
    rows = ((x.split, x.path, x.label, x.suggested, f"{x.chance_wrong:.4f}") for x in doubts)
    file = io.BytesIO()
    write_rows(file, ("split", "path", "label", "suggested", "chance_wrong"), rows)
    return file.getvalue().decode()


def judge(
    stages: Sequence[np.ndarray], labels: np.ndarray, related: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each photo, the class that the other photos suggest, and the chance of a wrong label."""
    classes, labels = np.unique(labels, return_inverse=True)
    _, groups = np.unique(related, return_inverse=True)
    # A head that never saw a class cannot judge its photos.
    judged = np.bincount(np.unique([labels, groups], axis=1)[0])[labels] > 1
    chances = np.zeros(len(labels))
    if len(classes) < 2 or not judged.any():
        return classes[labels], chances
    similarity = np.mean([_similarity(stage) for stage in stages], axis=0)
    fits = []
    for ridge in _RIDGES:
        votes = _held_out_votes(similarity, ridge, labels, groups)
        fits.append((*_chances_wrong(votes[judged], labels[judged]), votes.argmax(1)))
    _, chances[judged], suggested = min(fits, key=lambda fit: fit[0])
    return classes[suggested], chances * (suggested != labels)


def _coarse(outputs: np.ndarray) -> np.ndarray:
    """A row a photo. Tokens and feature maps are averaged over a small grid, to keep the layout."""
    values = np.asarray(outputs, np.float32)
    if values.ndim == 2:
        return values
    places = values.reshape(len(values), -1, values.shape[-1])
    side = math.isqrt(places.shape[1])  # Any class token and registers come before the patches.
    bands = np.arange(side) * _GRID // side
    in_band = np.float32(np.unique(bands)[:, None] == bands)
    sums = np.kron(in_band, in_band) @ places[:, -(side**2) :]
    return np.concatenate([places[:, 0], sums.reshape(len(values), -1)], 1)


def _similarity(features: np.ndarray) -> np.ndarray:
    standard = (features - features.mean(0)) / (features.std(0) + 1e-6)
    standard /= np.linalg.norm(standard, axis=1, keepdims=True) + 1e-9
    return (standard @ standard.T).astype(np.float64)


def _held_out_votes(
    similarity: np.ndarray, ridge: float, labels: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    # The constant is the head's bias. With centred features and no bias, a held-out group
    # would be pushed away from its own class.
    inverse = linalg.inv(similarity + 1 + ridge * np.eye(len(labels)), assume_a="pos")
    targets = np.eye(labels.max() + 1)[labels]
    weights, votes = inverse @ targets, np.empty_like(targets)
    for rows in np.split(np.argsort(groups), np.cumsum(np.bincount(groups))[:-1]):
        votes[rows] = targets[rows] - np.linalg.solve(inverse[np.ix_(rows, rows)], weights[rows])
    return votes


def _chances_wrong(votes: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The fit's loss, and Bayes' rule for labels of which some share was replaced at random.

    That share, and the sharpness that turns votes into probabilities, are fitted to the labels.
    """

    def right_and_wrong(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_sharpness, rate = parameters
        own = special.softmax(votes * np.exp(log_sharpness), 1)[np.arange(len(labels)), labels]
        return (1 - rate) * own, rate * (1 - own) / (votes.shape[1] - 1)

    fitted = optimize.minimize(
        lambda parameters: -np.log(np.add(*right_and_wrong(parameters))).mean(),
        [2.0, _ERROR_RATES[0]],
        bounds=[(-2, 4), _ERROR_RATES],
    )
    right, wrong = right_and_wrong(fitted.x)
    return fitted.fun, wrong / (right + wrong)
