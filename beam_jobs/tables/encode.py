"""Typed columns as framed `tf.train.Example` records, a block at a time.

Building a message for each row would take most of the job's time. Here every byte but the values
comes from a template, since protobuf's lengths depend only on the sizes of the values.
"""

import itertools
from collections.abc import Callable, Mapping

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.dataset import protobuf
from beam_jobs.dataset.shards import frame


def encode_records(columns: Mapping[str, pa.Array]) -> bytes:
    """The rows of equally long, non-empty `columns`, as a TFRecord file holds them."""
    pieces: list[pa.Array] = []
    for is_text, run in itertools.groupby(columns.items(), lambda c: pa.types.is_string(c[1].type)):
        if is_text:
            for name, column in run:
                pieces += _text_entry(name, column.cast(pa.binary()))
        else:
            pieces.append(_as_binary(_number_entries(dict(run))))
    sizes = np.sum([pc.binary_length(piece).to_numpy() for piece in pieces], axis=0)
    examples = _join(_by_size(sizes, lambda size: protobuf.field_head(1, size)), *pieces)

    checksums = np.fromiter(map(google_crc32c.value, examples.to_pylist()), "<u4", len(examples))
    masked = ((checksums >> 15 | checksums << 17) + np.uint32(0xA282EAD8)).astype("<u4")
    heads = _by_size(pc.binary_length(examples).to_numpy(), lambda size: frame(bytes(size))[:12])
    records = _join(heads, examples, _as_binary(masked.view(np.uint8).reshape(-1, 4)))
    return records.buffers()[2][: records.total_values_length].to_pybytes()


def _text_entry(name: str, column: pa.BinaryArray) -> list[pa.Array]:
    sizes = pc.binary_length(column).to_numpy()
    return [
        _by_size(sizes, lambda size: protobuf.entry_head(name, protobuf.BYTES_LIST, size)),
        column,
    ]


def _number_entries(columns: Mapping[str, pa.Array]) -> np.ndarray:
    """A row of bytes for each record."""
    template, starts, cells = bytearray(), [], []
    for name, column in columns.items():
        values = column.to_numpy()
        if values.dtype == np.int64:
            kind, data = protobuf.INT64_LIST, _varints(values)
        else:
            kind = protobuf.FLOAT_LIST if values.dtype == np.float32 else protobuf.BYTES_LIST
            data = values
        template += protobuf.entry_head(name, kind, data.itemsize)
        starts.append(len(template))
        cells.append(data)
        template += bytes(data.itemsize)
    rows = np.tile(np.frombuffer(template, np.uint8), (len(cells[0]), 1))
    for start, data in zip(starts, cells, strict=True):
        np.ndarray(len(data), data.dtype.newbyteorder("<"), rows, start, len(template))[:] = data
    return rows


def _varints(values: np.ndarray) -> np.ndarray:
    """Varints padded to the longest one's length, which protobuf allows."""
    unsigned = values.view(np.uint64)
    width = max(1, -(-int(unsigned.max()).bit_length() // 7))
    shifts = 7 * np.arange(width, dtype=np.uint64)
    groups = (unsigned[:, None] >> shifts & 0x7F).astype(np.uint8)
    groups[:, :-1] |= 0x80
    return groups.view(f"V{width}")[:, 0]


def _as_binary(rows: np.ndarray) -> pa.BinaryArray:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(rows)]
    return pa.Array.from_buffers(pa.binary(), len(rows), buffers)


def _by_size(sizes: np.ndarray, make: Callable[[int], bytes]) -> pa.BinaryArray:
    encoded = pa.array(sizes).dictionary_encode()
    return pa.array(map(make, encoded.dictionary.to_pylist()), pa.binary()).take(encoded.indices)


def _join(*pieces: pa.Array) -> pa.BinaryArray:
    return pc.binary_join_element_wise(*pieces, b"")
