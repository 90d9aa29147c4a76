"""The pipeline's two comparisons in one call, for as many photos as one process can hold."""

from collections.abc import Sequence

import numpy as np

from beam_jobs.images.copies.across import find_copies
from beam_jobs.images.copies.neighbours import components, joining
from beam_jobs.images.copies.within import find_sets


def group_copies(
    sketches: np.ndarray, digests: Sequence[str], labels: np.ndarray, folders: Sequence[str] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """For each photo, the first of its duplicates, and the first that it is related to.

    Crops and drawn-on twins are related. So are bursts, if the photos' `folders` are given.
    """
    same, related, leeway = [], [], np.zeros(len(sketches), np.float32)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        blank = [""] * len(members)
        own = [digests[at] for at in members.tolist()]
        places = [folders[at] for at in members.tolist()] if folders else blank
        sets = find_sets(sketches[members], own, places, blank, bursts=bool(folders))
        same.append(members[joining(sets.duplicates)])
        related.append(members[joining(sets.related)])
        leeway[members] = sets.leeway
    copies, mirrored = find_copies(sketches, digests, labels, leeway)
    size = len(sketches)
    return components(size, *same, copies), components(size, *related, copies, mirrored)
