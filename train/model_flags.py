"""The flags of every command that opens a trained model."""

from absl import flags

from beam_jobs.common import settings
from beam_jobs.common.errors import UserError
from beam_jobs.options import ReadOptions, TableOptions
from train.folder import ModelFolder, Record
from train.task import import_own

_MODEL_DIR = flags.DEFINE_string("model_dir", None, "The folder from train.main.", required=True)
_IMPORTS = flags.DEFINE_list("imports", [], "Modules that register Keras layers of your own.")
settings.define_flags(TableOptions)


def open_folder() -> tuple[ModelFolder, Record]:
    folder = ModelFolder(_MODEL_DIR.value)
    record = folder.trained()
    for name, value in settings.given(TableOptions).items():
        is_read_flag = record.kind == "table" and hasattr(ReadOptions, name)
        if not is_read_flag and (name, value) != ("target", record.details.get("target")):
            raise UserError(f"--{name} does not apply to this trained model. Drop it.")
    for module in _IMPORTS.value:
        import_own(module, "imports")
    return folder, record


def read_options(record: Record) -> list[ReadOptions]:
    """The further argument that a table model takes wherever it reads files."""
    return [ReadOptions(**settings.given(ReadOptions))] if record.kind == "table" else []
