"""The pipeline's two comparisons in one call, for as many photos as one process can hold."""

from collections.abc import Sequence

import numpy as np

from beam_jobs.images.copies.across import find_copies
from beam_jobs.images.copies.neighbours import components, joining
from beam_jobs.images.copies.within import find_sets


def group_copies(sketches: np.ndarray, digests: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """A number that each photo shares with its duplicates, crops and drawn-on twins."""
    pairs, leeway = [], np.zeros(len(sketches), np.float32)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        blank = [""] * len(members)
        own = [digests[at] for at in members.tolist()]
        sets = find_sets(sketches[members], own, blank, blank, bursts=False)
        pairs.append(members[joining(sets.related)])
        leeway[members] = sets.leeway
    return components(len(sketches), *pairs, *find_copies(sketches, digests, labels, leeway))
