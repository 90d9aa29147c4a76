"""64-bit hashes of whole columns, the same on every machine."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from beam_jobs.tables.cells import BOOLEANS
from beam_jobs.tables.schema import Schema
from beam_jobs.tables.sources.layout import name_key

_ONE_CASE = {form.encode(): forms[0].encode() for forms in BOOLEANS for form in forms}


def mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's output function: one to one, and each bit moves all the others."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def as_share(hashes: np.ndarray) -> np.ndarray:
    """Evenly spread over [0, 1)."""
    return (hashes >> 11) / 2**53


def hash_places(place: tuple[int, int], rows: np.ndarray) -> np.ndarray:
    """`place` is a file and a span of it. `rows` count from the start of that."""
    file, span = place
    start = mix(np.array([span])) if span else np.uint64(0)
    return mix(rows.astype(np.uint64) + np.uint64(file << 40) + start)


def hash_rows(
    columns: Mapping[str, pa.Array], names: Sequence[str], classes: Mapping[str, pa.Array]
) -> np.ndarray:
    """Depends on the values alone: not on the order of columns, nor on the other rows.

    `classes` holds the names behind a column of class indices, which shift when a class is added.
    """
    hashes = np.zeros(len(columns[names[0]]), np.uint64)
    for name in sorted(names, key=lambda name: (name_key(name), name)):
        column = classes[name].take(columns[name]) if name in classes else columns[name]
        hashes = mix(hashes ^ _bits(column))
    return hashes


def hash_content(
    columns: Mapping[str, pa.Array], names: Sequence[str], schema: Schema
) -> np.ndarray:
    """`hash_rows` of stored values."""
    classes = {schema.target: pa.array(schema.class_names)} if schema.class_names else {}
    return hash_rows(columns, names, classes)


def _bits(column: pa.Array) -> np.ndarray:
    if pa.types.is_string(column.type):
        encoded = column.dictionary_encode()
        distinct = encoded.dictionary.cast(pa.binary()).to_pylist()
        texts = (_ONE_CASE.get(text, text) for text in distinct)
        digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts])
        return np.frombuffer(digests, "<u8")[encoded.indices.to_numpy()]
    values = column.to_numpy()
    wide = values.astype(np.float64) + 0.0  # Adding turns -0.0 into 0.0.
    bits = np.where(np.isnan(wide), np.nan, wide).view(np.uint64)
    if values.dtype == np.int64:  # Past 2**53, a float has lost the last digits.
        return np.where(np.abs(wide) > 2**53, mix(values), bits)
    return bits
