"""The flags of every command that opens a trained model."""

from absl import flags

from beam_jobs.errors import UserError
from beam_jobs.tables import flags as table_flags
from beam_jobs.tables.options import ReadOptions
from train.folder import ModelFolder, Record
from train.task import import_own

_MODEL_DIR = flags.DEFINE_string("model_dir", None, "The folder from train.main.", required=True)
_IMPORTS = flags.DEFINE_list("imports", [], "Modules that register Keras layers of your own.")
READ_FLAGS = ("encoding", "header", "delimiter", "decimal")


def open_folder() -> tuple[ModelFolder, Record]:
    folder = ModelFolder(_MODEL_DIR.value)
    record = folder.trained()
    for flag in table_flags.as_arguments():
        is_read_flag = record.kind == "table" and flag[2:].startswith(READ_FLAGS)
        if not is_read_flag and flag != f"--target={record.details.get('target')}":
            raise UserError(f"{flag} does not apply to this trained model. Drop it.")
    for module in _IMPORTS.value:
        import_own(module, "imports")
    return folder, record


def read_options(record: Record) -> list[ReadOptions]:
    """The further argument that a table model takes wherever it reads files."""
    return [table_flags.read_options()] if record.kind == "table" else []
