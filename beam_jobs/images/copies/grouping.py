"""Grouping the copies of each photo: identical ones, then those of one frame, then re-crops."""

import collections
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from beam_jobs.common.threads import cores
from beam_jobs.images.copies import compare, sketch
from beam_jobs.images.copies.neighbours import near_pairs

_BATCH = 128
_MAX_RECROP_ERROR = 0.03
_MAX_CROPS = 12


def group_copies(digests: Sequence[str], labels: Sequence[str], sketches: np.ndarray) -> np.ndarray:
    """A group number for each photo, counted from zero. The order of the photos plays no part."""
    _, distinct, identical = np.unique(digests, return_index=True, return_inverse=True)
    leaders = _join_frames(sketches, distinct)[identical]
    roots = np.arange(len(distinct))
    classes = [
        np.unique(leaders[members])
        for members in _by_value(np.unique(labels, return_inverse=True)[1])
    ]
    for crops in _recrops(sketches, distinct, classes):
        for other in crops[1:]:
            roots[_root(roots, other)] = _root(roots, crops[0])
    return np.unique([_root(roots, leader) for leader in leaders], return_inverse=True)[1]


def _join_frames(sketches: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """For each distinct photo, the one that stands for all of its frame.

    A photo joins a leader only if it matches that very leader, so that a slow drift, such as
    the frames of a video, cannot chain into one group.
    """
    looks = _in_batches(lambda some: sketch.appearance(sketches[some]), distinct)
    leaders = active = np.arange(len(distinct))
    while len(pairs := active[near_pairs(looks[active], count=3, within=6)]):
        matches = pairs[_compare(compare.same_frame, sketches, distinct[pairs])]
        follows = np.arange(len(distinct))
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


def _recrops(
    sketches: np.ndarray, distinct: np.ndarray, classes: list[np.ndarray]
) -> list[np.ndarray]:
    """Sets of leaders that are crops of one photo, sought within each class."""
    searches = [_likely_crops(sketches, distinct[members]) for members in classes]
    candidates = [members[pairs] for members, (pairs, _) in zip(classes, searches, strict=True)]
    if not (everything := np.concatenate(candidates)).size:
        return []
    errors = _compare(compare.recrop_error, sketches, distinct[everything])
    ends = np.cumsum([len(pairs) for pairs in candidates])
    found = []
    for members, (pairs, limits), own in zip(
        classes, searches, np.split(errors, ends[:-1]), strict=True
    ):
        roots = np.arange(len(members))
        matches = pairs[own < limits]
        for one, other in matches.tolist():
            roots[_root(roots, other)] = _root(roots, one)
        sets = collections.defaultdict(list)
        for member in np.unique(matches).tolist():
            sets[_root(roots, member)].append(member)
        # Any more are look-alikes, such as one shape drawn in many places, and not one photo.
        most = np.clip(len(members) // 2, 2, _MAX_CROPS)
        found += [members[crops] for crops in sets.values() if len(crops) <= most]
    return found


def _likely_crops(sketches: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a class that are worth aligning, and the error that each must stay under."""
    shapes = _in_batches(lambda some: sketch.shape(sketches[some]), members)
    palettes = _in_batches(lambda some: sketch.palette(sketches[some]), members)
    blends = np.hstack([shapes * 0.3, palettes])
    similar = [near_pairs(blends, count=2, within=0.66), near_pairs(shapes, count=1, within=0.36)]
    pairs = np.unique(np.concatenate(similar), axis=0)
    textured = _in_batches(lambda some: compare.has_texture(sketches[some]), members)
    pairs = pairs[textured[pairs].all(axis=1)]
    # Before one backdrop every photo is much like the others, and a copy must be far more so.
    sample = shapes[:: -(-len(shapes) // 256)]
    place = min(len(sample) - 1, max(2, len(sample) // 6))
    usual = _in_batches(
        lambda some: np.partition(1 - some @ sample.T, place, axis=1)[:, place], shapes
    )
    if len(members) == 2:  # There is no third photo to judge by.
        usual[:] = 0.02
    return pairs, np.minimum(_MAX_RECROP_ERROR, usual[pairs].min(axis=1) / 4)


def _compare(
    test: Callable[[np.ndarray, np.ndarray], np.ndarray], sketches: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    with ThreadPoolExecutor(cores()) as pool:
        return _in_batches(
            lambda some: test(sketches[some[:, 0]], sketches[some[:, 1]]), pairs, pool.map
        )


def _in_batches(
    function: Callable[[np.ndarray], np.ndarray], items: np.ndarray, apply: Callable = map
) -> np.ndarray:
    batches = (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
    return np.concatenate(list(apply(function, batches)))


def _by_value(values: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def _root(roots: np.ndarray, member: int) -> int:
    while roots[member] != member:
        roots[member] = roots[roots[member]]
        member = roots[member]
    return member
