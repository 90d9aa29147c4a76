import numpy as np
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from train.engine import Part, shards


def read(counts, part, batch_size=12, seed=0):
    """The batches of one worker, as lists of (shard, position in it), without the padding."""

    def open_shard(shard):
        return tf.data.Dataset.range(1000 * shard, 1000 * shard + counts[shard])

    blocks = shards.read_epoch(
        open_shard, counts, part, batch_size=batch_size, seed=seed, shuffle_buffer=500
    )
    found = list(blocks.as_numpy_iterator())
    assert {len(records) for records, _ in found} == {batch_size // part.workers}
    return [[divmod(int(record), 1000) for record in records[real]] for records, real in found]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=6).filter(any), st.integers(2, 4))
@example([3, 4] * 50, 2)
@example([1], 4)
def test_workers_assemble_the_batches_of_one_process_and_see_each_record_once(counts, workers):
    alone = read(counts, Part(3))
    assert len(alone) == shards.steps_per_epoch(counts, 12)
    everything = [(shard, index) for shard, count in enumerate(counts) for index in range(count)]
    assert sorted(record for batch in alone for record in batch) == everything
    parts = [read(counts, Part(3, worker, workers)) for worker in range(workers)]
    together = [sorted(r for share in batch for r in share) for batch in zip(*parts, strict=True)]
    assert together == [sorted(batch) for batch in alone]


def test_workers_read_separate_shards():
    for worker in range(2):
        batches = read([9, 8, 9, 9], Part(0, worker, 2))
        assert {shard for batch in batches for shard, _ in batch} == {worker, worker + 2}


def test_the_order_depends_on_the_epoch_and_the_seed_alone():
    def order(epoch, seed):
        return np.concatenate(read([30, 30], Part(epoch), seed=seed)).tolist()

    assert order(0, 0) == order(0, 0)
    assert order(1, 0) != order(0, 0) != order(0, 1)
