"""Scores a photo model: at the end of its run, on a stored split, or on new photos."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from beam_jobs.common import files
from beam_jobs.common.csv_writer import write_rows
from beam_jobs.common.errors import UserError, did_you_mean
from beam_jobs.common.progress import meter
from beam_jobs.images.discover import find_photos, is_companion
from beam_jobs.images.labels import some
from beam_jobs.images.schema import PhotoSchema
from train.engine.forward import Forward
from train.images import inputs, report
from train.images.model import load_model
from train.images.splits import Split, open_splits
from train.images.streaming import classifier
from train.images.viewed import Recrops, Viewed
from train.runs.datasets import Dataset
from train.runs.folder import PREDICTIONS, ModelFolder
from train.runs.task import Scored
from train.scoring.outcomes import Outcomes
from train.scoring.scores import score


def score_run(
    folder: ModelFolder[PhotoSchema],
    held_out: Mapping[str, Viewed],
    recrops: Recrops,
    training: report.Training,
) -> Scored:
    names = folder.trained().schema.labels
    _write_predictions(folder, names, held_out, training.split, recrops)
    return _score(folder, held_out, recrops, np.bincount(training.split.labels), training)


def score_split(folder: ModelFolder[PhotoSchema], dataset: Dataset, split: str) -> Scored:
    record = folder.trained()
    if not record.finished:
        raise UserError(f"The run in {folder.path} is not finished. Finish it, or give --input.")
    splits = open_splits(dataset)
    photos = splits[split]
    model = load_model(folder)
    forward = Forward(model, tf.distribute.get_strategy())
    logits = inputs.Decoded(photos, model.input_shape[1]).outputs(forward, "Scoring")
    viewed = Viewed.of(photos, np.arange(len(photos)), logits)
    recrops = {name: dict(pairs) for name, pairs in record.findings["recrops"].items()}
    return _score(folder, {split: viewed}, recrops, np.bincount(splits["train"].labels))


def score_input(folder: ModelFolder[PhotoSchema], input: str) -> Scored:
    schema = folder.trained().schema
    names = schema.labels
    found = find_photos(input, known=names)
    photos = [photo for photo in found.photos if not is_companion(photo.path)]
    if unknown := sorted({photo.label for photo in photos} - set(names)):
        raise UserError(
            f"The model does not know these classes of {input}: {some(unknown)}."
            + did_you_mean(unknown[0], names)
        )
    results = classifier(load_model(folder), schema.max_side)(photo.read for photo in photos)
    unusable = [str(row) for row in found.unusable]
    usable, logits = [], []
    for photo, result in zip(
        photos, meter("Scoring", len(photos), "photos", iterable=results), strict=True
    ):
        if isinstance(result, str):
            unusable.append(f"{photo.path}: {result}")
        else:
            usable.append(photo)
            logits.append(result)
    if unusable:
        print(f"Left out, as unreadable: {len(unusable):,}.", *unusable[:10], sep="\n  ")
    if not usable:
        raise UserError(f"No photo of {input} can be read.")
    viewed = Viewed(
        np.arange(len(usable)),
        np.array([photo.path for photo in usable], object),
        np.array([names.index(photo.label) for photo in usable]),
        np.arange(len(usable)),
        np.stack(logits),
        lambda numbers: {number: usable[number].read() for number in numbers},
    )
    return _score(folder, {"input": viewed}, {}, np.bincount(viewed.labels))


def _score(
    folder: ModelFolder[PhotoSchema],
    viewed: Mapping[str, Viewed],
    recrops: Recrops,
    counts: np.ndarray,
    training: report.Training | None = None,
) -> Scored:
    schema = folder.trained().schema
    constant = (np.arange(len(schema.labels)) == counts.argmax()).astype(float)
    outcomes, scores = {}, {}
    for split, own in viewed.items():
        fresh = own.without(recrops.get(split, ()))
        outcomes[split] = Outcomes(fresh.labels, fresh.logits, fresh.related, constant)
        scores[split] = score(outcomes[split], schema.split.sentence if split == "test" else "")
        if split in recrops:
            scores[split]["recrops_left_out"] = len(own.labels) - len(fresh.labels)
            scores[split]["accuracy_with_recrops"] = float(np.mean(own.guesses == own.labels))
    page = report.render(folder, schema.labels, viewed, scores, recrops, training)
    listed = {split: list(own.items()) for split, own in recrops.items()}
    return Scored(outcomes, scores, page, {"recrops": listed})


def _write_predictions(
    folder: ModelFolder,
    names: Sequence[str],
    scored: Mapping[str, Viewed],
    train: Split,
    recrops: Recrops,
) -> None:
    header = ("split", "path", "actual", "label", "confidence", "recrop_of")
    rows = []
    for split, own in scored.items():
        originals = {number: train.paths[original] for number, original in recrops[split].items()}
        columns = own.numbers, own.paths, own.labels, own.guesses, own.confidence
        rows += [
            (split, path, names[label], names[guess], f"{sure:.6f}", originals.get(number, ""))
            for number, path, label, guess, sure in zip(*columns, strict=True)
        ]
    with files.replacing(folder.path / PREDICTIONS) as file:
        write_rows(file, header, rows)
