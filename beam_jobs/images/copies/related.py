"""Photos of a class that are not duplicates, yet show one scene: crops, turns and bursts."""

from typing import NamedTuple

import numpy as np

from beam_jobs.images.copies import compare, sketch
from beam_jobs.images.copies.neighbours import (
    NO_PAIRS,
    components,
    in_batches,
    joining,
    near_pairs,
)

_MAX_RECROP_ERROR = 0.03
_MAX_MOVED_ERROR = 0.15
_SMALL_SET = 12
_SAMPLE = 256
_REACH = 3  # A run goes on past this many frames, less one, that are blurred or blocked.
_LONG_RUN = 6
BEYOND_CHANCE = 0.3  # By this share of pairs, neighbours must be alike more often than strangers.


class Evidence(NamedTuple):
    """Of some pairs of photos that share a subfolder, how many more are alike than by chance."""

    pairs: int = 0
    same_scene: float = 0
    same_colours: float = 0


class Scenes:
    """Compares the distinct photos of one class. They come in the order of their names."""

    def __init__(self, sketches: np.ndarray) -> None:
        self._sketches, self._size = sketches, len(sketches)
        self._shapes = in_batches(sketch.shape, sketches)
        self._palettes = in_batches(sketch.palette, sketches)
        self._waves = in_batches(sketch.waves, sketches)
        self._blends = np.hstack([self._shapes * 0.3, self._palettes])
        self.textured = in_batches(compare.has_texture, sketches)
        # Photos half the class apart are strangers, unless one run fills most of the class.
        starts = np.arange(_SAMPLE) * self._size // _SAMPLE
        lags = self._size // 2 + np.arange(_SAMPLE) % 5 - 2
        far = np.stack([starts, (starts + lags) % self._size], axis=1)
        self._strangers = self._errors(far[far[:, 0] != far[:, 1]])

    def recrops(self) -> np.ndarray:
        shapes = self._shapes
        similar = [near_pairs(self._blends, 2, within=0.66), near_pairs(shapes, 1, within=0.36)]
        pairs = np.unique(np.concatenate(similar), axis=0)
        pairs = pairs[self.textured[pairs].all(axis=1)]
        if not len(pairs):
            return pairs
        # Before one backdrop every photo is much like the others, and a copy must be far more so.
        sample = shapes[:: -(-self._size // _SAMPLE)]
        place = min(len(sample) - 1, max(2, len(sample) // 6))
        usual = in_batches(lambda some: np.partition(1 - some @ sample.T, place)[:, place], shapes)
        if self._size == 2:  # There is no third photo to judge by.
            usual[:] = 0.02
        limits = np.minimum(_MAX_RECROP_ERROR, usual[pairs].min(axis=1) / 4)
        errors = in_batches(lambda some: compare.recrop_error(*self._sketches[some.T]), pairs)
        return pairs[errors < limits]

    def turns(self, leeway: np.ndarray) -> np.ndarray:
        """Pairs of a photo and the same on its side or upside down, as augmented sets have."""

        def match(some: np.ndarray) -> np.ndarray:
            first, second = self._sketches[some.T]
            views = (sketch.turned(second, quarters) for quarters in (1, 2, 3))
            return np.any([compare.same_frame(first, view) for view in views], axis=0)

        pairs = near_pairs(in_batches(sketch.any_way_up, self._sketches), 2, within=2)
        pairs = pairs[(self.textured & (leeway == 1))[pairs].all(axis=1)]
        return pairs[in_batches(match, pairs)]

    def moved(self) -> np.ndarray:
        """Pairs that a moving camera took of one scene, whatever their names."""
        if self._size < _LONG_RUN:
            return NO_PAIRS
        spectra = np.abs(self._waves).reshape(self._size, -1)  # A shift leaves these as they are.
        pairs = near_pairs(np.hstack([spectra, self._palettes]), 4, within=1)
        pairs = pairs[self.textured[pairs].all(axis=1)]
        low, usual, high = np.percentile(self._strangers, [25, 50, 75])
        if low < usual / 2:  # With few bursts, a quarter of all pairs lie within one.
            low = 2 * usual - high
        # The less that strangers vary, the nearer to them the limit may lie.
        limit = max(min(_MAX_MOVED_ERROR, low / 4), min(0.6 * low, low - 6 * (usual - low)))
        errors = self._errors(pairs)
        if (errors < limit).sum() > 0.6 * self._size:  # The class is made of bursts.
            limit = max(limit, 0.75 * _rare(self._strangers)[0])
        return pairs[(errors < limit) & (usual > _MAX_MOVED_ERROR)]

    def runs(self, folders: np.ndarray) -> np.ndarray:
        """For each photo, the first of its run of near frames. No run leaves its folder."""
        places = np.arange(self._size)
        if self._size < _LONG_RUN:
            return places
        limit, chance = _rare(self._strangers)
        joined = np.zeros(self._size - 1, bool)  # Each photo with the next.
        for lag in range(_REACH, 0, -1):
            errors = self._errors(np.stack([places[:-lag], places[lag:]], axis=1))
            near = (errors < limit) & (folders[:-lag] == folders[lag:])
            for step in range(lag):
                joined[step : step + len(near)] |= near
        firsts = np.maximum.accumulate(np.where(np.append(False, joined), 0, places))
        if near.sum() >= _LONG_RUN - 2 and near.mean() > chance + BEYOND_CHANCE:
            return firsts
        # In a class of mostly single photos, only a long and steady run is believed.
        steps = np.bincount(firsts[1:], near, self._size)[firsts]
        steady = steps >= np.maximum(_LONG_RUN - 1, 0.7 * np.bincount(firsts)[firsts])
        return np.where(steady & (chance < 0.1), firsts, places)

    def coherence(self, names: np.ndarray) -> Evidence:
        """Whether photos with the same name, such as their subfolder's, are alike."""
        named = np.flatnonzero(names != "")
        order = named[np.argsort(names[named], kind="stable")]
        within = np.stack([order[:-1], order[1:]], axis=1)
        within = within[names[order[:-1]] == names[order[1:]]]
        between = (
            np.random.default_rng(0).choice(named, (2 * _SAMPLE, 2)) if len(within) else within
        )
        between = between[names[between[:, 0]] != names[between[:, 1]]]
        if not len(between):
            return Evidence()
        excess = []
        for measure in (self._errors, self._palette_gaps):
            limit, chance = _rare(measure(between))
            excess.append(float(((measure(within) < limit) - chance).sum()))
        return Evidence(len(within), *excess)

    def without_look_alikes(self, pairs: np.ndarray) -> np.ndarray:
        """Where pairs chain half the class together, keeps only those that begin no chain."""
        most = max(_SMALL_SET, self._size // 2)
        if len(pairs) < most:
            return pairs
        sets = components(self._size, pairs)
        large = np.bincount(sets)[sets[pairs[:, 0]]] > most
        _, firsts = np.unique(pairs, return_index=True)
        return pairs[~large | (np.bincount(firsts // 2, minlength=len(pairs)) == 2)]

    def _errors(self, pairs: np.ndarray) -> np.ndarray:
        return in_batches(lambda some: compare.shifted_error(*self._waves[some.T]), pairs)

    def _palette_gaps(self, pairs: np.ndarray) -> np.ndarray:
        palettes = self._palettes
        return in_batches(lambda some: np.square(np.subtract(*palettes[some.T])).sum(1), pairs)


def cut_runs(runs: np.ndarray) -> np.ndarray:
    """Pairs that join each run. Of under three runs, the longest loses its end to make three."""
    firsts, lengths = np.unique(runs, return_counts=True)
    first, length = firsts[lengths.argmax()], int(lengths.max())
    pieces = runs.copy()
    for cut in range(3 - len(firsts), 0, -1):
        start = first + length - cut * max(1, length // 10)
        pieces[start : first + length] = start
    return joining(pieces)


def _rare(strangers: np.ndarray) -> tuple[float, float]:
    """A distance that few strangers come within, and the share of them that do."""
    low, usual = np.percentile(strangers, [5, 50])
    limit = min(max(low, 0.6 * usual), 0.8 * usual)
    return limit, (strangers < limit).mean()
