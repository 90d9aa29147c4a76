"""Duplicates under different classes. Look-alikes meet in cells of a bounded size."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from beam_jobs.images.copies import compare, duplicates, sketch
from beam_jobs.images.copies.neighbours import components, in_batches, joining

CELL = 16_384  # Photos in the largest cell, give or take the luck of the sample.
_SAMPLED_IN_CELL = 48
_TREES = 2  # A cut parts a few duplicates, and the other tree's cuts lie elsewhere.


class _Cut(NamedTuple):
    direction: np.ndarray
    limit: float
    below: _Cut | int  # A number is a cell.
    above: _Cut | int


class Cells:
    """Cuts the space of looks where a sample lies thick, so that a skewed input fills no cell."""

    def __init__(self, trees: Sequence[_Cut | int] = (0,)) -> None:
        self._trees = trees

    @staticmethod
    def is_sampled(key: bytes) -> bool:
        return int.from_bytes(key[-4:]) % CELL < _SAMPLED_IN_CELL

    @classmethod
    def fit(cls, sketches: np.ndarray, digests: Sequence[str]) -> Self:
        """The sample must come in a fixed order."""
        points, random = _points(sketches, digests), np.random.default_rng(0)
        numbers = iter(range(_TREES * (len(points) + 1)))

        def grow(own: np.ndarray) -> _Cut | int:
            if len(own) <= _SAMPLED_IN_CELL:
                return next(numbers)
            one, other = own[random.choice(len(own), 2, replace=False)]
            direction = np.append((one - other)[:-1], 1)
            heights = own @ direction
            distinct = np.unique(heights.round(9))
            if len(distinct) < 2:  # They are one photo, of which a class sends only one.
                return next(numbers)
            limit = distinct[len(distinct) // 2 - 1 :][:2].mean()
            return _Cut(direction, limit, grow(own[heights <= limit]), grow(own[heights > limit]))

        return cls([grow(points) for _ in range(_TREES if len(points) > _SAMPLED_IN_CELL else 1)])

    def divide(
        self, sketches: np.ndarray, digests: Sequence[str]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each cell that some of these photos belong in, with their indexes."""
        pending = [(tree, np.arange(len(sketches))) for tree in self._trees]
        points = _points(sketches, digests) if len(pending) > 1 else np.empty(0)
        while pending:
            node, members = pending.pop()
            if isinstance(node, int):
                yield node, members
                continue
            above = points[members] @ node.direction > node.limit
            sides = (node.below, members[~above]), (node.above, members[above])
            pending += [side for side in sides if len(side[1])]


def find_copies(
    sketches: np.ndarray, digests: Sequence[str], classes: np.ndarray, leeway: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For the photos of one cell: index pairs of duplicates, and of mirror images."""
    firsts = components(len(sketches), joining(np.array(digests)))
    distinct = np.unique(firsts)
    own = sketches if len(distinct) == len(sketches) else sketches[distinct]
    looks = in_batches(sketch.appearance, own)
    leaders = distinct[duplicates.join_frames(own, looks, leeway[distinct], classes[distinct])]
    leaders = leaders[np.searchsorted(distinct, firsts)]
    pairs = np.stack([leaders, np.arange(len(leaders))], axis=1)[leaders != firsts]
    turned = in_batches(lambda some: compare.is_mirrored(*sketches[some.T]), pairs)
    sides = 2 * leaders
    sides[pairs[turned, 1]] += 1
    return joining(sides), pairs[turned]


def _points(sketches: np.ndarray, digests: Sequence[str]) -> np.ndarray:
    """Looks, and a small number from the content, which cuts photos that look exactly alike."""
    looks = in_batches(sketch.appearance, sketches).reshape(
        len(sketches), -1 if len(sketches) else 0
    )
    ties = [math.ldexp(int(digest[:8], 16), -36) for digest in digests]
    return np.column_stack([looks, ties])
