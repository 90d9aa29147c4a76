"""The records of shards, on a disk or in a bucket."""

import itertools
import struct
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from beam_jobs.common import files
from beam_jobs.dataset.shards import checksum

READ_BYTES = 256 << 10
_HEADER = struct.Struct("<Q4s")  # The record's length, and the checksum of that.


def read_records(paths: Sequence[str]) -> tf.data.Dataset:
    """Serialized records, in order. A damaged shard raises `tf.errors.DataLossError`."""
    if not (paths and files.is_remote(paths[0])):
        return tf.data.TFRecordDataset(list(paths), buffer_size=READ_BYTES)
    # TensorFlow's own client would need credentials of its own, so the bytes come through ours.
    blocks = tf.data.Dataset.from_generator(
        lambda: itertools.chain.from_iterable(map(_blocks, paths)),
        output_signature=tf.TensorSpec([None], tf.string),
    )
    return blocks.unbatch()


def _blocks(path: str) -> Iterator[np.ndarray]:
    damage = tf.errors.DataLossError(None, None, f"{path} is damaged.")
    block: list[bytes] = []
    size = 0
    with files.open_file(path) as file:
        while header := file.read(_HEADER.size):
            length, stated = _HEADER.unpack(header.ljust(_HEADER.size))
            if stated != checksum(header[:8]):
                raise damage
            block.append(file.read(length))
            if file.read(4) != checksum(block[-1]):
                raise damage
            if (size := size + length) >= READ_BYTES:
                yield np.array(block, object)
                block, size = [], 0
    yield np.array(block, object)
