"""Telling the photos that a model trained on, and their copies, from new ones."""

import hashlib
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.images.copies import sketch
from beam_jobs.images.copies.in_memory import group_copies
from beam_jobs.images.copies.neighbours import components, joining
from beam_jobs.images.decode import decode
from beam_jobs.images.discover import Photo
from beam_jobs.images.schema import PhotoSchema
from train.images.splits import open_splits
from train.runs.datasets import Dataset
from train.runs.task import TrainedOn


def hashes(contents: Iterable[bytes]) -> np.ndarray:
    digests = (hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), "<u8")


def sketch_stored(jpegs: Iterable[bytes], max_side: int) -> np.ndarray:
    return sketch.sketch([sketch.thumbnail(decode(jpeg, max_side)[0]) for jpeg in jpegs])


def identify(dataset: Dataset[PhotoSchema], splits: Sequence[str]) -> dict[str, Any]:
    """The `sketches` and `labels` of the distinct photos."""
    opened = open_splits(dataset, splits).values()
    blocks = (x for split in opened for x, _ in split.encoded().batch(64).as_numpy_iterator())
    sketches = ordered_map(lambda x: sketch_stored(x, dataset.schema.max_side), blocks, cores())
    return {
        "sketches": np.concatenate(list(sketches)),
        "labels": np.concatenate([split.labels for split in opened]),
    }


def find_trained(sketches: np.ndarray, labels: np.ndarray, trained_on: TrainedOn) -> np.ndarray:
    """For each new photo, whether the model trained on it or on a copy."""
    both = np.concatenate([sketches, trained_on["sketches"]])
    _, related = group_copies(both, _digests(both), np.concatenate([labels, trained_on["labels"]]))
    return np.isin(related[: len(sketches)], related[len(sketches) :])


def relate(
    photos: Sequence[Photo], sketches: np.ndarray, labels: np.ndarray, certain_groups: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each new photo, whether it repeats an earlier one, and a number for its group."""
    folders = [posixpath.dirname(photo.path) for photo in photos]
    duplicates, related = group_copies(sketches, _digests(sketches), labels, folders)
    # A list's column of groups says what belongs together. A subfolder need not.
    names = np.array([photo.group if certain_groups or photo.line else "" for photo in photos])
    named = joining(names)
    groups = components(len(photos), joining(related), named[names[named[:, 0]] != ""])
    return duplicates != np.arange(len(photos)), groups


def _digests(sketches: np.ndarray) -> list[str]:
    return [f"{number:016x}" for number in hashes(own.tobytes() for own in sketches)]
