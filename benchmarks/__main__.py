"""Times each feature through the interface that users call, beside a peer. Run nothing else.

python -m benchmarks [--inputs=photos_small,...] [--features=ingest,...] [--photos=DIR]
python -m benchmarks --scaling [--devices=N]
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from absl import flags

from beam_jobs.common import command
from beam_jobs.common.errors import UserError
from benchmarks import cases, scaling
from benchmarks.measure import Measured, measure

MADE = {
    "photos_small": ("photos", 400),
    "photos_large": ("photos", 5000),
    "photos_huge": ("photos", 50_000),
    "camera": ("camera", 96),
    "table_small": ("table", 20_000),
    "table_large": ("table", 2_000_000),
    "table_huge": ("table", 20_000_000),
}
FEATURES = ["start", "engine", "ingest", "read", "train", "predict", "use", "ship"]

_INPUTS = flags.DEFINE_list(
    "inputs", [name for name in MADE if "huge" not in name], f"Any of {', '.join(MADE)}."
)
_FEATURES = flags.DEFINE_list("features", FEATURES, "What to time. The last three need train.")
_PHOTOS = flags.DEFINE_string("photos", None, "A folder of your own, with a folder for each class.")
_TABLE = flags.DEFINE_string("table", None, "A folder of your own numeric CSV files.")
_TARGET = flags.DEFINE_string("target", None, "The column of --table to predict.")
_TIMM = flags.DEFINE_string("timm_python", "", "A Python that has torch, torchvision and timm.")
_CACHE = flags.DEFINE_string("cache", None, "Keeps the made-up inputs here for the next run.")
_SCALING = flags.DEFINE_bool("scaling", False, "Times only training, on 1 to N devices.")
_DEVICES = flags.DEFINE_integer(
    "devices", None, "That N. Default: every GPU, or 2 logical CPUs.", 1
)
SCALING_INPUTS = ["photos_large", "table_large"]


def _made(name: str, scratch: str) -> Path:
    kind, count = MADE[name]
    folder = Path(_CACHE.value or scratch, "inputs", name)
    if not folder.exists():
        measure(["-m", "benchmarks.data", kind, folder.with_suffix(".new"), count])
        folder.with_suffix(".new").rename(folder)
    return folder


def _scaling_inputs(scratch: str) -> Iterator[tuple[str, Path, str | None]]:
    """The name, the folder and, for a table, the target of each."""
    usual = [] if _PHOTOS.value or _TABLE.value else SCALING_INPUTS
    for name in _INPUTS.value if _INPUTS.present else usual:
        yield name, _made(name, scratch), "y" if MADE[name][0] == "table" else None
    if _PHOTOS.value:
        yield "own photos", Path(_PHOTOS.value), None
    if _TABLE.value:
        yield "own table", Path(_TABLE.value), _TARGET.value


def _photo_rows(name: str, folder: Path, work: Path) -> Iterator[cases.Row]:
    # The peers take minutes to train on a few thousand photos.
    timm = _TIMM.value if name in ("photos_small", "own photos") else ""
    steps = {
        "ingest": cases.photo_ingest(folder, work),
        "read": cases.photo_reading(folder, work),
        "train": cases.photo_training(folder, work, timm, keras_fit=name == "photos_small"),
        "predict": cases.photo_prediction(folder, work),
        "use": cases.photo_use(folder, work),
        "ship": cases.shipping(work),
    }
    for feature in ["ingest"] if name == "camera" else steps:
        yield from steps[feature] if feature in _FEATURES.value else ()


def _table_rows(name: str, folder: Path, target: str, work: Path) -> Iterator[cases.Row]:
    steps = {
        "ingest": cases.table_ingest(folder, target, work, with_peer=name != "table_huge"),
        "read": cases.table_reading(folder, target, work),
        "train": cases.table_training(folder, target, work),
        "predict": cases.table_prediction(folder, target, work),
        "use": cases.table_use(folder, work),
        "ship": cases.shipping(work),
    }
    for feature in steps:
        yield from steps[feature] if feature in _FEATURES.value else ()


def _describe(measured: Measured) -> str:
    said = [
        f"{x:,.0f}/s" if key == "rate" else f"{key} {x:.4g}" for key, x in measured.said.items()
    ]
    return ", ".join([f"{measured.seconds:.2f} s", f"{measured.megabytes:,.0f} MB", *said])


def _show(input: str, rows: Iterator[cases.Row]) -> None:
    for row in rows:
        ours, peer, beside = row.ours, row.peer, " |"
        if peer:
            by_rate = "rate" in ours.said
            ratio = (
                ours.said["rate"] / peer.said["rate"] if by_rate else peer.seconds / ours.seconds
            )
            beside = f"{row.peer_name}: {_describe(peer)} | {ratio:.2f}"
        print(f"| {input} | {row.feature} | {_describe(ours)} | {beside} |", flush=True)


def main(_: list[str]) -> None:
    if unknown := {*_INPUTS.value} - {*MADE} | {*_FEATURES.value} - {*FEATURES}:
        raise UserError(f"There is no input or feature {min(unknown)!r}. See --help.")
    if _TABLE.value and not _TARGET.value:
        raise UserError("--table needs --target.")
    if _SCALING.value:
        with tempfile.TemporaryDirectory() as scratch:
            scaling.show(_scaling_inputs(scratch), _DEVICES.value, Path(scratch))
        return
    print("| Input | Feature | Ours | Peer | Times as fast |\n|---|---|---|---|---|")
    for feature, rows in (("start", cases.start_up()), ("engine", cases.engine())):
        _show("", rows if feature in _FEATURES.value else iter(()))
    with tempfile.TemporaryDirectory() as scratch:
        for name in _INPUTS.value:
            folder, work = _made(name, scratch), Path(scratch, name)
            is_table = MADE[name][0] == "table"
            _show(
                name,
                _table_rows(name, folder, "y", work)
                if is_table
                else _photo_rows(name, folder, work),
            )
        if _PHOTOS.value:
            _show("own photos", _photo_rows("own photos", Path(_PHOTOS.value), Path(scratch, "p")))
        if _TABLE.value:
            folder, work = Path(_TABLE.value), Path(scratch, "t")
            _show("own table", _table_rows("own table", folder, _TARGET.value, work))


if __name__ == "__main__":
    command.run(main)
