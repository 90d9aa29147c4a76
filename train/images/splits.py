"""The distinct photos of each split, and where their records are."""

import dataclasses
import functools
from collections.abc import Collection, Sequence

import numpy as np
import tensorflow as tf

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import SPLITS
from train.engine.feed import untraced
from train.runs.datasets import Dataset
from train.runs.records import read_records

CARVED_EVERY = 10
_ABSENT = -(2**63)  # Format version 1 has no `related`.


@dataclasses.dataclass(frozen=True)
class Split:
    """Photos are numbered through the shards in order, counting only those that are kept."""

    files: list[str]
    kept: list[np.ndarray]  # For each shard, which of its records belong here.
    labels: np.ndarray
    paths: np.ndarray
    related: np.ndarray  # Equal for photos that are not independent of each other.
    keys: dict[str, str]  # The names of the image and label features.

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def counts(self) -> list[int]:
        return [int(kept.sum()) for kept in self.kept]

    @functools.cached_property
    def shards(self) -> list[tf.data.Dataset]:
        """Serialized records."""
        return list(
            map(_only, (read_records([file]) for file in self.files), self.kept, strict=True)
        )

    def parse(self, records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Encoded images and labels."""
        image, label = self.keys["image"], self.keys["label"]
        spec = {
            image: tf.io.FixedLenFeature([], tf.string),
            label: tf.io.FixedLenFeature([], tf.int64),
        }
        parsed = tf.io.parse_example(records, spec)
        return parsed[image], parsed[label]

    def encoded(self, numbers: np.ndarray | None = None) -> tf.data.Dataset:
        """(encoded image, label) of each photo, or of those with these numbers, in order."""
        wanted = np.zeros(len(self), bool)
        wanted[slice(None) if numbers is None else numbers] = True
        by_shard = np.split(wanted, np.cumsum(self.counts)[:-1])
        files, masks = [], []
        for file, kept, own in zip(self.files, self.kept, by_shard, strict=True):
            if own.any():
                files.append(file)
                masks.append(kept.copy())
                masks[-1][kept] = own
        records = _only(read_records(files), np.concatenate(masks))
        return records.batch(64).map(untraced(self.parse)).unbatch()

    def fetch(self, numbers: Collection[int]) -> dict[int, bytes]:
        """The encoded images of some photos."""
        rising = np.unique(list(numbers))
        blocks = self.encoded(rising).batch(256).as_numpy_iterator() if len(rising) else ()
        images = (image for block, _ in blocks for image in block)
        return dict(zip(rising.tolist(), images, strict=True))


def _only(records: tf.data.Dataset, kept: np.ndarray) -> tf.data.Dataset:
    if kept.all():
        return records
    marked = tf.data.Dataset.zip(records, tf.data.Dataset.from_tensor_slices(kept))
    return marked.filter(untraced(lambda _, keep: keep)).map(untraced(lambda record, _: record))


def open_splits(dataset: Dataset, names: Sequence[str] = SPLITS) -> dict[str, Split]:
    """Copies of a photo count once. A foreign dataset's missing splits are carved from train."""
    keys = dataset.foreign_keys or {"image": "image", "label": "label"}
    needed = [split for split in dataset.shards if split in names or dataset.foreign_keys]
    indexes = {split: _index(dataset, split, keys["label"]) for split in needed}
    # TFDS gives the label -1 where it is withheld.
    labelled = {split: index["label"] >= 0 for split, index in indexes.items()}
    sources = {split: (split, own) for split, own in labelled.items() if own.any()}
    if dataset.foreign_keys and "train" in sources:
        turn = np.arange(len(labelled["train"])) % CARVED_EVERY
        for number, split in enumerate(SPLITS[1:], 1):
            if split not in sources:
                sources[split] = "train", labelled["train"] & (turn == number)
                sources["train"] = "train", sources["train"][1] & (turn != number)

    splits = {}
    for split in names:
        source, usable = sources.get(split, ("", np.zeros(0, bool)))
        if not usable.any():
            raise UserError(
                f"{dataset.name} has too few distinct photos to have a {split} split. "
                "Give each class at least five."
            )
        index = indexes[source]
        kept = usable & _first_copies(index, by_label=split == "train")
        ends = np.cumsum(list(dataset.shards[source].values()))
        by_shard = np.split(kept, ends[:-1])
        files = list(dataset.shards[source])
        labels, paths, related = (index[name][kept] for name in ("label", "path", "related"))
        splits[split] = Split(files, by_shard, labels, paths, related, keys)
    return splits


def _index(dataset: Dataset, split: str, label_key: str) -> dict[str, np.ndarray]:
    """The label, groups and path of every record."""
    spec = {label_key: tf.io.FixedLenFeature([], tf.int64)}
    if ours := not dataset.foreign_keys:
        spec["group"] = tf.io.FixedLenFeature([], tf.int64)
        spec["related"] = tf.io.FixedLenFeature([], tf.int64, _ABSENT)
        spec["path"] = tf.io.FixedLenFeature([], tf.string)
    records = read_records(list(dataset.shards[split])).batch(512)
    blocks = [tf.io.parse_example(block, spec) for block in records]
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in spec}
    numbers = np.arange(len(columns[label_key]))
    paths = [p.decode(errors="replace") for p in columns["path"]] if ours else numbers
    groups = columns.get("group", numbers)
    related = columns.get("related", groups)
    return {
        "label": columns[label_key],
        "group": groups,
        "related": np.where(related == _ABSENT, groups, related),
        "path": np.array([path if ours else f"{split}[{path}]" for path in paths], object),
    }


def _first_copies(index: dict[str, np.ndarray], by_label: bool) -> np.ndarray:
    """One record of each copy group. In training, one for each label that the group has."""
    order = np.argsort(index["path"], stable=True)
    identity = np.stack([index["group"], index["label"] * by_label], axis=1)
    first = np.zeros(len(order), bool)
    first[order[np.unique(identity[order], axis=0, return_index=True)[1]]] = True
    return first
