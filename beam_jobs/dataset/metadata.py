"""The files that make a folder of shards a TFDS dataset."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from beam_jobs.dataset.manifest import TFDS_VERSION
from beam_jobs.dataset.shards import Shard


def shard_name(name: str, split: str, index: int, count: int) -> str:
    return f"{name}-{split}.tfrecord-{index:05}-of-{count:05}"


def is_in_catalogue(name: str) -> bool:
    """Whether TFDS ships a dataset of this name, which a plain `tfds.load` would prefer."""
    import tensorflow_datasets as tfds

    root = Path(tfds.__file__).parent
    return (root / "datasets" / name).exists() or (root / "url_checksums" / f"{name}.txt").exists()


def tfds_files(
    name: str, splits: Mapping[str, Sequence[Shard]], info: Mapping[str, Any]
) -> dict[str, bytes]:
    """File name -> content. `info` holds arguments of `tfds.core.DatasetInfo`."""
    import tensorflow_datasets as tfds

    with tempfile.TemporaryDirectory() as folder:
        identity = tfds.core.DatasetIdentity(
            name=name, version=tfds.core.Version(TFDS_VERSION), data_dir=folder, module_name=""
        )
        dataset = tfds.core.DatasetInfo(builder=identity, **info)
        dataset.set_file_format("tfrecord")
        split_infos = [
            tfds.core.SplitInfo(
                name=split,
                shard_lengths=[shard.records for shard in shards],
                num_bytes=sum(shard.size for shard in shards),
            )
            for split, shards in splits.items()
        ]
        dataset.set_splits(tfds.core.SplitDict(split_infos))
        dataset.write_to_directory(folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
