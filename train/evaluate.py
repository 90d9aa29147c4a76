"""Scores a model on a split of its dataset, or on new labelled photos or rows.

python -m train.evaluate --model_dir=M [--split=test | --input=PHOTOS_OR_CSV]
"""

from absl import flags

from beam_jobs.common import command
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import SPLITS
from train import datasets, model_flags
from train.files import children
from train.folder import METRICS, REPORT, ModelFolder
from train.task import print_scores, task_module

_INPUT = flags.DEFINE_string("input", None, "Labelled photos or rows, in any form that ingests.")
_SPLIT = flags.DEFINE_enum("split", "test", SPLITS, "What to score when there is no --input.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Where the dataset is, if it has moved.")
_OUTPUT = flags.DEFINE_string(
    "output", None, f"A folder for {METRICS} and {REPORT}. Default: MODEL_DIR/evaluation."
)
flags.adopt_module_key_flags(model_flags)


def main(arguments: list[str]) -> None:
    if arguments:
        raise UserError(f"{arguments[0]!r} is not a flag. Data goes in --input.")
    folder, record = model_flags.open_folder()
    output = ModelFolder(_OUTPUT.value or str(folder.path / "evaluation"))
    present = {path.name for path in children(output.path)}
    # An earlier evaluation left both of its files, and a run left its record too.
    if len(present & {METRICS, REPORT}) == 1 or output.record():
        raise UserError(f"{output.path} holds another report or scores. Choose another --output.")
    if _INPUT.value:
        options = model_flags.read_options(record)
        scored = task_module(record.kind, "evaluation").score_input(folder, _INPUT.value, *options)
    else:
        dataset = datasets.open_dataset(_DATA_DIR.value or record.data_dir, record.dataset)
        if dataset.fingerprint != record.fingerprint:
            raise UserError(
                f"{record.dataset} has changed since the model was trained, so its splits may "
                "hold training data. Score new data with --input."
            )
        scored = task_module(record.kind, "evaluation").score_split(folder, dataset, _SPLIT.value)
    print_scores(scored.scores)
    output.path.mkdir(parents=True, exist_ok=True)
    output.write(METRICS, scored.scores)
    output.write(REPORT, scored.report)
    print(f"Report: {output.path / REPORT}")


if __name__ == "__main__":
    command.run(main)
