"""report.html: what a person should look at before training."""

import collections
import io
import itertools
from collections.abc import Sequence

import numpy as np
from PIL import Image

from beam_jobs.common.page import render
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images.packs import Packed, read_jpegs
from beam_jobs.images.splits import Group

_SAMPLES = 72
_GROUPS_SHOWN = 12
_COPIES_SHOWN = 4
_ROWS_SHOWN = 200
_THUMBNAIL = 128
_SIZE_STEPS = (64, 128, 256, 512, 1024, 2048, 4096)


def render_report(
    name: str,
    max_side: int,
    groups: Sequence[Group],
    labels: Sequence[str],
    rejected: Sequence[Rejected],
    notes: Sequence[str],
) -> str:
    balance = {label: dict.fromkeys(SPLITS, 0) for label in labels}
    for group in groups:
        for photo in group.photos:
            balance[photo.label][group.split] += 1
    by_size = sorted(groups, key=lambda group: -len(group.photos))
    sections = {
        "conflicts": [group for group in by_size if len(group.labels) > 1],
        "leaks": [group for group in by_size if group.leaked],
        "copies": [group for group in by_size if len(group.photos) > 1],
    }
    shown = {
        section: [(group, _members(group)) for group in members[:_GROUPS_SHOWN]]
        for section, members in sections.items()
    }
    samples = _samples(groups, labels)
    pictured = list(
        {*samples, *(photo for rows in shown.values() for _, row in rows for photo in row)}
    )
    return render(
        [__package__],
        "report.html",
        title=f"Dataset {name}",
        splits=SPLITS,
        balance=balance,
        totals={split: sum(row[split] for row in balance.values()) for split in SPLITS},
        largest=max(sum(row.values()) for row in balance.values()),
        distinct=len(groups),
        notes=notes,
        samples=samples,
        sizes=_sizes(groups),
        max_side=max_side,
        counts={section: len(members) for section, members in sections.items()},
        shown=shown,
        other_conflicts=[_members(group) for group in sections["conflicts"][_GROUPS_SHOWN:]],
        thumbnails=dict(zip(pictured, map(_thumbnail, read_jpegs(pictured)), strict=True)),
        rejected=rejected,
        rows_shown=_ROWS_SHOWN,
    )


def _samples(groups: Sequence[Group], labels: Sequence[str]) -> list[Packed]:
    """As many of each class as fit, or one each of classes spread over the whole list."""
    classes = collections.defaultdict(list)
    for group in groups:
        classes[group.photos[0].label].append(group.photos[0])
    each = min(8, max(1, _SAMPLES // len(labels)))
    step = max(1, len(labels) // _SAMPLES)
    return [photo for label in labels[::step] for photo in classes[label][:each]]


def _members(group: Group) -> list[Packed]:
    """A few of its photos, starting with one for each label and each of the user's splits."""
    photos = [*group.photos, *group.leaked]
    kinds = {(photo.label, photo.split): photo for photo in reversed(photos)}
    first = [photo for photo in photos if kinds[photo.label, photo.split] is photo]
    return list(dict.fromkeys([*first, *photos]))[:_COPIES_SHOWN]


def _sizes(groups: Sequence[Group]) -> dict[str, int]:
    sides = [max(photo.pixels) for group in groups for photo in group.photos]
    counts = np.bincount(np.digitize(sides, _SIZE_STEPS), minlength=len(_SIZE_STEPS) + 1)
    ranges = (f"{low} to {high - 1}" for low, high in itertools.pairwise((1, *_SIZE_STEPS)))
    names = [*ranges, f"{_SIZE_STEPS[-1]} or more"]
    return dict(zip(names, counts.tolist(), strict=True))


def _thumbnail(jpeg: bytes) -> bytes:
    photo = Image.open(io.BytesIO(jpeg))
    photo.thumbnail((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR, reducing_gap=1)
    output = io.BytesIO()
    photo.save(output, "JPEG")
    return output.getvalue()
