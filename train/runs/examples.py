"""What a model folder keeps of its examples, so that its test outlives its dataset."""

import posixpath
from collections.abc import Iterable, Mapping

from beam_jobs.common import files
from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import SPLITS
from train.runs import datasets
from train.runs.datasets import Dataset
from train.runs.folder import SCORING, ModelFolder, Record

HELD_OUT = SPLITS[1:]


def is_refitted(record: Record) -> bool:
    """Whether the saved model trained on every split."""
    return bool(record.findings.get("refitted"))


def trained_splits(record: Record) -> tuple[str, ...]:
    return SPLITS if is_refitted(record) else SPLITS[:1]


def keep_held_out(
    dataset: Dataset, folder: ModelFolder, record: Record
) -> dict[str, dict[str, int]]:
    """Copies the held-out shards into the folder. Returns the record's `held_out`."""
    if dataset.foreign_keys or is_refitted(record):  # A foreign dataset does not grow.
        return {}
    kept: dict[str, dict[str, int]] = {split: {} for split in HELD_OUT}
    for split in HELD_OUT:
        for path, count in dataset.shards[split].items():
            kept[split][name := posixpath.basename(path)] = count
            files.copy_file(path, folder.path / SCORING / name)
    return kept


def held_out_names(held_out: Mapping[str, Iterable[str]], splits: Iterable[str]) -> list[str]:
    return [f"{SCORING}/{name}" for split in splits for name in held_out.get(split, ())]


def original_dataset(record: Record, data_dir: files.PathLike | None = None) -> Dataset | None:
    """The dataset that the model was trained on, if it is still there as it was."""
    try:
        dataset = datasets.open_dataset(data_dir or record.data_dir, record.dataset)
    except UserError, OSError:
        return None
    return dataset if dataset.fingerprint == record.fingerprint else None


def own_split(folder: ModelFolder, split: str, data_dir: files.PathLike | None) -> Dataset:
    """A dataset in which `split` is as it was when the model was trained."""
    record = folder.trained()
    if split not in SPLITS:
        raise UserError(f"--split takes one of {', '.join(SPLITS)}, not {split!r}.")
    if not record.finished:
        raise UserError(f"The run in {folder.path} is not finished. Finish it, or give --input.")
    if is_refitted(record):
        raise UserError(
            f"With --refit this model trained on every row of {record.dataset}, so none can score "
            "it. metrics.json has the scores from before then. Score new data with --input."
        )
    if dataset := original_dataset(record, data_dir):
        return dataset
    names = held_out_names(record.held_out, [split])
    if digests := folder.digests(*names):
        for name in names:
            if digests.get(name) != record.digests[name]:
                raise folder.damaged(name)
        paths = (str(folder.path / name) for name in names)
        shards = {split: dict(zip(paths, record.held_out[split].values(), strict=True))}
        fields = record.dataset, record.data_dir, record.kind, record.fingerprint
        return Dataset(*fields, shards, record.schema)
    datasets.open_dataset(data_dir or record.data_dir, record.dataset)  # Says what is wrong.
    raise UserError(
        f"{record.dataset} has changed since the model was trained, and {folder.path} has no "
        f"copy of its {split} split. Score new data with --input."
    )
