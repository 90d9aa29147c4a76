"""What is timed, and beside which peer."""

import csv
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Measured, measure, run_module

PEERS = Path(__file__).with_name("peers")
COMMANDS = [
    *(f"beam_jobs.{name}" for name in ("images", "tables")),
    *(
        f"train.{name}"
        for name in ("main", "evaluate", "predict", "export", "compare", "serve", "demo")
    ),
]
_LOAD = """import sys, tensorflow_datasets as tfds
for _ in tfds.load(sys.argv[1], data_dir=sys.argv[2], split="train").ragged_batch(1024): pass"""


@dataclasses.dataclass(frozen=True)
class Row:
    feature: str
    ours: Measured
    peer_name: str = ""
    peer: Measured | None = None


def _rate(function: str, argument: object) -> Measured:
    return run_module("benchmarks.rates", function, argument)


def _scored(measured: Measured, model_dir: Path) -> Measured:
    scores = json.loads((model_dir / "metrics.json").read_text())["test"]
    return dataclasses.replace(
        measured, said={k: scores[k] for k in {"accuracy", "rmse"} & {*scores}}
    )


def start_up() -> Iterator[Row]:
    slowest = max((run_module(name, "--help") for name in COMMANDS), key=lambda run: run.seconds)
    yield Row("--help, the slowest command", slowest)


def engine() -> Iterator[Row]:
    small = _rate("engine", "small")
    yield Row("Engine, small model", small, "model.fit", _rate("keras_fit", "small"))
    yield Row("Engine, small model", small, "model.fit, tuned", _rate("keras_fit_tuned", "small"))
    yield Row(
        "Engine, large model", _rate("engine", "large"), "model.fit", _rate("keras_fit", "large")
    )


def photo_ingest(photos: Path, work: Path) -> Iterator[Row]:
    flags = {"input": photos, "data_dir": work, "name": "photos"}
    ours = run_module("beam_jobs.images", **flags)
    yield Row("Ingest", ours, "stock TFDS", measure([PEERS / "stock_tfds_photos.py", photos, work]))
    yield Row("Ingest, unchanged", run_module("beam_jobs.images", **flags))


def photo_reading(photos: Path, work: Path) -> Iterator[Row]:
    run_module("beam_jobs.images", input=photos, data_dir=work, name="photos")
    yield Row("tfds.load, one pass", measure(["-c", _LOAD, "photos", work]))
    peer = _rate("keras_folder_loader", photos)
    yield Row("Reader, 224 px", _rate("photo_reader", work), "Keras folder loader", peer)


def photo_training(photos: Path, work: Path, timm_python: str, keras_fit: bool) -> Iterator[Row]:
    model = work / "model"
    os.environ["YOGA_POSE_CACHE"] = str(work / "cache")  # Or an earlier run would do the work.
    ours = _scored(
        run_module("train.main", input=photos, data_dir=work / "fresh", model_dir=model), model
    )
    if timm_python:
        yield Row("Train", ours, "timm", measure([PEERS / "timm_finetune.py", photos], timm_python))
    if keras_fit:
        yield Row("Train", ours, "model.fit", measure([PEERS / "keras_folder_fit.py", photos]))
    if not (timm_python or keras_fit):
        yield Row("Train", ours)


def photo_prediction(photos: Path, work: Path) -> Iterator[Row]:
    flags = {"model_dir": work / "model", "output": work / "predictions.csv"}
    one = run_module("train.predict", next(photos.glob("*/*")), **flags)
    yield Row("Predict one", one)
    every = run_module("train.predict", photos, **flags)
    rate = (len(_rows(work / "predictions.csv")) - 1) / max(every.seconds - one.seconds, 1e-3)
    peer = _rate("bare_forward", work / "model")
    yield Row("Predict all", dataclasses.replace(every, said={"rate": rate}), "bare model", peer)


def photo_use(photos: Path, work: Path) -> Iterator[Row]:
    photo, clip = next(photos.glob("*/*")), work / "clip.mp4"
    run_module("benchmarks.data", "clip", clip, 30)
    for title, function, file in [
        ("model.predict, one photo", "one_photo", photo),
        ("Video", "video", clip),
        ("Endpoint", "endpoint", photo),
    ]:
        yield Row(title, run_module("benchmarks.using", function, work / "model", file))


def table_use(folder: Path, work: Path) -> Iterator[Row]:
    table, row = next(folder.glob("*.csv")), work / "row.csv"
    with table.open() as file:
        row.write_text(file.readline() + file.readline())
    for title, function, file in [
        ("DataFrame", "data_frame", table),
        ("Endpoint", "endpoint", row),
    ]:
        yield Row(title, run_module("benchmarks.using", function, work / "model", file))


def shipping(work: Path) -> Iterator[Row]:
    yield Row("Compare", run_module("train.compare", work / "model", work / "model"))
    yield Row("Evaluate", run_module("train.evaluate", model_dir=work / "model"))
    for format in ("saved_model", "litert", "onnx"):
        flags = {"model_dir": work / "model", "format": format, "output": work / format}
        yield Row(f"Export {format}", run_module("train.export", **flags))


def table_ingest(folder: Path, target: str, work: Path, with_peer: bool = True) -> Iterator[Row]:
    ours = run_module("beam_jobs.tables", input=folder, target=target, data_dir=work, name="rows")
    arguments = [PEERS / "stock_beam_csv.py", folder / "*.csv", work / "stock"]
    yield Row("Ingest", ours, *(("stock Beam", measure(arguments)) if with_peer else ()))


def table_reading(folder: Path, target: str, work: Path) -> Iterator[Row]:
    run_module("beam_jobs.tables", input=folder, target=target, data_dir=work, name="rows")
    yield Row("tfds.load, one pass", measure(["-c", _LOAD, "rows", work]))
    net = {"model": "mlp", "hidden": 30, "batch_size": 32, "epochs": 2}
    ours = run_module("train.main", dataset="rows", data_dir=work, model_dir=work / "dense", **net)
    # The second epoch, since the first compiles. Each row of a report has that report's rate.
    steps = [row for row in _rows(work / "dense" / "history.csv") if row["loss"]]
    seconds = [1 / float(row["examples_per_second"]) for row in steps if row["epoch"] == "2"]
    ours = dataclasses.replace(ours, said={"rate": len(seconds) / sum(seconds)})
    yield Row("Dense(30), batch 32", ours, "model.fit on CSV", _rate("keras_fit_on_csv", folder))


def table_training(folder: Path, target: str, work: Path) -> Iterator[Row]:
    model = work / "model"
    ours = run_module(
        "train.main", input=folder, target=target, data_dir=work / "fresh", model_dir=model
    )
    peer = measure([PEERS / "xgboost_fit.py", folder, target, work / "xgboost.ubj"])
    yield Row("Train", _scored(ours, model), "XGBoost", peer)


def table_prediction(folder: Path, target: str, work: Path) -> Iterator[Row]:
    flags = {"model_dir": work / "model", "output": work / "predictions.csv"}
    ours = run_module("train.predict", folder, **flags)
    peer = [PEERS / "xgboost_predict.py", work / "xgboost.ubj", folder, target, work / "peer.csv"]
    yield Row("Predict all", ours, "XGBoost", measure(peer))


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))
