"""The one step that sees every photo, though only its sketch: what goes where."""

import collections
import dataclasses
import pickle
from collections.abc import Sequence

from beam_jobs.common import files
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images import decode, packs, report, splits
from beam_jobs.images.copies.grouping import group_copies
from beam_jobs.images.discover import Found, is_companion
from beam_jobs.images.labels import some
from beam_jobs.images.records import ShardPlan, plan_shards
from beam_jobs.images.splits import Group


@dataclasses.dataclass(frozen=True)
class Settings:
    name: str
    scratch: str
    max_side: int
    labels: Sequence[str]  # From --labels, or empty.
    history: str

    @property
    def listing(self) -> str:
        """The driver puts what it found here, since a large job graph would be refused."""
        return f"{self.scratch}/listing"

    def read_listing(self) -> Found:
        return pickle.loads(files.read_bytes(self.listing))


@dataclasses.dataclass
class Outcome:
    """What the driver needs in order to publish, or to refuse to."""

    unusable: list[Rejected]  # These count against the limit,
    candidates: int  # as a share of these.
    left_out: list[Rejected]  # These do not.
    labels: list[str] = dataclasses.field(default_factory=list)
    groups: dict[str, int] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    report: str = ""
    history: bytes = b""

    @property
    def rejected(self) -> list[Rejected]:
        return self.unusable + self.left_out


def make_plan(indexes: Sequence[str], settings: Settings) -> tuple[Outcome, list[ShardPlan]]:
    found = settings.read_listing()
    index = packs.read_indexes(indexes)
    unusable, left_out = list(found.unusable), list(found.ignored)
    for item in sorted(index.unreadable, key=str):
        companion = item.reason in (decode.NOT_A_PHOTO, decode.EMPTY) and is_companion(item.path)
        (left_out if companion else unusable).append(item)
    outcome = Outcome(unusable, len(index.photos) + len(unusable), left_out)
    if not index.photos:
        return outcome, []

    outcome.labels = list(settings.labels) or sorted({photo.label for photo in index.photos})
    groups = _group(index)
    history = splits.History(settings.history)
    splits.assign_splits(groups, history)
    outcome.left_out[:0] = [
        Rejected(
            photo.path, photo.line, f"copy of {group.photos[0].path} in the {group.split} split"
        )
        for group in groups
        for photo in group.leaked
    ]
    counts = collections.Counter(group.split for group in groups)
    outcome.groups = {split: counts[split] for split in SPLITS if counts[split]}
    listed = {photo.label for photo in found.photos}.union(outcome.labels)
    outcome.notes = found.notes + _notes(groups, listed, history)
    outcome.history = splits.history_of(groups)
    outcome.report = report.render_report(
        settings.name, settings.max_side, groups, outcome.labels, outcome.rejected, outcome.notes
    )
    return outcome, list(plan_shards(groups, outcome.labels))


def _group(index: packs.Index) -> list[Group]:
    photos = index.photos
    numbers = group_copies(
        [photo.digest for photo in photos], [photo.label for photo in photos], index.sketches
    )
    groups = [Group([]) for _ in range(numbers.max() + 1)]
    for photo, number in zip(photos, numbers.tolist(), strict=True):
        groups[number].photos.append(photo)
    for group in groups:
        group.photos.sort(key=lambda p: (-p.pixels[0] * p.pixels[1], p.digest, p.path, p.label))
    return groups


def _notes(groups: Sequence[Group], labels: set[str], history: splits.History) -> list[str]:
    classes = collections.defaultdict(set)
    for group in groups:
        for photo in group.photos:
            classes[photo.label].add(group.split)
    moved = [
        photo.path
        for group in groups
        for photo in group.photos
        if photo.split is None and history.split_of(photo) not in (None, group.split)
    ]
    findings = {
        "Left out, as copies of photos in another of your splits": [
            photo.path for group in groups for photo in group.leaked
        ],
        "Found under two labels (see the report)": [
            group.photos[0].path for group in groups if len(group.labels) > 1
        ],
        "Moved to the split of a copy": moved,
        "Classes with no usable photos": labels - set(classes),
        "Classes with no training photos": [c for c, own in classes.items() if "train" not in own],
        "Classes that are only in train": [c for c, own in classes.items() if own == {"train"}],
    }
    return [f"{what}: {some(sorted(names), 3)}." for what, names in findings.items() if names]
