"""A fair sample of a stream, in flat memory."""

import random
from collections.abc import Iterable


def draw_sample[Item](items: Iterable[Item], size: int) -> tuple[list[Item], int]:
    """Up to `size` of the items, shuffled, and how many there were. It draws alike each time."""
    sample: list[Item] = []
    lots, count = random.Random(0), 0
    for count, item in enumerate(items, 1):
        if count <= size:
            sample.append(item)
        elif (place := lots.randrange(count)) < size:
            sample[place] = item
    lots.shuffle(sample)
    return sample, count
