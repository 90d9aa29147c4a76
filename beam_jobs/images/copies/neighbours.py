"""Near vectors, without comparing all pairs, and the sets that pairs join."""

from collections.abc import Callable, Iterator

import numpy as np

NO_PAIRS = np.empty((0, 2), int)
_BATCH = 256
_LEAF = 384
_TREES = 4


def nearest(
    vectors: np.ndarray,
    count: int,
    *,
    guide: np.ndarray | None = None,
    apart: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's `count` nearest and their distances, which are infinite where there are fewer.

    Random trees bring near vectors into small leaves. SciPy's exact k-d tree would visit nearly
    every vector at this many dimensions.

    Args:
        guide: Other vectors to build the trees from, where `vectors` are too noisy for that.
        apart: Vectors with the same value here are not neighbours.
    """
    size = len(vectors)
    trees = _TREES if size > _LEAF else 1
    others: np.ndarray = np.zeros((size, trees, count), int)
    squares: np.ndarray = np.full((size, trees, count), np.inf, np.float32)
    random = np.random.default_rng(0)
    for tree in range(trees if size > 1 else 0):
        for leaf in _leaves(vectors if guide is None else guide, np.arange(size), random):
            kinds = leaf if apart is None else apart[leaf]
            found, squares[leaf, tree] = _nearest_in_leaf(vectors[leaf], kinds, count)
            others[leaf, tree] = leaf[found]
    others, squares = others.reshape(size, trees * count), squares.reshape(size, trees * count)
    if trees > 1:
        rows, order = np.arange(size)[:, None], np.lexsort((squares, others))
        others, squares = others[rows, order], squares[rows, order]
        squares[:, 1:][others[:, 1:] == others[:, :-1]] = np.inf  # Found by several trees.
        order = np.argsort(squares, kind="stable")[:, :count]
        others, squares = others[rows, order], squares[rows, order]
    return others, np.sqrt(squares.clip(0))


def near_pairs(
    vectors: np.ndarray, count: int, within: float, apart: np.ndarray | None = None
) -> np.ndarray:
    """Index pairs, closest first: each vector and its `count` nearest `within` a distance."""
    others, distances = nearest(vectors, count, apart=apart)
    return as_pairs(others, distances, distances <= within)


def as_pairs(others: np.ndarray, distances: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The `chosen` results of `nearest` as index pairs, each once, closest first."""
    pairs = np.sort(np.stack([np.nonzero(chosen)[0], others[chosen]], axis=1), axis=1)
    _, once = np.unique(pairs[:, 0] * len(others) + pairs[:, 1], return_index=True)
    return pairs[once[np.argsort(distances[chosen][once], kind="stable")]]


def components(size: int, *pairs: np.ndarray) -> np.ndarray:
    """For each of `size` items, the first item of the set that these pairs join it to."""
    from scipy.sparse import csgraph, csr_array

    ends = np.concatenate(pairs)
    if not len(ends):
        return np.arange(size)
    ends = ends[np.argsort(ends[:, 0])].astype(np.int32)
    starts = np.searchsorted(ends[:, 0], np.arange(size + 1)).astype(np.int32)
    graph = csr_array((np.ones(len(ends)), ends[:, 1].copy(), starts), shape=(size, size))
    sets = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(sets, return_index=True)[1][sets]


def joining(values: np.ndarray) -> np.ndarray:
    """Index pairs that join the items with equal values."""
    _, firsts, sets = np.unique(values, return_index=True, return_inverse=True)
    pairs = np.stack([firsts[sets], np.arange(len(values))], axis=1)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def in_batches(function: Callable[[np.ndarray], np.ndarray], items: np.ndarray) -> np.ndarray:
    """`function(items)`, a few at a time, so that its working arrays stay small."""
    starts = range(0, len(items), _BATCH)
    results = [function(items[start : start + _BATCH]) for start in starts]
    return np.concatenate(results) if results else np.empty(0, bool)


def _leaves(
    vectors: np.ndarray, members: np.ndarray, random: np.random.Generator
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
    vectors: np.ndarray, kinds: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    points = vectors.astype(np.float32)
    points -= points.mean(axis=0)
    lengths = np.einsum("ij,ij->i", points, points)
    squares = lengths - 2 * (points @ points.T)  # Less each row's own length.
    squares[kinds[:, None] == kinds] = np.inf
    rows = np.arange(len(points))
    found = np.empty((len(points), count), int)
    least = np.empty((len(points), count), np.float32)
    for place in range(count):
        found[:, place] = best = squares.argmin(axis=1)
        least[:, place] = squares[rows, best] + lengths
        squares[rows, best] = np.inf
    return found, least
