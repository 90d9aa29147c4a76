"""Reads shards interleaved, in an order that depends on the seed and the epoch alone.

The shards take turns, a record each, so worker w of W can read just shards w, w + W, ... and the
workers still assemble the very batches that one process would. For the turns to line up, a short
shard goes on with repeats of its own records, which get weight 0.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from train.engine.feed import Part, untraced

# Most worker counts divide it.
OPEN_AT_ONCE = 48


def own_shards(shard_count: int, part: Part) -> range:
    """The shards that a worker reads: all of them if they cannot be shared out evenly."""
    if math.gcd(shard_count, OPEN_AT_ONCE) % part.workers:
        return range(shard_count)
    return range(part.worker, shard_count, part.workers)


def steps_per_epoch(counts: Sequence[int], batch_size: int) -> int:
    return math.ceil(len(np.trim_zeros(_real(counts, _groups(counts)), "b")) / batch_size)


def read_epoch(
    open_shard: Callable[[int], tf.data.Dataset],
    counts: Sequence[int],
    part: Part,
    *,
    batch_size: int,
    seed: int,
    shuffle_buffer: int,
    steps_per_block: int = 1,
    readers: int | None = None,
) -> tf.data.Dataset:
    """Blocks of (records, weights) that hold each record once with weight 1.

    `open_shard(i)` gives the `counts[i]` records of a shard. `batch_size` is the global one.
    `readers` threads read ahead, which pays for large records only.
    """
    random = np.random.default_rng([seed, part.epoch])
    groups = _groups(counts)
    groups[:-1] = [groups[index] for index in random.permutation(len(groups) - 1)]
    seeds = random.integers(1, 2**31, len(counts)).tolist()
    buffer = max(1, shuffle_buffer // len(groups[0][0]))
    # The last group goes on for long enough to fill the last batch.
    groups[-1] = (groups[-1][0], groups[-1][1] + batch_size)
    real = _real(counts, groups)[: steps_per_epoch(counts, batch_size) * batch_size]

    own = own_shards(len(counts), part)
    # An empty shard has no records to repeat, so it borrows another's.
    stand_in = next(shard for shard in (*own, *range(len(counts))) if counts[shard])

    def shuffled(shard: int, turns: int) -> tf.data.Dataset:
        records = open_shard(shard if counts[shard] else stand_in)
        return records.shuffle(buffer, seeds[shard], False).repeat().take(turns)

    def interleaved(shards: range, turns: int) -> tf.data.Dataset:
        mine = [shuffled(shard, turns) for shard in shards if shard in own]
        return tf.data.Dataset.from_tensor_slices(mine).interleave(
            untraced(lambda records: records), len(mine), num_parallel_calls=readers
        )

    records = functools.reduce(tf.data.Dataset.concatenate, itertools.starmap(interleaved, groups))
    if part.workers > 1 and len(own) == len(counts):
        records = records.shard(part.workers, part.worker)

    real = real[part.worker :: part.workers]
    block = steps_per_block * batch_size // part.workers
    weights = tf.data.Dataset.from_tensors(real).rebatch(block)
    return tf.data.Dataset.zip(records.take(len(real)).batch(block), weights)


def _groups(counts: Sequence[int]) -> list[tuple[range, int]]:
    """Shards that are open together, and how many turns they take."""
    starts = range(0, len(counts), OPEN_AT_ONCE)
    groups = [range(len(counts))[start : start + OPEN_AT_ONCE] for start in starts]
    return [(shards, max(counts[shard] for shard in shards)) for shards in groups]


def _real(counts: Sequence[int], groups: list[tuple[range, int]]) -> np.ndarray:
    """For each place in the epoch, whether it holds a record's first appearance."""
    return np.concatenate(
        [(np.arange(turns)[:, None] < np.take(counts, shards)).ravel() for shards, turns in groups]
    )
