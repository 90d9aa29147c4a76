"""A model folder: what it holds, and whether a run may go on in it."""

import contextlib
import dataclasses
import json
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from etils import epath

from beam_jobs.common import files, outputs
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import SCHEMAS, Kind
from train.runs.datasets import AnySchema

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 2
RECORD = "run.json"
MODEL = "model.keras"
METRICS = "metrics.json"
REPORT = "report.html"
FLAGS = "flags.cfg"
HISTORY = "history.csv"
CHECKPOINTS = "checkpoints"
PREDICTIONS = "held_out.csv"
LABELS_TO_CHECK = "labels_to_check.csv"
SCORING = "scoring"  # A folder: the held-out shards, and the next two.
TRAINED_ON = f"{SCORING}/trained_on.npz"
OUTCOMES = f"{SCORING}/outcomes.npz"
# What the end of a run replaces. The record holds their digests.
RESULTS = (MODEL, METRICS, REPORT, PREDICTIONS, LABELS_TO_CHECK, TRAINED_ON, OUTCOMES)
# Settings with which a finished run can go further.
_MAY_RISE = ("epochs", "refit")
_LOCK = ".lock"
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


@dataclasses.dataclass(frozen=True)
class Record[SchemaType: AnySchema]:
    """run.json: what was trained on what. With model.keras, it is all that prediction needs."""

    kind: Kind
    dataset: str
    data_dir: str
    fingerprint: str
    schema: SchemaType
    settings: dict[str, Any]
    outside_files: str
    replicas: int = 1  # At the start. The defaults stay suited to these if it resumes on others.
    finished: bool = False
    finishing: bool = False  # The results are being written, so may be newer than their digests.
    kept_epoch: int = 0  # Whose weights the model has. Format version 1 does not say.
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Kept for evaluation.
    # Split -> the name of a shard's copy in `scoring` -> records in it.
    held_out: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    digests: dict[str, str] = dataclasses.field(default_factory=dict)  # Of the files that we wrote.
    format_version: int = FORMAT_VERSION


def as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"


class ModelFolder[SchemaType: AnySchema]:
    def __init__(self, path: files.PathLike) -> None:
        files.is_remote(path)  # Refuses any other kind of URL.
        self.path = epath.Path(path).expanduser()
        self._next_record = 0.0

    def has(self, name: str) -> bool:
        return bool(files.stat_file(self.path / name)) or any(files.walk(self.path / name))

    def read(self, name: str) -> bytes:
        return files.read_bytes(self.path / name)

    def record(self) -> Record[SchemaType] | None:
        """None if there is no run.json."""
        if not files.stat_file(self.path / RECORD):
            return None
        try:
            fields = json.loads(self.read(RECORD))
            if fields["format_version"] > FORMAT_VERSION:
                raise UserError(f"{self.path} was written by a later release. Upgrade to open it.")
            details = fields.pop("details")
            details.pop("features", None)  # Version 1 kept a foreign dataset's keys there.
            schema: Any = SCHEMAS[fields["kind"]].from_json(details)
            return Record(schema=schema, **fields | {"settings": dict(fields["settings"])})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self.path / RECORD} is damaged, or no run of ours wrote it. "
                "Restore it from a copy, or choose another --model_dir."
            ) from error

    def trained(self) -> Record[SchemaType]:
        record = self.record()
        if record is None:
            raise UserError(f"{self.path} is not a model folder. Give train.main's --model_dir.")
        if not self.has(MODEL):
            raise UserError(f"{self.path} has no {MODEL} yet. Finish the run with: {self._rerun}")
        return record

    def scores(self) -> dict[str, Any]:
        try:
            return json.loads(self.read(METRICS))
        except ValueError as error:
            raise self.damaged(METRICS) from error

    def run_so_far(self) -> Record[SchemaType] | None:
        """The run that is here, if it has anything to lose. Fails on someone else's files."""
        present = self.record()
        if present is None:
            for name in filter(self.has, (*RESULTS, RECORD, FLAGS, HISTORY, CHECKPOINTS, SCORING)):
                raise UserError(
                    f"{self.path} holds {name}, which no run of ours wrote. "
                    "Choose another --model_dir."
                )
        return present if self.has(MODEL) or self.has(CHECKPOINTS) else None

    def is_done(self, wanted: Record) -> bool:
        """Whether the wanted run is here and finished. Fails if going on would lose anything."""
        if present := self.run_so_far():
            if differences := _differences(present, wanted):
                raise self.holds_another_run(*differences)
            whole = all(map(self.has, (MODEL, METRICS, REPORT)))
            same = all(present.settings.get(n, 0) == wanted.settings.get(n, 0) for n in _MAY_RISE)
            if present.finished and whole and same:
                return True
            if present.kind == "table" and present.format_version == 1:
                raise UserError(
                    f"{self.path} holds a table model of an earlier release, whose network was "
                    "another. It still predicts, scores and exports, but cannot train further. "
                    "Choose another --model_dir."
                )
        self.check_results()
        return False

    def holds_another_run(self, *differences: str) -> UserError:
        listed = "".join(f"\n  {difference}" for difference in differences)
        return UserError(
            f"{self.path} holds another run:{listed}\n"
            "Choose another --model_dir, or delete this one."
        )

    def check_results(self) -> None:
        """Fails if the end of a run would replace a file that we cannot prove to be ours."""
        record = self.record()
        if record is None or record.finishing:
            return
        for name in (*RESULTS, *[HISTORY] * record.finished):
            if not self.is_replaceable(name, record):
                raise UserError(
                    f"{self.path / name} is not as the run left it, and training would replace "
                    "it. Move it away, or choose another --model_dir."
                )

    def is_replaceable(self, name: str, record: Record) -> bool:
        if record.format_version == 1 or not files.stat_file(self.path / name):
            return True
        return record.digests.get(name) == outputs.digest(self.path / name)

    def digests(self, *names: str) -> dict[str, str]:
        return {name: outputs.digest(self.path / name) for name in names if self.has(name)}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        if files.is_remote(self.path):  # Buckets have no locks.
            yield
            return
        import filelock

        folder = Path(self.path)
        is_new = not folder.exists()
        try:
            lock = filelock.FileLock(folder / _LOCK, blocking=False).acquire()
        except filelock.Timeout:
            raise UserError(f"Another run is training in {self.path}.") from None
        with lock:
            try:
                yield
            finally:
                if is_new and {path.name for path in folder.iterdir()} <= {_LOCK}:
                    shutil.rmtree(folder)  # A refused run leaves nothing.

    def write(self, name: str, content: str | dict[str, Any]) -> None:
        text = content if isinstance(content, str) else as_json(content)
        with files.replacing(self.path / name) as file:
            file.write(text.encode(errors="backslashreplace"))

    def write_record(self, record: Record) -> None:
        fields = {name: value for name, value in vars(record).items() if name != "schema"}
        time.sleep(max(0, self._next_record - time.monotonic()))
        self.write(RECORD, fields | {"details": record.schema.for_model()})
        if files.is_remote(self.path):
            self._next_record = time.monotonic() + files.SECONDS_BETWEEN_WRITES

    def read_arrays(self, name: str) -> dict[str, np.ndarray] | None:
        if not self.has(name):
            return None
        if (arrays := files.read_arrays(self.path / name)) is None:
            raise self.damaged(name)
        return arrays

    def save_model(self, model: Any) -> None:
        # Keras writes only to a local name that ends in .keras.
        with tempfile.TemporaryDirectory() as local:
            model.save(f"{local}/{MODEL}")
            files.copy_file(f"{local}/{MODEL}", self.path / MODEL)

    def load_model(self) -> Any:
        """Keras's safe mode imports and runs nothing: own layers must be registered already."""
        import keras

        with tempfile.TemporaryDirectory() as local:
            path = str(self.path / MODEL)
            if files.is_remote(path):
                files.copy_file(path, path := f"{local}/{MODEL}")
            try:
                with zipfile.ZipFile(path) as archive:  # Keras would not notice changed weights.
                    is_whole = not archive.testzip() and "config.json" in archive.namelist()
            except _ZIP_ERRORS:
                is_whole = False
            if not is_whole:
                raise self.damaged(MODEL)
            try:
                return keras.saving.load_model(path, compile=False, safe_mode=True)
            except (TypeError, ValueError, KeyError) as error:
                raise UserError(
                    f"Cannot load {self.path / MODEL}: {str(error).splitlines()[0][:300]}\n"
                    "If it has layers of your own, name their module with --imports."
                ) from error

    @property
    def _rerun(self) -> str:
        return f"python -m train.main --flagfile={self.path / FLAGS}"

    def damaged(self, name: str) -> UserError:
        return UserError(
            f"{self.path / name} is damaged. Restore it from a copy, or delete it and {REPORT}, "
            f"and write them again from the checkpoints with: {self._rerun}"
        )


def _differences(present: Record, wanted: Record) -> list[str]:
    if present.fingerprint != wanted.fingerprint:
        return [f"its dataset, {present.dataset}, had other records than {wanted.dataset} has now"]
    differences = [
        f"--{name} was {before}, and is now {value}"
        for name, value in wanted.settings.items()
        # A setting that is newer than the folder, or left to the devices, cannot be compared.
        if (before := present.settings.get(name, value)) != value
        and value is not None
        and not (name in _MAY_RISE and value > before)
    ]
    if not differences and present.outside_files != wanted.outside_files:
        return ["the backbone's files have changed"]
    return differences
