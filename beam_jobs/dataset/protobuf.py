"""`tf.train.Example` in protobuf's wire format. Its own classes would need TensorFlow or TFDS."""

import functools
from collections.abc import Mapping

BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3  # Field numbers in tf.train.Feature.


def example(features: Mapping[str, bytes | int]) -> bytes:
    """An example of one value for each feature. No number may be negative."""
    entries = b""
    for name, value in features.items():
        kind, data = (INT64_LIST, _varint(value)) if isinstance(value, int) else (BYTES_LIST, value)
        entries += entry_head(name, kind, len(data)) + data
    return field_head(1, len(entries)) + entries


def field_head(number: int, size: int) -> bytes:
    """The tag and length that go before a field of `size` bytes."""
    return _varint(number << 3 | 2) + _varint(size)


@functools.lru_cache(1 << 16)
def entry_head(name: str, kind: int, size: int) -> bytes:
    """All of an entry of Features.feature up to its one value, which is `size` bytes."""
    head = field_head(1, size)
    for number in (kind, 2):
        head = field_head(number, len(head) + size) + head
    key = name.encode()
    head = field_head(1, len(key)) + key + head
    return field_head(1, len(head) + size) + head


def _varint(value: int) -> bytes:
    if value < 128:
        return bytes((value,))
    return bytes((value & 127 | 128,)) + _varint(value >> 7)
