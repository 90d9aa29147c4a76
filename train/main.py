"""Trains a model, resumes if it was interrupted, scores it and writes a report.

python -m train.main --input=PHOTOS --model_dir=M
python -m train.main --input=TABLE.csv --target=COLUMN --model_dir=M
python -m train.main --dataset=NAME --model_dir=M
"""

from absl import flags

from beam_jobs.common import command, settings
from beam_jobs.common.errors import UserError
from beam_jobs.common.files import absolute
from beam_jobs.options import PhotoOptions, TableOptions
from train import datasets, ingest
from train import flags as setting_flags
from train.folder import ModelFolder
from train.output import real_path
from train.quiet import import_tensorflow
from train.run import run

WORKED_CASE = "yoga_pose"

_MODEL_DIR = flags.DEFINE_string("model_dir", None, "Where the model goes.", required=True)
_INPUT = flags.DEFINE_string("input", None, "Photos or CSVs to ingest first, unless that is done.")
_DATASET = flags.DEFINE_string(
    "dataset", None, f"The dataset's name. Default: {WORKED_CASE}, or a table's file name."
)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where datasets are. Default: TFDS's folder.")
_REPLICAS = flags.DEFINE_integer(
    "replicas", None, "How many GPUs to use or, with none, logical CPU devices. Default: all.", 1
)
_CHECKPOINT_SECONDS = flags.DEFINE_float(
    "checkpoint_seconds", 120, "The longest time between checkpoints. Each epoch has one too.", 0
)
flags.adopt_module_key_flags(setting_flags)
settings.define_flags(PhotoOptions, TableOptions)


def _ingest_flags() -> list[str]:
    if not _INPUT.value:
        return []
    owner = TableOptions if flags.FLAGS.target else PhotoOptions
    values = settings.given(owner)
    values |= {"labels": absolute(values["labels"])} if "labels" in values else {}
    return [f"--input={absolute(_INPUT.value)}", *settings.as_arguments(owner(**values))]


def main(arguments: list[str]) -> None:
    if arguments:
        raise UserError(f"{arguments[0]!r} is not a flag. Data goes in --input.")
    folder, given, target = (
        ModelFolder(_MODEL_DIR.value),
        setting_flags.given(),
        flags.FLAGS["target"],
    )
    name = _DATASET.value or WORKED_CASE
    if _INPUT.value:
        if f"{real_path(_MODEL_DIR.value)}/".startswith(f"{real_path(_INPUT.value).rstrip('/')}/"):
            raise UserError(
                "--model_dir lies inside --input, so it would be read as data. Move it."
            )
        setting_flags.settings_for("table" if target.value else "images", given)
        if target.value:
            name = _DATASET.value or ingest.table_name(absolute(_INPUT.value))
        place = [f"--name={name}", f"--data_dir={datasets.data_root(_DATA_DIR.value)}"]
        with ingest.ingesting("tables" if target.value else "images", place + _ingest_flags()):
            if not (present := folder.record()) or not present.finished:
                import_tensorflow()
    elif (
        name == WORKED_CASE and not target.value and not datasets.is_prepared(_DATA_DIR.value, name)
    ):
        import tfds_yoga

        tfds_yoga.YogaPose(data_dir=str(datasets.data_root(_DATA_DIR.value))).download_and_prepare()

    dataset = datasets.open_dataset(_DATA_DIR.value, name)
    if not _INPUT.value:
        own = settings.given(PhotoOptions, TableOptions)
        unused = [
            f"--{k}" for k, v in own.items() if (k, v) != ("target", dataset.details.get("target"))
        ]
        if unused:
            raise UserError(f"{unused[0]} changes how data is ingested, so it needs --input.")
    run(
        dataset,
        setting_flags.settings_for(dataset.kind, given),
        folder,
        replicas=_REPLICAS.value,
        checkpoint_seconds=_CHECKPOINT_SECONDS.value,
        data_flags=_ingest_flags(),
    )


if __name__ == "__main__":
    command.run(main)
