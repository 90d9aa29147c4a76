"""The stretches of a video in which one class is held."""

import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

UNKNOWN = -1
SHORTEST_SECONDS = 1.0
_VOTING_SECONDS = 0.5  # On either side of a frame.


class Hold(NamedTuple):
    label: int
    start: float
    end: float


class Timeline:
    """The class of each frame, in twelve bytes a frame."""

    def __init__(self) -> None:
        self._seconds, self._labels = array.array("d"), array.array("i")

    def add(self, seconds: float, label: int) -> None:
        self._seconds.append(seconds)
        self._labels.append(label)

    def holds(self) -> list[Hold]:
        """A frame takes the class that most frames near it have, so a flicker ends no hold."""
        seconds, labels = np.array(self._seconds), np.array(self._labels)
        if len(seconds) < 2:
            return []
        step = max(float(np.median(np.diff(seconds))), 1e-3)
        reach = max(1, round(_VOTING_SECONDS / step))
        places = np.arange(len(labels))
        first, after = (places - reach).clip(0), (places + reach + 1).clip(0, len(labels))
        steady = np.full(len(labels), UNKNOWN)
        for label in np.unique(labels):
            so_far = np.r_[0, np.cumsum(labels == label)]
            votes = 2 * (so_far[after] - so_far[first]) - (after - first)
            steady[votes > 0] = label
        edges = np.r_[0, np.flatnonzero(np.diff(steady)) + 1, len(labels)]
        times = np.r_[seconds, seconds[-1] + step][edges].tolist()
        found = map(Hold, steady[edges[:-1]].tolist(), times[:-1], times[1:], strict=True)
        return [
            hold
            for hold in found
            if hold.label != UNKNOWN and round(hold.end - hold.start, 2) >= SHORTEST_SECONDS
        ]


def describe(path: str, holds: Sequence[Hold], names: Sequence[str]) -> list[str]:
    if not holds:
        return [f"In {path}, nothing that the model knows is held for a second."]
    lines = (f"  {_clock(x.start)} to {_clock(x.end)}  {names[x.label]}" for x in holds)
    return [f"Held in {path}:", *lines]


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"
