"""Scores a photo model: at the end of its run, on a stored split, or on new photos."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from beam_jobs.common.errors import UserError, did_you_mean, quote_few
from beam_jobs.common.progress import meter
from beam_jobs.common.threads import cores, ordered_map
from beam_jobs.images.decode import UnreadablePhoto, stored_jpeg
from beam_jobs.images.discover import Photo, find_photos, is_companion
from beam_jobs.images.schema import PhotoSchema
from beam_jobs.options import PhotoOptions
from train.engine.forward import Forward
from train.images import identity, inputs, report
from train.images.familiarity import answering
from train.images.model import load_model
from train.images.settings import UNUSED
from train.images.splits import open_splits
from train.images.streaming import classifier
from train.images.viewed import Recrops, Viewed, known_scores
from train.runs.datasets import Dataset
from train.runs.folder import ModelFolder
from train.runs.task import Scored, TrainedOn
from train.scoring.outcomes import TARGET, Outcomes, Scores
from train.scoring.scores import score
from train.scoring.summary import TRAINED_ON_UNKNOWN

_UNKNOWN_CLASS = "the model does not know this class"
_DUPLICATE = "it is a duplicate of another photo here"
_TRAINED_ON = "the model trained on this photo, or on a copy of it"


def score_run(
    folder: ModelFolder[PhotoSchema],
    held_out: Mapping[str, Viewed],
    recrops: Recrops,
    training: report.Training,
    int8_holds: bool,
) -> Scored:
    names = folder.trained().schema.labels
    commonest = int(np.bincount(training.split.labels).argmax())
    scored = _score(folder, held_out, recrops, commonest, training=training)
    rows = [
        row
        | {
            "recrop_of": training.split.paths[recrops[split][number]]
            if number in recrops[split]
            else None
        }
        for split, own in held_out.items()
        for number, row in zip(own.numbers, _rows(split, own, names), strict=True)
    ]
    findings = {
        "recrops": {split: list(own.items()) for split, own in recrops.items()},
        "commonest": commonest,
        "int8_holds": int8_holds,
        UNUSED: training.unused_settings,
    }
    return dataclasses.replace(scored, rows=lambda: [_block(rows)], findings=findings)


def score_split(
    folder: ModelFolder[PhotoSchema], dataset: Dataset[PhotoSchema], split: str
) -> Scored:
    findings = folder.trained().findings
    photos = open_splits(dataset, [split])[split]
    model = load_model(folder)
    forward = Forward(answering(model), tf.distribute.get_strategy())
    answers = inputs.Decoded(photos, model.input_shape[1]).outputs(forward, "Scoring")
    viewed = Viewed.of(photos, answers)
    recrops = {name: dict(pairs) for name, pairs in findings["recrops"].items()}
    if (commonest := findings.get("commonest")) is None:  # Format version 1.
        commonest = int(np.bincount(open_splits(dataset, ["train"])["train"].labels).argmax())
    return _score(folder, {split: viewed}, recrops, commonest)


def score_input(
    folder: ModelFolder[PhotoSchema],
    input: str,
    options: PhotoOptions | None = None,
    trained_on: TrainedOn | None = None,
) -> Scored:
    if options and (options.labels or options.max_side != PhotoOptions.max_side):
        raise UserError("A trained model has its own --labels and --max_side. Drop them.")
    record = folder.trained()
    names, schema = record.schema.labels, record.schema
    found = find_photos(input, names, options)
    photos = [photo for photo in found.photos if not is_companion(photo.path)]
    index = {name: place for place, name in enumerate(names)}
    labels = np.array([index.get(photo.label, -1) for photo in photos], int)
    reasons, related = _choose(photos, labels, schema, trained_on, found.certain_groups)
    counts, notes = _account(photos, reasons, [str(row) for row in found.unusable], names)
    if not (usable := [number for number in range(len(photos)) if number not in reasons]):
        raise UserError("\n".join([f"No photo of {input} is left to score.", *notes]))

    results = classifier(folder)(photos[number].read for number in usable)
    logits, familiarity = zip(
        *meter("Scoring", len(usable), "photos", iterable=results), strict=True
    )
    viewed = Viewed(
        np.array(usable),
        np.array([photos[number].path for number in usable], object),
        labels[usable],
        related[usable],
        np.stack(logits),
        np.stack(familiarity),
        lambda numbers: {number: photos[number].read() for number in numbers},
    )
    commonest = record.findings.get("commonest", np.bincount(viewed.labels).argmax())
    counts["notes"] = [*found.notes, *notes, *[TRAINED_ON_UNKNOWN] * (trained_on is None)]
    scored = _score(folder, {"input": viewed}, {}, commonest, counts)
    answers = dict(zip(usable, _rows("input", viewed, names), strict=True))
    blank = dict.fromkeys(answers[usable[0]])
    rows = [
        answers.get(number, blank | {"split": "input", "path": photo.path, "actual": photo.label})
        | {"left_out": reasons.get(number)}
        for number, photo in enumerate(photos)
    ]
    return dataclasses.replace(scored, rows=lambda: [_block(rows)])


def _choose(
    photos: Sequence[Photo],
    labels: np.ndarray,
    schema: PhotoSchema,
    trained_on: TrainedOn | None,
    certain_groups: bool,
) -> tuple[dict[int, str], np.ndarray]:
    """Photo -> why it is left out. Then for each photo the number of its group."""

    def look(number: int) -> np.ndarray | str:
        if labels[number] < 0:
            return _UNKNOWN_CLASS
        try:
            jpeg = stored_jpeg(photos[number].read(), schema.max_side, schema.bits)
            return identity.sketch_stored([jpeg], schema.max_side)
        except UnreadablePhoto as error:
            return str(error)

    looks = ordered_map(look, range(len(photos)), cores())
    seen = dict(enumerate(meter("Reading", len(photos), "photos", iterable=looks)))
    reasons = {number: own for number, own in seen.items() if isinstance(own, str)}
    related = np.zeros(len(photos), int)
    if read := [number for number in seen if number not in reasons]:
        sketches = np.concatenate([seen[number] for number in read])
        own = [photos[number] for number in read]
        is_repeat, related[read] = identity.relate(own, sketches, labels[read], certain_groups)
        reasons |= dict.fromkeys(np.compress(is_repeat, read).tolist(), _DUPLICATE)
        if trained_on:
            is_trained = identity.find_trained(sketches, labels[read], trained_on)
            reasons |= dict.fromkeys(np.compress(is_trained, read).tolist(), _TRAINED_ON)
    return reasons, related


def _account(
    photos: Sequence[Photo], reasons: Mapping[int, str], unusable: list[str], names: Sequence[str]
) -> tuple[Scores, list[str]]:
    """How many photos are left out, as scores and as sentences."""
    trained, repeats = map(list(reasons.values()).count, (_TRAINED_ON, _DUPLICATE))
    unknown = [photos[number].label for number, why in reasons.items() if why == _UNKNOWN_CLASS]
    unreadable = unusable + [
        f"{photos[number].path}: {why}"
        for number, why in reasons.items()
        if why not in (_TRAINED_ON, _DUPLICATE, _UNKNOWN_CLASS)
    ]
    notes = []
    if trained:
        notes.append(f"Left out because the model trained on them or on a copy: {trained:,}.")
    if repeats:
        notes.append(f"Left out as duplicates, since a photo is scored once: {repeats:,}.")
    if unknown:
        notes.append(
            f"Left out because the model does not know their class: {len(unknown):,}, of "
            f"{quote_few(sorted(set(unknown)))}.{did_you_mean(min(unknown), names)}"
        )
    if unreadable:
        notes.append(
            "\n  ".join([f"Left out, as unreadable: {len(unreadable):,}.", *unreadable[:10]])
        )
    counts = {
        "trained_on": trained,
        "duplicates": repeats,
        "unknown_class": len(unknown),
        "unreadable": len(unreadable),
    }
    return {f"{name}_left_out": count for name, count in counts.items()}, notes


def _score(
    folder: ModelFolder[PhotoSchema],
    viewed: Mapping[str, Viewed],
    recrops: Recrops,
    commonest: int,
    further: Scores | None = None,
    training: report.Training | None = None,
) -> Scored:
    schema = folder.trained().schema
    constant = (np.arange(len(schema.labels)) == commonest).astype(float)
    outcomes, scores = {}, {}
    for split, own in viewed.items():
        fresh = own.without(recrops.get(split, ()))
        known_by = _identity(fresh, schema) if split == "test" else {}
        outcomes[split] = Outcomes(fresh.labels, fresh.logits, fresh.related, constant, known_by)
        scores[split] = score(outcomes[split], schema.split.sentence if split == "test" else "")
        scores[split] |= further or {}
        if split in recrops:
            scores[split]["recrops_left_out"] = len(own.labels) - len(fresh.labels)
            scores[split]["accuracy_with_recrops"] = float(np.mean(own.guesses == own.labels))
        scores[split] |= known_scores(fresh)
    page = report.render(folder, schema.labels, viewed, scores, recrops, training)

    def rows() -> list[pa.RecordBatch]:
        return [_block(_rows(split, own, schema.labels)) for split, own in viewed.items()]

    return Scored(outcomes, scores, page, rows)


def _identity(viewed: Viewed, schema: PhotoSchema) -> dict[str, np.ndarray]:
    """Datasets that store photos at different sizes can only be matched by path and class."""
    jpegs = viewed.fetch(viewed.numbers.tolist())
    return {
        TARGET: identity.hashes(schema.labels[label].encode() for label in viewed.labels),
        "path": identity.hashes(path.encode() for path in viewed.paths),
        f"photo at {schema.max_side}": identity.hashes(jpegs[n] for n in viewed.numbers),
    }


def _rows(split: str, own: Viewed, names: Sequence[str]) -> list[dict[str, Any]]:
    known = [None] * len(own.paths) if own.known is None else np.where(own.known, "true", "false")
    columns = zip(own.paths, own.labels, own.guesses, own.confidence, known, strict=True)
    return [
        {
            "split": split,
            "path": path,
            "actual": names[label],
            "label": names[guess],
            "confidence": f"{confidence:.6f}",
            "known": is_known,
        }
        for path, label, guess, confidence, is_known in columns
    ]


def _block(rows: Sequence[Mapping[str, str | None]]) -> pa.RecordBatch:
    # A file's name need not be valid Unicode.
    columns = {
        name: pa.array(
            [x and x.encode(errors="backslashreplace") for x in (row[name] for row in rows)],
            pa.string(),
        )
        for name in rows[0]
    }
    return pa.record_batch(columns)
