"""Giving each group of copies one split."""

import collections
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Sequence

from beam_jobs.common import files
from beam_jobs.dataset.splits import SHARES, SPLITS
from beam_jobs.images.packs import Packed

HISTORY_FILE = "splits.json"
_SMALLEST_CLASS_TO_SPLIT = 3
_MANY_COPIES = 10


@dataclasses.dataclass
class Group:
    """One photo and its copies, the largest first."""

    photos: list[Packed]
    split: str = ""
    leaked: list[Packed] = dataclasses.field(default_factory=list)  # Copies that are left out.

    @property
    def labels(self) -> set[str]:
        return {photo.label for photo in (*self.photos, *self.leaked)}


class History:
    """The splits of the dataset that is being replaced."""

    def __init__(self, path: str | None) -> None:
        rows = json.loads(files.read_bytes(path)) if path and files.stat_file(path) else []
        self._by_digest = {digest: split for _, digest, split in rows}
        self._by_path = {name: split for name, _, split in rows}

    def split_of(self, photo: Packed) -> str | None:
        """By content, which survives a move, or else by path, which survives a new --max_side."""
        return self._by_digest.get(photo.digest) or self._by_path.get(photo.path)


def history_of(groups: Iterable[Group]) -> bytes:
    rows = [(photo.path, photo.digest, group.split) for group in groups for photo in group.photos]
    return json.dumps(rows, separators=(",", ":")).encode()


def assign_splits(groups: Sequence[Group], history: History) -> None:
    """Sets each group's split: the user's own, else its earlier one, else as its class needs."""
    given = {photo.split for group in groups for photo in group.photos}
    carved = [split for split in SPLITS[1:] if split not in given]
    classes = collections.defaultdict(list)
    for group in groups:
        own = max((photo.split or "train" for photo in group.photos), key=SPLITS.index)
        if own == "train":
            # Where a new copy joins two groups, what was once trained on must not be scored.
            earlier = set(map(history.split_of, group.photos))
            group.split = next((split for split in ("train", *carved) if split in earlier), "")
            classes[group.photos[0].label].append(group)
        else:
            group.split = own
            group.leaked = [photo for photo in group.photos if photo.split != own]
            group.photos = [photo for photo in group.photos if photo.split == own]
    owed = dict.fromkeys(carved, 0.0)  # Rounding is carried from class to class.
    for _, members in sorted(classes.items()):
        _carve(members, owed)


def _carve(groups: list[Group], owed: dict[str, float]) -> None:
    counts = collections.Counter(group.split for group in groups)
    free = sorted((group for group in groups if not group.split), key=_reluctance)
    for group in free:
        group.split = "train"
    if len(groups) < _SMALLEST_CLASS_TO_SPLIT:
        return
    spare = iter(free if counts["train"] else free[:-1])
    for split in owed:
        due = owed[split] + SHARES[split] * len(groups)
        wanted = max(1, round(due))
        owed[split] = max(-0.49, due - wanted)
        for _, group in zip(range(wanted - counts[split]), spare, strict=False):
            group.split = split


def _reluctance(group: Group) -> tuple[bool, bytes]:
    """A photo with two labels has no right answer, and one with many copies is a placeholder."""
    # Hashed again, because among equal copies the first is the one with the lowest digest.
    lot = hashlib.sha256(group.photos[0].digest.encode()).digest()
    return len(group.labels) > 1 or len(group.photos) > _MANY_COPIES, lot
