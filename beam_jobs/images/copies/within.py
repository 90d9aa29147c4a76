"""Sorts the photos of one class into duplicates, and into sets that must share a split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_jobs.images.copies import duplicates, sketch
from beam_jobs.images.copies.neighbours import NO_PAIRS, components, in_batches, joining
from beam_jobs.images.copies.related import Evidence, Scenes, cut_runs

_SHORTEST_BURST = 4
_PLACEHOLDER_NAMES = 3


class Sets(NamedTuple):
    """The first three give, for each photo, the index of the first photo of its set."""

    duplicates: np.ndarray
    related: np.ndarray  # Also crops, turns, drawn-on twins and bursts.
    named: np.ndarray  # Like `related`, where photos of one name take the place of bursts.
    names: list[str]  # Those that count.
    leeway: np.ndarray  # See `duplicates.leeways`.
    evidence: Evidence  # That the names stand for scenes or people.
    in_bursts: int
    cut: bool  # Whether the class had too few runs to hold whole ones out.


def find_sets(
    sketches: np.ndarray,
    digests: Sequence[str],
    folders: Sequence[str],
    names: Sequence[str],
    *,
    bursts: bool = True,
) -> Sets:
    """The photos come in the order of their paths. A name is a subfolder or a group, or empty."""
    size = len(sketches)
    identical = joining(np.array(digests))
    distinct = np.setdiff1d(np.arange(size), identical[:, 1])
    own = sketches if len(distinct) == size else sketches[distinct]
    looks = in_batches(sketch.appearance, own)
    leeway = np.zeros(size, np.float32)
    leeway[distinct] = duplicates.leeways(own, looks)
    leeway[identical[:, 1]] = leeway[identical[:, 0]]
    follows = duplicates.join_frames(own, looks, leeway[distinct])
    frames = distinct[joining(follows)]

    firsts = np.sort(np.unique(follows, return_index=True)[1])
    leaders, own = distinct[firsts], own[firsts]
    twins = duplicates.standouts(own, looks[firsts])
    hidden = (leeway[leaders[twins]] < 1).any(axis=1)  # From `join_frames`, by a crowd.
    hidden[hidden] = in_batches(lambda some: duplicates.same_in_crowd(*own[some.T]), twins[hidden])
    copies = np.concatenate([identical, frames, leaders[twins[hidden]]])

    scenes = Scenes(own)
    drawn_on = twins[scenes.textured[twins].all(axis=1)]
    edits = np.concatenate([drawn_on, scenes.recrops(), scenes.turns(leeway[leaders])])
    edits = leaders[scenes.without_look_alikes(edits)]
    shots, cut = NO_PAIRS, False
    if bursts:
        runs = scenes.runs(np.array(folders)[leaders])
        cut = len(leaders) > 2 >= len(np.unique(runs))
        moved = scenes.moved()
        moved = moved[leeway[leaders[moved]].all(axis=1) & (not cut)]
        shots = leaders[np.concatenate([cut_runs(runs), scenes.without_look_alikes(moved)])]
    related = named = components(size, copies, edits, shots)
    same, given, evidence = components(size, copies), np.array(names), Evidence()
    if any(names):
        # A blank frame in every clip would make one set of them all, so it belongs to none.
        holders = np.unique(np.stack([same, np.unique(given, return_inverse=True)[1]]), axis=1)
        given[np.bincount(holders[0], minlength=size)[same] >= _PLACEHOLDER_NAMES] = ""
        evidence = scenes.coherence(given[leaders])
        shared = joining(given)
        unnamed = shots[(given[shots] == "").all(axis=1)]
        named = components(size, copies, edits, unnamed, shared[given[shared[:, 0]] != ""])
    large = np.bincount(related[leaders], minlength=size)[related] >= _SHORTEST_BURST
    in_bursts = int(large[np.unique(shots)].sum())
    return Sets(same, related, named, given.tolist(), leeway, evidence, in_bursts, cut)
