"""A model folder: what it holds, and whether a run may go on in it."""

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Iterator
from typing import Any, Generic

from etils import epath

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import SCHEMAS, Kind
from train.runs.datasets import SchemaType

FORMAT_VERSION = 2
RECORD = "run.json"
MODEL = "model.keras"
METRICS = "metrics.json"
REPORT = "report.html"
FLAGS = "flags.cfg"
HISTORY = "history.csv"
CHECKPOINTS = "checkpoints"
PREDICTIONS = "held_out.csv"
_WRITTEN = (RECORD, MODEL, METRICS, REPORT, FLAGS, HISTORY, CHECKPOINTS, PREDICTIONS)


@dataclasses.dataclass(frozen=True)
class Record(Generic[SchemaType]):
    """run.json: what was trained on what. With model.keras, it is all that prediction needs."""

    kind: Kind
    dataset: str
    data_dir: str
    fingerprint: str
    schema: SchemaType
    settings: dict[str, Any]
    outside_files: str
    finished: bool = False
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Kept for evaluation.
    kept_epoch: int = 0  # Whose weights the model has. Format version 1 does not say.
    format_version: int = FORMAT_VERSION


def as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"


class ModelFolder(Generic[SchemaType]):
    def __init__(self, path: files.PathLike) -> None:
        files.is_remote(path)  # Refuses any other kind of URL.
        self.path = epath.Path(path).expanduser()

    def has(self, name: str) -> bool:
        return bool(files.stat_file(self.path / name)) or any(files.walk(self.path / name))

    def read(self, name: str) -> bytes:
        return files.read_bytes(self.path / name)

    def record(self) -> Record[SchemaType] | None:
        if not self.has(RECORD):
            return None
        try:
            fields = json.loads(self.read(RECORD))
            if fields["format_version"] > FORMAT_VERSION:
                raise UserError(f"{self.path} was written by a later release. Upgrade to open it.")
            details = fields.pop("details")
            details.pop("features", None)  # Version 1 kept a foreign dataset's keys there.
            schema: Any = SCHEMAS[fields["kind"]].from_json(details)
            return Record(schema=schema, **fields)
        except (ValueError, KeyError, TypeError):  # Another program's file of the same name.
            return None

    def trained(self) -> Record[SchemaType]:
        record = self.record()
        if record is None:
            raise UserError(f"{self.path} is not a model folder. Give train.main's --model_dir.")
        if not self.has(MODEL):
            raise UserError(
                f"{self.path} has no {MODEL} yet. Finish the run with: "
                f"python -m train.main --flagfile={self.path / FLAGS}"
            )
        return record

    def is_done(self, wanted: Record) -> bool:
        """Whether the wanted run is here and finished. Fails if the folder holds anything else."""
        present = self.record()
        if present is None:
            if taken := [name for name in _WRITTEN if self.has(name)]:
                raise UserError(
                    f"{self.path} holds {taken[0]}, which no run of ours wrote. "
                    "Choose another --model_dir."
                )
            return False
        if not self.has(MODEL) and not self.has(CHECKPOINTS):
            return False  # That run failed before it had anything to lose.
        if differences := _differences(present, wanted):
            raise UserError(
                f"{self.path} holds another run:\n  "
                + "\n  ".join(differences)
                + "\nChoose another --model_dir, or delete this one."
            )
        whole = all(self.has(name) for name in (MODEL, METRICS, REPORT))
        return present.finished and whole and present.settings == wanted.settings

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if not files.is_remote(self.path):  # Buckets have no locks.
                import filelock

                try:
                    stack.enter_context(filelock.FileLock(self.path / ".lock", blocking=False))
                except filelock.Timeout:
                    raise UserError(f"Another run is training in {self.path}.") from None
            yield

    def write(self, name: str, content: str | dict[str, Any]) -> None:
        text = content if isinstance(content, str) else as_json(content)
        with files.replacing(self.path / name) as file:
            file.write(text.encode(errors="backslashreplace"))

    def write_record(self, record: Record) -> None:
        fields = {name: value for name, value in vars(record).items() if name != "schema"}
        self.write(RECORD, fields | {"details": record.schema.to_json()})

    def save_model(self, model: Any) -> None:
        # Keras writes only to a local name that ends in .keras.
        with tempfile.TemporaryDirectory() as local, files.replacing(self.path / MODEL) as file:
            model.save(f"{local}/{MODEL}")
            file.write(files.read_bytes(f"{local}/{MODEL}"))

    def load_model(self) -> Any:
        """Keras's safe mode imports and runs nothing: own layers must be registered already."""
        import keras

        try:
            return keras.saving.load_model(str(self.path / MODEL), compile=False, safe_mode=True)
        except (TypeError, ValueError, KeyError) as error:
            raise UserError(
                f"Cannot load {self.path / MODEL}: {str(error).splitlines()[0][:300]}\n"
                "If it has layers of your own, name their module with --imports."
            ) from error


def _differences(present: Record, wanted: Record) -> list[str]:
    if present.fingerprint != wanted.fingerprint:
        return [f"its dataset, {present.dataset}, had other records than {wanted.dataset} has now"]
    differences = [
        f"--{name} was {before}, and is now {value}"
        for name, value in wanted.settings.items()
        # A setting that is newer than the folder cannot be compared.
        if (before := present.settings.get(name, value)) != value
        and not (name == "epochs" and value > before)
    ]
    if not differences and present.outside_files != wanted.outside_files:
        return ["the backbone's files have changed"]
    return differences
