"""True duplicates: one photo, saved again at another size or quality, or mirrored."""

import numpy as np

from beam_jobs.images.copies import compare, sketch
from beam_jobs.images.copies.neighbours import as_pairs, in_batches, near_pairs, nearest

_CROWD = 12  # Few photos have so many copies that all differ in their bytes.
_LOOK_ALIKE = 4  # Grey levels between two `sketch.appearance`s.
_NARROW = 0.3
_PLAIN_GROUND = 0.15
_STRANGER = 8  # A photo's neighbour of this rank shows how near a mere look-alike comes.


def leeways(sketches: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """How far each photo of a class may differ from a duplicate, for `compare.same_frame`.

    Parts on a belt and filled-in forms look as alike as copies do, but they come in crowds. Where
    a crowd also shares one size, the leeway is zero: only `standouts` can tell its copies.
    """
    size = len(sketches)
    enough = min(_CROWD, max(4, size // 2))
    others, distances = nearest(looks, enough)
    crowded = np.flatnonzero(distances[:, -1] <= _LOOK_ALIKE)
    leeway = np.ones(size, np.float32)
    if not len(crowded):
        return leeway
    plain = in_batches(lambda some: compare.plain_share(sketches[some]), crowded) > _PLAIN_GROUND
    sizes = sketches["size"]
    one_size = (sizes[others[crowded]] == sizes[crowded, None]).all(axis=2).mean(axis=1) > 0.5
    leeway[crowded[plain]] = _NARROW
    leeway[crowded[one_size & (plain | (3 * len(crowded) > size))]] = 0
    return leeway


def join_frames(
    sketches: np.ndarray, looks: np.ndarray, leeway: np.ndarray, apart: np.ndarray | None = None
) -> np.ndarray:
    """For each photo, the one that stands for all of its duplicates.

    A photo joins a leader only if it matches that very leader, so that a slow drift, such as
    the frames of a video, cannot chain into one group. `apart` is as for `nearest`.
    """

    def match(pairs: np.ndarray) -> np.ndarray:
        first, second = sketches[pairs.T]
        return compare.same_frame(first, second, leeway[pairs].min(axis=1))

    leaders, active = np.arange(len(sketches)), np.flatnonzero(leeway)
    while len(active) > 1:
        pairs = active[near_pairs(looks[active], 3, 6, None if apart is None else apart[active])]
        matches = pairs[in_batches(match, pairs)]
        follows = np.arange(len(sketches))
        leading = set()
        for one, other in matches.tolist():
            if other in leading:
                one, other = other, one
            if follows[one] == one and follows[other] == other and other not in leading:
                follows[other] = one
                leading.add(one)
        leaders = follows[leaders]
        active = np.unique(follows[matches])
    return leaders


def standouts(sketches: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Pairs of a class that share fine detail which its other photos lack: one exposure.

    Such a pair is a copy, or a photo and the same with something drawn on it.
    """
    grain = sketch.grain(sketches)
    # A backdrop or a printed form is in every photo. A few photos cannot show what that is.
    shared = grain.sum(axis=0, dtype=np.float32) / (len(grain) + 4)

    def own(some: np.ndarray) -> np.ndarray:
        rest = some - shared
        return (rest / (np.linalg.norm(rest, axis=1, keepdims=True) + 1e-3)).astype(np.float16)

    size, vectors = len(grain), in_batches(own, grain)
    others, distances = nearest(vectors, min(_STRANGER, size // 2 + 1), guide=looks)
    stranger = distances[:, -1]
    # Smooth photos have few independent details, so theirs agree by chance more often.
    sample = vectors[:: -(-size // 64)].astype(np.float32)
    spread = 1.5 * np.median(np.abs(sample @ sample.T)) if size > _STRANGER else 0
    least = np.clip(max(4 * spread, min(0.55, 2 / np.sqrt(size))), 0.25, 0.9)  # A correlation.
    limits = np.minimum(
        0.87 * np.minimum(stranger[:, None], stranger[others]), np.sqrt(2 - 2 * least)
    )
    return as_pairs(others, distances, distances < limits)


def same_in_crowd(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether `standouts` of a crowd are copies. Only resizing excuses much of a difference."""
    same_size = (first["size"] == second["size"]).all(axis=1)
    return compare.same_frame(first, second, np.where(same_size, _NARROW, 1))
