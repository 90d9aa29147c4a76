"""Scores a stored photo model."""

import numpy as np
import tensorflow as tf

from beam_jobs.common.errors import UserError, did_you_mean
from beam_jobs.common.progress import meter
from beam_jobs.images.discover import find_photos, is_companion
from beam_jobs.images.labels import some
from train.datasets import Dataset
from train.engine.forward import Forward
from train.folder import ModelFolder
from train.images import inputs
from train.images.model import load_model
from train.images.report import Viewed, score_and_report
from train.images.splits import open_splits
from train.images.streaming import classify
from train.task import Scored


def score_split(folder: ModelFolder, dataset: Dataset, split: str) -> Scored:
    record = folder.trained()
    if not record.finished:
        raise UserError(f"The run in {folder.path} is not finished. Finish it, or give --input.")
    photos = open_splits(dataset)[split]
    model = load_model(folder)
    forward = Forward(model, tf.distribute.get_strategy())
    logits = inputs.Decoded(photos, model.input_shape[1]).outputs(forward, "Scoring")
    viewed = Viewed.of(photos, np.arange(len(photos)), logits)
    recrops = {name: dict(pairs) for name, pairs in record.findings["recrops"].items()}
    return score_and_report(folder, record.details["labels"], {split: viewed}, recrops=recrops)


def score_input(folder: ModelFolder, input: str) -> Scored:
    details = folder.trained().details
    names = details["labels"]
    found = find_photos(input, known=names)
    photos = [photo for photo in found.photos if not is_companion(photo.path)]
    if unknown := sorted({photo.label for photo in photos} - set(names)):
        raise UserError(
            f"The model does not know these classes of {input}: {some(unknown)}."
            + did_you_mean(unknown[0], names)
        )
    results = classify(load_model(folder), details["max_side"], (photo.read for photo in photos))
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
        np.stack(logits),
        lambda numbers: {number: usable[number].read() for number in numbers},
    )
    return score_and_report(folder, names, {"input": viewed}, recrops={})
