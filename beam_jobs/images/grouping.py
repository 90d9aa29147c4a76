"""The two keyed steps that compare sketches: within each class, and then within each cell."""

import collections
import dataclasses
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beam_jobs.common.labels import natural_order
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images.copies.across import Cells, find_copies
from beam_jobs.images.copies.related import Evidence
from beam_jobs.images.copies.within import Sets, find_sets
from beam_jobs.images.history import Earlier
from beam_jobs.images.shrink import Part, Shrunk, Sketched
from beam_jobs.images.splits import Unit, draw_lot

SIZE_STEPS = (64, 128, 256, 512, 1024, 2048, 4096)
SETS_SHOWN = 12
_PHOTOS_SHOWN = 4
_SAMPLES = 8
_MANY_COPIES = 10
_COPIES_SENT = 8  # Of one photo. A placeholder can have thousands.
_SKETCHES_AT_ONCE = 512


class Example(NamedTuple):
    """A set of photos for the report, and a few of them."""

    size: int
    photos: list[Shrunk]


class Examples(NamedTuple):
    total: int = 0
    largest: Sequence[Example] = ()


@dataclasses.dataclass(frozen=True)
class Grouped:
    """One class without its sketches. A set is known by the index of its first photo."""

    part: Part
    photos: list[Shrunk]
    repeats: list[Shrunk]  # Rows that a list has twice.
    earlier: list[str]  # Each photo's split in the dataset that is being replaced, or "".
    sets: Sets

    def copies(self) -> dict[int, list[int]]:
        """The indexes of each photo and its duplicates, the largest first."""
        return self._members(self.sets.duplicates)

    def unit_of(self, named: bool) -> list[int]:
        return (self.sets.named if named else self.sets.related).tolist()

    def units(self, named: bool) -> dict[int, Unit]:
        copies, units = self.copies(), {}
        for first, members in self._members(
            self.sets.named if named else self.sets.related
        ).items():
            distinct = [copies[at] for at in members if at in copies]
            free = [own for own in distinct if self.own_split(own) == "train"]
            units[first] = Unit(
                {self.part: len(free)} if free else {},
                frozenset(self.earlier[at] for own in free for at in own if self.earlier[at]),
                len(free) < len(distinct) or len(members) > _MANY_COPIES * len(distinct),
                draw_lot(self.photos[members[0]].digest),
            )
        return units

    def own_split(self, copies: Iterable[int]) -> str:
        """Where the user's splits share a photo, test wins, and then validation."""
        return max((self.photos[at].split or "train" for at in copies), key=SPLITS.index)

    def _members(self, firsts: np.ndarray) -> dict[int, list[int]]:
        members = collections.defaultdict(list)
        for at, first in enumerate(firsts.tolist()):
            members[first].append(at)
        for own in members.values():
            if len(own) > 1:
                own.sort(key=lambda at: _precedence(self.photos[at]))
        return members


class Summary(NamedTuple):
    """What the plan and the report need of a class. Only `named` grows, with the user's groups."""

    part: Part
    photos: int
    free: int  # Distinct photos that are not in the user's own held-out splits.
    units: tuple[int, int]  # That hold such photos: without, and with, regard to names.
    own_splits: set[str]
    named: dict[int, tuple[Unit, set[str]]]
    evidence: Evidence
    in_bursts: int
    cut: bool
    sizes: np.ndarray
    samples: list[Shrunk]
    examples: dict[str, Examples]  # By section of the report.


class Member(NamedTuple):
    """A photo in a cell, with all that the plan needs should it prove to be in two classes."""

    photo: Shrunk  # Its split is the one that its duplicates in the class come to.
    copies: int
    units: tuple[tuple[int, Unit], tuple[int, Unit]]  # Without, and with, regard to names.


class Piece(NamedTuple):
    members: list[Member]
    sketches: np.ndarray
    leeway: np.ndarray


class Link(NamedTuple):
    one: Member
    other: Member
    same: bool  # Otherwise they are mirror images, as in classes for left and right.


def group_class(
    part: Part, pieces: Iterable[Sketched | Earlier], cells: Cells, bursts: bool
) -> tuple[Grouped, Summary, list[tuple[int, Piece]]]:
    photos, repeats, sketches, history = _in_order(pieces)
    sets = find_sets(
        sketches,
        [photo.digest for photo in photos],
        [posixpath.dirname(photo.path) for photo in photos],
        [photo.group for photo in photos],
        bursts=bursts,
    )
    earlier = [history.get((True, p.key)) or history.get((False, p.key), "") for p in photos]
    grouped = Grouped(part, photos, repeats, earlier, sets)
    plain = grouped.units(named=False)
    units = plain, plain if sets.named is sets.related else grouped.units(named=True)
    return grouped, _summary(grouped, units), list(_pieces(grouped, units, sketches, cells))


def link_cell(pieces: Iterable[Piece]) -> list[Link]:
    members, sketches, leeway = zip(*pieces, strict=True)
    found = [member for own in members for member in own]
    order = sorted(range(len(found)), key=lambda at: found[at].photo.key)
    found = [found[at] for at in order]
    parts = {part: at for at, part in enumerate(sorted({own.photo.part for own in found}))}
    same, mirrored = find_copies(
        np.concatenate(sketches)[order],
        [member.photo.digest for member in found],
        np.array([parts[member.photo.part] for member in found]),
        np.concatenate(leeway)[order],
    )
    links = {}
    for pairs, is_same in ((mirrored, False), (same, True)):
        for one, other in ((found[first], found[second]) for first, second in pairs.tolist()):
            one_class = one.photo.part[0] == other.photo.part[0]
            ends = one.photo.part, one.copies, other.photo.part, other.copies
            links[ends] = Link(one, other, is_same or one_class)
    return list(links.values())


def example(photos: Sequence[Shrunk]) -> Example:
    """It starts with a photo of each class and of each of the user's splits."""
    kinds = {(photo.part[0], photo.split): photo for photo in reversed(photos)}
    first = [photo for photo in photos if kinds[photo.part[0], photo.split] is photo]
    return Example(len(photos), list(dict.fromkeys([*first, *photos]))[:_PHOTOS_SHOWN])


def largest(examples: Iterable[Example], count: int = SETS_SHOWN) -> list[Example]:
    return sorted(examples, key=lambda own: (-own.size, own.photos[0].key))[:count]


def _precedence(photo: Shrunk) -> tuple[int, str, str]:
    return -photo.pixels[0] * photo.pixels[1], photo.digest, photo.path


def _in_order(
    pieces: Iterable[Sketched | Earlier],
) -> tuple[list[Shrunk], list[Shrunk], np.ndarray, dict[tuple[bool, bytes], str]]:
    """A class's photos in the order of their names, whatever order they arrive in."""
    found: list[Shrunk] = []
    blocks, history = [], {}
    for piece in pieces:
        if isinstance(piece, Earlier):
            history.update(piece.splits)
        else:
            found += piece.photos
            blocks.append(piece.sketches)
    ranks = {path: at for at, path in enumerate(natural_order({photo.path for photo in found}))}
    places = [(ranks[p.path], p.key, p.line or 0, p.split or "", p.group) for p in found]
    firsts: dict[bytes, int] = {}
    order = sorted(range(len(found)), key=places.__getitem__)
    repeats = [found[at] for at in order if firsts.setdefault(found[at].key, at) != at]
    kept = list(firsts.values())
    return [found[at] for at in kept], repeats, np.concatenate(blocks)[kept], history


def _summary(grouped: Grouped, units: tuple[dict[int, Unit], dict[int, Unit]]) -> Summary:
    photos, sets = grouped.photos, grouped.sets
    names = collections.defaultdict(set)
    for name, first in zip(sets.names, grouped.unit_of(named=True), strict=True):
        if name:
            names[first].add(name)
    copies = [[photos[at] for at in own] for own in grouped.copies().values()]
    related = collections.defaultdict(list)
    for own, first in zip(copies, sets.related[list(grouped.copies())].tolist(), strict=True):
        related[first].append(own[0])
    sections = {
        "copies": [own for own in copies if len(own) > 1],
        "leaks": [own for own in copies if len({photo.split or "train" for photo in own}) > 1],
        "related": [own for own in related.values() if len(own) > 1],
    }
    sides = np.digitize([max(photo.pixels) for photo in photos], SIZE_STEPS)
    return Summary(
        grouped.part,
        len(photos),
        sum(sum(unit.sizes.values()) for unit in units[0].values()),
        (
            sum(bool(u.sizes) for u in units[0].values()),
            sum(bool(u.sizes) for u in units[1].values()),
        ),
        {photo.split for photo in photos if photo.split},
        {first: (units[1][first], own) for first, own in names.items()},
        sets.evidence,
        sets.in_bursts,
        sets.cut,
        np.bincount(sides, minlength=len(SIZE_STEPS) + 1),
        sorted((own[0] for own in related.values()), key=lambda photo: photo.key)[:_SAMPLES],
        {name: Examples(len(own), largest(map(example, own))) for name, own in sections.items()},
    )


def _pieces(
    grouped: Grouped,
    units: tuple[dict[int, Unit], dict[int, Unit]],
    sketches: np.ndarray,
    cells: Cells,
) -> Iterator[tuple[int, Piece]]:
    """The photos that go to the cells, where other classes may match them."""
    found = []
    related, named = grouped.unit_of(named=False), grouped.unit_of(named=True)
    for first, copies in grouped.copies().items():
        split = grouped.own_split(copies)
        own = (related[first], units[0][related[first]]), (named[first], units[1][named[first]])
        # Those that will be stored come last, so that they stand for their bytes.
        ordered = sorted(copies, key=lambda at: grouped.photos[at].split == split)
        distinct = {grouped.photos[at].digest: at for at in ordered}
        for at in list(distinct.values())[-_COPIES_SENT:]:
            found.append((at, Member(grouped.photos[at]._replace(split=split), first, own)))
    for start in range(0, len(found), _SKETCHES_AT_ONCE):
        indexes, members = zip(*found[start : start + _SKETCHES_AT_ONCE], strict=True)
        block, leeway = sketches[list(indexes)], grouped.sets.leeway[list(indexes)]
        for cell, some in cells.divide(block, [member.photo.digest for member in members]):
            yield cell, Piece([members[at] for at in some], block[some], leeway[some])
