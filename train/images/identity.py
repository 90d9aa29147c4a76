"""Telling the photos that a model trained on, and their copies, from new ones."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.images.copies import sketch
from beam_jobs.images.copies.in_memory import group_copies
from beam_jobs.images.decode import decode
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


def relate(
    sketches: np.ndarray, labels: np.ndarray, trained_on: TrainedOn | None
) -> tuple[np.ndarray, np.ndarray]:
    """A number that the copies of each new photo share, and whether the model trained on one."""
    count = len(sketches)
    if trained_on:
        sketches = np.concatenate([sketches, trained_on["sketches"]])
        labels = np.concatenate([labels, trained_on["labels"]])
    digests = hashes(own.tobytes() for own in sketches).astype(str).tolist()
    related = group_copies(sketches, digests, labels)
    return related[:count], np.isin(related[:count], related[count:])
