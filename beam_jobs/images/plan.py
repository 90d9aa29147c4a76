"""What no class can settle alone: photos and groups that span classes, and each class's quotas.

This one step sees a summary of each class and the links between classes, and no sketch.
"""

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from beam_jobs.common.labels import natural_order
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images import splits
from beam_jobs.images.copies.neighbours import components
from beam_jobs.images.copies.related import BEYOND_CHANCE
from beam_jobs.images.grouping import SETS_SHOWN, Examples, Link, Member, Summary, example, largest
from beam_jobs.images.shrink import Part, Shrunk

_SAMPLES = 72
_CONFLICTS_LISTED = 200
_MANY_GROUPS = 6  # Fewer subfolders that only share their colours are kinds, such as indoors.


@dataclasses.dataclass
class Orders:
    """For one class. Sets are known by the index of their first photo."""

    label: int
    start: int  # Adding this to an index gives a number that no other class uses.
    named: bool  # Whether the photos of one subfolder or group must share a split.
    wanted: dict[str, float] = dataclasses.field(default_factory=dict)  # Of its other units.
    needed: set[str] = dataclasses.field(default_factory=set)  # Splits that still lack the class.
    # Units that span classes -> their number and split.
    units: dict[int, tuple[int, str]] = dataclasses.field(default_factory=dict)
    # Duplicates that span classes -> their number, and the copy whose own split wins.
    copies: dict[int, tuple[int, Shrunk]] = dataclasses.field(default_factory=dict)
    pictured: set[bytes] = dataclasses.field(default_factory=set)


class Findings(NamedTuple):
    """For the driver."""

    labels: list[str]
    own_splits: set[str]
    named: bool
    in_bursts: int
    cut: list[str]  # Classes with too few runs of frames to hold whole ones out.
    mirrored: int
    sizes: list[int]
    samples: list[Shrunk]
    examples: dict[str, Examples]


def make_plan(
    found: Iterable[Summary | list[Link]], listed: Sequence[str], certain: bool
) -> tuple[dict[Part, Orders], Findings]:
    """`listed` are the classes of --labels. `certain` is as in `Grouping`."""
    summaries, links = [], []
    for each in found:
        if isinstance(each, Summary):
            summaries.append(each)
        else:
            links += each
    summaries.sort(key=lambda summary: summary.part)
    links.sort(key=lambda link: (link.one.photo.key, link.other.photo.key, link.same))
    labels = list(listed) or natural_order({summary.part[0] for summary in summaries})
    numbers = {label: at for at, label in enumerate(labels)}
    named = any(own.named for own in summaries) and (certain or _names_are_groups(summaries))
    starts = itertools.accumulate((summary.photos for summary in summaries), initial=0)
    orders = {
        own.part: Orders(numbers.get(own.part[0], -1), start, named)
        for own, start in zip(summaries, starts, strict=False)
    }
    copies = _join_copies(links, orders)
    own_splits = {split for summary in summaries for split in summary.own_splits}
    _deal(summaries, links, orders, named, [s for s in SPLITS[1:] if s not in own_splits])
    findings = Findings(
        labels,
        own_splits,
        named,
        sum(summary.in_bursts for summary in summaries),
        [summary.part[0] for summary in summaries if summary.cut and not named],
        len({(link.other.photo.part, link.other.copies) for link in links if not link.same}),
        np.sum([summary.sizes for summary in summaries], axis=0).tolist(),
        _samples(summaries, numbers),
        _examples(summaries, copies),
    )
    shown = (
        own for examples in findings.examples.values() for own in examples.largest[:SETS_SHOWN]
    )
    for photo in itertools.chain(findings.samples, *(own.photos for own in shown)):
        orders[photo.part].pictured.add(photo.key)
    return orders, findings


def _names_are_groups(summaries: Sequence[Summary]) -> bool:
    pairs, scenes, colours = np.sum([summary.evidence for summary in summaries], axis=0)
    counts = [len(set().union(*(names for _, names in own.named.values()))) for own in summaries]
    alike = max(scenes, colours if np.median(counts) >= _MANY_GROUPS else 0)
    return bool(pairs >= 4 and alike > BEYOND_CHANCE * pairs)


def _sets[Node: Hashable](
    nodes: Iterable[Node], pairs: Iterable[tuple[Node, Node]]
) -> list[list[Node]]:
    numbers = {node: at for at, node in enumerate(nodes)}
    ends = np.array([(numbers[one], numbers[other]) for one, other in pairs], int).reshape(-1, 2)
    sets = collections.defaultdict(list)
    for node, first in zip(numbers, components(len(numbers), ends).tolist(), strict=True):
        sets[first].append(node)
    return list(sets.values())


def _join_copies(links: Sequence[Link], orders: Mapping[Part, Orders]) -> list[list[Shrunk]]:
    """Gives duplicates in several classes one number. Returns a photo from each of the classes."""

    def node(member: Member) -> tuple[Part, int]:
        return member.photo.part, member.copies

    same = [(link.one, link.other) for link in links if link.same]
    photos = {node(member): member.photo for pair in same for member in pair}
    sets = _sets(photos, ((node(one), node(other)) for one, other in same))
    for own in sets:
        part, first = best = max(own, key=lambda at: SPLITS.index(photos[at].split or "train"))
        for each, index in own:
            orders[each].copies[index] = orders[part].start + first, photos[best]
    return [[photos[at] for at in own] for own in sets]


def _deal(
    summaries: Sequence[Summary],
    links: Sequence[Link],
    orders: Mapping[Part, Orders],
    named: bool,
    carved: Sequence[str],
) -> None:
    """Deals the units that have a name or span classes, and leaves the rest to each class."""
    units: dict[tuple[Part, int], splits.Unit] = {}
    holders: dict[str, tuple[Part, int]] = {}
    pairs, conflicts = [], set()
    for summary in summaries if named else ():
        for first, (unit, names) in summary.named.items():
            units[node := (summary.part, first)] = unit
            pairs += [(node, holders.setdefault(name, node)) for name in names]
    for link in links:
        one, other = ((end.photo.part, end.units[named][0]) for end in (link.one, link.other))
        units[one], units[other] = link.one.units[named][1], link.other.units[named][1]
        pairs.append((one, other))
        if link.same and one[0][0] != other[0][0] and not named:
            conflicts.add(one)
    sets = _sets(units, pairs)
    merged = [
        splits.merge([units[at] for at in own], not conflicts.isdisjoint(own)) for own in sets
    ]
    dealt = collections.Counter(part for (part, _), unit in units.items() if unit.sizes)
    shares = splits.merge(merged, False).sizes if merged else {}
    free = {own.part: own.free for own in summaries}
    counts = {own.part: own.units[named] for own in summaries}
    quotas = splits.quotas({part: (free[part], counts[part]) for part in free}, carved, named)
    wanted = {
        split: {part: quota * shares.get(part, 0) / free[part] for part, quota in own.items()}
        for split, own in quotas.items()
    }
    needed = {
        split: {p: quota for p, quota in own.items() if counts[p] - dealt[p] < len(carved)}
        for split, own in quotas.items()
    }
    rest = {part: free[part] - shares.get(part, 0) for part in free}
    held = {split: collections.Counter[Part]() for split in SPLITS}
    for own, unit, split in zip(
        sets, merged, splits.deal(merged, wanted, needed, rest), strict=True
    ):
        held[split].update(unit.sizes)
        number = min(orders[part].start + first for part, first in own)
        for part, first in own:
            orders[part].units[first] = number, split
    for split, (part, own_orders) in itertools.product(carved, orders.items()):
        quota = quotas[split].get(part, 0)
        own_orders.wanted[split] = quota - held[split][part]
        if 2 * held[split][part] < quota:
            own_orders.needed.add(split)


def _samples(summaries: Sequence[Summary], numbers: Mapping[str, int]) -> list[Shrunk]:
    """As many of each class as fit, or one each of classes spread over the whole list."""
    ordered = sorted(summaries, key=lambda summary: numbers.get(summary.part[0], -1))
    each, step = max(1, _SAMPLES // max(1, len(ordered))), max(1, len(ordered) // _SAMPLES)
    return [photo for summary in ordered[::step] for photo in summary.samples[:each]]


def _examples(summaries: Sequence[Summary], copies: Sequence[list[Shrunk]]) -> dict[str, Examples]:
    conflicts = [own for own in copies if len({photo.part[0] for photo in own}) > 1]
    result = {
        "conflicts": Examples(len(conflicts), largest(map(example, conflicts), _CONFLICTS_LISTED))
    }
    for name in ("leaks", "copies", "related"):
        parts = [summary.examples[name] for summary in summaries]
        chosen = largest(own for part in parts for own in part.largest)
        result[name] = Examples(sum(part.total for part in parts), chosen)
    return result
