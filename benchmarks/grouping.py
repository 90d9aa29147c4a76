"""How many sketches any step holds while made-up ones are grouped, by the job's own transform.

python -m benchmarks.grouping [--sketches=1000000] [--classes=100] [--kind=mixed]
"""

import collections
import hashlib
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from absl import flags

from beam_jobs.common import command

KINDS = ("distinct", "placeholders", "plain", "mixed")
_SKETCHES = flags.DEFINE_integer("sketches", 1_000_000, "How many to group.")
_CLASSES = flags.DEFINE_integer("classes", 100, "They are of equal size.")
_KIND = flags.DEFINE_enum(
    "kind",
    "mixed",
    KINDS,
    "distinct photos, of which every tenth is a copy; one placeholder in many sizes; parts on a "
    "plain ground; or a third of each.",
)
_BATCH = 100


def made_up(batch: int, kind: str, classes: int) -> Iterator[Any]:
    import numpy as np  # Only once `run_job` has kept OpenBLAS to one thread.

    from beam_jobs.images.copies.sketch import SIDE, SKETCH
    from beam_jobs.images.shrink import LARGEST_PART, Shrunk, Sketched

    random, sketches = np.random.default_rng(batch), np.zeros(_BATCH, SKETCH)
    kind = KINDS[batch // classes % 3] if kind == "mixed" else kind
    sketches["aspect"], sketches["size"], sketches["colour"] = 1, 500, 128
    if kind == "distinct":
        sketches["grey"] = random.integers(256, size=(_BATCH, 8, 8)).repeat(4, 1).repeat(4, 2)
        sketches["colour"] = random.integers(256, size=(_BATCH, 2, 4, 4)).repeat(4, 2).repeat(4, 3)
        sketches["detail"] = random.integers(-9, 10, (_BATCH, SIDE, SIDE))
        sketches[9::10] = sketches[::10]
    else:
        sketches["grey"] = 230
        sketches["grey"][:, 8:24, 6:20] = 120
        sketches["grey"] += random.integers(2, size=(_BATCH, SIDE, SIDE), dtype=np.uint8)
    if kind == "plain":
        sketches["detail"] = random.integers(-2, 3, (_BATCH, SIDE, SIDE))
    if kind == "placeholders":
        sketches["size"] = random.integers(100, 2000, (_BATCH, 2))
    part = f"class {batch % classes}", batch // classes * _BATCH // LARGEST_PART
    photos = []
    for number in range(batch * _BATCH, (batch + 1) * _BATCH):
        key = hashlib.sha256(str(number).encode()).digest()[:12]
        photos.append(Shrunk(key, part, f"{number}.jpg", None, None, "", key.hex(), (500, 500)))
    yield part, Sketched(photos, sketches)


def main(beam_flags: list[str]) -> None:
    import apache_beam as beam

    from beam_jobs.images import grouping, pipeline
    from beam_jobs.runtime.runner import Runner

    held = collections.defaultdict(list)

    def watched(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(sketches: Any, *rest: Any, **named: Any) -> Any:
            held[name].append(len(sketches))
            return function(sketches, *rest, **named)

        return call

    # A local run is one process, so the steps can be watched from here.
    grouping.find_sets = watched("One class", grouping.find_sets)
    grouping.find_copies = watched("One cell", grouping.find_copies)
    pipeline.Cells.fit = watched("The sample that cuts the cells", pipeline.Cells.fit)
    count, kind, classes = _SKETCHES.value, _KIND.value, _CLASSES.value

    def build(start: beam.Pipeline) -> dict[str, beam.PCollection]:
        numbers = start | beam.Create(range(count // _BATCH), reshuffle=False)
        sketched = numbers | beam.FlatMap(made_up, kind, classes)
        return {"facts": (sketched | pipeline.Group(pipeline.Settings(scratch, count)))["facts"]}

    began = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        (findings,) = Runner(beam_flags).run(build, scratch)["facts"]
    print(f"{count:,} sketches, {kind}, in {classes:,} classes")
    for name, sizes in held.items():
        print(f"{name}: at most {max(sizes):,} sketches, in {len(sizes):,} calls")
    print(", ".join(f"{name}: {own.total:,}" for name, own in findings.examples.items()))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{time.process_time() - began:,.0f} s of CPU, {megabytes:,.0f} MB at the peak")


if __name__ == "__main__":
    command.run_job(main)
