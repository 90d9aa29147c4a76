"""Near vectors, without comparing all pairs: random trees bring them into small leaves."""

from collections.abc import Iterator

import numpy as np

_LEAF = 256
_TREES = 4


def near_pairs(vectors: np.ndarray, count: int, within: float) -> np.ndarray:
    """Index pairs, closest first: each vector and its `count` nearest `within` a distance."""
    size = len(vectors)
    if size < 2:
        return np.empty((0, 2), int)
    random = np.random.default_rng(0)
    found = [
        _nearest_in_leaf(vectors, leaf, count, within)
        for _ in range(_TREES if size > _LEAF else 1)
        for leaf in _leaves(vectors, np.arange(size), random)
    ]
    own, other, distance = map(np.concatenate, zip(*found, strict=True))
    _, once = np.unique(own * size + other, return_index=True)
    order = once[np.lexsort((distance[once], own[once]))]
    rank = np.arange(len(order)) - np.searchsorted(own[order], own[order])
    best = order[rank < count]
    pairs = np.sort(np.stack([own[best], other[best]], axis=1), axis=1)
    _, once = np.unique(pairs[:, 0] * size + pairs[:, 1], return_index=True)
    return pairs[once[np.argsort(distance[best][once], kind="stable")]]


def _leaves(
    vectors: np.ndarray, members: np.ndarray, random: "np.random.Generator"
) -> Iterator[np.ndarray]:
    if len(members) <= _LEAF:
        yield members
        return
    # The line between two members follows what tells them apart, whatever they all share.
    one, other = vectors[random.choice(members, 2, replace=False)]
    ordered = members[np.argsort(vectors[members] @ (one - other), kind="stable")]
    cut = int(len(members) * random.uniform(0.35, 0.65))
    yield from _leaves(vectors, ordered[:cut], random)
    yield from _leaves(vectors, ordered[cut:], random)


def _nearest_in_leaf(
    vectors: np.ndarray, leaf: np.ndarray, count: int, within: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = vectors[leaf] - vectors[leaf].mean(axis=0)
    lengths = np.einsum("ij,ij->i", points, points)
    squares = points @ (-2 * points.T) + lengths  # Less each row's own length.
    np.fill_diagonal(squares, np.inf)
    rows = np.arange(len(leaf))
    nearest = np.empty((count, len(leaf)), int)
    distances = np.empty((count, len(leaf)), np.float32)
    for place in range(count):
        nearest[place] = squares.argmin(axis=1)
        distances[place] = squares[rows, nearest[place]] + lengths
        squares[rows, nearest[place]] = np.inf
    close = distances <= within**2
    return leaf[np.nonzero(close)[1]], leaf[nearest[close]], distances[close]
