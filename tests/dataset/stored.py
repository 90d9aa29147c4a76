"""Reading a dataset back with TFDS's own parser, and running commands."""

import csv
import struct
import subprocess
import sys
from pathlib import Path

from tensorflow_datasets.proto import tf_example_pb2

from beam_jobs.dataset.manifest import read_manifest
from beam_jobs.dataset.shards import frame

OFFLINE = Path(__file__).with_name("offline.py")


def command(module, *arguments, python=(sys.executable,), **options):
    line = [*python, OFFLINE, module, *arguments]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def examples(content):
    """Those of a TFRecord file, whose checksums must be right."""
    offset = 0
    while offset < len(content):
        (length,) = struct.unpack_from("<Q", content, offset)
        record = content[offset + 12 : offset + 12 + length]
        assert frame(record) == content[offset : offset + length + 16]
        message = tf_example_pb2.Example.FromString(record)
        yield {
            name: getattr(feature, feature.WhichOneof("kind")).value[0]
            for name, feature in message.features.feature.items()
        }
        offset += length + 16


def records(path):
    """Every record as a dict, with its split and shard. Checks the manifest's counts."""
    found = []
    for split, shards in read_manifest(path).shards.items():
        for name, count in shards.items():
            own = list(examples((path / name).read_bytes()))
            assert len(own) == count
            found += [{**example, "split": split, "shard": name} for example in own]
    return found


def rejected(path):
    with (path / "rejected.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
