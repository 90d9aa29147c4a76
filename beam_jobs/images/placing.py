"""Gives each photo of a class its numbers and its split, as the plan orders."""

import collections
from typing import NamedTuple

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.rejected import Rejected, RejectedPart, save_part
from beam_jobs.images import splits
from beam_jobs.images.discover.photo import REPEATED
from beam_jobs.images.grouping import Grouped
from beam_jobs.images.plan import Orders
from beam_jobs.images.records import Record


class Tally(NamedTuple):
    """What became of one class."""

    label: str
    stored: collections.Counter[str]  # By split.
    distinct: collections.Counter[str]
    # Kinds of photo that the summary names -> how many there are, and the first paths.
    remarks: dict[str, tuple[int, list[str]]]


def place_class(
    grouped: Grouped, orders: Orders, scratch: str
) -> tuple[list[Record], Tally, list[RejectedPart]]:
    part, photos = grouped.part, grouped.photos
    if orders.label < 0:
        raise UserError(f"The class {part[0]!r} appeared while the job ran. Run it again.")
    units, unit_of = _deal(grouped, orders), grouped.unit_of(orders.named)
    tally = Tally(part[0], collections.Counter(), collections.Counter(), {})
    records, left_out, moved = [], [], []
    splits_of_unit = collections.defaultdict(set)
    for first, copies in grouped.copies().items():
        own = grouped.own_split(copies)
        winner = next(photos[at] for at in copies if (photos[at].split or "train") == own)
        group, winner = orders.copies.get(first, (orders.start + first, winner))
        own = winner.split or "train"
        related, split = units[unit_of[first]]
        split = split if own == "train" else own
        tally.distinct[split] += group == orders.start + first
        splits_of_unit[related].add(split)
        for at in copies:
            photo, stored = photos[at], (photos[at].split or "train") == own
            place = orders.label, group, related, split if stored else ""
            records.append(Record(photo, *place, photo.key in orders.pictured))
            tally.stored[split] += stored
            if not stored:
                reason = f"copy of {winner.path} in the {split} split"
                left_out.append(Rejected(photo.path, photo.line, reason))
            elif own == "train" and grouped.earlier[at] not in ("", split):
                moved.append(photo.path)
    straddling = [
        record.photo.path
        for record in records
        if record.split not in ("train", "") and "train" in splits_of_unit[record.related]
    ]
    found = {"leaked": [item.path for item in left_out], "moved": moved, "straddling": straddling}
    tally.remarks.update({kind: (len(paths), sorted(paths)[:3]) for kind, paths in found.items()})
    left_out += [Rejected(photo.path, photo.line, REPEATED) for photo in grouped.repeats]
    parts = [save_part(scratch, (0, orders.start), left_out, harmless=True)] if left_out else []
    return records, tally, parts


def _deal(grouped: Grouped, orders: Orders) -> dict[int, tuple[int, str]]:
    """Each unit's number and split."""
    part, units = grouped.part, grouped.units(orders.named)
    own = {first: unit for first, unit in units.items() if first not in orders.units}
    in_train = [units[first] for first, (_, split) in orders.units.items() if split == "train"]
    dealt = splits.deal(
        list(own.values()),
        {split: {part: count} for split, count in orders.wanted.items()},
        {split: {part: count} for split, count in orders.wanted.items() if split in orders.needed},
        {part: sum(unit.sizes.get(part, 0) for unit in in_train)},
    )
    numbered = zip(own, dealt, strict=True)
    return orders.units | {first: (orders.start + first, split) for first, split in numbered}
