"""Dealing sets of photos into splits, so that each class has its share of each."""

import collections
import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from beam_jobs.dataset.splits import SHARES
from beam_jobs.images.shrink import Part

Quotas = Mapping[str, Mapping[Part, float]]  # Split -> class -> distinct photos.

FEWEST_UNITS = 3  # A class with fewer stays in train.


class Unit(NamedTuple):
    """Photos that must share a split."""

    sizes: dict[Part, int]  # Distinct photos, but for those in the user's own held-out splits.
    earlier: frozenset[str]  # Their splits in the dataset that is being replaced.
    unfit: bool  # To score on: a placeholder, or a photo with two labels or a held-out twin.
    lot: bytes


def draw_lot(digest: str) -> bytes:
    """Hashed again, because among equal copies the first is the one with the lowest digest."""
    return hashlib.sha256(digest.encode()).digest()[:8]


def merge(units: Sequence[Unit], unfit: bool) -> Unit:
    sizes: collections.Counter[Part] = collections.Counter()
    for unit in units:
        sizes.update(unit.sizes)
    earlier = frozenset().union(*(unit.earlier for unit in units))
    unfit |= any(unit.unfit for unit in units)
    return Unit(sizes, earlier, unfit, min(unit.lot for unit in units))


def quotas(
    classes: Mapping[Part, tuple[int, int]], carved: Sequence[str], named: bool = False
) -> Quotas:
    """From each class's distinct photos and units. Rounding is carried from class to class.

    Where most classes have only two `named` groups, they take turns to give a split one.
    """
    pairs = sorted(part for part, (_, units) in classes.items() if named and units == 2)
    if 2 * len(pairs) <= len(classes):
        pairs = []
    result: dict[str, dict[Part, float]] = {}
    for turn, split in enumerate(carved):
        result[split] = wanted = dict.fromkeys(pairs[turn :: len(carved)], 1.0)
        owed = 0.0
        for part, (photos, units) in sorted(classes.items()):
            if units >= FEWEST_UNITS:
                due = owed + SHARES[split] * photos
                wanted[part] = max(1, round(due))
                owed = max(-0.49, due - wanted[part])
    return result


def deal(
    units: Sequence[Unit],
    wanted: Quotas,
    needed: Quotas,
    in_train: Mapping[Part, int],
) -> list[str]:
    """A split for each unit: its earlier one, or else as its classes need.

    Args:
        wanted: What each held-out split should come near.
        needed: A split with under half of this takes even a unit that is too large or unfit.
        in_train: Photos that are not in `units` and can be trained on.
    """
    splits = [""] * len(units)
    held = {split: collections.Counter[Part]() for split in ("train", *wanted)}
    left = collections.Counter(in_train)
    for unit in units:
        left.update(unit.sizes)

    def take(at: int, split: str) -> None:
        splits[at] = split
        held[split].update(units[at].sizes)
        if split != "train":
            left.subtract(units[at].sizes)

    def is_spare(at: int) -> bool:
        return not splits[at] and all(left[part] > size for part, size in units[at].sizes.items())

    def helps(at: int, split: str) -> bool:
        sizes, goal = units[at].sizes.items(), wanted[split]
        gains = (
            size * (2 * (goal.get(part, 0) - held[split][part]) - size) for part, size in sizes
        )
        return sum(gains) >= 0

    earlier = [_earlier(unit, wanted) for unit in units]
    for at, own in enumerate(earlier):
        if len(own) == 1:
            take(at, *own)
    # What once lay in two splits, and so was partly trained on, is the last resort.
    reluctance = [2 if len(earlier[at]) > 1 else int(unit.unfit) for at, unit in enumerate(units)]
    order = sorted(range(len(units)), key=lambda at: (reluctance[at], units[at].lot))
    order = [at for at in order if units[at].sizes]
    for split in wanted:
        for at in order:
            if not reluctance[at] and is_spare(at) and helps(at, split):
                take(at, split)
    members = collections.defaultdict(list)
    for at in order:
        for part in units[at].sizes:
            members[part].append(at)
    for split, goals in needed.items():
        total, room = sum(held[split].values()), 2.5 * sum(goals.values())
        for part, goal in sorted(goals.items()):
            if 2 * held[split][part] >= goal:
                continue
            for at in sorted(members[part], key=lambda at: (reluctance[at], units[at].sizes[part])):
                size = sum(units[at].sizes.values())
                is_first = not held[split][part] and (
                    len(units[at].sizes) == 1 or not total or total + size <= room
                )
                if is_spare(at) and (is_first or helps(at, split)):
                    take(at, split)
                    total += size
    return [split or "train" for split in splits]


def _earlier(unit: Unit, carved: Collection[str]) -> list[str]:
    return [split for split in ("train", *carved) if split in unit.earlier]
